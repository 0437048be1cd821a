"""Cut a grid into windows that follow a file's blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from rasterio.windows import Window

if TYPE_CHECKING:
    pass

_PIXELS = 512 * 512
"""Enough to hide the cost of a call; small blocks are grouped up to this."""
_GROUP_BYTES = 8 << 20
_BLOCK_BYTES = 48 << 20
"""A block is cut only above this, because each of its pieces may decode the whole of it."""
_PLASTIC = 1.324717957244746
"""Steps of 1/p and 1/p² cover a square evenly, however few are taken."""


def plan_windows(
    shape: tuple[int, int],
    block_shape: tuple[int, int],
    bytes_per_pixel: int,
    origin: tuple[int, int] = (0, 0),
) -> list[Window]:
    """Windows that cover the grid once, a row of blocks at a time, whatever the thread count.

    `bytes_per_pixel` counts all that the work holds for a pixel: its bands and its results.
    `origin` is the row and column of the first pixel within its block, as after a clip.
    """
    height, width = shape
    blocked = height + origin[0], width + origin[1]
    rows, columns = _group(blocked, block_shape, min(_PIXELS, _GROUP_BYTES // bytes_per_pixel))
    step = rows
    if rows * columns * bytes_per_pixel > _BLOCK_BYTES:
        step = _power_of_two(_GROUP_BYTES // (columns * bytes_per_pixel))
    return [
        Window.from_slices((max(row, 0), bottom), (max(left, 0), min(left + columns, width)))
        for top in range(-origin[0], height, rows)
        for left in range(-origin[1], width, columns)
        for row in range(top, min(top + rows, height), step)
        if (bottom := min(row + step, top + rows, height)) > 0
    ]


def _group(shape: tuple[int, int], block_shape: tuple[int, int], pixels: int) -> tuple[int, int]:
    """The shape of a squarish group of whole blocks that holds about so many pixels."""
    rows, columns = map(min, block_shape, shape)
    across = min(math.isqrt(pixels), pixels // rows) // columns
    columns = min(columns * _power_of_two(across), shape[1])
    return min(rows * _power_of_two(pixels // (rows * columns)), shape[0]), columns


def _power_of_two(most: int) -> int:
    """Powers of two keep windows in step with the tiles of the output."""
    return 1 << max(most.bit_length() - 1, 0)


def spread_cells(
    shape: tuple[int, int], cell_shape: tuple[int, int], origin: tuple[int, int] = (0, 0)
) -> Iterator[Window]:
    """Cells that cover the grid, ordered so that the first few are spread over all of it."""
    height, width = cell_shape
    top, left = origin[0] % height, origin[1] % width
    rows, cols = math.ceil((shape[0] + top) / height), math.ceil((shape[1] + left) / width)
    steps = np.arange(min(rows * cols, 1024))
    down, across = ((0.5 + steps / _PLASTIC**power) % 1 for power in (1, 2))
    spread = dict.fromkeys(
        ((down * rows).astype(int) * cols + (across * cols).astype(int)).tolist()
    )
    for cells in (spread, (cell for cell in range(rows * cols) if cell not in spread)):
        for cell in cells:
            row, col = cell // cols * height - top, cell % cols * width - left
            bottom, right = min(row + height, shape[0]), min(col + width, shape[1])
            yield Window(max(col, 0), max(row, 0), right - max(col, 0), bottom - max(row, 0))


def overlap(first: Window, second: Window) -> Window | None:
    """The intersection, or None. rasterio's raises instead."""
    pairs = zip(first.toranges(), second.toranges(), strict=True)
    spans = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in pairs]
    return Window.from_slices(*spans) if all(begin < end for begin, end in spans) else None


def blocks_under(
    window: Window, block_shape: tuple[int, int], shape: tuple[int, int]
) -> Iterator[tuple[Window, Window]]:
    """Each block that a window touches, cut to the raster's shape, and the part in the window."""
    (top, bottom), (left, right) = window.toranges()
    height, width = block_shape
    for row in range(top - top % height, bottom, height):
        for col in range(left - left % width, right, width):
            block = Window(col, row, min(width, shape[1] - col), min(height, shape[0] - row))
            first_row, first_col = max(row, top), max(col, left)
            rows, cols = min(row + height, bottom) - first_row, min(col + width, right) - first_col
            yield block, Window(first_col, first_row, cols, rows)


def within(part: Window, whole: Window) -> tuple[Any, slice, slice]:
    """The index of `part` in an array (..., rows, columns) that holds `whole`."""
    row, col = part.row_off - whole.row_off, part.col_off - whole.col_off
    return ..., slice(row, row + part.height), slice(col, col + part.width)
