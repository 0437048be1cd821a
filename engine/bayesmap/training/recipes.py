"""The settings that turn evidence into class densities."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesmap.theory.spec import MAX_COMPONENTS, MAX_COVARIANCE_VALUES
from bayesmap.training.covariance import CovarianceSettings, is_sound
from bayesmap.training.em import Mixtures, WeightedPoints, fit_mixtures
from bayesmap.training.statistics import TrainingSet, by_code
from bayesmap.types import Integers


@dataclass(frozen=True)
class Recipe:
    shape: CovarianceSettings
    components: int = 1
    """The most that a class gets."""
    features: str | None = None

    def dimensions(self, bands: int) -> int:
        return int(self.features.partition(":")[2]) if self.features else bands

    def cost(self, evidence: TrainingSet) -> float:
        """Roughly the multiply-adds that the kernel spends on a pixel."""
        size = self.dimensions(evidence.dimensions)
        count = supported_sizes(evidence.counts, size, self.shape, self.components).sum()
        projects = self.features is not None and not self.features.startswith("select")
        quadratic = 2 * size if self.shape.form == "diagonal" else size * (size + 3) / 2
        each = (size if self.shape.is_linear else quadratic) + 20 * (self.components > 1)
        return float(count * each + (evidence.dimensions * size if projects else 0) + 4 * size)


def single_gaussians(evidence: TrainingSet, shape: CovarianceSettings) -> Mixtures:
    scatters = np.array([each.scatter for each in evidence.classes])
    covariances = shape.covariances(scatters, evidence.counts - 1, evidence.spread)
    means = np.array([each.mean for each in evidence.classes])
    return Mixtures(np.arange(len(means)), np.ones(len(means)), means, covariances)


def first_unsound(evidence: TrainingSet, singles: Mixtures) -> int | None:
    """The position of the first covariance that cannot serve."""
    matrices = enumerate(singles.covariances)
    return next((at for at, each in matrices if not is_sound(each, evidence.spread)), None)


def supported_sizes(
    counts: np.ndarray, dimensions: int, shape: CovarianceSettings, most: int
) -> Integers:
    """The components that each class has the samples for, within a model's limits."""
    members = 8 if shape.is_linear or shape.form == "diagonal" else 3 * (dimensions + 1)
    room = MAX_COMPONENTS if shape.is_linear else MAX_COVARIANCE_VALUES // dimensions**2
    most = min(most, min(room, MAX_COMPONENTS) // len(counts))
    return np.maximum(np.minimum(counts // members, most), 1).astype(np.int64)


def split_classes(
    evidence: TrainingSet,
    singles: Mixtures,
    shape: CovarianceSettings,
    components: int | str,
    rounds: int = 40,
) -> Mixtures:
    """Mixtures of at most so many components or, for `auto`, as many as BIC asks for."""
    if components == 1:
        return singles
    sample = evidence.sample
    clouds = [
        WeightedPoints(sample.points[:, at], evidence.weights[at]) for at in by_code(sample.codes)
    ]
    most = components if isinstance(components, int) else 32 if shape.is_linear else 8
    sizes = supported_sizes(np.bincount(sample.codes), evidence.dimensions, shape, most).tolist()
    if components == "auto":
        sizes = [
            _best_size(cloud, singles.only(owner), shape, evidence.spread, sizes[owner])
            for owner, cloud in enumerate(clouds)
        ]
    if max(sizes) == 1:
        return singles
    return fit_mixtures(clouds, sizes, singles, shape, evidence.spread, rounds)


def _best_size(
    cloud: WeightedPoints,
    single: Mixtures,
    shape: CovarianceSettings,
    spread: np.ndarray,
    most: int,
) -> int:
    """The number of components with the least Bayesian information criterion."""
    size, count = cloud.points.shape
    own = 0 if shape.is_linear else size if shape.form == "diagonal" else size * (size + 1) / 2
    unweighted = [WeightedPoints(cloud.points, np.ones(count))]
    criteria: list[tuple[float, int]] = []
    for wanted in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32):
        if wanted > most or (criteria and min(criteria) not in criteria[-2:]):
            break
        mixture = fit_mixtures(unweighted, [wanted], single, shape, spread)
        parameters = len(mixture.weights) * (1 + size + own)
        likelihood = mixture.log_densities(cloud.points).sum()
        criteria.append((parameters * math.log(count) - 2 * likelihood, wanted))
    return min(criteria)[1]
