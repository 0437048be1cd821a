"""The grid that an xarray object's coordinates describe."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import Affine
from rasterio.windows import Window

from bayesmap.errors import BayesmapError
from bayesmap.grid import IDENTITY, Grid, apply
from bayesmap.scenes.raster.file import FileRaster
from bayesmap.storage.location import Location

_SAME_WITHIN = 0.01
"""In pixels."""


def grid_of(source: Any, image: Any, axes: tuple[Hashable, ...]) -> Grid | None:
    """The grid of the rows and columns `axes` of `image`, which is `source` or a variable of it.

    None if its coordinates are missing or uneven.
    """
    attributes = _attributes(source)
    height, width = (image.sizes[name] for name in axes)
    stated = attributes.get("GeoTransform")
    if stated is not None:
        stated = Affine.from_gdal(
            *map(float, stated.split() if isinstance(stated, str) else stated)
        )
    if all(name in image.coords for name in axes):
        corner = getattr(attributes.get("spec"), "transform", None)
        known, (y, x) = stated or corner, (image[name].values for name in axes)
        down = _axis(y, known and (known.f, known.e), may_be_edges=bool(corner))
        across = _axis(x, known and (known.c, known.a), may_be_edges=bool(corner))
        transform = down and across and Affine(across[1], 0, across[0], 0, down[1], down[0])
    elif stated and {"xc", "yc"} <= set(image.coords):
        transform = _rotated(
            stated, *(image[name].transpose(*axes).values for name in ("xc", "yc"))
        )
    else:
        transform = None if _was_sliced(image, (height, width)) else stated
    if not transform:
        return None
    if stated in (None, IDENTITY) and attributes.keys() & {"gcps", "rpcs"}:
        return _by_control_points(attributes, transform, height, width)
    return Grid(height, width, transform, _crs(attributes))


def has_crs(source: Any) -> bool:
    return bool(_attributes(source).keys() & {"crs_wkt", "spatial_ref", "crs", "grid_mapping_name"})


def _was_sliced(image: Any, shape: tuple[int, int]) -> bool:
    """Without coordinates, only the size of the file that it came from can tell."""
    with (
        suppress(KeyError, BayesmapError),
        closing(FileRaster(Location.parse(image.encoding["source"]))) as file,
    ):
        return bool(file.count) and file.grid.shape != shape
    return False


def _attributes(source: Any) -> dict[str, Any]:
    """Those of the object and of its variables, among which is any grid mapping."""
    holders = [source, *getattr(source, "data_vars", {}).values(), *source.coords.values()]
    return {key: value for each in holders for key, value in each.attrs.items()}


def _crs(attributes: Mapping[str, Any]) -> CRS | None:
    for key in attributes.keys() & {"crs_wkt", "spatial_ref"} or attributes.keys() & {"crs"}:
        with suppress(ValueError, TypeError):
            return CRS.from_user_input(attributes[key]) or None
    if "grid_mapping_name" in attributes:
        import pyproj

        with suppress(pyproj.exceptions.CRSError, KeyError):
            return CRS.from_wkt(pyproj.CRS.from_cf(dict(attributes)).to_wkt())
    return None


def _axis(
    values: np.ndarray, stated: tuple[float, float] | None, may_be_edges: bool
) -> tuple[float, float] | None:
    """The first edge and the step of evenly spaced pixel centres.

    A stated edge and step are exact, but outlive slicing, so they serve only if the values fit.
    stackstac's values are the pixels' edges, unless it was asked for centres.
    """
    if values.dtype.kind not in "iuf" or not len(values):
        return None
    rounding = float(np.spacing(np.abs(values).max())) if values.dtype.kind == "f" else 0
    values, counts = values.astype(np.float64), np.arange(len(values))
    if stated and stated[1]:
        edge, step = stated
        for within_pixel in (0.5, 0.0) if may_be_edges else (0.5,):
            places = (values - edge) / step - within_pixel
            error = np.abs(places - round(places[0]) - counts).max()
            if error < min(_SAME_WITHIN + rounding / abs(step), 0.25):
                return edge + round(places[0]) * step, step
    if len(values) < 2:
        return None
    step = float(values[-1] - values[0]) / (len(values) - 1)
    is_even = step and np.abs(values - values[0] - step * counts).max() < abs(step) / 10 + rounding
    return (float(values[0]) - step / 2, step) if is_even else None


def _rotated(stated: Affine, xs: np.ndarray, ys: np.ndarray) -> Affine | None:
    """From the coordinates of every pixel's centre, which may be a slice of the stated grid."""
    columns, rows = apply(~stated, xs[0], ys[0])[0], apply(~stated, xs[:, 0], ys[:, 0])[1]
    across, down = (_axis(values, (0, 1), False) for values in (columns, rows))
    if not (across and down):
        return None
    a, b, _, d, e, _ = stated[:6]
    x, y = apply(stated, across[0], down[0])
    return Affine(a * across[1], b * down[1], x, d * across[1], e * down[1], y)


def _by_control_points(
    attributes: Mapping[str, Any], pixels: Affine, height: int, width: int
) -> Grid | None:
    """With GCPs or RPCs, the coordinates are the columns and rows of the file."""
    if not math.isclose(pixels.a, 1) or not math.isclose(pixels.e, 1):
        return None
    gcps, rpcs = (attributes.get(key) for key in ("gcps", "rpcs"))
    gcps, rpcs = (json.loads(each) if isinstance(each, str) else each for each in (gcps, rpcs))
    points = tuple(
        GroundControlPoint(
            each["properties"]["row"], each["properties"]["col"], *each["geometry"]["coordinates"]
        )
        for each in (gcps or {}).get("features", ())
    )
    window = Window(round(pixels.c), round(pixels.f), width, height)
    shape = window.row_off + height, window.col_off + width
    crs = _crs(attributes) if points else None
    return Grid(*shape, IDENTITY, crs, points, RPC(**rpcs) if rpcs else None).crop(window)
