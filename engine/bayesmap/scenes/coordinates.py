"""The grid that an xarray object's coordinates describe."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from bayesmap.grid import Grid

_AXES = (("y", "x"), ("latitude", "longitude"), ("lat", "lon"))
_SAME_WITHIN = 0.01
"""In pixels. float32 coordinates are no more exact than this."""


def spatial_dimensions(array: Any) -> tuple[str, ...]:
    """The names of the rows and the columns, or nothing if it has no such dimensions."""
    return next((pair for pair in _AXES if set(pair) <= set(array.dims)), ())


def grid_of(source: Any, image: Any, band_dimension: Any = None) -> Grid | None:
    """The grid of `image`, which is `source` or one of its variables.

    None if its coordinates are missing or uneven, or if it holds several images, such as dates.
    """
    axes = spatial_dimensions(image)
    others = (size for name, size in image.sizes.items() if name not in (*axes, band_dimension))
    if not axes or math.prod(others) != 1:
        return None
    # Imported here, since `predict` needs no grid.
    from rasterio.crs import CRS
    from rasterio.transform import Affine

    from bayesmap.grid import Grid

    holders = [*source.coords.values(), *getattr(source, "data_vars", {}).values(), source]

    def attribute(*keys: str) -> Any:
        return next(
            (each.attrs[key] for each in holders for key in keys if key in each.attrs), None
        )

    stated = attribute("GeoTransform")
    if stated is not None:
        stated = Affine.from_gdal(
            *map(float, stated.split() if isinstance(stated, str) else stated)
        )
    corner = getattr(source.attrs.get("spec"), "transform", None)
    if all(name in image.coords for name in axes):
        known = stated or corner
        y, x = (image[name].values for name in axes)
        down = _axis(y, known and (known.f, known.e), may_be_edges=bool(corner))
        across = _axis(x, known and (known.c, known.a), may_be_edges=bool(corner))
        transform = down and across and Affine(across[1], 0, across[0], 0, down[1], down[0])
    else:
        transform = stated  # a rotated raster has no coordinate for either dimension
    if not transform:
        return None
    crs = attribute("crs_wkt", "spatial_ref", "crs")
    height, width = (image.sizes[name] for name in axes)
    return Grid(height, width, transform, CRS.from_user_input(crs) if crs else None)


def _axis(
    values: np.ndarray, stated: tuple[float, float] | None, may_be_edges: bool
) -> tuple[float, float] | None:
    """The first edge and the step of evenly spaced pixel centres.

    A stated edge and step are exact, but outlive slicing, so they serve only if the values fit.
    stackstac's values are the pixels' edges, unless it was asked for centres.
    """
    if values.dtype.kind not in "iuf":
        return None
    values, counts = values.astype(np.float64), np.arange(len(values))
    if stated and stated[1]:
        edge, step = stated
        for within_pixel in (0.5, 0.0) if may_be_edges else (0.5,):
            places = (values - edge) / step - within_pixel
            if np.abs(places - round(places[0]) - counts).max() < _SAME_WITHIN:
                return edge + round(places[0]) * step, step
    if len(values) < 2:
        return None
    step = float(values[-1] - values[0]) / (len(values) - 1)
    is_even = step and np.allclose(np.diff(values), step, 0.1, 0)
    return (float(values[0]) - step / 2, step) if is_even else None
