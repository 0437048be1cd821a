"""Shapes on a grid whose x comes round again after 360° of longitude."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from bayesmap.grid import Grid, reproject_points
from bayesmap.types import Floats
from bayesmap.vectors.rasterize import single_parts

_CYLINDRICAL = {"merc", "webmerc", "eqc", "cea", "mill", "sinu", "moll", "robin", "eqearth"}
"""Projections with a seam, in which x is proportional to longitude along each parallel."""
_JUMP = 0.75
"""An edge that spans more of a turn than this is taken the short way round."""


def has_seam(crs: CRS) -> bool:
    return crs.is_geographic or crs.to_dict().get("proj") in _CYLINDRICAL


def wrap(geometries: NDArray[Any], grid: Grid) -> NDArray[Any]:
    """Move shapes in the grid's CRS by whole turns of the globe, to where the grid is.

    A shape that crosses the seam stays whole, and shows at both ends of a grid of the whole globe.
    The array is changed in place.
    """
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    phases, periods = _phases(points, grid)
    turns = np.floor(phases + 0.5)
    breaks = (np.diff(turns) != 0) | (np.abs(np.diff(phases)) > _JUMP)
    torn = np.unique(owners[1:][breaks & (np.diff(owners) == 0)])
    mended = [_mended(each, grid) for each in geometries[torn]]
    if turns.any():
        points[:, 0] -= turns * periods
        geometries = shapely.set_coordinates(geometries, points)
    geometries[torn] = mended
    return geometries


def _phases(points: Floats, grid: Grid) -> tuple[Floats, Floats]:
    """How many turns each point lies east of the grid's middle, and the length in x of a turn."""
    crs: CRS = grid.world_crs
    if crs.is_geographic:
        periods = np.full(len(points), round(math.tau / crs.units_factor[1], 6))
    else:
        degrees, settings = CRS.from_epsg(4326), crs.to_dict()
        meridian = np.full(len(points), float(settings.get("x_0", 0)))
        longitudes, latitudes = reproject_points(crs, degrees, meridian, points[:, 1])
        periods = 4 * (reproject_points(degrees, crs, longitudes + 90, latitudes)[0] - meridian)
    with np.errstate(all="ignore"):
        phases = (points[:, 0] - grid.to_world(grid.width / 2, grid.height / 2)[0]) / periods
    is_on_earth = (np.abs(phases) < 2) & np.isfinite(periods)
    return np.where(is_on_earth, phases, 0), np.where(is_on_earth, periods, 0)


def _mended(geometry: Any, grid: Grid) -> Any:
    """Each part without its jumps, once for each turn that it reaches into."""
    copies = []
    for part in single_parts(np.array([geometry]))[0]:
        paths = shapely.get_rings(part) if part.geom_type == "Polygon" else [part]
        points, path = shapely.get_coordinates(paths, return_index=True)
        phases, periods = _phases(points, grid)
        turns = np.concatenate([_jumps(phases[path == at]) for at in range(len(paths))])
        middle = (phases + turns)[path == 0].mean()
        for at in range(1, len(paths)):  # A hole goes with its shell.
            turns[path == at] += np.round(middle - (phases + turns)[path == at].mean())
        reached = np.floor(phases + turns + 0.5).astype(int)
        for turn in range(reached.min(), reached.max() + 1):
            moved = np.column_stack([points[:, 0] + (turns - turn) * periods, points[:, 1]])
            copies.append(shapely.set_coordinates(part, moved))
    are_polygons = all(each.geom_type == "Polygon" for each in copies)
    return shapely.MultiPolygon(copies) if are_polygons else shapely.GeometryCollection(copies)


def _jumps(phases: Floats) -> Floats:
    """The turns to add along a ring. One that goes round a pole or the whole globe needs none."""
    steps = np.diff(phases, prepend=phases[0])
    turns = -np.cumsum(np.round(steps) * (np.abs(steps) > _JUMP))
    return np.zeros_like(turns) if turns[-1] or np.ptp(phases + turns) < 1e-12 else turns
