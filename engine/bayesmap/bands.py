"""Bands: choosing them by number, name or index, and matching a model's to a scene's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from bayesmap.errors import InputError, suggest
from bayesmap.names import listing, plural
from bayesmap.sensors import (
    band_token,
    colour_within,
    colour_word,
    is_generic,
    is_polarisation,
    is_sensor_band,
    name_key,
    sensor_colours,
)
from bayesmap.types import Floats

_NEAR_INFRARED = {"nir", "nir08"}
_CHOOSE_BANDS = "Choose them with --bands, or train on this scene's bands."
INDICES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir16"),
    "nbr": ("nir", "swir22"),
}


@dataclass(frozen=True)
class Band:
    """One band of a scene. Physical value = stored value × scale + offset."""

    name: str | None = None
    common_name: str | None = None
    """Its colour on any sensor (`red`, `nir`, `swir16`), where the sensor is known."""
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def named(cls, name: str | None, scale: float = 1.0, offset: float = 0.0) -> Band:
        return cls(name, colour_word(name), scale, offset)

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def colour(self) -> str | None:
        return self.common_name or colour_word(self.name)


def name_bands(names: Sequence[str | None], hint: str = "") -> tuple[Band, ...]:
    """Bands with their colours, where the names or the hint (a file name) show the sensor."""
    colours = sensor_colours(names, hint)
    return tuple(Band(name, colours.get(name_key(name)) or colour_word(name)) for name in names)


def with_units(
    bands: Sequence[Band],
    scale: Sequence[float | None] | None,
    offset: Sequence[float | None] | None,
    *subsets: Sequence[int],
) -> tuple[Band, ...]:
    """The bands with a user's scale and offset in place of their own. None keeps a band's own.

    Each is one value for all, or a list for the first equally long one of `subsets` of positions.
    """
    result = list(bands)
    for key, values in (("scale", scale), ("offset", offset)):
        if values is None:
            continue
        if len(values) == 1:
            values = [values[0]] * len(bands)
        fitting = [each for each in (*subsets, range(len(bands))) if len(each) == len(values)]
        if not fitting:
            count = len(subsets[0] if subsets else bands)
            raise InputError(
                f"{key} has {len(values)} values. Give 1, or one per band ({count}).", (key,)
            )
        for at, value in zip(fitting[0], values, strict=True):
            if value is not None:
                result[at] = replace(result[at], **{key: float(value)})  # type: ignore[arg-type]
    return tuple(result)


def band_units(bands: Sequence[Band]) -> Floats:
    """(2, bands): the scales, then the offsets."""
    return np.array([(band.scale, band.offset) for band in bands], np.float64).T


def find_bands(bands: Sequence[Band], tokens: Iterable[str]) -> tuple[int, ...]:
    """The positions meant by numbers from 1, ranges such as 2-4, names and colours."""
    positions = [position for token in tokens for position in _find(bands, token.strip())]
    for at, position in enumerate(positions):
        if position in positions[:at]:
            raise InputError(f"Band {_label(bands, position)} is chosen twice. Give it once.")
    return tuple(positions)


def _find(bands: Sequence[Band], token: str) -> Sequence[int]:
    if numbers := re.fullmatch(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", token):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if min(first, last) < 1 or max(first, last) > len(bands):
            raise InputError(f"There is no band {token}: the bands are numbered 1 to {len(bands)}.")
        step = 1 if first <= last else -1
        return range(first - 1, last - 1 + step, step)
    found = [at for at, band in enumerate(bands) if band.name == token]
    found = found or _BandIndex(bands).find(Band.named(token))
    found = found or _BandIndex(list(map(_meaning, bands))).find(Band.named(token))
    if len(found) > 1:
        raise InputError(f"{len(found)} bands are called '{token}'. Choose one by its number.")
    if found:
        return found
    names = [name for band in bands for name in (band.name, band.common_name) if name]
    advice = suggest(token, names) if names else f"Give numbers from 1 to {len(bands)}."
    raise InputError(f"The scene has no band called '{token}'. {advice}")


@dataclass(frozen=True)
class Inputs:
    """The bands that a model was trained on, and the ones that it uses."""

    bands: tuple[Band, ...]
    used: tuple[int, ...]
    """Positions in `bands`, from 0."""
    stored_units: bool = False
    """The statistics describe stored values, so a scene's scale and offset are not applied."""
    decodes: bool = field(default=True, compare=False)
    """Whether int8 embeddings are decoded. A model settles this from its statistics."""

    @classmethod
    def from_bands(cls, bands: Sequence[Band]) -> Inputs:
        return cls(tuple(bands), tuple(range(len(bands))))

    @property
    def used_bands(self) -> tuple[Band, ...]:
        return tuple(self.bands[position] for position in self.used)

    def match(self, offered: Sequence[Band], remedy: str = _CHOOSE_BANDS) -> tuple[int, ...]:
        """For each used band, its position among the offered ones.

        Bands go by name, or else by the colour or sensor's band that their names mention, or else
        by position. `remedy` ends the message if they do not match.
        """
        positions = self.used if len(offered) == len(self.bands) else range(len(offered))
        return self._match(offered, tuple(positions), remedy)

    def match_chosen(self, bands: Sequence[Band], chosen: Sequence[int]) -> tuple[int, ...]:
        """As `match`, among the bands that a user has chosen. Gives positions in `bands`."""
        offered = [bands[at] for at in chosen]
        listed = tuple(at for at in chosen if at in self.used)
        # The list that training was given, of which the model may have kept only some.
        is_repeated = len(bands) == len(self.bands) and listed == self.used
        if is_repeated and (len(chosen) != len(bands) or listed != tuple(sorted(listed))):
            with suppress(InputError):
                if self.match(bands) == self.used:
                    return self.used
        positions = range(len(chosen)) if len(chosen) == len(self.used) else self.used
        matched = tuple(chosen[at] for at in self._match(offered, tuple(positions), _CHOOSE_BANDS))
        if is_repeated and matched != self.used and all(map(_is_nameless, self.used_bands)):
            raise InputError(
                "--bands may repeat the list given to train, or put this scene's bands in the "
                "training scene's order. For the first, leave it out. For the second, list only "
                f"the bands that the model uses: {','.join(str(at + 1) for at in matched)}.",
                ("bands",),
            )
        return matched

    def _match(
        self, offered: Sequence[Band], positions: tuple[int, ...], remedy: str
    ) -> tuple[int, ...]:
        """`positions` serve if the names do not, unless the names contradict them."""
        meant = list(map(_meaning, self.bands)), list(map(_meaning, offered))
        by_name, by_meaning = self._places(self.bands, offered), self._places(*meant)
        found = [
            a if a and len(a) == 1 else b or a for a, b in zip(by_name, by_meaning, strict=True)
        ]
        named = tuple(places[0] for places in found if places and len(places) == 1)
        if len(set(named)) == len(self.used):
            return named
        fits = len(offered) in (len(self.bands), len(self.used)) and None not in found
        if fits and all(
            at in places or not (places or _disagree(meant[0][row], meant[1][at]))
            for row, places, at in zip(
                self.used, (each or [] for each in found), positions, strict=True
            )
        ):
            return positions
        raise InputError(f"{self._mismatch(offered, found)} {remedy}")

    def _places(self, own: Sequence[Band], offered: Sequence[Band]) -> list[list[int] | None]:
        """Where each used band may be. None if the scene has it on another number of dates."""
        ours, theirs = _BandIndex(own), _BandIndex(offered)
        found: list[list[int] | None] = []
        for row in self.used:
            places = [] if _is_nameless(own[row]) else theirs.find(own[row])
            if places and len(dates := ours.find(own[row])) > 1:
                found.append([places[dates.index(row)]] if len(places) == len(dates) else None)
            else:
                found.append(places)
        return found

    def _mismatch(self, offered: Sequence[Band], found: Sequence[Sequence[int] | None]) -> str:
        needs = plural(len(self.used), "band") + _described(self.used_bands)
        if len(self.used) < len(self.bands):
            needs += f", or all {len(self.bands)} that it was trained on,"
        message = f"The model needs {needs} but was given {len(offered)}{_described(offered)}."
        if None in found:
            return f"{message} It was trained on several dates of these bands, and needs as many."
        missing = [band for band, places in zip(self.used_bands, found, strict=True) if not places]
        if 0 < len(missing) < len(self.used) and _described(missing):
            message += f" Some are missing{_described(missing)}."
        return message


