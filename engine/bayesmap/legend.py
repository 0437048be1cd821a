"""The values of a class map: their ids, names and colours."""

from __future__ import annotations

import colorsys
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from bayesmap.errors import InputError

MAX_CLASSES = 1000
MAX_ID = 2**32 - 2
"""One value of uint32 is left for nodata."""
TRAINING_TAG = "BAYESMAP_TRAINED_ON"
"""Where a map repeats its model's `trained_on`."""
LEGEND_TAG = "BAYESMAP_CLASSES"
NOT_CLASSES_TAG = "BAYESMAP_NOT_CLASSES"
_CONVENTIONS = {
    "#2c7fb8": "water river lake sea ocean flood flooded",
    "#1b7837": "forest woodland tree trees wood woods",
    "#a6d96a": "grass grassland herbaceous pasture meadow",
    "#e6c229": "crop crops cropland agriculture cultivated",
    "#5ab4ac": "marsh wetland swamp",
    "#c4362e": "urban built settlement artificial",
    "#b98a5a": "bare barren soil",
    "#f0e2b6": "sand beach desert",
    "#e8f1f8": "snow ice cloud",
    "#222222": "outlier",
    "#9e9e9e": "ambiguous",
}
_BY_WORD = {word: color for color, words in _CONVENTIONS.items() for word in words.split()}
_DISTINCT = "#e58606 #5d69b1 #52bca3 #cc61b0 #99c945 #24796c #daa51b #764e9f #ed645a #7fc4e8"


def check_id(value: float | None, holder: str) -> None:
    if value is not None and not (0 <= value <= MAX_ID and value == int(value)):
        raise InputError(
            f"{holder} holds {value}, but a class id is a whole number from 0 to {MAX_ID}. "
            "Renumber the class, or mark the value as empty or nodata."
        )


def check_class_count(count: int, holder: str) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{holder} holds over {MAX_CLASSES} different values, and a model takes at most "
            f"{MAX_CLASSES} classes. Check that it holds classes."
        )


@dataclass(frozen=True)
class Outcome:
    """A value in a map: a class, an action or a rejection."""

    id: int
    name: str
    color: str | None = None


@dataclass(frozen=True)
class Legend:
    """The values of a map."""

    outcomes: tuple[Outcome, ...]
    nodata: int
    dtype: np.dtype
    not_classes: tuple[int, ...] = ()
    """The ids of actions and rejections, which no reference class may be paired with."""

    @cached_property
    def tags(self) -> dict[str, str]:
        """Metadata for the map itself, so that a copy without its sidecar keeps its names."""
        tags = {LEGEND_TAG: json.dumps([astuple(each) for each in colored(self.outcomes)])}
        if self.not_classes:
            tags[NOT_CLASSES_TAG] = ",".join(map(str, self.not_classes))
        return tags


def colored(outcomes: Sequence[Outcome]) -> tuple[Outcome, ...]:
    """Each with its own colour: the usual one for its name, such as blue for water, if free."""
    taken = {each.color for each in outcomes}
    spare = _spare_colors()
    result = []
    for each in outcomes:
        if each.color is None:
            words = re.findall("[a-z]+", each.name.lower())
            usual = (_BY_WORD[word] for word in words if word in _BY_WORD)
            free = (color for color in itertools.chain(usual, spare) if color not in taken)
            each = replace(each, color=next(free))
            taken.add(each.color)
        result.append(each)
    return tuple(result)


def rgb(color: str | None) -> tuple[int, ...]:
    """The channels of `#rrggbb`."""
    return tuple(bytes.fromhex((color or "#000000")[1:7]))


def _spare_colors() -> Iterator[str]:
    yield from _DISTINCT.split()
    for step in itertools.count():
        # Irrational steps keep neighbours apart in hue, lightness and saturation.
        hue, light, saturation = (step * ratio % 1 for ratio in (0.618034, 0.414214, 0.732051))
        channels = colorsys.hls_to_rgb(hue, 0.3 + 0.45 * light, 0.45 + 0.45 * saturation)
        yield "#" + bytes(round(255 * channel) for channel in channels).hex()
