"""From a pixel to its value, its bin and its side of a threshold.

The scalar functions use only addition, multiplication, division and bit patterns, so every IEEE
device gives the same bins, provided that it does not fuse the multiply and add in `physical`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import float32, float64, int32, uint64
from numpy.typing import NDArray

from bayesmap_kernels.compiling import inlined, kernel
from bayesmap_kernels.histograms.counting import TALLY_LIMIT, Counts, Tally, add_tally, tally_values

NO_BIN = 65535
"""Where pixels without a value are counted."""
NO_LABEL = 255
BITS_OF_ONE = 0x3F800000

Valid = NDArray[np.bool_] | None


@inlined
def physical(stored: Any, scale: float, offset: float) -> Any:
    return float64(stored) * scale + offset


@inlined
def normalised_difference(first: Any, second: Any) -> Any:
    return (first - second) / (first + second)


@inlined
def has_value(value: Any, floor: Any) -> bool:
    """The floor is 0 for a power, which has no decibels at or below it, and otherwise -inf."""
    return (value > floor) & (value < math.inf)


@inlined
def bin_of(value: Any, binning: tuple) -> int32:
    """The bin of a finite value. Bins widen with the distance from the centre, as floats do.

    `binning` holds the centre and a gain, in the value's type; then, as float32, the bins for each
    step in a float's bits, and the bin of the centre. The gain and that rate are powers of two, so
    their products are exact, fused or not.
    """
    centre, gain, rate, middle = binning
    distance = float32((value - centre) * gain)
    bits = float32(abs(distance) + float32(1)).view(int32)
    steps = float32(int32(bits - BITS_OF_ONE)) * rate
    position = (middle + float32(0.5)) + (-steps if distance < 0 else steps)
    return int32(min(max(position, float32(0)), float32(NO_BIN - 1)))


def count_binned(values: NDArray, valid: Valid, floor: Any, binning: tuple) -> Counts:
    counts = np.zeros(NO_BIN + 1, np.int64)
    scratch = np.empty(65536, np.uint16), np.empty(counts.size, np.uint32)
    _add_binned(values, valid, floor, binning, *scratch, counts)
    counts[NO_BIN] = 0
    return counts


@kernel
def _add_binned(
    values: NDArray,
    valid: Valid,
    floor: Any,
    binning: tuple,
    bins: NDArray[np.uint16],
    tally: Tally,
    counts: Counts,
) -> None:
    """`bins` is scratch, small enough to stay in the cache between finding and counting."""
    for first in range(0, values.size, TALLY_LIMIT):
        tally[:] = 0
        for start in range(first, min(first + TALLY_LIMIT, values.size), bins.size):
            size = min(bins.size, values.size - start)
            for position in range(size):
                pixel = uint64(start + position)
                counted = has_value(values[pixel], floor)
                if valid is not None:
                    counted &= valid[pixel]
                found = bin_of(values[pixel], binning)
                bins[position] = found if counted else int32(NO_BIN)
            tally_values(bins[:size], tally)
        add_tally(tally, counts)


@kernel
def last_in_bin(wanted: int, binning: tuple, bracket: NDArray) -> float:
    """The largest value that falls in a bin or below it.

    `bracket` has the values' type: one such value, one that is not, and a place for scratch.
    """
    while True:
        bracket[2] = bracket[0] / 2 + bracket[1] / 2
        if not bracket[0] < bracket[2] < bracket[1]:
            return bracket[0]
        bracket[int(bin_of(bracket[2], binning) > wanted)] = bracket[2]


@kernel
def to_physical(stored: NDArray, scale: float, offset: float, out: NDArray) -> None:
    for pixel in range(out.size):
        out[pixel] = physical(stored[pixel], scale, offset)


@kernel
def to_index(first: NDArray, second: NDArray, factors: tuple, out: NDArray) -> None:
    """`factors` is the first band's scale and offset, then the second's."""
    for pixel in range(out.size):
        out[pixel] = normalised_difference(
            physical(first[pixel], factors[0], factors[1]),
            physical(second[pixel], factors[2], factors[3]),
        )


@kernel
def count_above(values: NDArray, valid: Valid, cut: Any) -> int:
    total = 0
    for pixel in range(values.size):
        counted = has_value(values[pixel], cut)
        if valid is not None:
            counted &= valid[pixel]
        total += counted
    return total


@kernel
def label_by_cuts(
    values: NDArray, valid: Valid, floor: Any, cuts: NDArray, flip: int, labels: NDArray
) -> None:
    """The number of cuts below each value, with its lowest bit inverted if `flip` is 1."""
    labels[:] = 0
    for level in range(cuts.size):
        cut = cuts[level]
        for pixel in range(values.size):
            labels[pixel] += values[pixel] > cut
    for pixel in range(values.size):
        labelled = has_value(values[pixel], floor)
        if valid is not None:
            labelled &= valid[pixel]
        labels[pixel] = labels[pixel] ^ flip if labelled else NO_LABEL


@kernel
def label_by_table(values: NDArray, valid: Valid, table: NDArray, labels: NDArray) -> None:
    for pixel in range(values.size):
        labels[pixel] = table[values[pixel]]
    if valid is not None:
        for pixel in range(values.size):
            labels[pixel] = labels[pixel] if valid[pixel] else NO_LABEL