class _BandIndex:
    """Bands by colour and by name."""

    def __init__(self, bands: Sequence[Band]) -> None:
        self._by_colour: dict[str | None, list[int]] = {}
        self._by_name: dict[str, list[int]] = {}
        self._colours = [band.colour for band in bands]
        for position, band in enumerate(bands):
            self._by_colour.setdefault(self._colours[position], []).append(position)
            self._by_name.setdefault(name_key(band.name), []).append(position)

    def find(self, band: Band) -> list[int]:
        namesakes = self._by_name.get(name_key(band.name), []) if band.name else []
        if not (colour := band.colour):
            return namesakes
        alike = self._by_colour.get(colour, [])
        # A namesake of another colour is another sensor's band: B4 on Landsat 5 and 8.
        found = [at for at in alike if at in namesakes] or alike
        found = found or [at for at in namesakes if not self._colours[at]]
        if not found and colour in _NEAR_INFRARED:
            return self._by_colour.get((_NEAR_INFRARED - {colour}).pop(), [])
        return found


def _meaning(band: Band) -> Band:
    """The band under the sensor's band and the colour that its name mentions, such as VV or red."""
    if _is_nameless(band) or band.name in ("red", "green", "blue"):
        return band
    token = band_token(band.name or "")
    is_coded = is_sensor_band(token) and "band" not in (band.name or "").casefold()
    return Band(token if is_coded else None, band.colour or colour_within(band.name))


