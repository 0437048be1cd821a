"""The true ground area of pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.windows import Window

from bayesmap.grid import Grid, Points, over_window, reproject_points
from bayesmap.storage.gdal import gdal_settings

NOMINAL_WITHIN = 0.005
"""The areal distortion below which a pixel counts for its nominal area, as in UTM."""
_ROW_MEAN_WITHIN = 0.0005
_RADIUS, _ECCENTRICITY = 6378137.0, 0.0818191908426215  # WGS 84


@dataclass(frozen=True)
class GroundArea:
    """Called with a window, gives square metres per pixel: a number, (h, 1) or (h, w)."""

    grid: Grid
    nominal: float | None = None

    def __call__(self, window: Window) -> float | np.ndarray:
        if self.nominal is not None:
            return self.nominal
        rows = window.row_off + 0.5 + np.arange(window.height)[:, None]
        across = window.col_off + window.width * (np.arange(5) + 0.5) / 5
        with np.errstate(invalid="ignore"):
            if self._follows_parallels:
                return self._areas(across[:1], rows)[0]
            some = self._areas(across, rows)[0]
            if (np.ptp(some, axis=1) < _ROW_MEAN_WITHIN * some.min(axis=1)).all():
                return some.mean(axis=1, keepdims=True)
            tolerance = 1e-4 * np.nan_to_num(some).max()
            return np.nan_to_num(over_window(self._areas, window, tolerance)[0])

    @property
    def _follows_parallels(self) -> bool:
        crs, transform = self.grid.crs, self.grid.transform
        return crs is not None and crs.is_geographic and transform.b == transform.d == 0

    def _areas(self, cols: np.ndarray, rows: np.ndarray, quick: bool = False) -> np.ndarray:
        """The areas of the pixels with these centres, as (1, h, w); NaN off the Earth."""
        cols, rows = np.broadcast_arrays(cols, rows)
        half = np.array([-0.5, 0.5, 0, 0]).reshape(4, 1, 1)
        xs, ys = self.grid.to_world(cols + half, rows + half[::-1])
        longitudes, latitudes = self._radians(xs, ys, quick)
        if self._follows_parallels:
            zone = _equal_area_sine(latitudes[2]) - _equal_area_sine(latitudes[3])
            return np.abs(zone * (longitudes[1] - longitudes[0]))[None] * _EQUAL_AREA_RADIUS**2
        # On the sphere of equal area, vectors have no trouble with a pole or the antimeridian.
        sine = _equal_area_sine(latitudes)
        cosine = np.sqrt(np.maximum(1 - sine**2, 0))
        points = np.stack([cosine * np.cos(longitudes), cosine * np.sin(longitudes), sine], axis=-1)
        normal = np.cross(points[1] - points[0], points[3] - points[2])
        return np.linalg.norm(normal, axis=-1)[None] * _EQUAL_AREA_RADIUS**2

    def _radians(self, xs: np.ndarray, ys: np.ndarray, quick: bool) -> Points:
        crs = self.grid.crs
        assert crs is not None
        if crs.is_geographic:
            unit = crs.units_factor[1]
            return xs * unit, np.clip(ys * unit, -math.pi / 2, math.pi / 2)
        if quick:  # without importing pyproj
            points = warp.transform(crs, _degrees(), xs.ravel(), ys.ravel())
        else:
            points = reproject_points(crs, _degrees(), xs, ys)
        longitudes, latitudes = np.radians(points).reshape(2, *xs.shape)
        return longitudes, latitudes


def ground_area(grid: Grid) -> GroundArea | None:
    """None where the size of a pixel on the Earth is unknown."""
    crs = grid.crs
    if crs is None or not grid.has_transform or not (crs.is_geographic or crs.is_projected):
        return None
    with gdal_settings():
        parameters = _parameters(crs.to_wkt())
        if not math.isclose(
            parameters.get("a", parameters.get("R", _RADIUS)), _RADIUS, rel_tol=0.01
        ):
            return None
        if crs.is_geographic:
            return GroundArea(grid)
        nominal = abs(grid.transform.determinant) * crs.linear_units_factor[1] ** 2
        is_true = _is_within_utm_zone(grid, parameters) or _is_undistorted(grid, nominal)
    return GroundArea(grid, nominal if is_true else None)


def _is_within_utm_zone(grid: Grid, parameters: dict[str, Any]) -> bool:
    """A short cut for the usual case: areas are 0.5% too large 484 km from the central meridian."""
    if (parameters.get("proj"), parameters.get("units")) != ("utm", "m"):
        return False
    eastings, _ = grid.to_world([[0], [grid.width]], [0, grid.height])
    return bool(np.abs(eastings - 500_000).max() < 480_000)


def _is_undistorted(grid: Grid, nominal: float) -> bool:
    lattice = np.meshgrid(*(np.linspace(0.5, side - 0.5, 7) for side in (grid.width, grid.height)))
    try:
        with np.errstate(invalid="ignore"):
            areas = GroundArea(grid)._areas(lattice[0], lattice[1], quick=True)
    except CPLE_BaseError:  # a point is off the Earth
        return False
    return bool((np.abs(areas / nominal - 1) < NOMINAL_WITHIN).all())


@lru_cache(maxsize=256)
def _parameters(wkt: str) -> dict[str, Any]:
    return CRS.from_wkt(wkt).to_dict()


@lru_cache(maxsize=1)
def _degrees() -> CRS:
    return CRS.from_epsg(4326)


def _zone(sine: Any) -> Any:
    """Snyder's q: in proportion to the area between the equator and a latitude."""
    e = _ECCENTRICITY
    return (1 - e**2) * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)


def _equal_area_sine(latitudes: np.ndarray) -> np.ndarray:
    return _zone(np.sin(latitudes)) / _zone(1.0)


_EQUAL_AREA_RADIUS = _RADIUS * math.sqrt(_zone(1.0) / 2)
