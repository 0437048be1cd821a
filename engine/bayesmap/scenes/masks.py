"""Masks and clips. Called with a window, each gives the pixels to keep."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.errors import EmptyError, InputError
from bayesmap.grid import Grid
from bayesmap.scenes.manifest import FlagBand
from bayesmap.scenes.raster.placement import Placement


@dataclass(frozen=True)
class StoredMask:
    """A mask inside the file or beside it."""

    placement: Placement
    index: int

    def __call__(self, window: Window) -> np.ndarray:
        return self.placement.read_mask(self.index, window)


@dataclass(frozen=True)
class FlagMask:
    """A cloud band or a user's mask. It leaves nothing out beyond its own extent."""

    placement: Placement
    flags: FlagBand

    def __call__(self, window: Window) -> np.ndarray:
        dtype = self.placement.raster.dtypes[self.flags.index - 1]
        values = np.empty((1, window.height, window.width), dtype)
        inside = self.placement.read([self.flags.index], window, values)
        kept = self.flags.keeps(values[0])
        return kept if inside is None else kept | ~inside


Mask = StoredMask | FlagMask


@dataclass(frozen=True)
class Outline:
    """Polygons in pixel coordinates; called with a window, gives the pixels inside them."""

    tree: Any
    origin: tuple[int, int]

    def __call__(self, window: Window) -> np.ndarray:
        import shapely

        from bayesmap.vectors.rasterize import polygon_mask

        col, row = window.col_off + self.origin[1], window.row_off + self.origin[0]
        near = self.tree.query(shapely.box(col, row, col + window.width, row + window.height))
        if not len(near):
            return np.zeros((window.height, window.width), bool)
        return polygon_mask(
            self.tree.geometries[near], Window(col, row, window.width, window.height)
        )


@dataclass(frozen=True)
class Clip:
    window: Window
    pixels: float | None
    """The area that was asked for, with any part of it that is beyond the grid."""
    outline: Outline | None = None
    """On the clipped grid; None if every pixel of the window is inside."""
    notes: tuple[str, ...] = ()


def clip_grid(grid: Grid, clip: Any) -> Clip:
    """For a box, a file of polygons or a GeoDataFrame. A pixel is inside if its centre is."""
    if not isinstance(clip, tuple):
        return _clip_to_polygons(grid, clip)
    left, bottom, right, top = clip
    turn = 0
    if grid.crs and grid.crs.is_geographic:  # the grid may run past 180 degrees, or from 0 to 360
        middle = grid.to_world(grid.width / 2, grid.height / 2)[0]
        turn = 360 * round(float(middle - (left + right) / 2) / 360)
    cols, rows = grid.to_pixels(
        np.add([left, right, right, left], turn), [bottom, bottom, top, top]
    )
    label = f"The box {','.join(f'{side:.10g}' for side in clip)}"
    window = _window(grid, (cols.min(), rows.min(), cols.max(), rows.max()), label)
    if cols[0] == cols[3] and rows[0] == rows[1]:
        edges = np.ceil(np.sort([cols[:2], rows[1:3]]) - 0.5)
        return Clip(window, float(np.diff(edges).prod()))
    import shapely

    polygons = np.array([shapely.Polygon(zip(cols, rows, strict=True))])
    return Clip(window, _area(polygons, grid), _outline(polygons, window))


def _clip_to_polygons(grid: Grid, source: Any) -> Clip:
    import shapely

    from bayesmap.vectors.read import read_vectors

    vectors = read_vectors(source).in_pixels(grid)
    name = vectors.table.name
    polygons = vectors.geometries[shapely.get_dimensions(vectors.geometries) == 2]
    if not len(polygons):
        raise InputError(f"{name} has no polygons to clip to.")
    near = polygons[shapely.intersects(polygons, shapely.box(0, 0, grid.width, grid.height))]
    bounds = shapely.total_bounds(near) if len(near) else (-1, -1, -1, -1)
    window = _window(grid, tuple(bounds), name)
    return Clip(window, _area(polygons, grid), _outline(near, window), tuple(vectors.notes))


def _area(polygons: Any, grid: Grid) -> float:
    """The grid's pixels whose centres the polygons hold, and their area in pixels beyond it."""
    import shapely

    from bayesmap.vectors.rasterize import polygon_runs, single_parts

    whole = shapely.union_all(shapely.make_valid(polygons))
    parts = single_parts(np.array([whole]))[0]
    inside = polygon_runs(parts[shapely.get_dimensions(parts) == 2], grid.window)[1].sum()
    return float(inside + whole.difference(shapely.box(0, 0, grid.width, grid.height)).area)


def _outline(polygons: Any, window: Window) -> Outline:
    import shapely

    return Outline(shapely.STRtree(polygons), (window.row_off, window.col_off))


def _window(grid: Grid, bounds: tuple[float, ...], label: str) -> Window:
    sizes = (grid.width, grid.height) * 2
    left, top, right, bottom = (
        math.ceil(min(max(np.nan_to_num(edge), 0), size) - 0.5)
        for edge, size in zip(bounds, sizes, strict=True)
    )
    if left >= right or top >= bottom:
        xs, ys = grid.to_world([[0], [grid.width]], [0, grid.height])
        extent = ",".join(f"{side:.10g}" for side in (xs.min(), ys.min(), xs.max(), ys.max()))
        raise EmptyError(f"{label} holds no pixel of the scene, which covers {extent} in its CRS.")
    return Window(left, top, right - left, bottom - top)
