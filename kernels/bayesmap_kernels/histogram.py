"""Exact counts of 8- and 16-bit values."""

from __future__ import annotations

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from bayesmap_kernels.compiling import inlined, kernel

Counts = NDArray[np.int64]

_WORDS = 8  # 64-bit words in a stretch that is checked for being one run
_STRETCH = 4 * _WORDS


def count_values(values: NDArray, valid: NDArray[np.bool_] | None = None) -> Counts:
    """How often each 8- or 16-bit value occurs: 256 or 65536 counts.

    Signed values are counted by their bits, so `counts[value]` holds for negative ones too.
    """
    flat = np.ascontiguousarray(values).reshape(-1).view(f"u{values.itemsize}")
    counts = np.zeros(1 << 8 * flat.itemsize, np.int64)
    if valid is not None:
        _add_valid(flat, np.ascontiguousarray(valid).reshape(-1), counts)
    elif flat.itemsize == 2:
        _add_values(flat, counts)
    else:
        _add_bytes(flat, np.zeros(65536, np.int64), counts)
    return counts


@inlined
def add_values(values: NDArray[np.uint16], counts: NDArray) -> None:
    # Increments of one counter wait for each other, so a run is added in one step.
    whole = values.size // _STRETCH * _STRETCH
    words = values[:whole].view(np.uint64)
    for stretch in range(whole // _STRETCH):
        start = uint64(stretch * _WORDS)
        if _is_run(words, start):
            counts[words[start] & uint64(0xFFFF)] += _STRETCH
            continue
        for position in range(_WORDS):
            word = words[start + uint64(position)]
            for shift in range(0, 64, 16):
                counts[word >> uint64(shift) & uint64(0xFFFF)] += 1
    for position in range(whole, values.size):
        counts[values[position]] += 1


@inlined
def _is_run(words: NDArray[np.uint64], start: uint64) -> bool:
    run = (words[start] & uint64(0xFFFF)) * uint64(0x0001_0001_0001_0001)
    if words[start] != run:
        return False
    difference = uint64(0)
    for position in range(_WORDS):
        difference |= words[start + uint64(position)] ^ run
    return difference == 0


@kernel
def _add_values(values: NDArray[np.uint16], counts: Counts) -> None:
    add_values(values, counts)


@kernel
def _add_bytes(values: NDArray[np.uint8], pairs: Counts, counts: Counts) -> None:
    # Counting neighbours in pairs halves the increments.
    add_values(values[: values.size // 2 * 2].view(np.uint16), pairs)
    if values.size % 2:
        counts[values[-1]] += 1
    for first in range(256):
        row = pairs[first * 256 : first * 256 + 256]
        total = 0
        for second in range(256):
            counts[second] += row[second]
            total += row[second]
        counts[first] += total


@kernel
def _add_valid(values: NDArray, valid: NDArray[np.bool_], counts: Counts) -> None:
    for position in range(values.size):
        if valid[position]:
            counts[values[position]] += 1
