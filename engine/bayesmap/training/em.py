"""Class densities as arrays, and Gaussian mixtures fitted by seeded EM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesmap.theory.densities import log_sum_exp
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component
from bayesmap.training.covariance import CovarianceSettings
from bayesmap.types import Floats

_SEED = 20160112
_MIN_MEMBERS = 1.5


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The components of every class, in the order of their classes."""

    owners: NDArray[np.int64]
    """The class of each component."""
    weights: Floats
    means: Floats
    covariances: Floats
    """(components, d, d), or (1, d, d) if all share one."""

    @cached_property
    def whitenings(self) -> Floats:
        """The inverse of each covariance's Cholesky factor."""
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    @cached_property
    def _rows(self) -> list[slice]:
        ends = np.cumsum(np.bincount(self.owners))
        return list(map(slice, [0, *ends[:-1]], ends))

    def only(self, owner: int) -> Mixtures:
        """The mixture of one class."""
        rows = self._rows[owner]
        covariances = self.covariances[rows] if len(self.covariances) > 1 else self.covariances
        return Mixtures(self.owners[rows] * 0, self.weights[rows], self.means[rows], covariances)

    def component_scores(self, owner: int, points: Floats) -> Floats:
        """ln(weight × density) of points (d, n) under each component of one class."""
        rows = self._rows[owner]
        means = self.means[rows]
        if len(self.covariances) == 1:
            whitenings = self.whitenings
            white, centres = (
                whitenings[0] @ (points - means[:1].T),
                (means - means[0]) @ whitenings[0].T,
            )
            distances = _squared_distances(centres, white)
        else:
            whitenings = self.whitenings[rows]
            whites = (w @ (points - m[:, None]) for w, m in zip(whitenings, means, strict=True))
            distances = np.array([np.einsum("dn,dn->n", white, white) for white in whites])
        log_peaks = np.log(whitenings.diagonal(0, 1, 2) / math.sqrt(2 * math.pi)).sum(1)
        return (np.log(self.weights[rows]) + log_peaks)[:, None] - distances / 2

    def log_densities(self, points: Floats) -> Floats:
        """(classes, n), at points (d, n)."""
        classes = range(len(self._rows))
        return np.array([log_sum_exp(self.component_scores(each, points)) for each in classes])

    def components(self) -> list[tuple[Component, ...]]:
        if len(self.covariances) == 1:
            gaussians = list(map(Gaussian(self.means[0], self.covariances[0]).moved_to, self.means))
        else:
            gaussians = list(map(Gaussian, self.means, self.covariances))
        parts = list(map(Component, self.weights.tolist(), gaussians))
        return [tuple(parts[rows]) for rows in self._rows]


@dataclass(frozen=True, eq=False)
class WeightedPoints:
    """The points (d, n) of one class, and how many observations each stands for."""

    points: Floats
    weights: Floats


def fit_mixtures(
    clouds: Sequence[WeightedPoints],
    sizes: Sequence[int],
    start: Mixtures,
    settings: CovarianceSettings,
    spread: Floats,
    rounds: int = 20,
) -> Mixtures:
    """Split each class of `start`, which has one Gaussian a class, into at most `sizes` components.

    Each component's covariance is regularised by a few pseudo-observations with its class's
    covariance, so that none can collapse.
    """
    random = np.random.default_rng(_SEED)
    scale = 1 / np.sqrt(start.covariances.mean(0).diagonal())[:, None]
    responsibilities = [
        _k_means(cloud.points * scale, cloud.weights, size, random)
        for cloud, size in zip(clouds, sizes, strict=True)
    ]
    observations, previous = sum(cloud.weights.sum() for cloud in clouds), -math.inf
    for _ in range(rounds):
        mixtures = _maximise(clouds, responsibilities, start, settings, spread)
        likelihood = 0.0
        for owner, cloud in enumerate(clouds):
            scores = mixtures.component_scores(owner, cloud.points)
            densities = log_sum_exp(scores)
            responsibilities[owner] = np.exp(np.maximum(scores - densities, -60))
            likelihood += float(densities @ cloud.weights) / observations
        if abs(likelihood - previous) < 1e-3:
            break
        previous = likelihood
    return mixtures


def _maximise(
    clouds: Sequence[WeightedPoints],
    responsibilities: Sequence[Floats],
    start: Mixtures,
    settings: CovarianceSettings,
    spread: Floats,
) -> Mixtures:
    """EM's M step. Components with almost no members are dropped."""
    pseudo_count = len(spread) / 2 + 1
    owners, weights, means, scatters, degrees_of_freedom = [], [], [], [], []
    for owner, (cloud, responsibility) in enumerate(zip(clouds, responsibilities, strict=True)):
        members = responsibility.sum(1)
        masses = responsibility[members >= min(_MIN_MEMBERS, members.max())] * cloud.weights
        counts = masses.sum(1)
        points = cloud.points - start.means[owner][:, None]
        centres = masses @ points.T / counts[:, None]
        if settings.is_linear:
            own = [(points * masses.sum(0)) @ points.T - (centres.T * counts) @ centres]
            freedom = np.array([max(counts.sum() - len(counts), 0)])
        else:
            deviations = (points - centre[:, None] for centre in centres)
            own = [(each * mass) @ each.T for each, mass in zip(deviations, masses, strict=True)]
            freedom = np.maximum(counts - 1, 0)
        prior = pseudo_count * start.covariances[owner % len(start.covariances)]
        scatters += [scatter + prior for scatter in own]
        degrees_of_freedom.append(freedom + pseudo_count)
        owners += [owner] * len(counts)
        weights.append(counts / counts.sum())
        means.append(centres + start.means[owner])
    covariances = settings.covariances(
        np.array(scatters), np.concatenate(degrees_of_freedom), spread
    )
    return Mixtures(np.array(owners), np.concatenate(weights), np.concatenate(means), covariances)


def _k_means(points: Floats, weights: Floats, size: int, random: np.random.Generator) -> Floats:
    """(clusters, n) memberships. With few clusters a bad start matters, so it tries three."""
    points = points - points.mean(axis=1, keepdims=True)
    weighted, results = (points * weights).T, []
    for _ in range(3 if 1 < size < 8 else 1):
        centres = _initial_centres(points, weights, size, random)
        for _ in range(6):
            distances = _squared_distances(centres, points)
            closest = distances.argmin(0)
            members = (np.flatnonzero(np.bincount(closest))[:, None] == closest).astype(np.float64)
            centres = members @ weighted / (members @ weights)[:, None]
        results.append((distances.min(0) @ weights, members))
    return min(results, key=lambda result: result[0])[1]


def _initial_centres(
    points: Floats, weights: Floats, size: int, random: np.random.Generator
) -> Floats:
    """k-means++: each centre is drawn in proportion to its squared distance from earlier ones."""
    seeds: list[Floats] = []
    nearest = np.ones(len(weights))
    while len(seeds) < size and (chances := np.cumsum(nearest * weights))[-1] > 0:
        seeds.append(points[:, np.searchsorted(chances, random.random() * chances[-1], "right")])
        gaps = points - seeds[-1][:, None]
        distances = np.einsum("dn,dn->n", gaps, gaps)
        nearest = np.minimum(nearest, distances) if len(seeds) > 1 else distances
    return np.array(seeds)


def _squared_distances(centres: Floats, points: Floats) -> Floats:
    """(k, n), between centres (k, d) and points (d, n) that are near the origin."""
    distances = -2 * centres @ points
    distances += np.einsum("dn,dn->n", points, points)
    distances += np.einsum("kd,kd->k", centres, centres)[:, None]
    return distances
