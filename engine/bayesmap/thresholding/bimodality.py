"""Whether a histogram has a second mode."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import best_split, expected_error, fit_modes
from bayesmap_kernels.histograms.shape import bulk, deepest_valley

SMALL_SHARE = 0.05
"""A target under this share of the scene may be missed by a threshold on the whole histogram."""
_FEW_VALUES = 4


@dataclass(frozen=True)
class Valley:
    """A place between two modes."""

    place: float
    depth: float
    """An upper bound on the density there, as a share of the lower peak's. Smaller is deeper."""


def find_valley(histogram: Histogram, least_share: float, depth: float = 0.97) -> Valley | None:
    """The deepest dip, if any reaches `depth`, with at least this share of the pixels each side."""
    least = max(least_share * histogram.pixels, 2.0)
    body = _without_clipping(histogram)
    if len(body) < 2:
        return None
    if len(histogram) == 2:
        return Valley(float(body.values.mean()), 0.0) if body.counts.min() >= least else None
    return _deepest_valley(body, least, body.step if len(body) <= _FEW_VALUES else -1.0, depth)


def find_narrow_valley(histogram: Histogram, least_share: float) -> Valley | None:
    """A dip only a few values wide.

    Rescaled integers leave empty or doubled bins that look the same, so a histogram with gaps or
    spikes gives None.
    """
    first, last = bulk(histogram.counts, histogram.pixels // 50)
    body, step = histogram[first : last + 1], histogram.step
    if len(body) <= _FEW_VALUES or body.values[-1] - body.values[0] > (len(body) - 0.5) * step:
        return None
    before, counts, after = body.counts[:-2], body.counts[1:-1], body.counts[2:]
    spikes = (counts > 1.15 * np.maximum(before, after)) | (
        counts < np.minimum(before, after) / 1.15
    )
    return (
        None
        if spikes.any()
        else _deepest_valley(body, least_share * histogram.pixels, step / 2, 0.8)
    )


def find_small_mode(histogram: Histogram, least_share: float, depth: float) -> Valley | None:
    """A dip beside a small mode that is too narrow for `find_valley`, as calm water's is."""
    body = _without_clipping(histogram)
    if len(body) <= 256:
        return None
    valley = _deepest_valley(body, least_share * histogram.pixels, -1.0, depth, parts=128)
    return valley if valley and histogram.smaller_share(valley.place) < SMALL_SHARE else None


def _deepest_valley(
    histogram: Histogram, least: float, step: float, depth: float, parts: int = 32
) -> Valley | None:
    ends = histogram.groups(parts)
    scratch = np.empty((5, ends.size - 1))
    found, place = deepest_valley(histogram.values, histogram.sums, ends, least, step, scratch)
    return Valley(place, found) if found <= depth else None


def find_shoulder(histogram: Histogram) -> Valley | None:
    """The crossing of two Gaussians that fit the histogram but overlap too much to leave a dip.

    They must be apart by Ashman's D > 2, as in flood mapping. Two Gaussians can be fitted to a
    skewed mode too, but closer together or with a misfit that chance does not explain.
    """
    body = _without_clipping(histogram)
    if len(body) <= _FEW_VALUES:
        return None
    (dark, bright), steps = fit_modes(body, best_split(body.sums, 2), parts=64, limit=300)
    ashman_d = (bright.mean - dark.mean) / math.sqrt((dark.std**2 + bright.std**2) / 2)
    smaller = min(dark.weight, bright.weight)
    if not steps or ashman_d <= 2 or smaller * body.pixels < 200 or smaller < 0.003:
        return None
    ends = body.groups(32)[1:-1]
    edges = ((body.values[ends - 1] + body.values[ends]) / 2).tolist()
    fitted = np.array(
        [dark.weight * dark.below(x) + bright.weight * bright.below(x) for x in edges]
    )
    seen = body.sums[ends, 0] / body.pixels
    # On this scale a proportion has the same standard error in the tails as in the middle.
    misfit = np.abs(np.arcsin(np.sqrt(seen)) - np.arcsin(np.sqrt(np.minimum(fitted, 1)))).max()
    if misfit > 0.002 + 1 / math.sqrt(body.pixels):
        return None
    between = np.linspace(dark.mean, bright.mean, 257).tolist()
    return Valley(min(between, key=lambda place: expected_error((dark, bright), [place])), 1.0)


def _without_clipping(histogram: Histogram) -> Histogram:
    """The histogram without an end bin where the sensor's range has clipped a tail into a spike."""
    if len(histogram) <= 4 * _FEW_VALUES:
        return histogram
    values, counts, sums = histogram.values, histogram.counts, histogram.sums
    third = (values[-1] - values[0]) / 3
    _, lower, upper, _ = histogram.ends([values[0] + third, values[-1] - third])
    tails = sums[lower, 0] - counts[0], sums[-2, 0] - sums[upper, 0]
    first, last = (
        int(2 * counts[inner] < counts[end] <= min(tail, histogram.pixels / 5))
        for end, inner, tail in zip((0, -1), (1, -2), tails, strict=True)
    )
    return histogram[first : len(histogram) - last] if first or last else histogram
