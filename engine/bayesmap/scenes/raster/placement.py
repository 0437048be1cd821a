"""A raster resampled to another grid, by nearest neighbour."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from bayesmap.errors import InputError
from bayesmap.grid import IDENTITY, Grid, apply, over_window, reproject_points
from bayesmap.scenes.raster.base import Raster
from bayesmap.tiling.windows import within

Fetch = Callable[[Window, np.ndarray], None]
_NUDGE = 1e-6
"""In pixels: a centre that falls on an edge goes to the next pixel, whatever the rounding."""
_FETCH_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class Placement:
    """A raster, and how the pixels of a scene's grid map to its own."""

    raster: Raster
    grid: Grid
    mapping: Affine | None
    """From the grid's pixels to the raster's, where that is affine."""

    @classmethod
    def of(cls, raster: Raster, grid: Grid) -> Placement:
        own = raster.grid
        are_georeferenced = own.is_georeferenced and grid.is_georeferenced
        if own == grid or (own.shape == grid.shape and not are_georeferenced):
            return cls(raster, grid, IDENTITY)
        if grid.whole is not None:
            # A raster with no georeferencing lines up with the scene as it was before its clip.
            whole, change = grid.whole
            mapping = cls.of(raster, whole).mapping
            return cls(raster, grid, mapping and _snapped(_compose(mapping, change)))
        if not are_georeferenced:
            raise InputError(
                f"{raster.name} is {own.width}×{own.height} pixels and the scene is "
                f"{grid.width}×{grid.height}, and they are not both georeferenced, so they "
                "cannot be aligned. Give rasters of one size, or georeference them."
            )
        if (
            not (own.has_transform and grid.has_transform)
            or _differ(own, grid)
            or _wraps(own, grid)
        ):
            return cls(raster, grid, None)
        return cls(raster, grid, _snapped(_compose(~own.transform, grid.transform)))

    @property
    def is_identity(self) -> bool:
        return self.mapping == IDENTITY and self.raster.grid.shape == self.grid.shape

    @property
    def is_upright(self) -> bool:
        return self.mapping is not None and self.mapping.b == self.mapping.d == 0

    def covered(self) -> list[tuple[int, int]]:
        """The spans of the grid's rows and columns that the raster reaches."""
        own = self.raster.grid
        cols, rows = np.meshgrid(np.linspace(0, own.width, 17), np.linspace(0, own.height, 17))
        if self.mapping is None:
            cols, rows = _locate(own, self.grid, cols, rows)
        else:
            cols, rows = apply(~self.mapping, cols, rows)
        if not (np.isfinite(cols) & np.isfinite(rows)).all():
            return list(self.grid.window.toranges())
        edges = np.ceil([(at.min() - 0.5 - _NUDGE, at.max() - 0.5 - _NUDGE) for at in (rows, cols)])
        return [(int(first), int(last)) for first, last in edges]

    def blocks(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The raster's block shape in the grid's pixels, and the first pixel's place in a block."""
        if self.mapping is None or not self.is_upright:
            return (256, 256), (0, 0)
        a, _, c, _, e, f = self.mapping[:6]
        height, width = self.raster.block_shape
        shape = max(1, round(height / abs(e))), max(1, round(width / abs(a)))
        return shape, (round(f / e) % shape[0], round(c / a) % shape[1])

    def read(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray | None:
        """Fill `out` (bands, h, w). Returns where the raster has pixels, or None for everywhere."""
        return self._gather(lambda part, into: self.raster.read(indexes, part, into), window, out)

    def view(self, indexes: Sequence[int], window: Window) -> np.ndarray | None:
        """What `read` would give, if that needs no copy."""
        shifted = self._shifted(window)
        return shifted and self.raster.view(indexes, shifted)

    def read_mask(self, index: int, window: Window) -> np.ndarray:
        def fetch(part: Window, into: np.ndarray) -> None:
            into[0] = self.raster.read_mask(index, part)

        valid = np.empty((1, window.height, window.width), bool)
        self._gather(fetch, window, valid)
        return valid[0]

    def _gather(self, fetch: Fetch, window: Window, out: np.ndarray) -> np.ndarray | None:
        if shifted := self._shifted(window):
            fetch(shifted, out)
            return None
        cols, rows = self._sources(window)
        height, width = self.raster.grid.shape
        row_inside, col_inside = (rows >= 0) & (rows < height), (cols >= 0) & (cols < width)
        inside = None if row_inside.all() and col_inside.all() else row_inside & col_inside
        if inside is not None and not inside.any():
            out[...] = 0
            return inside
        if inside is not None and not self.is_upright:
            row_inside = col_inside = inside
        (top, bottom), (left, right) = _span(rows[row_inside]), _span(cols[col_inside])
        shape = len(out), bottom - top, right - left
        if math.prod(shape) * out.itemsize > max(_FETCH_BYTES, 2 * out.nbytes):
            for half in _halves(window):
                self._gather(fetch, half, out[within(half, window)])
            return inside
        source = np.empty(shape, out.dtype)
        fetch(Window(left, top, right - left, bottom - top), source)
        rows, cols = (rows - top).clip(0, shape[1] - 1), (cols - left).clip(0, shape[2] - 1)
        if self.is_upright:
            source.take(cols[0], 2, mode="clip").take(rows[:, 0], 1, out, mode="clip")
        else:
            source.reshape(len(out), -1).take(rows * shape[2] + cols, 1, out, mode="clip")
        if inside is not None:
            out[:, ~inside] = 0
        return inside

    def _shifted(self, window: Window) -> Window | None:
        """The window in the raster, if the grids differ only by a shift and it lies inside."""
        if self.mapping is None or self.mapping[:2] + self.mapping[3:5] != (1, 0, 0, 1):
            return None
        col = window.col_off + math.floor(self.mapping.c + 0.5 + _NUDGE)
        row = window.row_off + math.floor(self.mapping.f + 0.5 + _NUDGE)
        height, width = self.raster.grid.shape
        fits = 0 <= row <= height - window.height and 0 <= col <= width - window.width
        return Window(col, row, window.width, window.height) if fits else None

    def _sources(self, window: Window) -> list[np.ndarray]:
        """The raster's column and row under each pixel, as arrays that broadcast to (h, w)."""
        cols = window.col_off + 0.5 + np.arange(window.width)[None]
        rows = window.row_off + 0.5 + np.arange(window.height)[:, None]
        if self.mapping is None:
            locate = partial(_locate, self.grid, self.raster.grid)
            places = list(over_window(locate, window, tolerance=1e-3))
        elif self.is_upright:
            places = [apply(self.mapping, cols, 0)[0], apply(self.mapping, 0, rows)[1]]
        else:
            places = list(apply(self.mapping, cols, rows))
        # fmax sends NaN, a place that the raster's CRS does not have, outside.
        return [np.floor(np.fmin(np.fmax(at + _NUDGE, -1), 2**40)).astype(np.intp) for at in places]


def _locate(grid: Grid, other: Grid, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Columns and rows of one grid as those of another."""
    xs, ys = grid.to_world(cols, rows)
    with np.errstate(invalid="ignore"):
        if _differ(other, grid):
            xs, ys = reproject_points(grid.world_crs, other.world_crs, xs, ys)
        if other.has_transform and other.crs and other.crs.is_geographic:
            middle = other.to_world(other.width / 2, other.height / 2)[0]
            xs = (xs - middle + 180) % 360 + middle - 180  # some grids run from 0 to 360 degrees
        return np.stack(other.to_pixels(xs, ys))


def _compose(outer: Affine, inner: Affine) -> Affine:
    return Affine(*(np.reshape(outer, (3, 3)) @ np.reshape(inner, (3, 3)))[:2].ravel().tolist())


def _snapped(mapping: Affine) -> Affine:
    """Without the rounding that would hide a plain shift."""
    terms = mapping[:6]
    return Affine(*(round(term) if abs(term - round(term)) < 1e-11 else term for term in terms))


def _differ(one: Grid, other: Grid) -> bool:
    return bool(one.world_crs and other.world_crs and one.world_crs != other.world_crs)


def _wraps(own: Grid, grid: Grid) -> bool:
    """Whether the grids, in degrees, share ground that they give longitudes 360 apart."""
    if not (own.crs and own.crs.is_geographic):
        return False
    (west, east), (left, right) = (np.sort(g.to_world([0, g.width], 0)[0]) for g in (own, grid))
    shared = (min(east, right + turn) - max(west, left + turn) for turn in (-360, 360))
    return max(shared) > grid.pixel_size[1] / 2


def _span(places: np.ndarray) -> tuple[int, int]:
    return int(places.min()), int(places.max()) + 1


def _halves(window: Window) -> list[Window]:
    col, row, width, height = window.flatten()
    if height > 1 and height * 4 >= min(width, 64):
        half = height // 2
        return [Window(col, row, width, half), Window(col, row + half, width, height - half)]
    half = width // 2
    return [Window(col, row, half, height), Window(col + half, row, width - half, height)]
