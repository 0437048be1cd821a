"""Exact counts of 8- and 16-bit values."""

from __future__ import annotations

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from bayesmap_kernels.compiling import inlined, kernel
from bayesmap_kernels.lanes.operations import WIDTH, count_set, load, zeros

Counts = NDArray[np.int64]
Tally = NDArray[np.uint32]
"""Counts of up to TALLY_LIMIT pixels. Being narrow, more of them stay in the first cache."""

TALLY_LIMIT = 1 << 30
_STRETCH = 32


def count_values(values: NDArray, valid: NDArray[np.bool_] | None = None) -> Counts:
    """How often each 8- or 16-bit value occurs: 256 or 65536 counts.

    Signed values are counted by their bits, so `counts[value]` holds for negative ones too.
    """
    flat = read_only_row(values).view(f"u{values.itemsize}")
    counts, tally = np.zeros(1 << 8 * flat.itemsize, np.int64), np.empty(65536, np.uint32)
    if valid is not None:
        _add_valid(flat, read_only_row(valid), counts)
    else:
        (_add_bytes if flat.itemsize == 1 else _add_values)(flat, tally, counts)
    return counts


def count_each(values: NDArray, wanted: NDArray) -> Counts:
    """How often each of a few whole numbers occurs. Far quicker than a histogram of them all."""
    counts = np.zeros(len(wanted), np.int64)
    _add_each(read_only_row(values), wanted.astype(values.dtype), counts)
    return counts


@kernel
def _add_each(values: NDArray, wanted: NDArray, counts: Counts) -> None:
    like, whole = zeros(values, WIDTH), len(values) // WIDTH * WIDTH
    for place in range(len(wanted)):
        value, total = wanted[place], 0
        for start in range(0, whole, WIDTH):
            total += count_set(load(values, start, like) == value)
        for position in range(whole, len(values)):
            total += values[position] == value
        counts[place] = total


def read_only_row(array: NDArray) -> NDArray:
    """The one form of array that the counting kernels are compiled for."""
    row = np.ascontiguousarray(array).reshape(-1)
    row.flags.writeable = False
    return row


@inlined
def tally_values(values: NDArray[np.uint16], tally: Tally) -> None:
    whole = values.size // _STRETCH * _STRETCH
    words = values[:whole].view(np.uint64)
    for stretch in range(whole // _STRETCH):
        start, word = uint64(stretch * _STRETCH), uint64(stretch * _STRETCH // 4)
        run = uint64(values[start]) * uint64(0x0001_0001_0001_0001)
        # Increments of one counter wait for each other. So neighbours, which are often equal, are
        # taken out of order, and a run is added in one step.
        if words[word] != run:
            for first in range(8):
                for position in range(4):
                    tally[values[start + uint64(first + 8 * position)]] += 1
            continue
        difference = uint64(0)
        for position in range(_STRETCH // 4):
            difference |= words[word + uint64(position)] ^ run
        if difference == 0:
            tally[values[start]] += _STRETCH
        else:
            for position in range(_STRETCH):
                tally[values[start + uint64(position)]] += 1
    for position in range(whole, values.size):
        tally[values[position]] += 1


@inlined
def add_tally(tally: Tally, counts: Counts) -> None:
    for value in range(counts.size):
        counts[value] += tally[value]


@kernel
def _add_values(values: NDArray[np.uint16], tally: Tally, counts: Counts) -> None:
    for start in range(0, values.size, TALLY_LIMIT):
        tally[:] = 0
        tally_values(values[start : start + TALLY_LIMIT], tally)
        add_tally(tally, counts)


@kernel
def _add_bytes(values: NDArray[np.uint8], tally: Tally, counts: Counts) -> None:
    # Counting neighbours in pairs halves the increments.
    pairs = values[: values.size // 2 * 2].view(np.uint16)
    for start in range(0, pairs.size, TALLY_LIMIT):
        tally[:] = 0
        tally_values(pairs[start : start + TALLY_LIMIT], tally)
        for first in range(256):
            row = tally[first * 256 : first * 256 + 256]
            add_tally(row, counts)
            total = 0
            for second in range(256):
                total += row[second]
            counts[first] += total
    if values.size % 2:
        counts[values[-1]] += 1


@kernel
def _add_valid(values: NDArray, valid: NDArray[np.bool_], counts: Counts) -> None:
    for position in range(values.size):
        if valid[position]:
            counts[values[position]] += 1
