"""Solves a model's Neyman-Pearson or minimax weights: exactly in one dimension, else by
sampling.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmap.theory import line, tails, weighing
from bayesmap.theory.densities import MixtureDensities, capped_sample_size, log_of
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats

_TABLE_VALUES = 1 << 23
_SEED = 1933


def solve_weights(spec: ModelSpec) -> ModelSpec:
    """The model with its rule's weights, if the rule needs some and has none."""
    decision = spec.decision
    if not decision.needs_weights or decision.log_weights is not None:
        return spec
    # Rejections come after the rule, so they play no part in its weights.
    without_rejects = replace(spec, decision=replace(decision, outlier=None, ambiguous=None))
    solve = _minimax if decision.rule == "minimax" else _neyman_pearson
    logs = (
        solve(line.one_dimensional(without_rejects) or without_rejects)
        if len(spec.classes) > 1
        else np.zeros(1)
    )
    return replace(spec, decision=replace(decision, log_weights=tuple(logs.tolist())))


def _neyman_pearson(spec: ModelSpec) -> Floats:
    target, shares = tails.background(spec)
    search = _threshold_on_line if spec.dimensions == 1 else _threshold_on_sample
    threshold = search(spec, tails.detection_statistic(spec), float(spec.decision.false_alarm or 0))
    logs = log_of(shares)
    # Where the background holds a copy of the target, the ratio is constant over a whole region.
    # The threshold must exceed it by more than the kernel's tolerance for ties.
    margin = 1e-9 if _target_is_duplicated(spec, target) else 1e-14
    logs[target] = -threshold - margin * (1 + abs(threshold))
    return logs


def _target_is_duplicated(spec: ModelSpec, target: int) -> bool:
    """Whether another class has a Gaussian identical to one of the target's."""
    own = [part.gaussian for part in spec.classes[target].components]
    copies = sum(
        np.array_equal(a.mean, b.mean) and np.array_equal(a.covariance, b.covariance)
        for a in own
        for b in spec.gaussians
    )
    return copies > len(own)


def _threshold_on_line(spec: ModelSpec, ratio: Callable[[Floats], Floats], level: float) -> float:
    mixtures, shares = [each.components for each in spec.classes], tails.background(spec)[1]
    points = line.probe_points(mixtures, ratio)
    values = ratio(points[None])

    def false_alarm(threshold: float) -> float:
        found = line.regions(
            lambda x: (ratio(x) > threshold).astype(np.intp), points, 1 * (values > threshold)
        )
        return line.probabilities(mixtures, *found, 2)[1] @ shares

    low, high = values.min(), values.max()
    while high - low > 1e-14 * (1 + abs(high)):
        middle = (low + high) / 2
        low, high = (middle, high) if false_alarm(middle) > level else (low, middle)
    return high


def _threshold_on_sample(spec: ModelSpec, ratio: Callable[[Floats], Floats], level: float) -> float:
    def threshold(strata: list[tuple[Floats, Floats]]) -> float:
        ratios, masses = map(np.concatenate, zip(*strata, strict=True))
        return weighing.detection_threshold(ratios, masses, level)

    sampler = tails.FalseAlarmSampler(spec, _SEED)
    pilot = sampler.sample(ratio)
    rough = threshold(pilot)
    alarms = np.array([masses[ratios >= rough].sum() for ratios, masses in pilot])
    return threshold(sampler.sample(ratio, alarms))


def _minimax(spec: ModelSpec) -> Floats:
    count = len(spec.classes)
    if spec.dimensions == 1:
        return weighing.least_favourable(_risks_on_line(spec), np.zeros(count))
    masses = _sampled_masses(spec)
    pilot = weighing.TabulatedRisks(masses[:: len(masses) // 50_000 + 1].copy(), spec.loss_matrix)
    rough = weighing.least_favourable(pilot, np.zeros(count))
    full = weighing.TabulatedRisks(masses, spec.loss_matrix)
    return weighing.least_favourable(full, rough, step=0.05, rounds=50)


def _risks_on_line(spec: ModelSpec) -> Callable[[Floats], Floats]:
    mixtures, losses = [each.components for each in spec.classes], spec.loss_matrix
    densities, points = MixtureDensities(mixtures), line.probe_points(mixtures)

    def risks_under(log_priors: Floats) -> Floats:
        found = line.regions(
            lambda x: weighing.least_risk(densities(x) + log_priors[:, None], losses), points
        )
        return (losses * line.probabilities(mixtures, *found, len(losses))).sum(0)

    return risks_under


def _sampled_masses(spec: ModelSpec) -> Floats:
    """(n, classes): the probability that each sampled point stands for, under each class."""
    proposal = tails.minimax_proposal(spec)
    wanted = min(1 << 20, _TABLE_VALUES // len(spec.choices))
    count = max(capped_sample_size(wanted, len(proposal), spec.dimensions), 512 * len(spec.classes))
    densities = MixtureDensities(each.components for each in spec.classes)
    draws = tails.weighted_draws(proposal, count, np.random.default_rng(_SEED))
    batches = [np.exp(densities(points) + log_volumes).T for points, log_volumes in draws]
    return np.ascontiguousarray(np.concatenate(batches))
