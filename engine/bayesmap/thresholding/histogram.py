"""A histogram as a value, and the bins for floats and wide integers.

Strays are outliers at either end, which are ignored in choosing a threshold. The bulk is the range
that remains when `max_strays` pixels are trimmed from each end.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.types import Floats
from bayesmap_kernels.histograms.bins import BITS_OF_ONE, NO_BIN, bin_of, last_in_bin
from bayesmap_kernels.histograms.counting import Counts
from bayesmap_kernels.histograms.shape import attached, bulk
from bayesmap_kernels.histograms.splits import Positions, accumulate, describe, group

STRAY_SHARE = 0.0025
"""The largest share of the pixels at each end that can be strays."""
STRAY_REACH = 4
"""Pixels this many widths of the bulk away from it are strays, even with no gap before them."""
_MIDDLE = NO_BIN // 2
_LARGEST = 2.0**400
"""Values beyond this share the last bin, so that sums of their squares stay finite."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """Ascending values and their counts, none of them 0."""

    values: Floats
    counts: Counts
    step: float = 0.0
    """The distance between the values that the pixels' type can hold; 0 for floats."""
    tops: Floats | None = None
    """Where bins have a width, a value just above the pixels of each."""

    @classmethod
    def from_values(cls, values: Floats, step: float = 0.0) -> Histogram:
        """One bin for each distinct value but NaN."""
        found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        return cls(found, counts.astype(np.int64), step)

    def __len__(self) -> int:
        return self.values.size

    def __getitem__(self, bins: slice) -> Histogram:
        tops = None if self.tops is None else self.tops[bins]
        return Histogram(self.values[bins], self.counts[bins], self.step, tops)

    @cached_property
    def pixels(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def origin(self) -> float:
        """A central value, subtracted before summing so that the sums keep their precision."""
        return float(self.values[len(self) // 2])

    @cached_property
    def sums(self) -> Floats:
        """(bins + 1, 3): running pixels, and their sum and sum of squares about the origin."""
        sums = np.empty((len(self) + 1, 3))
        accumulate(self.values, self.counts, self.origin, sums)
        return sums

    @property
    def max_strays(self) -> int:
        """The largest number of pixels at each end that can be strays."""
        return max(int(STRAY_SHARE * self.pixels), min(self.pixels // 16, 8))

    def span(self, trimmed: int) -> tuple[float, float]:
        """The lowest and highest value once up to `trimmed` pixels are taken from each end."""
        first, last = bulk(self.counts, trimmed)
        return float(self.values[first]), float(self.values[last])

    def without_strays(self) -> Histogram:
        """Without the end pixels that lie beyond a gap as wide as the bulk, or beyond
        STRAY_REACH.
        """
        first, last = bulk(self.counts, self.max_strays)
        if first == last:
            return self
        width = self.values[last] - self.values[first]
        first, last = attached(self.values, first, last, width, STRAY_REACH * width)
        return self if last - first + 1 == len(self) else self[first : last + 1]

    def ends(self, thresholds: ArrayLike) -> Positions:
        """The first bin of each level, then the number of bins. A value at a threshold
        goes below.
        """
        return np.array([0, *self.values.searchsorted(thresholds, "right").tolist(), len(self)])

    def groups(self, parts: int) -> Positions:
        """The ends of groups of bins, each at most 1/parts of the pixels and of the range."""
        ends = np.empty(3 * parts + 3, np.int64)
        return ends[: group(self.values, self.sums, parts, ends) + 1]

    def moments(self, ends: Positions) -> Floats:
        """(levels, 3): the pixels, mean and variance of the bins between each pair of ends."""
        moments = np.empty((ends.size - 1, 3))
        describe(self.values, self.counts, ends, moments)
        return moments

    def share_above(self, threshold: Any) -> Any:
        """The share of the pixels above a threshold, or above each of an array of them."""
        return 1 - self.sums[self.values.searchsorted(threshold, "right"), 0] / self.pixels

    def ranks(self, values: Floats) -> Floats:
        """The share of the pixels below each value, with half of those equal to it; NaN stays."""
        return np.interp(values, self.values, (self.sums[1:, 0] - self.counts / 2) / self.pixels)

    @property
    def median(self) -> float:
        return self.span((self.pixels - 1) // 2)[0]

    def smaller_share(self, threshold: float) -> float:
        """The share of the pixels on the smaller side of a threshold."""
        return 0.5 - abs(self.share_above(threshold) - 0.5)

    def top(self, position: int) -> float:
        """The lowest threshold that has this bin's pixels below it."""
        return float((self.values if self.tops is None else self.tops)[position])


@dataclass(frozen=True)
class Binning:
    """Bins that widen away from a centre, found from a float's bits.

    Each doubling of unit + |value - centre| holds 2**(23 - shift) bins. The unit is a power of two
    and the centre a multiple of it, so whole numbers fall in the middle of their bins, and
    different samples of one scene nearly always give the same bins.
    """

    dtype: np.dtype
    """Of the values: float32 or float64."""
    centre: float
    unit: float
    shift: int
    middle: int = _MIDDLE

    @classmethod
    def for_values(cls, histogram: Histogram, dtype: np.dtype) -> Binning:
        """The finest bins that reach past every pixel that is not a stray."""

        def span(trimmed: int) -> list[float]:
            return [min(max(end, -_LARGEST), _LARGEST) for end in histogram.span(trimmed)]

        low, high = span(histogram.max_strays)
        if low == high:
            low, high = span(0)
        reach = (STRAY_REACH + 2) * (high - low) or abs(high) or 1.0
        lower, upper = span(histogram.pixels // 10)
        unit = _power_of_two(max((upper - lower) / 4, reach / 2**14), dtype)
        centre = math.trunc((lower + upper) / 2 / unit) * unit
        return cls(dtype, centre, unit, 11 if reach < 255 * unit else 12)

    @classmethod
    def for_power(cls, histogram: Histogram, dtype: np.dtype) -> Binning:
        """Bins of at most 0.005 dB, from 66 dB below the median to 96 dB above it."""
        return cls(dtype, 0.0, _power_of_two(histogram.median / 2**32, dtype), 13, 0)

    def widened(self) -> Binning:
        """Coarse bins over 38 orders of magnitude, from which to choose better ones."""
        return replace(self, unit=_power_of_two(self.unit / 2**24, self.dtype), shift=15)

    def suits(self, histogram: Histogram) -> bool:
        """Whether the bins, chosen from a sample, suit the whole scene's histogram of them."""
        low, high = histogram.span(histogram.max_strays)
        lowest, highest = self.values(np.array([0, NO_BIN - 1]))
        if self.middle == 0:
            return low > 2**8 * self.unit and high < highest
        if low == high:
            return False
        kept = histogram.without_strays().values
        lower, upper = histogram.span(histogram.pixels // 10)
        finest = max((upper - lower) / 4, (high - low) / 2**10)
        is_fine = self.unit <= 4 * finest and abs(lower / 2 + upper / 2 - self.centre) < 8 * finest
        return is_fine and lowest < kept[0] and kept[-1] < highest

    @property
    def packed(self) -> tuple:
        """The parameters in the form that the kernel `bin_of` takes."""
        rate, middle = np.float32(2.0**-self.shift), np.float32(self.middle)
        return self.dtype.type(self.centre), self.dtype.type(1 / self.unit), rate, middle

    def between_bins(self, threshold: float, histogram: Histogram) -> float:
        """The threshold or, if pixels share its bin, the nearest value that parts two bins."""
        packed, number = self.packed, self.dtype.type
        found = int(bin_of(number(threshold), packed))
        middle = float(self.values(np.array(found)))
        position = histogram.values.searchsorted(middle)
        if middle not in histogram.values[position : position + 1]:
            return threshold
        reach = (self.unit + abs(middle - self.centre)) / 64 + 4 * abs(np.spacing(number(middle)))
        bracket = np.array([middle - reach, middle + reach, 0], self.dtype)
        return float(last_in_bin(found - (threshold < middle), packed, bracket))

    def values(self, bins: Positions, within: float = 0.0) -> Floats:
        """The middle of each bin, or a place in it from -1/2 to 1/2."""
        return self.centre + self.unit * _bin_offsets(self.shift, self.middle, within)[bins]


@lru_cache(maxsize=6)
def _bin_offsets(shift: int, middle: int, within: float) -> Floats:
    steps = np.arange(NO_BIN) - middle + within
    bits = np.minimum(BITS_OF_ONE + np.abs(steps) * 2**shift, 0x7F000000).astype(np.int32)
    return np.copysign(bits.view(np.float32).astype(np.float64) - 1, steps)


def _power_of_two(size: float, dtype: np.dtype) -> float:
    """`size` rounded down to a power of two whose inverse the type can also hold."""
    largest = 2.0**120 if dtype == np.float32 else _LARGEST
    return 2.0 ** math.floor(math.log2(min(max(size, 1 / largest), largest)))
