"""Finding the fill around a scene whose file does not declare it.

To decode the whole edge of a large scene in advance would add a sixth to a pass, or for strips
double it. So its corners are searched, and the pass itself watches the rest of the edge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from functools import wraps
from itertools import compress
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
from rasterio.windows import Window

from bayesmap.errors import BayesmapError
from bayesmap.scenes.raster.blocks import sampling_reads
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import Scene

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
WHOLE_BELOW_BYTES = 16 << 20
RUN = 8
"""Pixels in a row along the edge that mark a value as fill."""
TELLING_BANDS = 3
"""From this many bands, a real pixel is hardly ever at the same extreme in all of them."""
_is_watching = ContextVar("is_watching", default=False)


class Fill(NamedTuple):
    values: tuple[float, ...]
    suspects: tuple[float, ...] = ()
    """Those that may yet run along a part of the edge that was not searched."""


class LateFillError(BayesmapError):
    """A pass has met fill that the search of the corners missed."""


def rechecking_fill(task: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a task skip the search of a long edge, and start again with it if it meets fill there."""

    @wraps(task)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        context = copy_context()
        context.run(_is_watching.set, True)
        try:
            return context.run(task, *arguments, **keywords)
        except LateFillError:
            context.run(_is_watching.set, False)
        return context.run(task, *arguments, **keywords)

    return run


def watch_edges(
    scene: Scene, suspects: Sequence[float], window: Window, pixels: np.ndarray
) -> None:
    (top, bottom), (left, right) = window.toranges()
    sides = pixels[:, 0], pixels[:, -1], pixels[:, :, 0], pixels[:, :, -1]
    are_edges = top == 0, bottom == scene.grid.height, left == 0, right == scene.grid.width
    if _runs(compress(sides, are_edges), suspects):
        raise LateFillError(scene.name)


def watch_pixels(scene: Scene, suspects: Sequence[float], pixels: np.ndarray) -> None:
    """For work that may never reach the edge: any of its (bands, n) pixels could be fill."""
    if any((pixels == value).all(axis=0).any() for value in suspects):
        raise LateFillError(scene.name)


@sampling_reads()
def find_fill(scene: Scene) -> Fill:
    """The values that are fill where every band holds them. The scene has no masks."""
    limits = np.finfo(scene.dtype) if scene.dtype.kind == "f" else np.iinfo(scene.dtype)
    candidates = [0, np.array(limits.max, scene.dtype).item()]
    size = math.prod(scene.grid.shape) * len(scene.bands) * scene.dtype.itemsize
    is_partial = size > WHOLE_BELOW_BYTES and _is_watching.get()
    if size <= WHOLE_BELOW_BYTES:
        found = _runs([_rim(scene.read(scene.grid.window).pixels)], candidates)
    else:
        found = _runs(_edges(scene, per_side=2 if is_partial else None), candidates)
    suspects = [value for value in candidates if is_partial and value not in found]
    if found and len(scene.bands) < TELLING_BANDS:
        sample = sample_pixels(scene, 1 << 16)
        found = [value for value in found if _stands_apart(sample, value)]
    return Fill(tuple(found), tuple(suspects))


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


def _runs(edges: Iterable[np.ndarray], candidates: Sequence[float]) -> list[float]:
    found: set[float] = set()
    for edge in edges:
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
