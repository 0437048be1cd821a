"""What a model's decisions will cost on data that follow the model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmap.theory import line, tails
from bayesmap.theory.densities import affordable, draw, over_features
from bayesmap.theory.line import Labels, PointRule
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats

_SAMPLES = 1 << 21
_LEAST_PER_CLASS = 2000
_BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Estimate:
    """A figure and its standard error, which is 0 for a formula."""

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
        # A sample that saw no error has not shown that there is none: count one more.
        variances = ((values - means) ** 2 * self.chances).sum(0)
        variances += np.ptp(values, axis=0) ** 2 / self.samples
        return Estimate(
            float(priors @ means), float(np.sqrt(priors**2 @ (variances / self.samples)))
        )


def expected_confusion(
    spec: ModelSpec, rule_for: Callable[[ModelSpec], PointRule], seed: int
) -> Confusion:
    """`rule_for(spec)` takes features to positions in `spec.outcomes`."""
    if flat := line.on_a_line(spec):
        mixtures = [each.components for each in flat.classes]
        detects = flat.decision.rule == "neyman-pearson"
        points = line.probes(mixtures, tails.detection_statistic(flat) if detects else None)
        found = line.regions(rule_for(flat), points)
        return Confusion(line.probabilities(mixtures, *found, len(spec.outcomes)), None)

    rule, random = rule_for(spec), np.random.default_rng(seed)
    total = affordable(
        _SAMPLES, sum(len(each.components) for each in spec.classes), spec.dimensions
    )
    sizes = np.maximum(total * (spec.priors + 1 / len(spec.classes)) // 2, _LEAST_PER_CLASS)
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
    """The very decision that makes maps, from features to positions in `spec.outcomes`."""
    from bayesmap.model.packed import Decider

    decider = Decider(over_features(spec))
    ids = np.array([outcome.id for outcome in spec.outcomes], spec.label_dtype)
    order = np.argsort(ids)

    def rule(features: Floats) -> Labels:
        return order[np.searchsorted(ids[order], decider.decide(features).labels)]

    return rule
