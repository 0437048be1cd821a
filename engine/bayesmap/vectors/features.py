"""Polygons and points with their attributes, and where they fall on a grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from bayesmap.errors import InputError
from bayesmap.grid import Grid, apply, reproject_points
from bayesmap.silence import ignoring
from bayesmap.types import Floats
from bayesmap.vectors.longitudes import has_seam, wrap
from bayesmap.vectors.table import Table

LONGITUDE_LATITUDE = "EPSG:4326"


@dataclass(frozen=True, eq=False)
class Vectors:
    geometries: NDArray[Any]
    """Shapely geometries, or None: one per row of the table."""
    crs: str | None
    table: Table
    notes: tuple[str, ...] = ()
    crs_is_implied: bool = False
    """GeoJSON is longitude and latitude by default, whatever coordinates it really holds."""

    def in_pixels(self, grid: Grid, in_place: bool = False, subject: str = "scene") -> Vectors:
        """The same features in the grid's columns and rows.

        `in_place` halves the memory, but overwrites this object's shapes. Notes call the grid's
        raster the `subject`.
        """
        geometries = self.geometries if in_place else self.geometries.copy()
        points = shapely.get_coordinates(geometries)
        if not len(points):
            return replace(self, geometries=geometries, crs=None)
        with np.errstate(invalid="ignore"):
            if grid.world_crs:
                points, note = self._in_crs_of(grid, points, subject)
                if has_seam(grid.world_crs):
                    geometries = wrap(_moved(geometries, points), grid)
                    points = shapely.get_coordinates(geometries)
                points = _to_pixels(points, grid)
            else:
                points, note = self._without_crs(grid, points, subject)
        notes = (*self.notes, note) if note else self.notes
        return replace(self, geometries=_moved(geometries, points), crs=None, notes=notes)

    def _in_crs_of(self, grid: Grid, points: Floats, subject: str) -> tuple[Floats, str]:
        name, target = self.table.name, CRS.from_user_input(grid.world_crs)
        in_degrees = bool((np.abs(points) <= (360, 90)).all())
        if self.crs and (in_degrees or not self.crs_is_implied):
            source = CRS.from_user_input(self.crs)
            if source == target:
                return points, ""
            note = f"Reprojected {name} to the {subject}'s CRS."
        elif in_degrees and target.is_projected and not _meets(_to_pixels(points, grid), grid):
            source = CRS.from_user_input(LONGITUDE_LATITUDE)
            note = f"{name} has no CRS of its own; took it to be longitude and latitude."
        else:
            return points, f"{name} has no CRS of its own; took it to be the {subject}'s."
        return _reproject(points, source, target, name), note

    def _without_crs(self, grid: Grid, points: Floats, subject: str) -> tuple[Floats, str]:
        """The points in the columns and rows of a grid that has no CRS, and a note."""
        name, has_crs = self.table.name, self.crs and not self.crs_is_implied
        if has_crs and not grid.is_georeferenced:
            raise InputError(
                f"{name} has a CRS but the scene has no georeferencing, so they cannot be lined "
                "up. Georeference the scene, or give shapes in pixel columns and rows, with no CRS."
            )
        placed = _to_pixels(points, grid)
        if grid.is_georeferenced and (has_crs or _meets(placed, grid)):
            return placed, f"The {subject} has no CRS; took {name} to be in its coordinates."
        if points[:, 1].max() <= 0:  # QGIS hangs a plain picture below its x axis.
            note = f"Took {name} to be in pixel columns and negative rows."
            return from_whole_scene(points * (1, -1), grid), note
        return from_whole_scene(points, grid), f"Took {name} to be in pixel columns and rows."


def _moved(geometries: NDArray[Any], points: Floats) -> NDArray[Any]:
    """The shapes at these points, without heights. One that could not be projected becomes None."""
    lost = ~np.isfinite(points).all(axis=1)
    points[lost] = 0
    geometries = shapely.set_coordinates(geometries, points)
    owners = np.repeat(np.arange(len(geometries)), shapely.get_num_coordinates(geometries))
    geometries[owners[lost]] = None
    return geometries


def from_whole_scene(points: Floats, grid: Grid) -> Floats:
    """Columns and rows of the file, as those of a grid that may be clipped or resampled."""
    if grid.whole is None:
        return points
    whole, cut = grid.whole
    return np.column_stack(apply(~cut, *from_whole_scene(points, whole).T))


def _to_pixels(points: Floats, grid: Grid) -> Floats:
    with ignoring(Warning):  # GCPs and RPCs warn of far points.
        return np.column_stack(grid.to_pixels(*points.T))


def _meets(points: Floats, grid: Grid) -> bool:
    return bool(((points.max(0) >= 0) & (points.min(0) <= grid.shape[::-1])).all())


def _reproject(points: Floats, source: CRS, target: CRS, name: str) -> Floats:
    from pyproj.exceptions import ProjError

    try:
        x, y = reproject_points(source, target, *points.T)
    except ProjError:
        raise InputError(
            f"There is no way from the CRS of {name} to the scene's. Save it in the scene's CRS."
        ) from None
    return np.column_stack([x, y])
