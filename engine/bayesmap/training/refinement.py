"""Discriminative refinement: moves a mixture's Gaussians so that they tell the classes apart.

EM fits each class alone. Here L-BFGS lowers the log loss of the posteriors, plus a penalty on the
squared distance from the EM fit, so that the Gaussians still describe their classes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayesmap.training.em import Mixtures
from bayesmap.training.statistics import Sample
from bayesmap.types import Floats

STEPS = 24
MAX_VALUES = 1 << 24
"""Of the whitened points and the scores, which are held in memory."""
_POINTS = 6000
_LEAST_POSTERIOR = np.float32(0.01)
"""Added to the true class's posterior, so that a mislabelled point cannot pull without limit."""


def refine(start: Mixtures, form: str, sample: Sample, priors: Floats, tie: float) -> Mixtures:
    """Covariances keep their `form`. `tie` scales the penalty, for which 1 is usual."""
    from scipy.optimize import minimize

    per_point = len(start.means) + start.covariances[:, 0].size
    sample = sample.thinned_to(min(_POINTS, MAX_VALUES // per_point))
    if len(sample) * per_point > MAX_VALUES:
        return start
    loss = _Loss(start, form, sample, priors, tie * (4e-4 + 0.3 / len(sample)))
    limits = {"maxiter": STEPS, "maxfun": STEPS + 3, "maxcor": 6}
    found = minimize(loss, np.zeros(loss.size), jac=True, method="L-BFGS-B", options=limits)
    return loss.mixtures(found.x) if math.isfinite(found.fun) else start


class _Parameters(NamedTuple):
    """Each of g covariances has its own space, in which it starts as the identity."""

    factors: Floats
    """(g, d, d): the Cholesky factors of the precisions."""
    centres: Floats
    """(g, components of each, d)."""
    weights: Floats


class _Loss:
    """The penalised log loss and its gradient, as a function of the change from the EM fit."""

    def __init__(
        self, start: Mixtures, form: str, sample: Sample, priors: Floats, penalty: float
    ) -> None:
        self._start, self._truth, self._penalty = start, sample.codes, penalty
        whitenings, (_, size) = start.whitenings, start.means.shape
        means = start.means.reshape(len(whitenings), -1, size)
        self._origins = means.mean(axis=1, keepdims=True)
        self._centres = (means - self._origins) @ whitenings.mT
        pairs = zip(whitenings, self._origins, strict=True)
        self._points = np.array([w @ (sample.points - at.T) for w, at in pairs], np.float32)
        self._identity = np.eye(size)
        free = np.tri(size) if form in ("full", "shared") else self._identity * (form == "diagonal")
        # A covariance has d times the entries of a mean, and should not move further in all.
        self._free = free / math.sqrt(size)
        self._temperature = np.float32(math.sqrt(max(size / 2, 1)))
        priors = np.maximum(priors / priors.sum(), 1e-12)
        self._bias = np.log(whitenings.diagonal(0, 1, 2)).sum(1) + np.log(priors)[start.owners]
        self._shares = (priors / np.bincount(sample.codes))[sample.codes].astype(np.float32)
        self._firsts = np.searchsorted(start.owners, np.arange(len(priors)))
        self.size = whitenings.size + start.means.size + len(start.means)

    def __call__(self, change: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            now = self._parameters(change)
            loss, pulls = self._log_loss(self._scores(now))
            gradient = self._gradient(now, pulls)
        if not np.isfinite(loss + gradient.sum()):  # the worst loss turns an overlong step back
            loss, gradient = -math.log(_LEAST_POSTERIOR), np.zeros(self.size)
        penalty = self._penalty * change
        return loss + float(penalty @ change) / 2, gradient + penalty

    def mixtures(self, change: Floats) -> Mixtures:
        start, now = self._start, self._parameters(change)
        roots = np.linalg.inv(now.factors @ start.whitenings)
        means = now.centres @ np.linalg.inv(start.whitenings).mT + self._origins
        covariances = roots @ roots.mT
        if not np.tril(self._free, -1).any():  # exactly diagonal, for the faster kernels
            covariances = covariances * self._identity if self._free.any() else start.covariances
        return Mixtures(start.owners, now.weights, means.reshape(start.means.shape), covariances)

    def _parameters(self, change: Floats) -> _Parameters:
        start = self._start
        entries, moves, logs = np.split(
            change, np.cumsum([start.covariances.size, start.means.size])
        )
        entries = entries.reshape(start.covariances.shape) * self._free
        scales = np.exp(entries.diagonal(0, 1, 2))[:, None]
        weights = start.weights * np.exp(logs)
        return _Parameters(
            np.where(self._identity, scales, entries),
            self._centres + moves.reshape(self._centres.shape),
            weights / np.bincount(start.owners, weights)[start.owners],
        )

    def _scores(self, now: _Parameters) -> np.ndarray:
        """(components, n) values of ln(prior × weight × density), up to a constant."""
        points, centres = (
            now.factors.astype(np.float32) @ self._points,
            now.centres @ now.factors.mT,
        )
        scores = centres.astype(np.float32) @ points
        scores -= np.einsum("gdn,gdn->gn", points, points)[:, None] / 2
        peaks = np.log(now.factors.diagonal(0, 1, 2)).sum(1) + np.log(now.weights) + self._bias
        constants = (peaks - np.square(centres).sum(2).ravel() / 2).astype(np.float32)
        return scores.reshape(len(constants), -1) + constants[:, None]

    def _log_loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """With its derivative by each score."""
        owners, true = self._start.owners, (self._truth, np.arange(len(self._truth)))
        tops = np.array([each.max(0) for each in np.split(scores, self._firsts[1:])])
        # The bounds keep float32 clear of denormal numbers, which are many times slower.
        odds = np.exp(np.maximum(scores - tops[owners], -20))
        sums = np.array([each.sum(0) for each in np.split(odds, self._firsts[1:])])
        classes = (tops + np.log(sums)) / self._temperature
        errors = np.exp(np.maximum(classes - classes.max(0), -20))
        errors /= errors.sum(0)
        right = errors[true]
        errors[true] -= 1
        errors *= self._shares * right / (right + _LEAST_POSTERIOR) / self._temperature
        errors[np.abs(errors) < 1e-15] = 0
        loss = -np.log(right + _LEAST_POSTERIOR).astype(np.float64) @ self._shares
        return float(loss), (errors / sums)[owners] * odds

    def _gradient(self, now: _Parameters, pulls: np.ndarray) -> Floats:
        owners, totals = self._start.owners, pulls.sum(1, dtype=np.float64)
        pulls = pulls.reshape(*now.centres.shape[:2], -1)
        masses = totals.reshape(len(pulls), -1, 1)
        sums = pulls @ self._points.mT
        squares = (self._points * pulls.sum(1)[:, None]) @ self._points.mT
        gaps = sums - masses * now.centres
        entries = now.factors @ (now.centres.mT @ gaps + sums.mT @ now.centres - squares)
        entries = np.where(self._identity, entries * now.factors + masses.sum(1)[:, None], entries)
        moves = gaps @ now.factors.mT @ now.factors
        logs = totals - now.weights * np.bincount(owners, totals)[owners]
        return np.concatenate([(entries * self._free).ravel(), moves.ravel(), logs])
