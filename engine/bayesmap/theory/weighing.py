"""Decision rules as weights on likelihoods, and the searches for those weights."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayesmap.theory.densities import log_of, log_sum_exp
from bayesmap.types import Floats

_CACHED_VALUES = 1 << 16
_MIN_LOG_WEIGHT = math.log(1e-9)
"""The floor on a log weight, relative to the largest, so that every class can still be chosen."""


def least_risk(scores: Floats, losses: Floats) -> NDArray[np.intp]:
    """The best action for log scores (classes, n) and losses (actions, classes)."""
    return (losses @ np.exp(scores - scores.max(0))).argmin(0)


def background_shares(priors: Floats, target: int) -> Floats:
    shares = priors * (np.arange(len(priors)) != target)
    return shares / shares.sum()


def log_ratio(log_likelihoods: Floats, target: int, shares: Floats) -> Floats:
    """Neyman-Pearson's statistic: the target against the background mixture."""
    return log_likelihoods[target] - log_sum_exp(log_likelihoods + log_of(shares)[:, None])


def detection_threshold(ratios: Floats, masses: Floats, false_alarm: float) -> float:
    """The lowest threshold that the log ratios exceed with probability at most `false_alarm`.

    `masses` is the probability of each ratio under the background.
    """
    order = np.argsort(-ratios)
    passed = np.searchsorted(np.cumsum(masses[order]), false_alarm * (1 + 1e-12), side="right")
    return float(ratios[order[min(int(passed), len(order) - 1)]])


def least_favourable(
    risks_under: Callable[[Floats], Floats], start: Floats, step: float = 1.0, rounds: int = 200
) -> Floats:
    """The least favourable log priors: those whose Bayes rule minimises the largest class risk.

    `risks_under` gives each class's risk under the Bayes rule for some log priors. Those risks are
    the gradient of the Bayes risk, which is concave. Only the gradient's signs are followed, each
    class with its own stride, because risks and priors both span many orders of magnitude.
    """
    best, best_risk = start, math.inf
    logs, strides, before = start, np.full(len(start), step), np.zeros(len(start))
    for _ in range(rounds):
        risks = risks_under(logs)
        if risks.max() < best_risk:
            best, best_risk = logs, risks.max()
        priors = np.exp(logs - log_sum_exp(logs))
        signs = np.sign((risks[:, None] - risks) @ priors)
        signs[(logs <= _MIN_LOG_WEIGHT) & (signs < 0)] = 0
        if not (strides * np.abs(signs) > 1e-11).any():
            break
        turns = signs * before
        strides = np.minimum(strides * np.select([turns > 0, turns < 0], [1.3, 0.5], 1), 2)
        logs, before = logs + signs * strides, np.where(turns < 0, 0, signs)
        logs = np.maximum(logs - logs.max(), _MIN_LOG_WEIGHT)
    return best


def tabulated_choices(masses: Floats, losses: Floats, log_priors: Floats) -> NDArray[np.intp]:
    """The best action for observations whose probabilities under each class are (n, classes)."""
    return (masses @ (losses * np.exp(log_priors)).T).argmin(1)


class TabulatedRisks:
    """Each class's risk as a function of the log priors, from (n, classes) probabilities.

    While the ratios of the priors stay within a factor e of those of an earlier call, an action
    that was then e times better than the next still wins. So only the close decisions are
    recomputed.
    """

    def __init__(self, masses: Floats, losses: Floats) -> None:
        # Adding an amount to a class's losses changes no decision, and that factor needs them >= 0.
        self._least = losses.min(0)
        self._masses, self._losses, self._totals = masses, losses - self._least, masses.sum(0)
        self._cached_priors: Floats | None = None

    def __call__(self, log_priors: Floats) -> Floats:
        if self._cached_priors is None or np.ptp(log_priors - self._cached_priors) > 1:
            self._cache_clear_decisions(log_priors)
        chosen = tabulated_choices(self._close, self._losses, log_priors)
        costs = self._clear_costs + np.einsum("nk,nk->k", self._losses[chosen], self._close)
        return costs / self._totals + self._least

    def _cache_clear_decisions(self, log_priors: Floats) -> None:
        weighted, close = self._losses * np.exp(log_priors), []
        self._clear_costs = np.zeros(len(log_priors))
        for masses in np.array_split(self._masses, self._masses.size // _CACHED_VALUES + 1):
            risks = weighted @ masses.T
            near = risks <= math.e * risks.min(0)
            is_close = near.sum(0) > 1
            self._clear_costs += (self._losses * ((near & ~is_close) @ masses)).sum(0)
            close.append(masses[is_close])
        self._cached_priors, self._close = log_priors, np.concatenate(close)
