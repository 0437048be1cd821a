"""Files, numpy arrays and Dask arrays as tiles that a function is mapped over and merged."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from rasterio.windows import Window

from bayesmap.options import RunOptions
from bayesmap.thresholding.mask import Layout
from bayesmap.tiling.cpus import thread_count
from bayesmap.tiling.graph import map_windows
from bayesmap.tiling.windows import plan_windows
from bayesmap_kernels.histograms.bins import Valid
from bayesmap_kernels.histograms.cells import SIDE

if TYPE_CHECKING:
    from bayesmap.scenes.stack import Scene


Result = TypeVar("Result")
Tile = tuple[np.ndarray, Valid]
Work = Callable[[tuple[int, int], np.ndarray, Valid], Result]
"""Takes a tile's first row and column, its pixels and which are valid."""
Merge = Callable[[Result, Result], Result]

_SAMPLE = 2048
_HELD_BYTES = 64 << 20
"""A scene up to this size is decoded once and kept, rather than once for each pass."""
_STRIP_PIXELS = 1 << 22


class Source(Protocol):
    def sample(self) -> Tile:
        """A few thousand pixels from all over."""

    def merged(self, work: Work[Result], merge: Merge[Result], *, cells: bool = False) -> Result:
        """The work's results for all tiles, merged. With `cells`, no tile cuts through one."""


@dataclass(frozen=True)
class FileSource:
    """A scene that is read again for each pass."""

    scene: Scene
    run: RunOptions

    def read(self, window: Window) -> Tile:
        return self.scene.read(window)

    def sample(self) -> Tile:
        return self.scene.sample(_SAMPLE, thread_count(self.run)), None

    def merged(self, work: Work[Result], merge: Merge[Result], *, cells: bool = False) -> Result:
        rows, columns = (_round_up(side, SIDE if cells else 1) for side in self.scene.block_shape)
        held = len(self.scene.bands) * self.scene.dtype.itemsize + (24 if cells else 8)
        windows = plan_windows(self.scene.grid.shape, (rows, columns), held)
        return _merge_windows(self.read, windows, work, merge, self.run)


@dataclass(frozen=True)
class ArraySource:
    """Pixels in memory, (bands, rows, columns)."""

    pixels: np.ndarray
    layout: Layout
    run: RunOptions

    def read(self, window: Window) -> Tile:
        rows = slice(window.row_off, window.row_off + window.height)
        return self.layout.tile(
            self.pixels[:, rows, window.col_off : window.col_off + window.width]
        )

    def sample(self) -> Tile:
        return self.layout.tile(self.pixels[_lattice(self.pixels.shape)])

    def merged(self, work: Work[Result], merge: Merge[Result], *, cells: bool = False) -> Result:
        # Strips of whole rows are contiguous, so the kernels read the array itself.
        _, height, width = self.pixels.shape
        columns = min(
            width, _STRIP_PIXELS // min(_round_up(height, SIDE) if cells else height, SIDE)
        )
        columns = _round_up(columns, SIDE)
        rows = _round_up(_STRIP_PIXELS // columns, SIDE)
        windows = [
            Window(left, top, min(columns, width - left), min(rows, height - top))
            for top in range(0, height, rows)
            for left in range(0, width, columns)
        ]
        # Sending pixels to a cluster takes longer than counting them.
        run = replace(self.run, scheduler=None) if self.run.scheduler else self.run
        return _merge_windows(self.read, windows, work, merge, run)


@dataclass(frozen=True)
class DaskSource:
    """A Dask array, (bands, rows, columns), computed chunk by chunk for each pass."""

    pixels: Any
    layout: Layout
    run: RunOptions

    def sample(self) -> Tile:
        return self.layout.tile(self._compute(self.pixels[_lattice(self.pixels.shape)]))

    def merged(self, work: Work[Result], merge: Merge[Result], *, cells: bool = False) -> Result:
        from dask import delayed

        sides = [_round_up(side, SIDE) if cells else None for side in self.pixels.chunksize[1:]]
        pixels = self.pixels.rechunk((-1, *sides))
        tops, lefts = (np.cumsum((0, *sizes)).tolist() for sizes in pixels.chunks[1:])
        on_block = delayed(partial(_on_block, self.layout, work), pure=False)
        results = [
            on_block((tops[row], lefts[column]), block)
            for (row, column), block in np.ndenumerate(pixels.to_delayed()[0])
        ]
        join = delayed(partial(reduce, merge), pure=False)
        while len(results) > 1:
            results = [join(results[start : start + 8]) for start in range(0, len(results), 8)]
        return self._compute(results[0])

    def _compute(self, lazy: Any) -> Any:
        with contextlib.ExitStack() as stack:
            settings: dict[str, Any] = {"num_workers": self.run.threads} if self.run.threads else {}
            if self.run.scheduler:
                from bayesmap.tiling.cluster import connect

                settings = {"scheduler": stack.enter_context(connect(self.run.scheduler))}
            return lazy.compute(**settings)


def file_source(scene: Scene, run: RunOptions) -> FileSource | ArraySource:
    shape = (len(scene.bands), *scene.grid.shape)
    if run.scheduler or math.prod(shape) * (scene.dtype.itemsize + 1) > _HELD_BYTES:
        return FileSource(scene, run)
    pixels, missing = np.empty(shape, scene.dtype), np.zeros(shape, bool)

    def hold(window: Window) -> bool:
        place, tile = (slice(None), *window.toslices()), scene.read(window)
        pixels[place] = tile.pixels
        if tile.valid is not None:
            missing[place] = ~tile.valid
        return tile.valid is not None

    gaps: list[bool] = []
    windows = plan_windows(scene.grid.shape, scene.block_shape, shape[0] * scene.dtype.itemsize)
    map_windows(hold, windows, lambda _, has_gaps: gaps.append(has_gaps), run, "Reading")
    layout = Layout(tuple(range(shape[0])), scene.bands, (None,) * shape[0])
    return ArraySource(np.ma.MaskedArray(pixels, missing) if any(gaps) else pixels, layout, run)


def _merge_windows(
    read: Callable[[Window], Tile],
    windows: list[Window],
    work: Work[Result],
    merge: Merge[Result],
    run: RunOptions,
) -> Result:
    if len(windows) == 1:
        return _on_window(read, work, windows[0])
    total: list[Result] = []

    def consume(_: Window, result: Result) -> None:
        total[:] = [merge(total[0], result) if total else result]

    map_windows(partial(_on_window, read, work), windows, consume, run, "Measuring")
    return total[0]


def _on_window(read: Callable[[Window], Tile], work: Work[Result], window: Window) -> Result:
    return work((int(window.row_off), int(window.col_off)), *read(window))


def _on_block(layout: Layout, work: Work[Result], corner: tuple[int, int], block: Any) -> Result:
    return work(corner, *layout.tile(block))


def _lattice(shape: tuple[int, ...]) -> tuple[slice, ...]:
    _, height, width = shape
    down = max(min(math.isqrt(height * width // _SAMPLE), height), 1)
    across = max(min(height * width // _SAMPLE // down, width), 1)
    down = max(height * width // _SAMPLE // across, 1)
    return slice(None), slice(None, None, down), slice(None, None, across)


def _round_up(size: int, multiple: int) -> int:
    return max(-(-size // multiple), 1) * multiple
