"""Give each window its surroundings, without decoding any block twice.

Work runs from the top left, so a window's neighbours above and to the left have been read and the
others have not. Each window therefore finishes an area moved up and left by the radius, and takes
the margin for it from strips that those neighbours left behind.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.scenes.scene import Scene
from bayesmap.tiling.windows import overlap, within


def finished_by(window: Window, radius: int, shape: tuple[int, int]) -> Window:
    """The area that can be smoothed once this window is read: the window, moved up and left.

    Together these areas cover the grid once. Those at the top or left may be empty.
    """
    spans = (
        (max(first - radius, 0), side if last == side else max(last - radius, 0))
        for (first, last), side in zip(window.toranges(), shape, strict=True)
    )
    return Window.from_slices(*spans)


@dataclass(frozen=True)
class Patch:
    """The pixels of a window, with that window."""

    window: Window
    pixels: np.ndarray
    valid: np.ndarray | None

    def part(self, window: Window) -> Patch:
        place = within(window, self.window)
        valid = None if self.valid is None else self.valid[place].copy()
        return Patch(window, self.pixels[place].copy(), valid)


@dataclass(frozen=True)
class _Edges:
    """The bottom and right strips of a window that is being read, or has been."""

    window: Window
    ready: threading.Event = field(default_factory=threading.Event)
    strips: list[Patch] = field(default_factory=list)

    def ends_by(self, row: int, column: int) -> bool:
        (_, bottom), (_, right) = self.window.toranges()
        return bottom <= row and right <= column


class HaloReader:
    """Reads a window with `margin` more pixels above it and to its left. Thread-safe.

    A margin that no neighbour left behind, as on a cluster's worker, is read from the file.
    """

    def __init__(self, scene: Scene, margin: int) -> None:
        self._scene, self._margin = scene, margin
        self._lock = threading.Lock()
        self._edges: list[_Edges] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return HaloReader, (self._scene, self._margin)

    def __call__(self, window: Window) -> Patch:
        (top, bottom), (left, right) = window.toranges()
        above, beside = max(top - self._margin, 0), max(left - self._margin, 0)
        wide = Window.from_slices((above, bottom), (beside, right))
        own, earlier = self._read_and_share(window)
        pixels = np.empty((len(own.pixels), wide.height, wide.width), own.pixels.dtype)
        whole = Patch(wide, pixels, np.ones(pixels.shape[1:], bool))
        filled = np.zeros(pixels.shape[1:], bool)
        for patch in (own, *_strips_over(wide, earlier)):
            _paste(patch, whole, filled)
        for spans in (((above, top), (beside, right)), ((top, bottom), (beside, left))):
            if not filled[within(margin := Window.from_slices(*spans), whole.window)].all():
                _paste(Patch(margin, *self._scene.read(margin)), whole, filled)
        return whole

    def _read_and_share(self, window: Window) -> tuple[Patch, list[_Edges]]:
        (top, bottom), (left, right) = window.toranges()
        edges, reach = _Edges(window), top - self._margin - window.height
        # A large block is cut into rows, so the next block starts further up again.
        passed = right if right == self._scene.grid.width else left - self._margin
        with self._lock:
            earlier = [each for each in self._edges if not each.ends_by(reach, passed)]
            self._edges = [*earlier, edges]
        try:
            own = Patch(window, *self._scene.read(window))
            rows, columns = max(bottom - self._margin, top), max(right - self._margin, left)
            for spans in (((rows, bottom), (left, right)), ((top, bottom), (columns, right))):
                edges.strips.append(own.part(Window.from_slices(*spans)))
        finally:
            edges.ready.set()
        return own, earlier


def _strips_over(window: Window, neighbours: list[_Edges]) -> Iterator[Patch]:
    for each in neighbours:
        if overlap(each.window, window):
            each.ready.wait()  # it began first and waits for nobody until it is ready
            yield from each.strips


def _paste(patch: Patch, whole: Patch, filled: np.ndarray) -> None:
    if shared := overlap(patch.window, whole.window):
        source, target = within(shared, patch.window), within(shared, whole.window)
        whole.pixels[target] = patch.pixels[source]
        if patch.valid is not None and whole.valid is not None:
            whole.valid[target] = patch.valid[source]
        filled[target] = True
