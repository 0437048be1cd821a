"""Finding the fill around a scene whose file does not declare it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from bayesmap.files.reading.blocks import browsing
from bayesmap.files.reading.sampling import WHOLE_BELOW_BYTES

if TYPE_CHECKING:
    from bayesmap.files.reading.tiles import Scene

RUN = 8
"""Pixels in a row along the edge that mark a value as fill."""
TELLING_BANDS = 3
"""From this many bands, a real pixel is hardly ever at the same extreme in all of them."""


@browsing()
def find_fill(scene: Scene) -> tuple[float, ...]:
    """The values that are fill where every band holds them. The scene has no masks."""
    limits = np.finfo(scene.dtype) if scene.dtype.kind == "f" else np.iinfo(scene.dtype)
    candidates = [0, np.array(limits.max, scene.dtype).item()]
    size = math.prod(scene.grid.shape) * len(scene.bands) * scene.dtype.itemsize
    if size <= WHOLE_BELOW_BYTES:
        found = _runs(iter([_rim(scene.read(scene.grid.window).pixels)]), candidates)
    elif size <= 4 * WHOLE_BELOW_BYTES:
        found = _runs(_edges(scene), candidates)
    elif not (found := _runs(_edges(scene, per_side=2), candidates)):
        # Fill nearly always takes a corner. The other edges are read only if a sample suggests it.
        sample = scene.sample(4096)
        suspects = [value for value in candidates if (sample == value).all(axis=0).any()]
        found = _runs(_edges(scene), suspects)
    if found and len(scene.bands) < TELLING_BANDS:
        sample = scene.sample(1 << 16)
        found = [value for value in found if _stands_apart(sample, value)]
    return tuple(found)


def _rim(pixels: np.ndarray) -> np.ndarray:
    """The edge pixels in order round the scene, as (bands, n)."""
    sides = pixels[:, 0], pixels[:, 1:, -1], pixels[:, -1, -2::-1], pixels[:, -2:0:-1, 0]
    return np.concatenate([*sides, sides[0][:, :RUN]], axis=1)


def _edges(scene: Scene, per_side: int | None = None) -> Iterator[np.ndarray]:
    """Stretches of the edge as (bands, n): all of it, or so many per side from end to end."""
    height, width = scene.grid.shape
    down, across = (max(side, 64) for side in scene.block_shape)
    for row, rows in _stretches(height, down, per_side):
        for col in (0, width - 1):
            yield scene.read(Window(col, row, 1, rows)).pixels[:, :, 0]
    for col, cols in _stretches(width, across, per_side):
        for row in (0, height - 1):
            yield scene.read(Window(col, row, cols, 1)).pixels[:, 0]


def _stretches(length: int, step: int, count: int | None) -> list[tuple[int, int]]:
    starts = range(0, length, step)
    chosen = np.linspace(0, len(starts) - 1, min(count or len(starts), len(starts))).astype(int)
    return [(starts[at], min(step, length - starts[at])) for at in chosen]


def _runs(edges: Iterator[np.ndarray], candidates: list[float]) -> list[float]:
    found: set[float] = set()
    for edge in edges if candidates else ():
        for value in candidates:
            if b"\1" * RUN in (edge == value).all(axis=0).tobytes():
                found.add(value)
    return sorted(found)


def _stands_apart(sample: np.ndarray, value: float) -> bool:
    """Whether the histogram dies away before the value, as it would not if clipped there."""
    others = sample[:, (sample != value).any(axis=0)].astype(float)
    if not others.size:
        return True
    distances = np.abs(others - value).max(axis=0)
    levels = np.unique(distances)
    if len(levels) < 2:  # one of a two-tone picture's tones
        return False
    nearest, near = np.quantile(distances, [0.001, 0.02], method="lower")
    return bool(nearest > 1.5 * np.diff(levels).min() and nearest > 0.2 * near)
