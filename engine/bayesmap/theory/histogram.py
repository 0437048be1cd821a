"""A histogram as a value: the pixels at each occupied value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.theory.gaussian import Floats
from bayesmap_kernels import histogram_shape, histogram_splits
from bayesmap_kernels.histogram import Counts
from bayesmap_kernels.histogram_splits import Positions

STRAY_SHARE = 0.0025
"""The most that is set aside at each end."""
STRAY_REACH = 4
"""Widths of the bulk beyond which even an unbroken tail is set aside."""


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
        """A value among the pixels, about which sums lose no digits."""
        return float(self.values[len(self) // 2])

    @cached_property
    def sums(self) -> Floats:
        """(bins + 1, 3): running pixels, and their sum and sum of squares about the origin."""
        sums = np.empty((len(self) + 1, 3))
        histogram_splits.accumulate(self.values, self.counts, self.origin, sums)
        return sums

    @property
    def spare(self) -> int:
        """How many pixels at each end are few enough to be strays."""
        return max(int(STRAY_SHARE * self.pixels), min(self.pixels // 16, 8))

    def span(self, spare: int) -> tuple[float, float]:
        """The lowest and highest value once up to `spare` pixels are taken from each end."""
        first, last = histogram_shape.bulk(self.counts, spare)
        return float(self.values[first]), float(self.values[last])

    def without_strays(self) -> Histogram:
        """Without the few pixels that a gap as wide as the bulk, or sheer distance, sets apart."""
        first, last = histogram_shape.bulk(self.counts, self.spare)
        if first == last:
            return self
        width = self.values[last] - self.values[first]
        first, last = histogram_shape.attached(self.values, first, last, width, STRAY_REACH * width)
        return self if last - first + 1 == len(self) else self[first : last + 1]

    def ends(self, thresholds: ArrayLike) -> Positions:
        """The first bin of each level, and the number of bins. A threshold's own value is below."""
        return np.array([0, *self.values.searchsorted(thresholds, "right").tolist(), len(self)])

    def groups(self, parts: int) -> Positions:
        """The ends of groups of bins, each at most 1/parts of the pixels and of the range."""
        ends = np.empty(3 * parts + 3, np.int64)
        return ends[: histogram_splits.group(self.values, self.sums, parts, ends) + 1]

    def moments(self, ends: Positions) -> Floats:
        """(levels, 3): the pixels, mean and variance of the bins between each pair of ends."""
        moments = np.empty((ends.size - 1, 3))
        histogram_splits.describe(self.values, self.counts, ends, moments)
        return moments

    def share_above(self, threshold: Any) -> Any:
        """For one threshold, or for each of an array's."""
        return 1 - self.sums[self.values.searchsorted(threshold, "right"), 0] / self.pixels

    def ranks(self, values: Floats) -> Floats:
        """The share of the pixels below each value, with half of those equal to it; NaN stays."""
        return np.interp(values, self.values, (self.sums[1:, 0] - self.counts / 2) / self.pixels)

    @property
    def median(self) -> float:
        return self.span((self.pixels - 1) // 2)[0]

    def smaller_share(self, threshold: float) -> float:
        return 0.5 - abs(self.share_above(threshold) - 0.5)

    def top(self, position: int) -> float:
        """The lowest threshold that has this bin's pixels below it."""
        return float((self.values if self.tops is None else self.tops)[position])
