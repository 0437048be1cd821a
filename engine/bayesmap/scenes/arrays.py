"""numpy, Dask and xarray objects as sources of bands."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bayesmap.bands import Band
from bayesmap.errors import EmptyError, InputError
from bayesmap.grid import Grid
from bayesmap.scenes.coordinates import has_crs
from bayesmap.scenes.manifest import Manifest, StoredBand
from bayesmap.scenes.pixelwise import as_array
from bayesmap.scenes.raster.array import ArrayRaster, DaskRaster
from bayesmap.scenes.sources import is_array
from bayesmap.storage.inputs import record_input
from bayesmap.types import is_dask, is_xarray


def read_array(source: Any, stored_units: bool = False, flatten: bool = False) -> Manifest:
    """The bands of an array. With three or more axes, a plain array has its bands first.

    `stored_units` asks for the scale and offset that lead to stored values, not to physical ones.
    `flatten` allows further axes, such as time, and stacks their images one below the other.
    """
    grid, tags, notes, int8 = None, {}, [], set()
    if is_xarray(source):
        from bayesmap.scenes.xarray import XarrayBands

        described = XarrayBands.of(source, stored_units=stored_units)
        data, grid = described.images(), described.grid()
        if has_crs(described.source) and not (grid and grid.world_crs):
            notes.append(
                "The array is not one image with even y and x coordinates in a known CRS, so the "
                "result has no CRS and no hectares."
            )
        bands, nodata, tags = described.bands, described.declared_nodata, described.tags
        int8 = {at for at, each in enumerate(described.metadata) if each.is_int8}
    else:
        data = as_stack(source)
        bands, nodata = (Band(),) * len(data), (None,) * len(data)
        if isinstance(source, np.memmap) and source.filename:
            record_input(source.filename)
    shape = data[0].shape if len(bands) else (0,)
    if not math.prod(shape):
        raise EmptyError("The array is empty: it has no pixels.")
    if math.prod(shape[:-2]) > 1 and not flatten:
        raise InputError(
            f"Each band of the array has the shape {shape}, but maps, areas, clips and masks need "
            "one image of rows and columns. Select one date."
        )
    grid = grid or Grid(math.prod(shape[:-1]), math.prod(shape[-1:]))
    raster = (DaskRaster if is_dask(data[0]) else ArrayRaster)(data, grid, nodata, tags)
    stored = tuple(
        StoredBand(band, raster, at + 1, was_int8=at in int8) for at, band in enumerate(bands)
    )
    return Manifest(stored, tuple(range(len(bands))), notes=tuple(notes))


def as_stack(source: Any) -> Any:
    """A numpy or Dask array with the bands first. One of one or two axes is a single band."""
    array = as_array(source)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"A scene cannot be this {type(source).__name__}. Give a file name, an open dataset, "
            "one STAC item, or an array of real numbers."
        )
    if math.isnan(array.size):
        raise InputError("The Dask array's size is unknown. Call compute_chunk_sizes() on it.")
    return array if array.ndim > 2 else array[None]


def in_image_order(labels: Any, source: Any) -> Any:
    """Labels, a mask or priors for the pixels of `source`, laid out as `read_array` lays it out."""
    if not is_array(labels):
        return labels
    labels = labels if is_xarray(labels) else as_array(labels)
    if is_xarray(source):
        from bayesmap.scenes.xarray import XarrayBands

        return XarrayBands.of(source).in_image_order(labels)
    is_series = not is_xarray(labels) and labels.ndim > 2 and np.ndim(source) == labels.ndim + 1
    return labels[None] if is_series else labels
