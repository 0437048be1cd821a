"""The shape of a histogram: its occupied bins, its strays and its deepest valley."""

from __future__ import annotations

import math

from bayesmap_kernels.compiling import inlined, kernel
from bayesmap_kernels.histograms.counting import Counts
from bayesmap_kernels.histograms.splits import Floats, Positions

_DOUBT = 1.25  # 2.5 standard errors: that of the square root of a count is 1/2
_WIDEST = 40


@kernel
def occupied(counts: Counts, bins: Positions) -> int:
    """List the bins that hold pixels, and return how many do. `counts` has 64 × n entries."""
    found = 0
    for start in range(0, counts.size, 64):
        stretch = counts[start : start + 64]
        any_pixels = 0
        for position in range(64):
            any_pixels |= stretch[position]
        if any_pixels:
            for position in range(64):
                bins[found] = start + position
                found += stretch[position] != 0
    return found


@kernel
def bulk(counts: Counts, spare: int) -> tuple[int, int]:
    """The first and last bin that remain when up to `spare` pixels go from each end."""
    first, left = 0, counts[0]
    while left <= spare:
        first += 1
        left += counts[first]
    last, left = counts.size - 1, counts[-1]
    while left <= spare:
        last -= 1
        left += counts[last]
    return first, last


@kernel
def attached(values: Floats, first: int, last: int, gap: float, reach: float) -> tuple[int, int]:
    """Widen a span of bins outwards, by at most `reach`, until a wider gap than `gap` is met."""
    lowest, highest = values[first] - reach, values[last] + reach
    while first > 0 and values[first - 1] >= max(values[first] - gap, lowest):
        first -= 1
    while last < values.size - 1 and values[last + 1] <= min(values[last] + gap, highest):
        last += 1
    return first, last


@inlined
def _spacing(values: Floats, position: int) -> float:
    """The median of the nearest gaps between values: the tooth of a comb, but never a valley."""
    count = min(5, values.size - 1)
    first = max(0, min(position - 2, values.size - 1 - count))
    median = math.inf
    for one in range(first, first + count):
        gap = values[one + 1] - values[one]
        no_wider = 0
        for other in range(first, first + count):
            no_wider += values[other + 1] - values[other] <= gap
        if no_wider > count // 2:
            median = min(median, gap)
    # A logarithm or a gamma curve spreads the teeth at an end faster than a median can follow.
    return median if 2 <= position < values.size - 2 else 2 * median


@kernel
def deepest_valley(
    values: Floats, sums: Floats, ends: Positions, least: float, step: float, scratch: Floats
) -> tuple[float, float]:
    """The density in a valley as a share of the lower peak beside it, and where the valley is.

    Every span of up to _WIDEST groups is tried as a valley, and as a peak if it has `least` pixels.
    Peaks are lowered and valleys raised by what chance and the rounding of values could explain, so
    a share under 1 is no accident. Values are `step` apart, or as their neighbours are if it is
    negative. scratch is (5, groups).
    """
    groups = ends.size - 1
    lows, highs, slack, left, right = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for one in range(groups):
        lows[one], highs[one] = values[ends[one]], values[ends[one + 1] - 1]
        slack[one] = 2 * (step if step >= 0 else _spacing(values, ends[one]))
        left[one] = right[one] = 0.0
    for first in range(groups):
        for last in range(first, min(first + _WIDEST, groups)):
            pixels = sums[ends[last + 1], 0] - sums[ends[first], 0]
            if pixels >= least:
                width = highs[last] - lows[first] + max(slack[first], slack[last])
                density = max(math.sqrt(pixels) - _DOUBT, 1e-9) ** 2 / width
                left[last] = max(left[last], density)
                right[first] = max(right[first], density)
    for one in range(1, groups):
        left[one] = max(left[one], left[one - 1])
        right[-1 - one] = max(right[-1 - one], right[-one])
    depth, place = math.inf, math.nan
    for before in range(groups - 1):
        for after in range(before + 1, min(before + _WIDEST, groups)):
            pixels = sums[ends[after], 0] - sums[ends[before + 1], 0]
            room = lows[after] - highs[before] - max(slack[before], slack[after])
            expected = room * min(left[before], right[after])
            if expected > 0 and pixels < depth * expected:
                # The 3 is for nearly empty spans, whose counts are far from normal.
                share = (math.sqrt(pixels + 3) + _DOUBT) ** 2 / expected
                if share < depth:
                    depth, place = share, (highs[before] + lows[after]) / 2
    return depth, place
