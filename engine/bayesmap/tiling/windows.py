"""Cut a grid into windows that follow a file's blocks."""

from __future__ import annotations

import math

from rasterio.windows import Window

_PIXELS = 512 * 512
"""Enough to hide the cost of a call; small blocks are grouped up to this."""
_GROUP_BYTES = 8 << 20
_BLOCK_BYTES = 48 << 20
"""A block is cut only above this, because each of its pieces may decode the whole of it."""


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
