"""Feature reduction: redundant bands, principal components, Fisher discriminants, band
selection.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmap.errors import InputError
from bayesmap.inspection.separability import jeffries_matusita
from bayesmap.theory.gaussian import frozen
from bayesmap.theory.spec import Projection
from bayesmap.training.covariance import (
    NEGLIGIBLE,
    SAMPLES_PER_BAND,
    CovarianceSettings,
    is_well_conditioned,
)
from bayesmap.training.statistics import Moments, TrainingSet, pooled_freedom
from bayesmap.types import Floats

_MAX_PAIRS = 300


@dataclass(frozen=True, eq=False)
class Reduction:
    """A subset of the bands, and optionally a projection of that subset."""

    bands: tuple[int, ...]
    projection: Projection | None = None

    def points(self, points: Floats) -> Floats:
        points = points[list(self.bands)]
        if projection := self.projection:
            return projection.matrix @ (points - projection.centre[:, None])
        return points

    def apply(self, training: TrainingSet) -> TrainingSet:
        """The training set in the reduced features."""
        if not self.projection and len(self.bands) == training.dimensions:
            return training
        classes = [each.marginal(self.bands) for each in training.classes]
        if projection := self.projection:
            classes = [each.projected(projection.matrix, projection.centre) for each in classes]
        sample = replace(training.sample, points=self.points(training.sample.points))
        return TrainingSet(tuple(classes), sample)


def redundant_bands(overall: Moments) -> dict[int, tuple[int, ...]]:
    """Maps each redundant band to the earlier bands that determine it: none, if it is constant."""
    spread = np.sqrt(overall.covariance.diagonal())
    varies = spread > 1e-14 * np.abs(overall.mean)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    correlation = overall.covariance * np.outer(scale, scale)
    residual = correlation.copy()
    # Among few samples any band is a combination of others, so only copies can be detected.
    finds_combinations = overall.count > 2 * len(spread) + 2
    kept: list[int] = []
    redundant: dict[int, tuple[int, ...]] = {}
    for band in range(len(spread)):
        copies = np.flatnonzero(1 - correlation[band, kept] ** 2 < NEGLIGIBLE)
        if not varies[band]:
            redundant[band] = ()
        elif len(copies) and overall.count > 4:
            redundant[band] = (kept[copies[0]],)
        elif finds_combinations and residual[band, band] < NEGLIGIBLE:
            shares = np.linalg.solve(correlation[np.ix_(kept, kept)], correlation[kept, band])
            redundant[band] = tuple(np.compress(np.abs(shares) > 1e-4, kept).tolist())
        else:
            kept.append(band)
            if finds_combinations:
                residual -= np.outer(residual[band], residual[band] / residual[band, band])
    return redundant


def most_features(kind: str, training: TrainingSet) -> int:
    limits = {"pca": training.overall.count - 1, "fisher": len(training.classes) - 1}
    return min(training.dimensions, limits.get(kind, training.dimensions))


def reduction(training: TrainingSet, features: str | None) -> Reduction:
    """Fits the reduction that `features` names: `pca:N`, `fisher:N`, `select:N` or None."""
    every_band = tuple(range(training.dimensions))
    if features is None:
        return Reduction(every_band)
    kind, count = features.partition(":")[0], int(features.partition(":")[2])
    if kind == "select":
        return Reduction(tuple(sorted(_select_bands(training, count))))
    axes = (_principal_axes if kind == "pca" else _fisher_axes)(training)[:count]
    # An axis may point either way; fixing the sign makes the model the same on every machine.
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    matrix = frozen(axes * signs[:, None])
    return Reduction(every_band, Projection(matrix, frozen(training.overall.mean), kind))


def check_features(training: TrainingSet, features: str) -> None:
    kind, _, count = features.partition(":")
    if int(count) > (most := most_features(kind, training)):
        raise InputError(
            f"{features} asks for too much: {len(training.classes)} classes in "
            f"{training.dimensions} usable bands give at most {kind}:{most}. Ask for fewer.",
            ("features",),
        )


def _principal_axes(training: TrainingSet) -> Floats:
    return np.linalg.eigh(training.overall.covariance)[1].T[::-1]


def _fisher_axes(training: TrainingSet) -> Floats:
    """The directions that best separate the means, each of unit variance within the classes."""
    whitening = np.linalg.inv(np.linalg.cholesky(_regularised_covariances(training, 1)[0]))
    gaps = np.array([each.mean - training.overall.mean for each in training.classes])
    weighted = np.sqrt(training.counts)[:, None] * gaps @ whitening.T
    return np.linalg.svd(weighted, full_matrices=False)[2] @ whitening


def _regularised_covariances(training: TrainingSet, shrinkage: float) -> Floats:
    """Class covariances that are invertible however few the samples."""
    scatters = np.array([each.scatter for each in training.classes])
    arguments = scatters, training.counts - 1, training.spread
    plain = is_well_conditioned(
        CovarianceSettings("shared").covariances(*arguments)[0], training.spread
    )
    ample = pooled_freedom(training.classes) >= SAMPLES_PER_BAND * training.dimensions
    return CovarianceSettings("full", shrinkage, 0 if plain and ample else 0.02).covariances(
        *arguments
    )


def _select_bands(training: TrainingSet, count: int) -> Sequence[int]:
    """Add, one by one, the band that most raises the mean Jeffries-Matusita distance.

    Each pair's Gaussians are kept conditioned on the bands chosen so far, so that a step costs a
    one-band Bhattacharyya distance for each candidate.
    """
    means = np.array([each.mean for each in training.classes])
    covariances = _regularised_covariances(training, min(count / training.counts.min(), 0.9))
    first, second = _closest_pairs(means / np.sqrt(training.spread))
    gaps, distances = means[first] - means[second], np.zeros((len(first), 1))
    own, blend = (
        _ConditionalVariances(covariances),
        _ConditionalVariances(covariances, first, second),
    )
    chosen: list[int] = []
    for _ in range(count):
        log_variances = np.log(own.variances)
        shape_term = (
            np.log(blend.variances) / 2 - (log_variances[first] + log_variances[second]) / 4
        )
        trials = distances + gaps**2 / blend.variances / 8 + shape_term
        # The second term decides among bands once every pair is far apart.
        merit = (jeffries_matusita(np.maximum(trials, 0)) + 1e-9 * np.log1p(trials.clip(0))).sum(0)
        merit[chosen] = -np.inf
        chosen.append(band := int(merit.argmax()))
        distances = trials[:, [band]]
        own.condition_on(band)
        gaps = gaps - gaps[:, [band]] * blend.condition_on(band)
    return chosen


def _closest_pairs(means: Floats) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(len(means), 1)
    products = means @ means.T
    apart = products[first, first] + products[second, second] - 2 * products[first, second]
    closest = np.argsort(apart, kind="stable")[:_MAX_PAIRS]
    return first[closest], second[closest]


class _ConditionalVariances:
    """Band variances of each covariance, or of the average of each pair, given some bands."""

    def __init__(self, covariances: Floats, *pair: np.ndarray) -> None:
        self._covariances, self._sides = covariances, pair or (np.arange(len(covariances)),)
        self._factors: list[Floats] = []
        self.variances = np.mean([covariances.diagonal(0, 1, 2)[s] for s in self._sides], axis=0)
        self._floor = NEGLIGIBLE * self.variances

    def condition_on(self, band: int) -> Floats:
        """One step of Cholesky's method. Gives the regression of every band on this one."""
        column = np.mean([self._covariances[side, band] for side in self._sides], axis=0)
        column -= sum(factor * factor[:, [band]] for factor in self._factors)
        slopes = column / self.variances[:, [band]]
        self._factors.append(column / np.sqrt(self.variances[:, [band]]))
        self.variances = np.maximum(self.variances - column * slopes, self._floor)
        return slopes
