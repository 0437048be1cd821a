"""Iterations over a histogram, given as its occupied values, ascending, and their counts.

A split is held as `ends`: level k is the bins from ends[k] up to, but without, ends[k + 1].
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from bayesmap_kernels.compiling import inlined, kernel
from bayesmap_kernels.histograms.counting import Counts

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]


@kernel
def accumulate(values: Floats, counts: Counts, origin: float, sums: Floats) -> None:
    """sums (bins + 1, 3): the pixels, and their sum and sum of squares about `origin`, so far."""
    pixels = total = squares = 0.0
    sums[0, :] = 0.0
    for position in range(values.size):
        value = values[position] - origin
        pixels += counts[position]
        total += counts[position] * value
        squares += counts[position] * value * value
        sums[position + 1, 0] = pixels
        sums[position + 1, 1] = total
        sums[position + 1, 2] = squares


@inlined
def bins_up_to(values: Floats, limit: float) -> int:
    low, high = 0, values.size
    while low < high:
        middle = (low + high) // 2
        if values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _mean(sums: Floats, start: int, stop: int) -> float:
    return (sums[stop, 1] - sums[start, 1]) / (sums[stop, 0] - sums[start, 0])


@kernel
def iterate(values: Floats, sums: Floats, origin: float, cuts: Floats, ends: Positions) -> int:
    """Move each cut to the midpoint of the means beside it until none moves.

    Returns the number of moves, or 0 if a level runs empty.
    """
    ends[:] = 0
    ends[-1] = values.size
    moves = 0
    while moves < 100_000:  # Each move lowers the variance, so only rounding could make a cycle.
        changed = False
        for level in range(cuts.size):
            end = bins_up_to(values, cuts[level])
            if end <= ends[level] or end == values.size:
                return 0
            changed |= end != ends[level + 1]
            ends[level + 1] = end
        if not changed:
            break
        for level in range(cuts.size):
            below = _mean(sums, ends[level], ends[level + 1])
            cuts[level] = origin + (below + _mean(sums, ends[level + 1], ends[level + 2])) / 2
        moves += 1
    return moves


@inlined
def _merit(sums: Floats, start: int, stop: int, least_variance: float) -> float:
    pixels = sums[stop, 0] - sums[start, 0]
    total = sums[stop, 1] - sums[start, 1]
    if least_variance == 0:
        return total * total / pixels
    variance = (sums[stop, 2] - sums[start, 2] - total * total / pixels) / pixels
    return pixels * math.log(pixels / math.sqrt(max(variance, least_variance)))


@inlined
def _extend(
    sums: Floats, merits: Floats, first: int, last: int, stop: int, least_variance: float
) -> tuple[float, int]:
    """The best start, from first to last, for one more level that ends at stop."""
    best, chosen = -math.inf, first
    for start in range(first, min(last, stop - 1) + 1):
        merit = merits[start] + _merit(sums, start, stop, least_variance)
        if merit > best:
            best, chosen = merit, start
    return best, chosen


@kernel
def best_split(
    sums: Floats, least_variance: float, merits: Floats, starts: Positions, ends: Positions
) -> None:
    """Otsu's split, or the minimum-error split if a least variance above 0 is given.

    merits and starts are scratch (levels, bins + 1). Of equally good splits the lowest is taken.
    """
    bins, levels = len(sums) - 1, ends.size - 1
    for stop in range(1, bins + 1):
        merits[0, stop] = _merit(sums, 0, stop, least_variance)
    for level in range(1, levels - 1):
        # Otsu's best start never falls as the stop rises, so stops solved earlier bracket it.
        step = 1
        while 2 * step <= bins - level:
            step *= 2
        while step:
            for stop in range(level + step, bins + 1, 2 * step):
                first, last = level, bins
                if least_variance == 0 and stop - step > level:
                    first = starts[level, stop - step]
                if least_variance == 0 and stop + step <= bins:
                    last = starts[level, stop + step]
                merit, start = _extend(sums, merits[level - 1], first, last, stop, least_variance)
                merits[level, stop], starts[level, stop] = merit, start
            step //= 2
    ends[0], ends[levels] = 0, bins
    ends[levels - 1] = _extend(sums, merits[levels - 2], levels - 1, bins, bins, least_variance)[1]
    for level in range(levels - 2, 0, -1):
        ends[level] = starts[level, ends[level + 1]]


@kernel
def group(values: Floats, sums: Floats, parts: int, ends: Positions) -> int:
    """Join bins into groups of at most 1/parts of the pixels and of the range; return how many.

    A heavier bin stays alone. `ends` needs room for 3 × parts + 3.
    """
    most = sums[-1, 0] / parts
    widest = (values[-1] - values[0]) / parts
    groups = ends[0] = 0
    while ends[groups] < values.size:
        start = ends[groups]
        stop = min(
            bins_up_to(sums[:, 0], sums[start, 0] + most) - 1,
            bins_up_to(values, values[start] + widest),
        )
        groups += 1
        ends[groups] = max(stop, start + 1)
    return groups


@kernel
def describe(values: Floats, counts: Counts, ends: Positions, moments: Floats) -> None:
    """moments (levels, 3): the pixels, mean and variance of each level."""
    for level in range(ends.size - 1):
        start, stop = ends[level], ends[level + 1]
        origin = values[min((start + stop) // 2, values.size - 1)]
        pixels = total = squares = 0.0
        for position in range(start, stop):
            value = values[position] - origin
            pixels += counts[position]
            total += counts[position] * value
            squares += counts[position] * value * value
        mean = total / max(pixels, 1.0)
        moments[level, 0] = pixels
        moments[level, 1] = origin + mean
        moments[level, 2] = max(squares / max(pixels, 1.0) - mean * mean, 0.0)


@kernel
def fit_mixture(
    groups: Floats, modes: Floats, least_variance: float, limit: int, scratch: Floats
) -> int:
    """EM, in place. Groups and modes are rows of pixels, mean and variance; scratch is (modes, 6).

    Returns the number of steps, or 0 if a mode loses all its pixels.
    """
    for step in range(1, limit + 1):
        _expect(groups, modes, scratch)
        change = 0.0
        for mode in range(len(modes)):
            pixels = scratch[mode, 0]
            if not pixels > 1e-6:
                return 0
            move = scratch[mode, 1] / pixels
            variance = max(scratch[mode, 2] / pixels - move * move, least_variance)
            change = max(change, abs(move) / math.sqrt(variance))
            change = max(change, abs(variance / modes[mode, 2] - 1))
            change = max(change, abs(pixels / modes[mode, 0] - 1))
            modes[mode, 0] = pixels
            modes[mode, 1] += move
            modes[mode, 2] = variance
        if change < 1e-7:
            return step
    return limit


@inlined
def _expect(groups: Floats, modes: Floats, scratch: Floats) -> None:
    """Share out each group. Columns 0 to 2 get each mode's sums about its present mean."""
    for mode in range(len(modes)):
        scratch[mode, :3] = 0.0
        scratch[mode, 3] = math.log(modes[mode, 0] / math.sqrt(modes[mode, 2]))
        scratch[mode, 4] = 0.5 / modes[mode, 2]
    for row in range(len(groups)):
        highest, total = -math.inf, 0.0
        for mode in range(len(modes)):
            distance = groups[row, 1] - modes[mode, 1]
            scratch[mode, 5] = scratch[mode, 3] - distance * distance * scratch[mode, 4]
            highest = max(highest, scratch[mode, 5])
        for mode in range(len(modes)):
            behind = scratch[mode, 5] - highest
            scratch[mode, 5] = 1.0 if behind == 0 else math.exp(behind) if behind > -40 else 0.0
            total += scratch[mode, 5]
        for mode in range(len(modes)):
            pixels = groups[row, 0] * scratch[mode, 5] / total
            distance = groups[row, 1] - modes[mode, 1]
            scratch[mode, 0] += pixels
            scratch[mode, 1] += pixels * distance
            scratch[mode, 2] += pixels * (distance * distance + groups[row, 2])
