"""numpy, Dask and xarray objects as sources of bands."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bayesmap.bands import Band
from bayesmap.errors import EmptyError, InputError
from bayesmap.grid import Grid
from bayesmap.scenes.manifest import Manifest, StoredBand
from bayesmap.scenes.pixelwise import as_array
from bayesmap.scenes.raster.array import ArrayRaster, DaskRaster
from bayesmap.types import is_dask, is_xarray


def read_array(source: Any, stored_units: bool = False, flatten: bool = False) -> Manifest:
    """The bands of an array. With three or more axes, a plain array has its bands first.

    `stored_units` asks for the scale and offset that lead to stored values, not to physical ones.
    `flatten` allows further axes, such as time, and stacks their images one below the other.
    """
    grid, tags = None, {}
    if is_xarray(source):
        from bayesmap.scenes.xarray import XarrayBands

        described = XarrayBands.of(source, stored_units=stored_units)
        data, grid = described.images()
        bands, nodata, tags = described.bands, described.declared_nodata, described.tags
    else:
        data = as_stack(source)
        bands, nodata = (Band(),) * len(data), (None,) * len(data)
    shape = data[0].shape if len(bands) else (0,)
    if not math.prod(shape):
        raise EmptyError("The array is empty: it has no pixels.")
    if math.prod(shape[:-2]) > 1 and not flatten:
        raise InputError(
            f"The array has {len(shape) + 1} axes, with bands of shape {shape}, but a map is made "
            "from bands, rows and columns. Select one date, or use the model's predict()."
        )
    grid = grid or Grid(math.prod(shape[:-1]), math.prod(shape[-1:]))
    raster = (DaskRaster if is_dask(data[0]) else ArrayRaster)(data, grid, nodata, tags)
    stored = tuple(StoredBand(band, raster, index) for index, band in enumerate(bands, 1))
    return Manifest(stored, tuple(range(len(bands))))


def as_stack(source: Any) -> Any:
    """A numpy or Dask array with the bands first. One of one or two axes is a single band."""
    array = as_array(source)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"A scene cannot be this {type(source).__name__} of {array.dtype.name}. Give a file "
            "name, an open dataset, a STAC item, or an array of real numbers."
        )
    if math.isnan(array.size):
        raise InputError("The Dask array's size is unknown. Call compute_chunk_sizes() on it.")
    return array if array.ndim > 2 else array[None]


def in_image_order(labels: Any, source: Any) -> Any:
    """An array with a label for each pixel of `source`, laid out as `read_array` lays that out."""
    labels = labels if is_xarray(labels) else as_array(labels)
    if is_xarray(source):
        from bayesmap.scenes.xarray import XarrayBands

        return XarrayBands.of(source).in_image_order(labels)
    is_series = not is_xarray(labels) and labels.ndim > 2 and np.ndim(source) == labels.ndim + 1
    return labels[None] if is_series else labels
