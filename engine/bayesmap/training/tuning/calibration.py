"""Temperature scaling of posteriors, the Brier score and the calibration error."""

from __future__ import annotations

import math

import numpy as np

from bayesmap.types import Floats, Integers


def tempered_posteriors(scores: Floats, temperature: float = 1.0) -> Floats:
    """Posteriors at a temperature, from (classes, n) values of ln(prior × density)."""
    # exp is many times slower where it underflows.
    odds = np.exp(np.maximum((scores - scores.max(0)) / temperature, -80))
    return odds / odds.sum(0)


def squared_errors(posteriors: Floats, truth: Integers) -> Floats:
    """Each point's Brier score. Unlike log loss, a few outliers cannot dominate their mean."""
    of_truth = posteriors[truth, np.arange(len(truth))]
    return np.einsum("kn,kn->n", posteriors, posteriors) - 2 * of_truth + 1


def fit_temperature(
    scores: Floats,
    truth: Integers,
    weights: Floats,
    expected: float = 1.0,
    penalty: float = 1e-4,
    steps: int = 7,
) -> tuple[float, float]:
    """The temperature with the least penalised Brier score, and its score without the penalty.

    The penalty is `penalty` × ln(temperature / expected)². Without it, the temperature would fall
    to 0 wherever no held-out point is wrong.
    """

    def trial(shift: float) -> tuple[float, float, float]:
        posteriors = tempered_posteriors(scores, expected * math.exp(shift))
        loss = float(np.average(squared_errors(posteriors, truth), weights=weights))
        return loss + penalty * shift**2, shift, loss

    best = min(map(trial, (-1.8, 0.0, 1.5, 3.0)))
    for step in 0.5 ** np.arange(steps):
        best = min(best, trial(best[1] - step), trial(best[1] + step))
    return expected * math.exp(best[1]), best[2]


def calibration_error(
    confidence: Floats, right: np.ndarray, weights: Floats | None = None
) -> float:
    """The expected calibration error: the gap between confidence and accuracy, over 15 bins."""
    weights = np.ones(len(right)) if weights is None else weights
    bins = np.minimum(confidence * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, weights * (right - confidence))).sum() / weights.sum())
