"""A spread, repeatable sample of a scene's valid pixels, read from a few places.

The places depend on the grid alone, and not on how the pixels are stored, so a file and an array of
the same pixels give the same sample.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from rasterio.windows import Window

from bayesmap.grid import Grid
from bayesmap.options import RunOptions
from bayesmap.scenes.raster.blocks import SLIVER_ROWS, sampling_reads
from bayesmap.scenes.scene import Scene
from bayesmap.tiling.graph import reduce_windows
from bayesmap.tiling.windows import spread_cells

WHOLE_BELOW_VALUES = 1 << 23
_LEAST_PLACES, _MOST_PLACES = 12, 128
_CELL = 512
"""The usual side of a file's tiles, so that a place is the first rows of one."""

_Draw = tuple[np.ndarray, np.ndarray, int]
"""Pixels (bands, n), the key of each, and how many windows had any."""


def sample_pixels(
    scene: Scene, count: int, threads: int = 1, places: int | None = None
) -> np.ndarray:
    """At most `count` valid pixels as (bands, n); none only if the scene has none.

    Each valid pixel that is read is equally likely. The threads do not change the result.
    A large scene is read in so many `places`; by default, in more the larger the count.
    """
    windows, planned = plan_sample(
        scene, places or min(max(count // 4096, _LEAST_PLACES), _MOST_PLACES)
    )
    run = RunOptions(threads=1 if scene.in_memory else threads, quiet=True)
    total: _Draw = np.empty((len(scene.bands), 0), scene.dtype), np.empty(0), 0
    draw, merge, visited = partial(_draw, scene, count), partial(_merge, count), 0
    while batch := list(islice(windows, max(planned // 4, 1) if visited else planned)):
        total = reduce_windows(draw, batch, merge, run, start=total)
        visited, (_, keys, useful) = visited + len(batch), total
        has_enough = len(keys) == count and 2 * useful >= planned
        if has_enough or (len(keys) and visited >= 4 * planned):
            break
    return total[0]


@sampling_reads()
def _draw(scene: Scene, count: int, window: Window) -> _Draw:
    """The first pixels of a random order of the window's. A key is a share of that order."""
    pixels, valid = scene.read(window)
    random = np.random.default_rng([window.row_off, window.col_off])
    size = pixels[0].size if valid is None else np.count_nonzero(valid)
    chosen = random.choice(size, min(count, size), replace=False)
    places = chosen if valid is None else np.flatnonzero(valid)[chosen]
    keys = (np.arange(len(chosen)) + random.random()) / max(size, 1)
    return pixels[:, *np.divmod(places, window.width)], keys, int(size > 0)


def _merge(count: int, total: _Draw, part: _Draw) -> _Draw:
    """Keeps the pixels with the smallest keys."""
    keys = np.concatenate([total[1], part[1]])
    kept = np.argsort(keys, kind="stable")[:count]
    return np.concatenate([total[0], part[0]], 1).take(kept, 1), keys[kept], total[2] + part[2]


def plan_sample(
    scene: Scene, planned: int, whole_below: float = math.inf
) -> tuple[Iterator[Window], int]:
    """Windows that cover the scene, and how many of them are a fair sample.

    A small scene is one window, if it has no more than `whole_below` pixels.
    """
    pixels = math.prod(scene.grid.shape)
    if pixels * (len(scene.bands) + 2) <= WHOLE_BELOW_VALUES and pixels <= whole_below:
        return iter([scene.grid.window]), 1
    side = _CELL
    while side > 4 * SLIVER_ROWS and pixels < max(planned, _LEAST_PLACES) * side**2:
        side //= 2
    rows = min(side, scene.grid.height)
    cells = spread_cells(scene.grid.shape, (rows, side**2 // rows), _origin(scene.grid))
    return _slivers_first(list(islice(cells, 4 * planned)), cells), planned


def _origin(grid: Grid) -> tuple[int, int]:
    """Where a clipped grid starts in the whole one, whose tiles the cells should follow."""
    if grid.whole is None:
        return 0, 0
    return round(grid.whole[1].f), round(grid.whole[1].c)


def _slivers_first(first: list[Window], others: Iterator[Window]) -> Iterator[Window]:
    for cell in first:
        yield Window(cell.col_off, cell.row_off, cell.width, min(cell.height, SLIVER_ROWS))
    yield from others
    for cell in first:
        if (rest := cell.height - SLIVER_ROWS) > 0:
            yield Window(cell.col_off, cell.row_off + SLIVER_ROWS, cell.width, rest)
