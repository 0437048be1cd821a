"""Exact decision regions and error rates for models that reduce to one dimension."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from bayesmap.theory.densities import Mixture, in_feature_space
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec
from bayesmap.types import Floats

Labels = NDArray[np.intp]
PointRule = Callable[[Floats], Labels]
"""Takes points (d, n) to positions in a list of outcomes."""

_FEW_COMPONENTS = 32
_MAX_DEVIATIONS = 39
"""Standard deviations past which a tail's probability is 0 in float64."""
_EIGHTHS = np.linspace(0, 1, 9)[1:-1]
_erfc = np.vectorize(math.erfc, otypes=[float])


def one_dimensional(spec: ModelSpec) -> ModelSpec | None:
    """A one-feature model with the same error rates, where there is one."""
    if spec.dimensions == 1:
        return spec
    if len(spec.gaussians) != 2 or spec.decision.outlier:
        return None
    first, second = spec.gaussians
    if not np.array_equal(first.covariance, second.covariance):
        return None
    # Every likelihood ratio then depends on Fisher's discriminant alone.
    moved = iter([Gaussian(0, 1), Gaussian(first.mahalanobis(second.mean), 1)])
    classes = tuple(
        replace(each, components=tuple(Component(p.weight, next(moved)) for p in each.components))
        for each in spec.classes
    )
    return in_feature_space(spec, classes)


def probe_points(
    mixtures: Sequence[Mixture], score: Callable[[Floats], Floats] | None = None
) -> Floats:
    """Sorted points so close that no decision region falls between two of them.

    A region can be arbitrarily narrow only around a turning point of a likelihood ratio, so those
    are included: each pair of Gaussians' by formula, and those of `score` by search.
    """
    gaussians = [part.gaussian for mixture in mixtures for part in mixture]
    moments = [(each.mean[0], each.covariance[0, 0]) for each in gaussians]
    few = len(moments) <= _FEW_COMPONENTS
    steps = np.r_[
        -_MAX_DEVIATIONS:_MAX_DEVIATIONS, np.linspace(-8, 8, 513 if few else 65), _MAX_DEVIATIONS
    ]
    points = np.unique([mean + math.sqrt(variance) * steps for mean, variance in moments])
    if few:
        pairs = combinations(moments, 2)
        vertices = [a + (b - a) * u / (u - v) for (a, u), (b, v) in pairs if u != v]
        points = np.union1d(points, np.clip(vertices, points[0], points[-1]))
    return np.union1d(points, _turning_points(score, points)) if score else points


def _turning_points(score: Callable[[Floats], Floats], points: Floats) -> Floats:
    slopes = np.sign(np.diff(score(points[None])))
    turns = np.flatnonzero(slopes[:-1] * slopes[1:] < 0)
    low, high, upward = points[turns], points[turns + 2], slopes[turns]
    for _ in range(50):
        left, right = 0.55 * low + 0.45 * high, 0.45 * low + 0.55 * high
        further = upward * (score(right[None]) - score(left[None])) > 0
        low, high = np.where(further, left, low), np.where(further, high, right)
    return low


def regions(rule: PointRule, points: Floats, labels: Labels | None = None) -> tuple[Floats, Labels]:
    """The n + 1 edges and n labels of the rule's intervals. `labels` are the rule's at `points`."""
    labels = rule(points[None]) if labels is None else labels
    for _ in range(16):
        changes = np.flatnonzero(labels[:-1] != labels[1:])
        if not changes.size:
            break
        low, high = points[changes, None], points[changes + 1, None]
        inner = low + (high - low) * _EIGHTHS
        found = rule(inner.reshape(1, -1)).reshape(inner.shape)
        points = np.hstack([low, inner, high]).ravel()
        labels = np.hstack([labels[changes, None], found, labels[changes + 1, None]]).ravel()
    changes = np.flatnonzero(labels[:-1] != labels[1:])
    edges = np.r_[-np.inf, (points[changes] + points[changes + 1]) / 2, np.inf]
    return edges, np.r_[labels[changes], labels[-1]]


def probabilities(
    mixtures: Sequence[Mixture], edges: Floats, labels: Labels, outcomes: int
) -> Floats:
    """(outcomes, mixtures): the share of each mixture that gets each label."""
    shares = np.zeros((outcomes, len(mixtures)))
    for column, mixture in enumerate(mixtures):
        for part in mixture:
            z = (edges - part.gaussian.mean[0]) / part.gaussian.factor[0, 0] / math.sqrt(2)
            # Each side uses its own tail: 1 - 1e-20 would round to 1.
            within = np.where(z[:-1] > 0, -np.diff(_erfc(z)), np.diff(_erfc(-z))) / 2
            shares[:, column] += part.weight * np.bincount(labels, within, outcomes)
    return shares
