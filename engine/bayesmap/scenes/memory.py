"""A small scene, decoded once and kept for work that makes several passes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Band
from bayesmap.grid import Grid
from bayesmap.options import RunOptions
from bayesmap.scenes.scene import Scene, Tile
from bayesmap.tiling.graph import map_windows
from bayesmap.tiling.windows import plan_windows

MAX_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class MemoryScene:
    name: str
    grid: Grid
    bands: tuple[Band, ...]
    dtype: np.dtype
    whole: Tile
    block_shape: tuple[int, int]
    block_origin: tuple[int, int]
    in_memory = True

    def read(self, window: Window, marks_nan: bool = True) -> Tile:
        (pixels, valid), place = self.whole, window.toslices()
        return Tile(pixels[:, *place], None if valid is None else valid[place])


def loaded_if_small(scene: Scene, run: RunOptions) -> Scene:
    """The scene in memory if it fits `MAX_BYTES`, and otherwise as it is."""
    shape, depth = scene.grid.shape, len(scene.bands) * scene.dtype.itemsize
    if scene.in_memory or run.scheduler or math.prod(shape) * (depth + 1) > MAX_BYTES:
        return scene
    pixels, valid = np.empty((len(scene.bands), *shape), scene.dtype), np.ones(shape, bool)

    def load(window: Window) -> None:
        tile, place = scene.read(window), window.toslices()
        pixels[:, *place] = tile.pixels
        if tile.valid is not None:
            valid[place] = tile.valid

    blocks = scene.block_shape, scene.block_origin
    map_windows(
        load, plan_windows(shape, blocks[0], depth, blocks[1]), lambda *_: 0, run, "Reading"
    )
    whole = Tile(pixels, None if valid.all() else valid)
    return MemoryScene(scene.name, scene.grid, scene.bands, scene.dtype, whole, *blocks)
