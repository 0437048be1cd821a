"""Applying thresholds that have been found to an array."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesmap.bands import Band, Inputs, with_units
from bayesmap.legend import Legend
from bayesmap.options import SceneOptions
from bayesmap.scenes.arrays import as_stack
from bayesmap.scenes.fill import TELLING_BANDS
from bayesmap.scenes.pixelwise import PixelFunction
from bayesmap.thresholding.measure import Cutter
from bayesmap.types import is_xarray
from bayesmap_kernels.pixels import kernel_dtype
from bayesmap_kernels.validity import valid_pixels

_SAME_BANDS = "Give the bands that were thresholded, or all of that scene's, on the first axis."


@dataclass(frozen=True)
class Masker:
    """Turns an array into its mask, reading it as the scene that was thresholded was read."""

    cutter: Cutter
    legend: Legend
    inputs: Inputs
    nodata: tuple[float | None, ...]
    fill: tuple[float, ...]
    options: SceneOptions
    """Its scale, offset and nodata take the place of an xarray object's attributes."""

    def __call__(self, source: Any) -> Any:
        if not is_xarray(source):
            stack = as_stack(source)
            rows = self.inputs.match((Band(),) * len(stack), _SAME_BANDS)
            units, dtypes = self.inputs.used_bands, [stack.dtype] * len(stack)
            return self._function(rows, units, self.nodata, dtypes).of_stack(stack)
        from bayesmap.scenes.xarray import XarrayBands

        array = XarrayBands.of(source)
        rows = self.inputs.match(array.bands, _SAME_BANDS)
        units, nodata = self.inputs.used_bands, self.nodata
        if array.declares_units:
            own = with_units(array.bands, self.options.scale, self.options.offset, rows)
            units = tuple(own[row] for row in rows)
        declared = tuple(array.nodata[row] for row in rows)
        # The scene's nodata was a stored value, which a rescaled array no longer holds.
        if array.is_rescaled or (self.options.nodata is None and set(declared) != {None}):
            nodata = declared
        dtypes = [each.dtype for each in array.arrays] * (len(array.bands) // len(array.arrays))
        return array.apply(self._function(rows, units, nodata, dtypes), self.legend)

    def _function(
        self,
        rows: tuple[int, ...],
        units: tuple[Band, ...],
        nodata: tuple[float | None, ...],
        dtypes: list[np.dtype],
    ) -> PixelFunction:
        if self.fill:  # it is fill only where other bands hold it too
            others = [row for row in range(len(dtypes)) if row not in rows]
            rows = (*rows, *others[: TELLING_BANDS - len(rows)])
            nodata = (*nodata, *[None] * (len(rows) - len(nodata)))
        dtype = kernel_dtype(np.result_type(*(dtypes[row] for row in rows)))
        cutter = replace(
            self.cutter, measure=replace(self.cutter.measure, bands=units, dtype=dtype)
        )
        compute, labels = partial(_mask, cutter, self.fill), self.legend.dtype
        return PixelFunction("mask", compute, labels, self.legend.nodata, (), rows, nodata, False)


def _mask(
    cutter: Cutter, fill: tuple[float, ...], pixels: np.ndarray, valid: Any, nodata: Any, rows: Any
) -> np.ndarray:
    rows = rows or range(len(pixels))
    present: list[float | None] = [value for value in fill if (pixels[rows[0]] == value).any()]
    if not present and any(value is not None for value in nodata):
        present = [None]
    for value in present:
        kept = valid_pixels(pixels, nodata, value, rows)
        valid = kept if valid is None else valid & kept
    first, last = rows[0], rows[len(cutter.measure.bands) - 1]
    used = pixels[first :: last - first or 1][: len(cutter.measure.bands)]
    return cutter.labels(used.astype(cutter.measure.dtype, copy=False), valid)
