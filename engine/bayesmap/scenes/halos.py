"""Give each window its surroundings, without decoding any block twice.

Work runs from the top left, so a window's neighbours above and to the left have been read and the
others have not. Each window therefore finishes an area moved up and left by the radius, and takes
the margin for it from strips that those neighbours left behind.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rasterio.windows import Window

Reader = Callable[[Window], tuple[np.ndarray, np.ndarray | None]]
"""Gives (bands, h, w) pixels, and which of them are valid or None for all."""


def finished_by(window: Window, radius: int, shape: tuple[int, int]) -> Window:
    """These cover the grid once, as the windows do. Those at the top or left may be empty."""
    spans = (
        (max(first - radius, 0), side if last == side else max(last - radius, 0))
        for (first, last), side in zip(window.toranges(), shape, strict=True)
    )
    return Window.from_slices(*spans)


@dataclass(frozen=True)
class Piece:
    window: Window
    pixels: np.ndarray
    valid: np.ndarray | None

    def part(self, window: Window) -> Piece:
        place = self.place_of(window)
        valid = None if self.valid is None else self.valid[place].copy()
        return Piece(window, self.pixels[:, *place].copy(), valid)

    def place_of(self, window: Window) -> tuple[slice, slice]:
        row, column = window.row_off - self.window.row_off, window.col_off - self.window.col_off
        return slice(row, row + window.height), slice(column, column + window.width)


@dataclass(frozen=True)
class _Edges:
    """The bottom and right strips of a window that is being read, or has been."""

    window: Window
    ready: threading.Event = field(default_factory=threading.Event)
    strips: list[Piece] = field(default_factory=list)

    def ends_by(self, row: int, column: int) -> bool:
        (_, bottom), (_, right) = self.window.toranges()
        return bottom <= row and right <= column


class HaloReader:
    """Reads a window with `margin` more pixels above it and to its left. Thread-safe.

    A margin that no neighbour left behind, as on a cluster's worker, is read from the file.
    """

    def __init__(self, read: Reader, margin: int, width: int) -> None:
        self._read, self._margin, self._width = read, margin, width
        self._lock = threading.Lock()
        self._edges: list[_Edges] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return HaloReader, (self._read, self._margin, self._width)

    def __call__(self, window: Window) -> Piece:
        (top, bottom), (left, right) = window.toranges()
        above, beside = max(top - self._margin, 0), max(left - self._margin, 0)
        wide = Window.from_slices((above, bottom), (beside, right))
        own, earlier = self._read_and_share(window)
        pixels = np.empty((len(own.pixels), wide.height, wide.width), own.pixels.dtype)
        whole = Piece(wide, pixels, np.ones(pixels.shape[1:], bool))
        filled = np.zeros(pixels.shape[1:], bool)
        for piece in (own, *_strips_over(wide, earlier)):
            _paste(piece, whole, filled)
        for spans in (((above, top), (beside, right)), ((top, bottom), (beside, left))):
            if not filled[whole.place_of(margin := Window.from_slices(*spans))].all():
                _paste(Piece(margin, *self._read(margin)), whole, filled)
        return whole

    def _read_and_share(self, window: Window) -> tuple[Piece, list[_Edges]]:
        (top, bottom), (left, right) = window.toranges()
        edges, reach = _Edges(window), top - self._margin - window.height
        # A large block is cut into rows, so the next block starts further up again.
        passed = right if right == self._width else left - self._margin
        with self._lock:
            earlier = [each for each in self._edges if not each.ends_by(reach, passed)]
            self._edges = [*earlier, edges]
        try:
            own = Piece(window, *self._read(window))
            rows, columns = max(bottom - self._margin, top), max(right - self._margin, left)
            for spans in (((rows, bottom), (left, right)), ((top, bottom), (columns, right))):
                edges.strips.append(own.part(Window.from_slices(*spans)))
        finally:
            edges.ready.set()
        return own, earlier


def _strips_over(window: Window, neighbours: list[_Edges]) -> Iterator[Piece]:
    for each in neighbours:
        if _overlap(each.window, window):
            each.ready.wait()  # it began first and waits for nobody until it is ready
            yield from each.strips


def _overlap(first: Window, second: Window) -> Window | None:
    pairs = zip(first.toranges(), second.toranges(), strict=True)
    spans = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in pairs]
    return Window.from_slices(*spans) if all(begin < end for begin, end in spans) else None


def _paste(piece: Piece, whole: Piece, filled: np.ndarray) -> None:
    if shared := _overlap(piece.window, whole.window):
        source, target = piece.place_of(shared), whole.place_of(shared)
        whole.pixels[:, *target] = piece.pixels[:, *source]
        if piece.valid is not None and whole.valid is not None:
            whole.valid[target] = piece.valid[source]
        filled[target] = True
