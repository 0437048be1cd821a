"""The bands of a numpy, Dask or xarray array that are to be thresholded."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmap.bands import Band, Inputs, find_bands, name_bands
from bayesmap.errors import InputError
from bayesmap.model.storage import Storage, hashable
from bayesmap.options import SceneOptions
from bayesmap.thresholding.measure import Cutter, Measure
from bayesmap.types import is_instance
from bayesmap_kernels.histograms.bins import Valid
from bayesmap_kernels.pixels import kernel_dtype
from bayesmap_kernels.validity import valid_pixels


def is_dask(array: Any) -> bool:
    return is_instance(array, "dask.array", "Array")


def as_stack(source: Any) -> Any:
    """(bands, rows, columns). One or two axes are one band; with more, bands come first."""
    if is_instance(source, "xarray", "DataArray", "Dataset"):
        labelled = _labelled(source)
        first = () if labelled.dimension is None else (labelled.dimension,)
        planes = [array.transpose(*first, ...).data for array in labelled.arrays]
        source = planes[0] if len(planes) == 1 else np.stack(planes)
    try:
        array = source if is_dask(source) or np.ma.isMaskedArray(source) else np.asarray(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"Give a file name, or a numpy or Dask array. {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"Pixels must be real numbers, not {array.dtype.name}.")
    if math.isnan(array.size):
        raise InputError("The Dask array's size is unknown. Call compute_chunk_sizes() on it.")
    if array.ndim > 3:
        raise InputError(f"The array has {array.ndim} axes. Give at most bands, rows and columns.")
    return array[(None,) * (3 - array.ndim)]


@dataclass(frozen=True)
class Layout:
    """Which of a stack's bands are used, their units, and what marks a gap in each."""

    rows: tuple[int, ...]
    bands: tuple[Band, ...]
    nodata: tuple[float | None, ...]

    @classmethod
    def of(cls, source: Any, count: int, options: SceneOptions) -> Layout:
        """For an array of `count` bands. Options override an xarray object's attributes."""
        offered, settings = (Band(),) * count, [options.nodata, options.scale, options.offset]
        if is_instance(source, "xarray", "DataArray", "Dataset"):
            facts = _labelled(source).facts
            if len(facts) == count:
                named = zip(name_bands([each.name for each in facts]), facts, strict=True)
                offered = tuple(replace(b, common_name=f.colour or b.common_name) for b, f in named)
            own = zip(*((each.nodata, *each.units(stored=False)) for each in facts), strict=True)
            settings = [b if a is None else a for a, b in zip(settings, own, strict=True)]
        rows = find_bands(offered, options.bands) if options.bands else tuple(range(count))
        if settings == [None] * 3:
            return cls(rows, tuple(offered[row] for row in rows), (None,) * len(rows))
        storage = Storage(count, False, *map(hashable, settings))
        _, units, nodata = storage.resolve(Inputs((Band(),) * count, rows))
        bands = (
            replace(each, name=offered[row].name) for row, each in zip(rows, units, strict=True)
        )
        return cls(rows, tuple(bands), nodata)

    def select(self, stack: Any) -> Any:
        """The used bands, without a copy."""
        first, last = self.rows[0], self.rows[-1]
        return stack[first :: last - first or 1][: len(self.rows)]

    def tile(self, block: np.ndarray) -> tuple[np.ndarray, Valid]:
        """A block of the used bands as pixels that the kernels take, and which are valid."""
        pixels, mask = np.asarray(block), np.ma.getmask(block)
        valid: Valid = None if mask is np.ma.nomask else ~np.any(mask, axis=0)
        if any(value is not None for value in self.nodata):
            present = valid_pixels(pixels, self.nodata)
            valid = present if valid is None else valid & present
        return pixels.astype(kernel_dtype(pixels.dtype), copy=False), valid


@dataclass(frozen=True)
class Masker:
    """Turns an array into its mask."""

    layout: Layout
    measure: Measure
    thresholds: tuple[float, ...]
    flipped: bool

    def __call__(self, source: Any) -> Any:
        stack = as_stack(source)
        if len(stack) <= max(self.layout.rows):
            raise InputError(f"The array has {len(stack)} bands, fewer than were thresholded.")
        measure = replace(self.measure, dtype=kernel_dtype(stack.dtype))
        cutter, used = Cutter(measure, self.thresholds, self.flipped), self.layout.select(stack)

        def labels(block: np.ndarray) -> np.ndarray:
            return cutter.labels(*self.layout.tile(block))

        if is_dask(used):
            empty = np.empty((0, 0), np.uint8)
            mask = used.rechunk({0: -1}).map_blocks(labels, drop_axis=0, meta=empty)
        else:
            mask = labels(used)
        return mask[0] if getattr(source, "ndim", 2) == 1 else mask


def _labelled(source: Any) -> Any:
    from bayesmap.model.labelled import Labelled

    return Labelled.of(source, Inputs.from_bands([Band()]))
