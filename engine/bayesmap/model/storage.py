"""How an array stores a model's bands: which ones, in what units, and what marks a gap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from bayesmap.bands import Band, Inputs
from bayesmap.errors import InputError

PerBand = float | Sequence[float | None] | None


class Storage(NamedTuple):
    """What is known of an array. Each setting is None, one value, or a tuple with one per band.

    It is hashable, and cheap to build, since every call to `predict` looks it up.
    """

    bands: int | tuple[Band, ...]
    """How many there are or, if they have names, what they are."""
    integers: Any
    nodata: Any
    scale: Any
    offset: Any

    @property
    def offered(self) -> tuple[Band, ...]:
        return (Band(),) * self.bands if isinstance(self.bands, int) else self.bands

    def resolve(self, inputs: Inputs) -> tuple[tuple[int, ...], tuple[Band, ...], tuple[Any, ...]]:
        """For each band that the model uses: its position, its units and its nodata value."""
        offered = self.offered
        rows = _match_bands(inputs, offered)
        integers, nodata, scales, offsets = (
            _pick(getattr(self, name), name, len(offered), rows)
            for name in ("integers", "nodata", "scale", "offset")
        )
        bands = []
        for trained, whole, scale, offset in zip(
            inputs.used_bands, integers, scales, offsets, strict=True
        ):
            bare = whole and scale is None and offset is None
            if bare and trained.is_scaled and not inputs.stored_units:
                raise InputError(
                    "The model was trained on scaled values, but these are integers with no "
                    f"scale. Pass theirs, such as scale={trained.scale:g}, "
                    f"offset={trained.offset:g} (the training scene's)."
                )
            if scale == 0 or not math.isfinite((scale or 1) + (offset or 0)):
                raise InputError("scale and offset must be finite, and scale other than 0.")
            bands.append(Band(scale=float(scale or 1), offset=float(offset or 0)))
        return rows, tuple(bands), nodata


def _match_bands(inputs: Inputs, offered: Sequence[Band]) -> tuple[int, ...]:
    try:
        return inputs.match(offered)
    except InputError as error:
        problem = str(error).partition(" Choose them with --bands")[0]
        advice = "Select them first, and put bands on the first axis: np.moveaxis(pixels, -1, 0)."
        raise InputError(f"{problem} {advice}") from None


def hashable(setting: Any) -> Any:
    """A setting with any list or array as a tuple."""
    if setting is None or type(setting) in (int, float):
        return setting
    plain = setting.tolist() if hasattr(setting, "tolist") else setting
    if isinstance(plain, list | tuple):
        return tuple(map(hashable, plain))
    return plain if isinstance(plain, int | float) else str(plain)


def _pick(setting: Any, name: str, count: int, rows: Sequence[int]) -> tuple[Any, ...]:
    values = setting if isinstance(setting, tuple) else (setting,)
    if name == "nodata" and setting == "none":
        values = (None,)
    if len(values) not in (1, count) or not all(isinstance(v, int | float | None) for v in values):
        raise InputError(f"{name} cannot be {setting!r}. Give a number, or one per band ({count}).")
    return tuple(values[row % len(values)] for row in rows)
