"""xarray objects as training pixels: their bands, and the labels that lie on their grid."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from rasterio.crs import CRS
from rasterio.transform import Affine

from bayesmap.bands import Band, Inputs, name_bands
from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.labels.areas import Shapes, open_areas
from bayesmap.model.labelled import Labelled
from bayesmap.training.scenes import areas_of
from bayesmap.training.statistics import Sample
from bayesmap.training.tables import Rows, array_rows

_AXES = (("y", "x"), ("latitude", "longitude"), ("lat", "lon"))


def xarray_rows(source: Any, labels: Any, field: str | None, are_areas: bool) -> Rows:
    """With what the object says of its bands' names, units and nodata."""
    labelled = Labelled.of(source, Inputs.from_bands([Band()] * 2))
    if labelled.dimension is None:
        stack = xr.Variable.concat([each.variable for each in labelled.arrays], "band")
    else:
        stack = labelled.arrays[0].variable.transpose(labelled.dimension, ...)
    bands = []
    named = name_bands([facts.name for facts in labelled.facts])
    for band, facts in zip(named, labelled.facts, strict=True):
        scale, offset = facts.units(stored=False)
        bands.append(
            Band(band.name, facts.colour or band.common_name, float(scale or 1), float(offset or 0))
        )
    nodata = tuple(facts.nodata for facts in labelled.facts)
    if not are_areas:
        return array_rows(stack.values, _label_values(labels, stack), tuple(bands), nodata)
    axes, grid = _grid(source, stack)
    with open_areas(labels, grid, field) as areas:
        cover = areas.cover(grid.window)
        found = () if isinstance(areas, Shapes) else np.unique(cover.codes)
        classes = areas.classes or tuple(map(areas.label, map(int, found)))
    cells = (xr.Variable("cell", each) for each in (cover.rows, cover.columns))
    points = stack.isel(dict(zip(axes, cells, strict=True))).values
    codes = cover.codes if areas.classes else np.searchsorted(found, cover.codes)
    places = np.stack([0 * cover.rows, cover.rows, cover.columns])
    stored = Sample(points, codes, areas_of(areas, cover), places)
    overlap = f"Skipped {cover.overlapping:,} pixel(s) where different classes overlap."
    notes = (*areas.notes, *[overlap] * bool(cover.overlapping))
    return Rows(areas.name, stored, Inputs.from_bands(bands), classes, notes, nodata)


def _label_values(labels: Any, stack: xr.Variable) -> Any:
    """A DataArray of labels in the order of the pixels' dimensions, masked at its nodata."""
    if not isinstance(labels, xr.DataArray):
        return labels
    if set(dims := stack.dims[1:]) <= set(labels.dims):
        spare = [name for name, size in labels.sizes.items() if size == 1 and name not in dims]
        labels = labels.squeeze(spare).transpose(..., *dims)
    nodata = labels.attrs.get("_FillValue", labels.attrs.get("nodata"))
    return labels.values if nodata is None else np.ma.masked_equal(labels.values, nodata)


def _grid(source: Any, stack: xr.Variable) -> tuple[tuple[str, str], Grid]:
    """The names of the rows and the columns, and where their coordinates put them."""
    axes = next((pair for pair in _AXES if set(pair) == set(stack.dims[1:])), None)
    if axes is None or not all(name in source.coords and source[name].size > 1 for name in axes):
        raise InputError(
            f"Areas need an image with y and x coordinates, but this has {stack.dims[1:]}. "
            "Select one date, or give labels in an array of the same shape."
        )
    y, x = (source[name].values.astype(np.float64) for name in axes)
    down, across = ((each[-1] - each[0]) / (len(each) - 1) for each in (y, x))
    if not all(np.allclose(np.diff(c), step, 0.1, 0) for c, step in ((y, down), (x, across))):
        raise InputError("The image's coordinates are not evenly spaced. Resample it first.")
    left, top = x[0] - across / 2, y[0] - down / 2
    if corner := getattr(source.attrs.get("spec"), "transform", None):
        # stackstac's coordinates are the pixels' corners, unless it was asked for centres.
        steps = (x[0] - corner.c) / corner.a
        if abs(steps - round(steps)) < 0.01 and np.isclose(across, corner.a):
            left, top = x[0], y[0]
    holders = [*source.coords.values(), *getattr(source, "data_vars", {}).values(), source]
    named = (each.attrs.get(key) for each in holders for key in ("crs_wkt", "spatial_ref", "crs"))
    crs = next(filter(None, named), None)
    transform = Affine(across, 0, left, 0, down, top)
    return axes, Grid(len(y), len(x), transform, crs and CRS.from_user_input(crs))
