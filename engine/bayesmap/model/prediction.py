"""A model's output as a function of pixels, for the bands and units of one kind of array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from bayesmap.bands import Band, Inputs, band_units, with_units
from bayesmap.errors import InputError
from bayesmap.model.packed import Decider
from bayesmap.scenes.pixelwise import PixelFunction
from bayesmap.theory.spec import ModelSpec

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


def band_means(spec: ModelSpec) -> np.ndarray:
    """(Gaussians, bands): the means as pixels. A projection is undone by its pseudo-inverse."""
    means = np.array([each.mean for each in spec.gaussians])
    if spec.projection is None:
        return means
    return spec.projection.centre + means @ np.linalg.pinv(spec.projection.matrix).T


@dataclass(frozen=True)
class UnitsCheck:
    """Refuses pixels that are nearly all a hundred times larger or smaller than any class's."""

    smallest: float
    largest: float
    """The classes' extremes of size: the absolute value, averaged over the bands."""
    bands: tuple[Band, ...]
    nodata: tuple[float | None, ...]

    @classmethod
    def of(
        cls, spec: ModelSpec, bands: tuple[Band, ...], nodata: tuple[float | None, ...]
    ) -> UnitsCheck:
        sizes = np.abs(band_means(spec))
        spreads = (
            0 if spec.projection else np.sqrt([g.covariance.diagonal() for g in spec.gaussians])
        )
        return cls(sizes.mean(1).min(), (sizes + spreads).mean(1).max(), bands, nodata)

    def __call__(self, planes: Sequence[np.ndarray]) -> None:
        if (size := self.size_if_off(planes)) is not None:
            raise InputError(
                f"With scale {self.bands[0].scale:g} and offset {self.bands[0].offset:g} the "
                f"values are about {size:.3g}, but the model's are {self.smallest:.3g} to "
                f"{self.largest:.3g}. Pass the scale and offset that lead to the model's units "
                "(scale=1, offset=0 takes the values as they are), or their nodata."
            )

    def size_if_off(self, planes: Sequence[np.ndarray]) -> float | None:
        """The median size of the pixels, if they are in other units. Zeros are ignored."""
        step = planes[0].size // 256 | 1
        stored = np.array([np.asarray(plane).flat[::step] for plane in planes])
        kept = np.isfinite(stored).all(axis=0) & stored.any(axis=0)
        for values, nodata in zip(stored, self.nodata, strict=True):
            if nodata is not None:
                kept &= values != nodata
        scales, offsets = band_units(self.bands)[..., None]
        sizes = np.abs(stored[:, kept] * scales + offsets).mean(axis=0)
        plausible = (self.smallest / 100 < sizes) & (sizes < 100 * self.largest)
        is_off = len(sizes) >= 16 and plausible.mean() < 0.01
        return float(np.median(sizes)) if is_off else None
