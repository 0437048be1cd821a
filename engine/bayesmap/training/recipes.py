"""A model's training settings, and the class densities fitted with them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesmap.theory.spec import MAX_COMPONENTS, MAX_COVARIANCE_VALUES
from bayesmap.training.covariance import CovarianceSettings, is_well_conditioned
from bayesmap.training.em import Mixtures, WeightedPoints, fit_mixtures
from bayesmap.training.refinement import refine
from bayesmap.training.statistics import TrainingSet, by_code
from bayesmap.types import Floats, Integers


@dataclass(frozen=True)
class Recipe:
    """The settings that tuning chooses: covariance, mixture size, features and refinement."""

    covariance: CovarianceSettings
    components: int = 1
    """The largest number of Gaussians in a class."""
    features: str | None = None
    tie: float | None = None
    """How firmly refinement is held to the EM fit. None leaves that fit as it is."""

    def dimensions(self, bands: int) -> int:
        return int(self.features.partition(":")[2]) if self.features else bands

    def cost(self, training: TrainingSet) -> float:
        """Roughly the multiply-adds that the kernel spends on a pixel."""
        size = self.dimensions(training.dimensions)
        count = component_limits(training.counts, size, self.covariance, self.components).sum()
        projects = self.features is not None and not self.features.startswith("select")
        quadratic = 2 * size if self.covariance.form == "diagonal" else size * (size + 3) / 2
        each = (size if self.covariance.is_linear else quadratic) + 20 * (self.components > 1)
        return float(count * each + (training.dimensions * size if projects else 0) + 4 * size)


def single_gaussians(training: TrainingSet, settings: CovarianceSettings) -> Mixtures:
    scatters = np.array([each.scatter for each in training.classes])
    covariances = settings.covariances(scatters, training.counts - 1, training.spread)
    means = np.array([each.mean for each in training.classes])
    return Mixtures(np.arange(len(means)), np.ones(len(means)), means, covariances)


def first_unsound(training: TrainingSet, singles: Mixtures) -> int | None:
    """The position of the first covariance that is singular or nearly so, if any."""
    matrices = enumerate(singles.covariances)
    return next(
        (at for at, each in matrices if not is_well_conditioned(each, training.spread)), None
    )


def component_limits(
    counts: np.ndarray, dimensions: int, settings: CovarianceSettings, most: int
) -> Integers:
    """For each class, the number of components that its samples and the model's limits allow."""
    members = 8 if settings.is_linear or settings.form == "diagonal" else 3 * (dimensions + 1)
    room = MAX_COMPONENTS if settings.is_linear else MAX_COVARIANCE_VALUES // dimensions**2
    most = min(most, min(room, MAX_COMPONENTS) // len(counts))
    return np.maximum(np.minimum(counts // members, most), 1).astype(np.int64)


def split_classes(
    training: TrainingSet,
    singles: Mixtures,
    settings: CovarianceSettings,
    components: int | str,
    rounds: int = 40,
) -> Mixtures:
    """Fits up to `components` Gaussians to each class; `auto` chooses the number by BIC."""
    if components == 1:
        return singles
    sample = training.sample
    clouds = [
        WeightedPoints(sample.points[:, at], training.weights[at]) for at in by_code(sample.codes)
    ]
    most = components if isinstance(components, int) else 32 if settings.is_linear else 8
    sizes = component_limits(
        np.bincount(sample.codes), training.dimensions, settings, most
    ).tolist()
    if components == "auto":
        sizes = [
            _components_by_bic(cloud, singles.only(owner), settings, training.spread, sizes[owner])
            for owner, cloud in enumerate(clouds)
        ]
    if max(sizes) == 1:
        return singles
    return fit_mixtures(clouds, sizes, singles, settings, training.spread, rounds)


def fit_recipe(
    training: TrainingSet, singles: Mixtures, recipe: Recipe, priors: Floats
) -> Mixtures:
    """From the recipe's single Gaussians. Refinement follows, so a few rounds of EM are enough."""
    mixtures = split_classes(training, singles, recipe.covariance, recipe.components, rounds=5)
    if recipe.tie is None:
        return mixtures
    return refine(mixtures, recipe.covariance.form, training.sample, priors, recipe.tie)


def _components_by_bic(
    cloud: WeightedPoints,
    single: Mixtures,
    settings: CovarianceSettings,
    spread: np.ndarray,
    most: int,
) -> int:
    """The number of components with the least Bayesian information criterion."""
    size, count = cloud.points.shape
    own = (
        0 if settings.is_linear else size if settings.form == "diagonal" else size * (size + 1) / 2
    )
    unweighted = [WeightedPoints(cloud.points, np.ones(count))]
    criteria: list[tuple[float, int]] = []
    for wanted in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32):
        if wanted > most or (criteria and min(criteria) not in criteria[-2:]):
            break
        mixture = fit_mixtures(unweighted, [wanted], single, settings, spread)
        parameters = len(mixture.weights) * (1 + size + own)
        likelihood = mixture.log_densities(cloud.points).sum()
        criteria.append((parameters * math.log(count) - 2 * likelihood, wanted))
    return min(criteria)[1]
