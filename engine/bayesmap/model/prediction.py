"""A model's output as a function of pixels, for the bands and units of one kind of array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from bayesmap.bands import Band, Inputs, with_units
from bayesmap.errors import InputError
from bayesmap.model.packed import Decider
from bayesmap.scenes.pixelwise import PixelFunction

Output = Literal["labels", "posteriors", "discriminants"]

_BANDS_FIRST = "Select them first, and put bands on the first axis: np.moveaxis(pixels, -1, 0)."


def match_array(
    inputs: Inputs,
    offered: Sequence[Band],
    are_integers: Sequence[bool],
    nodata: Any,
    scale: Any,
    offset: Any,
) -> tuple[tuple[int, ...], tuple[Band, ...], tuple[float | None, ...]]:
    """For each band that the model uses: its position in the array, its units and its nodata.

    Each setting is None, a number, or a tuple with one for each band offered.
    """
    rows, count = inputs.match(offered, _BANDS_FIRST), len(offered)
    nodata = _per_band("nodata", None if nodata == "none" else nodata, count)
    if inputs.stored_units:
        scale = offset = None
    scale, offset = _per_band("scale", scale, count), _per_band("offset", offset, count)
    bands = with_units(offered, scale, offset)
    for row, trained in zip(rows, inputs.used_bands, strict=True):
        has_units = bands[row].is_scaled or (scale[row], offset[row]) != (None, None)
        if are_integers[row] and trained.is_scaled and not (has_units or inputs.stored_units):
            raise InputError(
                "The model was trained on scaled values, but these are integers with no "
                f"scale. Pass theirs, such as scale={trained.scale:g}, "
                f"offset={trained.offset:g} (the training scene's)."
            )
        if bands[row].scale == 0 or not math.isfinite(bands[row].scale + bands[row].offset):
            raise InputError("scale and offset must be finite, and scale other than 0.")
    return rows, tuple(bands[row] for row in rows), tuple(nodata[row] for row in rows)


def _per_band(name: str, setting: Any, count: int) -> tuple[Any, ...]:
    values = setting if isinstance(setting, tuple) else (setting,)
    if len(values) not in (1, count) or not all(isinstance(v, int | float | None) for v in values):
        raise InputError(f"{name} cannot be {setting!r}. Give a number, or one per band ({count}).")
    return values * count if len(values) == 1 else values


def prediction(
    decider: Decider, output: Output, rows: tuple[int, ...] | None, nodata: tuple[float | None, ...]
) -> PixelFunction:
    spec, compute = decider.spec, partial(_predict, decider, output)
    markers = nodata if any(value is not None for value in nodata) else None
    if output == "labels":
        return PixelFunction(output, compute, spec.label_dtype, spec.nodata, (), rows, markers)
    dtype = np.dtype(np.float32 if output == "posteriors" else np.float64)
    return PixelFunction(output, compute, dtype, math.nan, (len(spec.classes),), rows, markers)


def _predict(
    decider: Decider, output: Output, pixels: Any, valid: Any, nodata: Any, rows: Any
) -> Any:
    if output == "discriminants":
        return decider.discriminants(pixels, valid, nodata=nodata, rows=rows)
    layers = () if output == "labels" else (output,)
    decided = decider.decide(pixels, valid, layers, nodata=nodata, rows=rows)
    return decided.layers[output] if layers else decided.labels
