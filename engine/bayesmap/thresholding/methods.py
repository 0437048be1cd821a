"""The iterative and Otsu thresholds, and a histogram's modes as Gaussians.

A pixel equal to a threshold belongs to the level below it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmap.thresholding.histogram import Histogram
from bayesmap.types import Floats
from bayesmap_kernels.histograms import splits
from bayesmap_kernels.histograms.splits import Positions

MAX_STEPS = 2000


@dataclass(frozen=True)
class Mode:
    """One Gaussian, and its share of the pixels."""

    weight: float
    mean: float
    std: float

    def below(self, limit: float) -> float:
        """The probability of a value at or under the limit."""
        if self.std == 0:
            return float(self.mean <= limit)
        return math.erfc((self.mean - limit) / self.std / math.sqrt(2)) / 2

    def above(self, limit: float) -> float:
        """1 - below, but exact far into the tail."""
        if self.std == 0:
            return float(self.mean > limit)
        return math.erfc((limit - self.mean) / self.std / math.sqrt(2)) / 2


def modes_of(moments: Floats) -> tuple[Mode, ...]:
    """Modes from rows of (pixel count, mean, variance)."""
    rows = moments.tolist()
    total = sum(row[0] for row in rows)
    return tuple(Mode(pixels / total, mean, math.sqrt(variance)) for pixels, mean, variance in rows)


def expected_error(
    modes: Sequence[Mode], thresholds: Sequence[float], priors: Sequence[float] | None = None
) -> float:
    """The share of pixels that the Gaussians put on a wrong side of the thresholds."""
    weights = priors or [mode.weight for mode in modes]
    return sum(
        weights[level] * modes[level].above(cut) + weights[level + 1] * modes[level + 1].below(cut)
        for level, cut in enumerate(thresholds)
    )


def best_split(sums: Floats, levels: int, least_variance: float = 0.0) -> Positions:
    """The bin boundaries of Otsu's split or, given a least variance, of the minimum-error split."""
    shape, ends = (levels - 1, len(sums)), np.empty(levels + 1, np.int64)
    scratch = np.empty(shape), np.empty(shape, np.int64)
    splits.best_split(sums, least_variance, *scratch, ends)
    return ends


def least_variance(histogram: Histogram) -> float:
    """The quantisation variance: a floor that stops a Gaussian from collapsing onto one value."""
    low, high = histogram.span(histogram.max_strays)
    width = (high - low) or histogram.values[-1] - histogram.values[0]
    step = np.diff(histogram.values).min() if len(histogram) > 16 else histogram.step
    return float(max(step, width * 1e-6) ** 2 / 12)


def minimum_error_split(histogram: Histogram, levels: int) -> Positions:
    """Kittler and Illingworth's split (1986), searched on groups of bins."""
    groups = histogram.groups(128)
    if groups.size <= levels:
        groups = np.arange(len(histogram) + 1)
    return groups[best_split(histogram.sums[groups], levels, least_variance(histogram))]


def fit_modes(
    histogram: Histogram, start: Positions, parts: int = 1024, limit: int = MAX_STEPS
) -> tuple[tuple[Mode, ...], int]:
    """EM from the split `start`: the modes, dark to bright, and the steps taken (0 if it
    failed).
    """
    floor = least_variance(histogram)
    modes = histogram.moments(start)
    modes[:, 2] = np.maximum(modes[:, 2], floor)
    if limit == 0:
        return modes_of(modes), 0
    # Each group keeps its own mean and variance, so grouping hardly moves the fit.
    groups = histogram.moments(histogram.groups(parts))
    scratch = np.empty((len(modes), 6))
    steps = splits.fit_mixture(groups, modes, floor, limit, scratch)
    return modes_of(modes[modes[:, 1].argsort()]), steps


@dataclass(frozen=True)
class Split:
    """Ascending thresholds, and the modes between them."""

    thresholds: tuple[float, ...]
    modes: tuple[Mode, ...]
    iterations: int
    priors: tuple[float, ...] | None = None
    """The priors used, if they differ from the modes' weights."""
    other_crossings: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()


def iterative(histogram: Histogram, levels: int = 2) -> Split:
    """Ridler and Calvard's iteration (1978), from thresholds that divide the range evenly."""
    ends = np.empty(levels + 1, np.int64)
    for trimmed in (0, histogram.max_strays):
        low, high = histogram.span(trimmed)
        cuts = np.array([low + (high - low) * level / levels for level in range(1, levels)])
        moves = splits.iterate(histogram.values, histogram.sums, histogram.origin, cuts, ends)
        # A threshold that starts in a thin tail can stay there. If so, retry without the tails.
        if moves and (modes := histogram.moments(ends))[:, 0].min() > histogram.max_strays:
            return Split(tuple(cuts.tolist()), modes_of(modes), moves)
    # Otsu's levels are never empty, and are a fixed point of the iteration.
    modes = histogram.moments(best_split(histogram.sums, levels))
    return Split(tuple(((modes[:-1, 1] + modes[1:, 1]) / 2).tolist()), modes_of(modes), 1)


def otsu(histogram: Histogram, levels: int = 2) -> Split:
    """The levels with the least variance within them (Otsu 1979), by dynamic programming."""
    ends = best_split(histogram.sums, levels)
    thresholds = tuple(histogram.top(end - 1) for end in ends[1:-1])
    return Split(thresholds, modes_of(histogram.moments(ends)), 1)
