"""How far apart classes are, and upper bounds on the error between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.theory.spec import ModelSpec
from bayesmap.theory.surfaces import WhitenedPairs, log_odds, surface_kind
from bayesmap.types import Floats


@dataclass(frozen=True)
class Separation:
    """Two classes compared. For mixtures the distances are lower bounds, so the bounds hold."""

    classes: tuple[str, str]
    bhattacharyya: float
    jeffries_matusita: float
    transformed_divergence: float | None
    """From 0 to 2; a mixture has no formula for it."""
    error_bound: float
    """Bhattacharyya's bound on the share of all pixels that min-error confuses between the two."""
    chernoff_bound: float
    """The same bound at its best exponent, so never larger."""
    surface: str


def bhattacharyya_distances(means: Floats, covariances: Floats) -> Floats:
    """Every pair's distance, in `np.triu_indices(classes, 1)` order.

    Means (..., classes, d) and covariances (..., classes, d, d) give (..., pairs), so many subsets
    of bands are compared in one call.
    """
    first, second = np.triu_indices(means.shape[-2], 1)
    gaps = means[..., first, :] - means[..., second, :]
    blends = (covariances[..., first, :, :] + covariances[..., second, :, :]) / 2
    mean_term = (gaps * np.linalg.solve(blends, gaps[..., None])[..., 0]).sum(-1) / 8
    log_dets = np.linalg.slogdet(covariances)[1]
    shape_term = (
        np.linalg.slogdet(blends)[1] / 2 - (log_dets[..., first] + log_dets[..., second]) / 4
    )
    return np.maximum(mean_term + shape_term, 0)


def jeffries_matusita(bhattacharyya: ArrayLike) -> Floats:
    """2 (1 - exp(-B)): 0 for identical classes, 2 for classes that never overlap."""
    return -2 * np.expm1(-np.asarray(bhattacharyya, np.float64))


def separations(spec: ModelSpec) -> tuple[Separation, ...]:
    """Every pair of classes, in the model's order."""
    firsts = range(len(spec.classes) - 1)
    return tuple(pair for first in firsts for pair in _against_later_classes(spec, first))


def _against_later_classes(spec: ModelSpec, first: int) -> Iterator[Separation]:
    one, others = spec.classes[first], spec.classes[first + 1 :]
    parts = [part for other in others for part in other.components]
    sizes = [len(other.components) for other in others]
    starts = np.cumsum([0, *sizes[:-1]])
    gaussians = [part.gaussian for part in parts]
    whitened = [WhitenedPairs.between(part.gaussian, gaussians) for part in one.components]
    own_weights = np.log([part.weight for part in one.components])[:, None]
    their_weights = np.log([part.weight for part in parts])

    def log_overlap(power: Floats) -> Floats:
        """ln of the integral of one^s × other^(1-s); for mixtures, an upper bound on it."""
        s = np.repeat(power, sizes)
        terms = s * own_weights + (1 - s) * their_weights - [c.chernoff(s) for c in whitened]
        return np.minimum(np.logaddexp.reduceat(np.logaddexp.reduce(terms), starts), 0)

    prior, priors = spec.priors[first], spec.priors[first + 1 :]
    odds = log_odds(prior, priors)
    tilt = np.where(np.isfinite(odds), odds, 0)
    distances = 0 - log_overlap(np.full(len(others), 0.5))
    bounds = np.sqrt(prior * priors) * np.exp(-distances)
    best = _minimise_on_unit_interval(lambda s: s * tilt + log_overlap(s), len(others))
    chernoff = np.minimum(priors * np.exp(best), bounds)
    matusita, divergences = jeffries_matusita(distances), whitened[0].divergence()

    for index, (other, row) in enumerate(zip(others, starts, strict=True)):
        divergence, kind = None, "mixture"
        if len(one.components) == len(other.components) == 1:
            divergence = float(-2 * np.expm1(-divergences[row] / 8))
            kind = surface_kind(whitened[0].shifts[row], whitened[0].variances[row], odds[index])
        yield Separation(
            (one.name, other.name),
            float(distances[index]),
            float(matusita[index]),
            divergence,
            float(bounds[index]),
            float(chernoff[index]),
            kind,
        )


def _minimise_on_unit_interval(function: Callable[[Floats], Floats], count: int) -> Floats:
    """The minima of `count` convex functions, by ternary search on all of them at once."""
    low, high = np.zeros(count), np.ones(count)
    for _ in range(40):
        left, right = 0.55 * low + 0.45 * high, 0.45 * low + 0.55 * high
        rising = function(left) < function(right)
        low, high = np.where(rising, low, left), np.where(rising, right, high)
    return function((low + high) / 2)
