"""Bins for floats and wide integers: narrow where the pixels are, and wider with distance."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bayesmap.theory.gaussian import Floats
from bayesmap.theory.histogram import STRAY_REACH, Histogram
from bayesmap_kernels.histogram_bins import BITS_OF_ONE, NO_BIN, bin_of, last_in_bin
from bayesmap_kernels.histogram_splits import Positions

_MIDDLE = NO_BIN // 2
_LARGEST = 2.0**400
"""Values beyond this share the last bin, so that sums of their squares stay finite."""


@dataclass(frozen=True)
class Binning:
    """Each doubling of unit + |value - centre| holds 2**(23 - shift) bins.

    The unit is a power of two and the centre a multiple of it, so whole numbers fall in the middle
    of their bins, and different samples of one scene nearly always give the same bins.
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

        def span(spare: int) -> list[float]:
            return [min(max(end, -_LARGEST), _LARGEST) for end in histogram.span(spare)]

        low, high = span(histogram.spare)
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

    def serves(self, histogram: Histogram) -> bool:
        """Whether the bins, chosen from a sample, suit the whole scene's histogram of them."""
        low, high = histogram.span(histogram.spare)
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
        """As `bin_of` takes it."""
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
        return self.centre + self.unit * _distances(self.shift, self.middle, within)[bins]


@lru_cache(maxsize=6)
def _distances(shift: int, middle: int, within: float) -> Floats:
    steps = np.arange(NO_BIN) - middle + within
    bits = np.minimum(BITS_OF_ONE + np.abs(steps) * 2**shift, 0x7F000000).astype(np.int32)
    return np.copysign(bits.view(np.float32).astype(np.float64) - 1, steps)


def _power_of_two(size: float, dtype: np.dtype) -> float:
    """The one below, within the range where the type can hold its inverse."""
    largest = 2.0**120 if dtype == np.float32 else _LARGEST
    return 2.0 ** math.floor(math.log2(min(max(size, 1 / largest), largest)))