def _is_nameless(band: Band) -> bool:
    return not band.common_name and is_generic(band.name)


def _disagree(band: Band, other: Band) -> bool:
    """Whether two bands that did not match by name are known to differ."""
    # GDAL calls any three 8-bit bands red, green and blue, so these names alone prove nothing.
    colour = other.common_name or (None if other.name in ("red", "green", "blue") else other.colour)
    is_coded, other_is_coded = is_sensor_band(band.name), is_sensor_band(other.name)
    if (band.colour and colour) or (is_coded and other_is_coded):
        return True
    # A colour cannot contradict the band number of an unknown sensor, but it is not radar.
    return bool(
        (colour and is_polarisation(band.name)) or (band.colour and is_polarisation(other.name))
    )


def _label(bands: Sequence[Band], position: int) -> str:
    return bands[position].name or str(position + 1)


def _described(bands: Sequence[Band]) -> str:
    if all(map(_is_nameless, bands)):
        return ""
    names = [
        f"{band.name} {band.colour}" if band.colour and is_sensor_band(band.name) else band.name
        for band in bands
    ]
    return f" ({listing((name or 'unnamed' for name in names), 16)})"


def index_bands(index: str) -> tuple[str, ...]:
    """A and B, as --bands would take them."""
    kind, _, listed = (part.strip() for part in index.partition(":"))
    if kind.lower() in INDICES and not listed:
        return INDICES[kind.lower()]
    if kind.lower() != "nd":
        advice = suggest(index, [*INDICES, "nd:A,B"])
        raise InputError(f"There is no index '{index}'. {advice}", ("index",))
    bands = tuple(band.strip() for band in listed.split(","))
    if len(bands) != 2 or not all(bands):
        message = f"The index '{index}' needs two bands, by number or name, as in nd:3,8."
        raise InputError(message, ("index",))
    return bands
