"""Two-dimensional views of a model in which its classes stand furthest apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesmap.theory.densities import Mixture, over_features
from bayesmap.theory.gaussian import Floats, Gaussian
from bayesmap.theory.rules import solve_weights
from bayesmap.theory.separability import bhattacharyya_distances, jeffries_matusita
from bayesmap.theory.spec import Component, ModelSpec

_MOST_COMPARED = 40


def merged(mixture: Mixture) -> Gaussian:
    """The one Gaussian with a mixture's mean and covariance."""
    if len(mixture) == 1:
        return mixture[0].gaussian
    mean = np.sum([part.weight * part.gaussian.mean for part in mixture], axis=0)
    covariance = np.zeros((len(mean), len(mean)))
    for part in mixture:
        gap = part.gaussian.mean - mean
        covariance += part.weight * (part.gaussian.covariance + np.outer(gap, gap))
    return Gaussian(mean, covariance)


def _moments(spec: ModelSpec) -> tuple[Floats, Floats]:
    likeliest = np.argsort(-spec.priors, kind="stable")[:_MOST_COMPARED]
    classes = [merged(spec.classes[index].components) for index in likeliest]
    return np.array([c.mean for c in classes]), np.array([c.covariance for c in classes])


def best_two_features(spec: ModelSpec) -> list[int]:
    """The feature that separates the classes best, and its best partner."""
    means, covariances = _moments(spec)

    def separation(features: list[int]) -> float:
        kept = covariances[:, features][:, :, features]
        return jeffries_matusita(bhattacharyya_distances(means[:, features], kept)).sum()

    first = max(range(spec.dimensions), key=lambda feature: separation([feature]))
    others = (feature for feature in range(spec.dimensions) if feature != first)
    return sorted([first, max(others, key=lambda feature: separation([first, feature]))])


def discriminant_plane(spec: ModelSpec) -> Floats:
    """(2, d): Fisher's first two directions, in units of the spread within a class."""
    means, covariances = _moments(spec)
    whitening = Gaussian(means[0], covariances.mean(0)).whitening
    return np.linalg.svd((means - means.mean(0)) @ whitening.T)[2][:2] @ whitening


def seen_through(spec: ModelSpec, matrix: Floats) -> ModelSpec:
    """The same classes and rule if only the features `matrix @ x` were known."""
    classes = [
        replace(
            each,
            components=tuple(
                Component(part.weight, part.gaussian.transformed(matrix))
                for part in each.components
            ),
        )
        for each in spec.classes
    ]
    view = over_features(spec, classes)
    return solve_weights(replace(view, decision=replace(view.decision, log_weights=None)))
