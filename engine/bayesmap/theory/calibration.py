"""Temperatures that make posteriors mean what they say, and the scores that judge them."""

from __future__ import annotations

import math

import numpy as np

from bayesmap.theory.evidence import Indices
from bayesmap.theory.gaussian import Floats


def posteriors(scores: Floats, temperature: float = 1.0) -> Floats:
    """From ln(prior × density), classes first."""
    # exp is many times slower where it underflows.
    odds = np.exp(np.maximum((scores - scores.max(0)) / temperature, -80))
    return odds / odds.sum(0)


def brier_score(chances: Floats, truth: Indices, weights: Floats) -> float:
    """The mean squared error of posteriors. Unlike log loss, a few wild pixels cannot rule it."""
    errors = np.einsum("kn,kn->n", chances, chances) - 2 * chances[truth, np.arange(len(truth))] + 1
    return float(np.average(errors, weights=weights))


def fit_temperature(
    scores: Floats, truth: Indices, weights: Floats, least: float = 0.5, steps: int = 7
) -> tuple[float, float]:
    """The temperature with the least Brier score, and that score.

    Where no held-out point is wrong the score falls all the way to 0, which `least` stops.
    """

    def trial(log_temperature: float) -> tuple[float, float, float]:
        loss = brier_score(posteriors(scores, math.exp(log_temperature)), truth, weights)
        return round(loss, 5), abs(log_temperature), log_temperature

    best = min(map(trial, (0.0, 1.5, 3.0, 4.5)))
    for step in 0.5 ** np.arange(steps):
        nearby = (max(best[2] + side * step, math.log(least)) for side in (-1, 1))
        best = min(best, *map(trial, nearby))
    return math.exp(best[2]), best[0]


def calibration_error(
    confidence: Floats, right: np.ndarray, weights: Floats | None = None
) -> float:
    """The expected calibration error: the gap between confidence and accuracy, over 15 bins."""
    weights = np.ones(len(right)) if weights is None else weights
    bins = np.minimum(confidence * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, weights * (right - confidence))).sum() / weights.sum())
