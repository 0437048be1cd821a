"""Thresholds from a histogram. A pixel equal to a threshold belongs to the level below it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesmap.theory.histogram import Histogram
from bayesmap.theory.modes import Mode, best_split, modes_of
from bayesmap_kernels.histogram_splits import iterate


@dataclass(frozen=True)
class Split:
    """Ascending thresholds, and the modes between them."""

    thresholds: tuple[float, ...]
    modes: tuple[Mode, ...]
    iterations: int
    priors: tuple[float, ...] | None = None
    """Where they are not the modes' weights."""
    other_crossings: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()


def iterative(histogram: Histogram, levels: int = 2) -> Split:
    """Ridler and Calvard's iteration (1978), from thresholds that divide the range evenly."""
    ends = np.empty(levels + 1, np.int64)
    for spare in (0, histogram.spare):
        low, high = histogram.span(spare)
        cuts = np.array([low + (high - low) * level / levels for level in range(1, levels)])
        moves = iterate(histogram.values, histogram.sums, histogram.origin, cuts, ends)
        # A thin tail can hold a threshold that starts inside it. Then start within the bulk.
        if moves and (modes := histogram.moments(ends))[:, 0].min() > histogram.spare:
            return Split(tuple(cuts.tolist()), modes_of(modes), moves)
    # Otsu's levels are never empty, and are a fixed point of the iteration.
    modes = histogram.moments(best_split(histogram.sums, levels))
    return Split(tuple(((modes[:-1, 1] + modes[1:, 1]) / 2).tolist()), modes_of(modes), 1)


def otsu(histogram: Histogram, levels: int = 2) -> Split:
    """The levels with the least variance within them (Otsu 1979), by dynamic programming."""
    ends = best_split(histogram.sums, levels)
    thresholds = tuple(histogram.top(end - 1) for end in ends[1:-1])
    return Split(thresholds, modes_of(histogram.moments(ends)), 1)
