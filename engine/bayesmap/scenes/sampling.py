"""A spread, repeatable sample of a scene's valid pixels, from few of its blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from bayesmap.scenes.raster.blocks import SLIVER_ROWS, sampling_reads
from bayesmap.tiling.windows import spread_cells

if TYPE_CHECKING:
    from bayesmap.scenes.stack import Scene


WHOLE_BELOW_BYTES = 16 << 20
_MOST_THREADS = 16


def sample_scene(scene: Scene, count: int, threads: int = 1) -> np.ndarray:
    """At most `count` pixels as (bands, n), each valid pixel that is read being equally likely.

    Every pixel draws a key, and the smallest keys win. The threads do not change the result.
    """
    kept, keys = np.empty((len(scene.bands), 0), scene.dtype), np.empty(0, np.float32)
    windows, planned = _plan(scene, count)
    visited = useful = 0
    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        mapper = pool.map if min(threads, planned) > 1 else map
        while batch := list(islice(windows, max(planned // 4, 1) if visited else planned)):
            for new_keys, pixels in mapper(partial(_draw, scene, count), batch):
                useful += bool(len(new_keys))
                wanted = np.flatnonzero(new_keys < (keys.max() if len(keys) == count else 1))
                keys = np.concatenate([keys, new_keys[wanted]])
                kept = np.concatenate([kept, pixels.take(wanted, 1)], axis=1)
                best = _smallest(keys, count)
                kept, keys = kept.take(best, 1), keys[best]
            visited += len(batch)
            has_enough = len(keys) == count and 2 * useful >= planned
            if has_enough or (len(keys) and visited >= 4 * planned):
                break
    return kept


@sampling_reads()
def _draw(scene: Scene, count: int, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """A window's smallest keys, and their pixels."""
    pixels, valid = scene.read(window)
    random = np.random.default_rng([window.row_off, window.col_off])
    places = np.arange(pixels[0].size) if valid is None else np.flatnonzero(valid)
    keys = random.random(len(places), np.float32)
    best = _smallest(keys, count)
    return keys[best], pixels.reshape(len(pixels), -1).take(places[best], 1)


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    return (
        np.sort(np.argpartition(keys, count)[:count]) if len(keys) > count else np.arange(len(keys))
    )


def _plan(scene: Scene, count: int) -> tuple[Iterator[Window], int]:
    """Windows that cover the scene, and how many of them are a fair sample."""
    pixels = math.prod(scene.grid.shape)
    if pixels * (len(scene.bands) * scene.dtype.itemsize + 4) <= WHOLE_BELOW_BYTES:
        return iter([scene.grid.window]), 1
    is_striped = scene.block_shape[1] >= scene.grid.width
    has_slivers = not is_striped and scene.has_cheap_slivers
    cells = spread_cells(scene.grid.shape, scene.block_shape, scene.block_origin, not has_slivers)
    if not has_slivers:
        return cells, max(32 if is_striped else 10, min(count // 4096, 128))
    first = list(islice(cells, max(32, min(count // 2048, 256))))
    return _slivers_first(first, cells), len(first)


def _slivers_first(first: list[Window], cells: Iterator[Window]) -> Iterator[Window]:
    for cell in first:
        yield Window(cell.col_off, cell.row_off, cell.width, min(cell.height, SLIVER_ROWS))
    yield from cells
    for cell in first:
        if (rest := cell.height - SLIVER_ROWS) > 0:
            yield Window(cell.col_off, cell.row_off + SLIVER_ROWS, cell.width, rest)
