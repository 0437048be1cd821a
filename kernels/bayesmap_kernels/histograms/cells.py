"""Square cells of a scene: how much each varies, and how well one threshold parts it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from bayesmap_kernels.compiling import inlined, kernel
from bayesmap_kernels.histograms.bins import Valid, has_value
from bayesmap_kernels.histograms.counting import read_only_row
from bayesmap_kernels.histograms.splits import Floats

SIDE = 32
BLOCK = 4
_ACROSS = SIDE // BLOCK
_BINS = 128


def cell_variances(plane: NDArray, valid: Valid, low: float, high: float) -> Floats:
    """The variance of the means of each cell's blocks, which an edge raises more than noise does.

    Values are held within low and high. A cell that is mostly without values gets 0.
    """
    out = np.empty([-(-size // SIDE) for size in plane.shape])
    is_narrow = plane.itemsize <= 2 or (plane.dtype == np.float32 and 1e-30 < high - low < 1e30)
    number = float32 if is_narrow else np.float64
    flags = None if valid is None else read_only_row(valid)
    scale = number(low), number(1 / (high - low))
    scratch = np.empty((5, out.shape[1] * SIDE), float32)
    _cell_variances(read_only_row(plane), flags, plane.shape[1], scale, scratch, out)
    return out


@kernel
def _cell_variances(
    values: NDArray, valid: Valid, width: int, scale: tuple, scratch: NDArray, out: Floats
) -> None:
    columns, weights = scratch[0], scratch[1]
    blocks, totals, squares = scratch[2], scratch[3], scratch[4]
    for row in range(len(out)):
        scratch[2:, : scratch.shape[1] // BLOCK] = 0
        for top in range(row * SIDE, min(row * SIDE + SIDE, values.size // width), BLOCK):
            columns[:] = 0
            weights[:] = 0
            for start in range(top * width, min((top + BLOCK) * width, values.size), width):
                _add_row(values, valid, start, width, scale, columns, weights)
            for block in range(columns.size // BLOCK):
                total = weight = float32(0)
                for column in range(BLOCK):
                    total += columns[uint64(block * BLOCK + column)]
                    weight += weights[uint64(block * BLOCK + column)]
                mean = total / max(weight, float32(1))
                blocks[block] += weight
                totals[block] += total
                squares[block] += total * mean
        for cell in range(out.shape[1]):
            pixels = summed = squared = 0.0
            for block in range(cell * _ACROSS, (cell + 1) * _ACROSS):
                pixels += blocks[block]
                summed += totals[block]
                squared += squares[block]
            enough = 2 * pixels >= SIDE * SIDE
            out[row, cell] = squared / pixels - (summed / pixels) ** 2 if enough else 0.0


@inlined
def _add_row(
    values: NDArray, valid: Valid, start: int, width: int, scale: Any, sums: Any, weights: Any
) -> None:
    for column in range(width):
        pixel = uint64(start + column)
        counted = has_value(float32(values[pixel] - values[pixel]), float32(-1))
        if valid is not None:
            counted &= valid[pixel]
        share = float32((values[pixel] - scale[0]) * scale[1]) - float32(0.5)
        share = min(max(share, float32(-0.5)), float32(0.5))
        sums[column] += share if counted else float32(0)
        weights[column] += float32(1) if counted else float32(0)


def split_cells(cells: Floats, low: float, high: float, least_share: float) -> Floats:
    """Otsu's split of each row, whose values are held within low and high, and may be NaN.

    Gives rows of: the share of the variance explained (0 if a side has under `least_share`), the
    threshold, and how many of 128 bins are occupied.
    """
    out = np.zeros((len(cells), 3))
    _split_cells(cells, float(low), float(high), least_share, np.empty(_BINS + 1, np.int64), out)
    return out


@kernel
def _split_cells(
    cells: Floats, low: float, high: float, least_share: float, counts: NDArray, out: Floats
) -> None:
    for row in range(len(cells)):
        lowest, highest = math.inf, -math.inf
        for value in cells[row]:
            lowest = value if value < lowest else lowest
            highest = value if value > highest else highest
        lowest, highest = max(lowest, low), min(highest, high)
        if not lowest < highest:
            continue
        gain = (_BINS - 1) / (highest - lowest)
        counts[:] = 0
        for value in cells[row]:
            if not math.isnan(value):
                counts[uint64(int(min(max((value - lowest) * gain + 0.5, 0.0), _BINS - 1.0)))] += 1
        explained, place, out[row, 2] = _split(counts, least_share)
        out[row, 0], out[row, 1] = explained, lowest + place / gain


@inlined
def _split(counts: NDArray, least_share: float) -> tuple[float, float, float]:
    pixels = total = squares = occupied = 0.0
    for position in range(_BINS):
        pixels += counts[position]
        total += counts[position] * position
        squares += counts[position] * position * position
        occupied += counts[position] > 0
    best = place = smaller = below = lower = 0.0
    for position in range(_BINS - 1):
        below += counts[position]
        lower += counts[position] * position
        if counts[position] and below < pixels:
            dark, bright = lower / below, (total - lower) / (pixels - below)
            between = below * (pixels - below) * (bright - dark) ** 2
            if between > best:
                best, place, smaller = between, (dark + bright) / 2, min(below, pixels - below)
    if smaller < least_share * pixels:
        return 0.0, place, occupied
    return best / (pixels * squares - total * total), place, occupied
