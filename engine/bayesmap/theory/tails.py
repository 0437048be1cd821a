"""Importance sampling of rare errors.

A class is mistaken for another only where its tail reaches the other. The tilted densities
source^(1-s) × target^s are Gaussians that lie between the two. Sampling them and reweighting
measures a rate of 1e-9 about as well as one of 0.01.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayesmap.theory.densities import Mixture, MixtureDensities, capped_sample_size, draw
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec
from bayesmap.theory.surfaces import WhitenedPairs
from bayesmap.theory.weighing import background_shares, log_ratio
from bayesmap.types import Floats

_NEIGHBOURS = 3
_BATCH_VALUES = 1 << 20


def background(spec: ModelSpec) -> tuple[int, Floats]:
    """The target's position, and each class's share of the background: 0 for the target."""
    target = [each.name for each in spec.classes].index(str(spec.decision.target))
    return target, background_shares(spec.priors, target)


def detection_statistic(spec: ModelSpec) -> Callable[[Floats], Floats]:
    """The log likelihood ratio of a model's target to its background, at points (d, n)."""
    densities = MixtureDensities(each.components for each in spec.classes)
    target, shares = background(spec)
    return lambda points: log_ratio(densities(points), target, shares)


def weighted_draws(
    proposal: Mixture, count: int, random: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Batches of points, with the log of the volume that each stands for: 1 / (count × density)."""
    density = MixtureDensities([proposal])
    step = _BATCH_VALUES // proposal[0].gaussian.dimensions
    for start in range(0, count, step):
        points = draw(proposal, min(step, count - start), random)
        yield points, -density(points)[0] - math.log(count)


class FalseAlarmSampler:
    """Draws a Neyman-Pearson model's background, mostly where it looks like the target."""

    def __init__(self, spec: ModelSpec, seed: int) -> None:
        target, shares = background(spec)
        targets = [part.gaussian for part in spec.classes[target].components]
        self._random = np.random.default_rng(seed)
        self._sources = [
            Component(share * part.weight, part.gaussian)
            for each, share in zip(spec.classes, shares, strict=True)
            for part in each.components
            if share * part.weight > 0
        ]
        level = spec.decision.false_alarm or 1
        self._proposals = [
            _tilted_proposal(source.gaussian, targets, level / source.weight)
            for source in self._sources
        ]
        scored = len(self._sources) + len(targets) + len(self._proposals[0])
        self._count = capped_sample_size(1 << 20, scored, spec.dimensions)

    def sample(
        self, measure: Callable[[Floats], np.ndarray], importance: Floats | None = None
    ) -> list[tuple[Floats, Floats]]:
        """For each Gaussian of the background: `measure` of its points, and their probabilities.

        `importance` divides the full sample among the Gaussians. Without it, a small pilot sample
        is divided evenly.
        """
        shares = np.full(len(self._sources), 1 / 16 / len(self._sources))
        if importance is not None:
            shares += importance / importance.sum() if importance.any() else shares * 15
        counts = np.maximum(shares * self._count, 128).astype(int)
        return [self._sample_source(index, count, measure) for index, count in enumerate(counts)]

    def _sample_source(
        self, index: int, count: int, measure: Callable[[Floats], np.ndarray]
    ) -> tuple[Floats, Floats]:
        source = MixtureDensities([[self._sources[index]]])
        batches = [
            (measure(points), np.exp(source(points)[0] + log_volumes))
            for points, log_volumes in weighted_draws(self._proposals[index], count, self._random)
        ]
        values, masses = zip(*batches, strict=True)
        return np.concatenate(values), np.concatenate(masses)


def minimax_proposal(spec: ModelSpec) -> Mixture:
    """A proposal density: half on the classes, and half on the boundaries between neighbours."""
    parts = [(each, part) for each in spec.classes for part in each.components]
    proposal = []
    for owner, part in parts:
        share = part.weight / len(spec.classes) / 2
        rivals = [other.gaussian for each, other in parts if each is not owner]
        tilts = [
            _chernoff_gaussian(part.gaussian, rival) for rival in _nearest(part.gaussian, rivals, 2)
        ]
        proposal += [Component(share, part.gaussian)]
        proposal += [Component(share / len(tilts), tilt) for tilt in tilts]
    return proposal


def _nearest(source: Gaussian, others: Sequence[Gaussian], count: int) -> list[Gaussian]:
    distances = WhitenedPairs.between(source, others).chernoff(0.5)
    return [others[index] for index in np.argsort(distances)[:count]]


def _tilted_proposal(source: Gaussian, targets: Sequence[Gaussian], level: float) -> Mixture:
    """A mixture of the source and its tilts towards the nearest targets.

    The furthest tilt reaches a tail of probability `level`.
    """
    deepest = math.sqrt(-2 * math.log(min(level, 0.5)))
    divergences = np.linspace(0.4, 1, 3) ** 2 * deepest**2 / 2
    steps = []
    for target_gaussian in _nearest(source, targets, _NEIGHBOURS):
        whitened = WhitenedPairs.between(source, [target_gaussian])
        steps += [_tilted(source, whitened, power) for power in _tilt_powers(whitened, divergences)]
    return [Component(0.2, source), *(Component(0.8 / len(steps), step) for step in steps)]


def _chernoff_gaussian(source: Gaussian, rival: Gaussian) -> Gaussian:
    """The tilt at the Chernoff exponent, which is centred where the two are confused."""
    whitened = WhitenedPairs.between(source, [rival])
    powers = 1 / (1 + np.exp(np.linspace(-16, 16, 513)))
    return _tilted(source, whitened, powers[whitened.chernoff(1 - powers).argmax()])


def _tilt_powers(whitened: WhitenedPairs, divergences: Floats) -> Floats:
    """The exponents s whose tilts have these Kullback-Leibler divergences from the source."""
    shifts, variances = whitened.shifts[0], whitened.variances[0]
    # Beyond the target, a direction in which it is wider soon has no finite variance.
    limit = 1 / max(1 - 1 / variances.max(), 1e-12)
    low, high = np.full(len(divergences), -60.0), np.full(len(divergences), math.log(limit) - 1e-6)
    for _ in range(24):
        middle = (low + high) / 2
        means, spreads = _tilted_moments(shifts, variances, np.exp(middle)[:, None])
        short = (spreads + means**2 - 1 - np.log(spreads)).sum(1) / 2 < divergences
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.exp(low)


def _tilted_moments(
    shifts: Floats, variances: Floats, power: Floats | float
) -> tuple[Floats, Floats]:
    spreads = 1 / (1 + power * (1 / variances - 1))
    return power * shifts / variances * spreads, spreads


def _tilted(source: Gaussian, whitened: WhitenedPairs, power: float) -> Gaussian:
    means, spreads = _tilted_moments(whitened.shifts[0], whitened.variances[0], power)
    frame = source.factor @ whitened.axes[0]
    # A proposal need not be exact, but it must factorise: keep its axes within 1e5 of each other.
    factor = frame * np.sqrt(np.maximum(spreads, 1e-10 * spreads.max()))
    return Gaussian(source.mean + frame @ means, factor @ factor.T)
