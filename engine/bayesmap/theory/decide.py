"""`decide`: Bayes decisions from likelihoods that the caller computed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmap.errors import InputError, suggest
from bayesmap.theory import weighing
from bayesmap.theory.decision import RULES
from bayesmap.theory.densities import log_of, log_sum_exp
from bayesmap.theory.gaussian import as_floats
from bayesmap.types import Floats

REJECTED = -1
_TIE = 2.0**-46


@dataclass(frozen=True, eq=False)
class Verdict:
    """The result of `decide`. Posteriors and risks use the given priors, whatever the rule."""

    posteriors: Floats
    """(classes, ...)"""
    risks: Floats
    """(actions, ...): the expected loss of each action."""
    action: int | NDArray[np.intp]
    """(...): a row of the losses, counted from 0, or -1 where the observation is ambiguous."""


def decide(
    likelihoods: ArrayLike,
    priors: ArrayLike | None = None,
    losses: ArrayLike | None = None,
    *,
    rule: str | None = None,
    target: int | None = None,
    false_alarm: float | None = None,
    ambiguous: float | None = None,
    log: bool = False,
) -> Verdict:
    """Choose an action for likelihoods (classes,) or (classes, ...), or their logarithms.

    Priors are relative, one per class or one per likelihood, and equal by default.
    `losses[action][truth]` has a row for each class and then for any other action; the default is
    0 when right and 1 when wrong. Ties go to the action listed first.

    `neyman-pearson` (with `target`, a class's position, and `false_alarm`) and `minimax` control
    error rates over all observations together, so each class's likelihoods must then be its whole
    distribution, such as a histogram. `ambiguous` is a floor on the largest posterior.
    """
    logs = _log_likelihoods(likelihoods, log)
    count, shape = len(logs), logs.shape[1:]
    prior = _checked_priors(priors, logs.shape)
    logs = logs.reshape(count, -1)
    costs = _checked_losses(losses, count)
    rule = _checked_rule(rule, losses is not None, (target, false_alarm) != (None, None))

    scores = logs + log_of(prior)
    if (impossible := np.isneginf(scores).all(0)).any() and rule.startswith("min-"):
        where = [int(index) for index in np.unravel_index(impossible.argmax(), shape)]
        raise InputError(
            f"Likelihood × prior is 0 for every class{f' at {where}' if where else ''}, so there "
            "is no posterior. If the densities underflow, give their logarithms with log=True."
        )
    # A table of whole distributions may have empty cells; their posteriors are the priors.
    scores = np.where(impossible, log_of(prior), scores)
    posteriors = np.exp(scores - scores.max(0))
    posteriors /= posteriors.sum(0)
    risks = costs @ posteriors

    if rule == "min-error" or (rule == "min-risk" and losses is None):
        action = _argmin_with_ties(-scores, 1 + np.abs(scores.max(0)))
    elif rule == "min-risk":
        action = _argmin_with_ties(risks, np.abs(costs) @ posteriors)
    elif rule == "minimax":
        action = _minimax(_distributions(logs, prior, rule), costs)
    else:
        action = _neyman_pearson(
            _distributions(logs, prior, rule), prior[:, 0], target, false_alarm
        )
    if ambiguous is not None:
        is_ambiguous = posteriors.max(0) < _checked_probability(ambiguous, "ambiguous")
        action[is_ambiguous & (action < count)] = REJECTED
    return Verdict(
        posteriors.reshape(count, *shape),
        risks.reshape(len(costs), *shape),
        action.reshape(shape) if shape else int(action[0]),
    )


def _argmin_with_ties(values: Floats, magnitudes: Floats) -> NDArray[np.intp]:
    """The first row within rounding error of the minimum. That error scales with `magnitudes`."""
    return (values <= values.min(0) + _TIE * magnitudes).argmax(0)


def _minimax(logs: Floats, costs: Floats) -> NDArray[np.intp]:
    masses = np.exp(logs.T)
    weights = weighing.least_favourable(weighing.TabulatedRisks(masses, costs), np.zeros(len(logs)))
    return weighing.tabulated_choices(masses, costs, weights)


def _neyman_pearson(
    logs: Floats, priors: Floats, target: int | None, false_alarm: float | None
) -> NDArray[np.intp]:
    if not isinstance(target, int | np.integer) or not 0 <= target < len(logs):
        raise InputError(
            f"Neyman-Pearson needs a target: a class's position, from 0 to {len(logs) - 1}."
        )
    if not np.delete(priors, target).any():
        raise InputError(
            "A false-alarm rate needs a class besides the target with a prior above 0."
        )
    shares = weighing.background_shares(priors, target)
    with np.errstate(invalid="ignore"):
        ratios = np.fmax(weighing.log_ratio(logs, target, shares), -np.inf)
    level = _checked_probability(false_alarm, "false_alarm")
    threshold = weighing.detection_threshold(ratios, shares @ np.exp(logs), level)
    others = np.delete(np.arange(len(logs)), target)
    runner_up = others[(logs + log_of(shares)[:, None])[others].argmax(0)]
    return np.where(ratios > threshold, target, runner_up)


def _log_likelihoods(likelihoods: ArrayLike, log: bool) -> Floats:
    values = as_floats(likelihoods, "likelihoods")
    if not values.ndim or not len(values):
        raise InputError("Give one likelihood per class, along the first axis.")
    if not (values < np.inf).all() or (not log and (values < 0).any()):
        raise InputError(
            "Likelihoods must be finite and not negative. Leave out missing observations; for "
            "logarithms, give log=True."
        )
    return values if log else log_of(values)


def _checked_priors(priors: ArrayLike | None, shape: tuple[int, ...]) -> Floats:
    """(classes, 1) or (classes, n)."""
    values = np.ones(shape[0]) if priors is None else as_floats(priors, "priors")
    if values.shape not in (shape[:1], shape, (shape[0], *[1] * len(shape[1:]))):
        raise InputError(
            f"The priors have shape {values.shape} and the likelihoods {shape}. "
            "Give one prior per class, with classes along the first axis of both."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any(0).all()):
        raise InputError("Priors must be finite, not negative and not all 0.")
    return values.reshape(shape[0], -1)


def _checked_losses(losses: ArrayLike | None, count: int) -> Floats:
    values = 1 - np.eye(count) if losses is None else as_floats(losses, "losses")
    if values.shape[1:] != (count,) or not values.size or not np.isfinite(values).all():
        raise InputError(
            f"The losses must be finite, with a row for each action and {count} columns, "
            "one for each true class."
        )
    return values


def _checked_rule(rule: str | None, has_losses: bool, has_target: bool) -> str:
    rule = rule or ("neyman-pearson" if has_target else "min-risk" if has_losses else "min-error")
    if rule not in RULES:
        raise InputError(f"There is no rule '{rule}'. {suggest(rule, RULES)}")
    if has_losses and rule == "min-error":
        raise InputError("min-error takes no losses. Leave them out, or use min-risk.")
    if has_target and rule != "neyman-pearson":
        raise InputError(f"{rule} takes no target or false_alarm. Use neyman-pearson.")
    return rule


def _checked_probability(value: float | None, name: str) -> float:
    if not isinstance(value, int | float | np.floating) or not 0 < value < 1:
        raise InputError(f"{name} cannot be {value!r}. Give a number between 0 and 1.")
    return float(value)


def _distributions(logs: Floats, priors: Floats, rule: str) -> Floats:
    """The likelihoods scaled to sum to 1, if they are whole distributions."""
    if priors.shape[1] > 1:
        raise InputError(
            f"A prior per observation would void {rule}'s promise. Give one per class."
        )
    totals = log_sum_exp(logs.T)
    if logs.shape[1] < 2 or not np.isfinite(totals).all() or np.ptp(totals) > 0.01:
        raise InputError(
            f"{rule} needs each class's whole distribution, not single observations. Give a row "
            "per class over every possible observation, each row with the same sum."
        )
    return logs - totals[:, None]
