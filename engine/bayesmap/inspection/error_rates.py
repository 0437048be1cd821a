"""A model's expected confusion matrix and false-alarm rate, on data that follow the model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmap.theory import line, tails
from bayesmap.theory.densities import capped_sample_size, draw, in_feature_space
from bayesmap.theory.line import Labels, PointRule
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats

_SAMPLES = 1 << 21
_MIN_PER_CLASS = 2000
_BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Estimate:
    """An estimate and its standard error, which is 0 if it was computed exactly."""

    value: float
    error: float = 0.0


@dataclass(frozen=True, eq=False)
class Confusion:
    """The chance of each outcome under each true class."""

    chances: Floats
    """(outcomes, classes); each column sums to 1."""
    samples: Floats | None
    """The points drawn from each class, or None where a formula gave the chances."""

    def mean(self, values: np.ndarray, priors: Floats) -> Estimate:
        """The expectation of a value that depends on outcome and class."""
        values = np.broadcast_to(values, self.chances.shape).astype(float)
        means = (values * self.chances).sum(0)
        if self.samples is None:
            return Estimate(float(priors @ means))
        # Add the variance of one error, so that a sample with none has a standard error above 0.
        variances = ((values - means) ** 2 * self.chances).sum(0)
        variances += np.ptp(values, axis=0) ** 2 / self.samples
        return Estimate(
            float(priors @ means), float(np.sqrt(priors**2 @ (variances / self.samples)))
        )


def expected_confusion(
    spec: ModelSpec, rule_for: Callable[[ModelSpec], PointRule], seed: int
) -> Confusion:
    """`rule_for(spec)` takes features to positions in `spec.outcomes`."""
    if reduced := line.one_dimensional(spec):
        mixtures = [each.components for each in reduced.classes]
        is_detection = reduced.decision.rule == "neyman-pearson"
        points = line.probe_points(
            mixtures, tails.detection_statistic(reduced) if is_detection else None
        )
        found = line.regions(rule_for(reduced), points)
        return Confusion(line.probabilities(mixtures, *found, len(spec.outcomes)), None)

    rule, random = rule_for(spec), np.random.default_rng(seed)
    total = capped_sample_size(
        _SAMPLES, sum(len(each.components) for each in spec.classes), spec.dimensions
    )
    sizes = np.maximum(total * (spec.priors + 1 / len(spec.classes)) // 2, _MIN_PER_CLASS)
    step = _BATCH_VALUES // spec.dimensions
    counts = np.zeros((len(spec.outcomes), len(spec.classes)))
    for column, (each, size) in enumerate(zip(spec.classes, sizes.astype(int), strict=True)):
        for start in range(0, size, step):
            labels = rule(draw(each.components, min(step, size - start), random))
            counts[:, column] += np.bincount(labels, minlength=len(counts))
    return Confusion(counts / sizes, sizes)


def false_alarm_rate(
    spec: ModelSpec, confusion: Confusion, rule_for: Callable[[ModelSpec], PointRule], seed: int
) -> Estimate:
    """P(target | background). A plain sample would hold no alarm at a level of 1e-7."""
    target, shares = tails.background(spec)
    if confusion.samples is None:
        return Estimate(float(confusion.chances[target] @ shares))
    rule, sampler = rule_for(spec), tails.FalseAlarmSampler(spec, seed)
    pilot = np.array([masses @ (labels == target) for labels, masses in sampler.sample(rule)])
    alarms = [masses * (labels == target) for labels, masses in sampler.sample(rule, pilot)]
    variance = sum(len(terms) * terms.var() for terms in alarms)
    rate = min(float(sum(terms.sum() for terms in alarms)), 1.0)
    return Estimate(rate, float(np.sqrt(variance)))


def kernel_rule(spec: ModelSpec) -> PointRule:
    """The decision of the kernel that makes maps, from features to positions in `spec.outcomes`."""
    from bayesmap.model.packed import Decider

    decider = Decider(in_feature_space(spec))
    ids = np.array([outcome.id for outcome in spec.outcomes], spec.label_dtype)
    order = np.argsort(ids)

    def rule(features: Floats) -> Labels:
        return order[np.searchsorted(ids[order], decider.decide(features).labels)]

    return rule
