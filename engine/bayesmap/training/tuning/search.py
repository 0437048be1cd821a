"""The search for the recipe that does best on held-out points, at the least cost to classify."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import log2
from typing import Any

from bayesmap.options import TrainingOptions
from bayesmap.training.covariance import CovarianceSettings
from bayesmap.training.recipes import Recipe, supported_sizes
from bayesmap.training.reduction import most_features
from bayesmap.training.statistics import TrainingSet
from bayesmap.training.tuning.validation import Trial, Validation

_RIDGES = (0.0, 0.2, 0.6)
_SHRINKAGES = (0.0, 0.03, 0.1, 0.3, 0.6, 0.9)
_FEATURE_COUNTS = (4, 6, 8, 10, 12, 16, 24, 40)
_USUAL = Recipe(CovarianceSettings("full", 0.3, 0.2), 3)
"""What serves best when there are too few training areas to tell."""
_FREE_COST = 2200
"""Multiply-adds a pixel up to which the kernel stays fifty times faster than a random forest."""
_DOUBLING = 0.002, 0.08
"""The share of the Brier score that twice the cost must save, below and above the free cost."""
_MOST_TRIALS = 160
_MOST_WORK = 2e12


@dataclass(frozen=True)
class _Space:
    """The values that each setting may take, in order. Those that the user gave are fixed."""

    evidence: TrainingSet
    options: TrainingOptions

    def shrinkages(self, form: str) -> Sequence[float]:
        given = self.options.shrinkage
        if isinstance(given, int | float):
            return (given,)
        return (0.0,) if CovarianceSettings(form).is_linear else _SHRINKAGES

    def ridges(self, form: str) -> Sequence[float]:
        return _RIDGES if form in ("full", "shared") and self.options.shrinkage != 0 else (0.0,)

    def components(self, form: str) -> Sequence[int]:
        if isinstance(given := self.options.components, int):
            return (given,)
        return (
            (1, 2, 4, 8, 16, 32, 64) if CovarianceSettings(form).is_linear else (1, 2, 3, 4, 6, 8)
        )

    def features(self) -> Sequence[str | None]:
        if self.options.features:
            return (self.options.features,)
        bands = self.evidence.dimensions
        # Fewer features than classes seldom hold what parts them all, and win only by luck.
        least = max(bands / 20, min(len(self.evidence.classes), 12))
        counts = [count for count in _FEATURE_COUNTS if least <= count <= 0.8 * bands][:6]
        choices = [*product(("pca", "select"), counts), ("fisher", len(self.evidence.classes) - 1)]
        fitting = (
            f"{kind}:{count}"
            for kind, count in choices
            if 2 <= count < bands and count <= most_features(kind, self.evidence)
        )
        return (None, *fitting)

    def seeds(self, form: str) -> Iterator[Recipe]:
        """Starting points, spread over the shrinkages or, for the linear forms, the components."""
        shrinkages, components = self.shrinkages(form), self.components(form)
        ridge = self.ridges(form)[:2][-1]
        if CovarianceSettings(form).is_linear:
            pairs = list(product(shrinkages, components[::2]))
        else:
            pairs = [(each, components[0]) for each in shrinkages[2::3] or shrinkages]
            pairs.append((shrinkages[len(shrinkages) // 2], components[len(components) // 3]))
        for shrinkage, count in pairs:
            yield Recipe(CovarianceSettings(form, shrinkage, ridge), count, self.features()[0])

    def moves(self, recipe: Recipe) -> Iterator[Recipe]:
        """The recipes that differ in the features, or by a step or two of another setting."""
        shape = recipe.shape
        for count in _beside(recipe.components, self.components(shape.form), 2):
            yield replace(recipe, components=count)
        for shrinkage in _beside(shape.shrinkage, self.shrinkages(shape.form)):
            yield replace(recipe, shape=replace(shape, shrinkage=shrinkage))
        for ridge in _beside(shape.ridge, self.ridges(shape.form)):
            yield replace(recipe, shape=replace(shape, ridge=ridge))
        for features in self.features():
            yield replace(recipe, features=features)


def _beside(value: Any, ladder: Sequence[Any], steps: int = 1) -> Sequence[Any]:
    at = ladder.index(value)
    return ladder[max(at - steps, 0) : at + steps + 1]


def search(validation: Validation, options: TrainingOptions, doubt: float) -> Trial | None:
    """Try each form, then climb from the best linear and the best quadratic recipe in turn.

    `doubt` is the Brier score that each departure from the usual recipe must save.
    The effort is bounded by a count of operations and not by a clock, so the result is repeatable.
    """
    space, judge = _Space(validation.evidence, options), _Judge(validation, doubt)
    forms = (
        [options.covariance] if options.covariance else ["shared", "full", "spherical", "diagonal"]
    )
    leaders = [judge.best(space.seeds(form)) for form in forms]
    climbers = sorted(filter(None, leaders), key=judge.loss)[:3]
    while climbers:
        trial = climbers.pop(0)
        better = judge.best(space.moves(trial.recipe))
        if better and judge.loss(better) < judge.loss(trial):
            climbers.append(better)
    return min(validation.trials, key=judge.loss, default=None)


def _departures(recipe: Recipe) -> float:
    shape, usual = recipe.shape, _USUAL.shape
    pulls = abs(shape.shrinkage - usual.shrinkage) + abs(shape.ridge - usual.ridge)
    unshrunk = shape.shrinkage == 0 and not shape.is_linear
    changes = (shape.form != usual.form) + (recipe.features is not None) + unshrunk / 4
    return changes + pulls + min(abs(log2(recipe.components / _USUAL.components)) / 1.5, 1)


class _Judge:
    def __init__(self, validation: Validation, doubt: float) -> None:
        self._doubt = doubt
        self._validation, self._evidence = validation, validation.evidence
        self._tried: set[Recipe] = set()
        self._work = 0.0

    def loss(self, trial: Trial) -> float:
        """The Brier score, marked up so that the plainer and the cheaper of near equals win."""
        recipe, free = trial.recipe, max(_FREE_COST, 40 * self._evidence.dimensions)
        doublings = log2(recipe.cost(self._evidence) / free)
        markup = (1 + _DOUBLING[doublings > 0]) ** doublings
        doubt = self._doubt * _departures(recipe)
        return (trial.brier_score + 0.005) * markup + doubt

    def best(self, recipes: Iterator[Recipe]) -> Trial | None:
        trials = [self._validation.trial(each) for each in recipes if self._affords(each)]
        return min(filter(None, trials), key=self.loss, default=None)

    def _affords(self, recipe: Recipe) -> bool:
        if recipe in self._tried:
            return True
        work = self._work + self._effort(recipe)
        if self._validation.trials and (work > _MOST_WORK or len(self._tried) >= _MOST_TRIALS):
            return False
        self._tried.add(recipe)
        self._work = work
        return True

    def _effort(self, recipe: Recipe) -> float:
        """A trial's time, in multiply-adds of a matrix product; an exponential is worth 400."""
        size = recipe.dimensions(self._evidence.dimensions)
        sizes = supported_sizes(self._evidence.counts, size, recipe.shape, recipe.components)
        own = size if recipe.shape.is_linear else size**2 + 40 * size
        factorising = 0 if recipe.shape.is_linear else 20 * sizes.sum() * size**3
        scoring = sizes.sum() * (own + 400) + len(sizes) * (size**2 + 40 * size + 8000)
        fitting = 50 * (sizes.mean() * (own + 400) + size**2) * (recipe.components > 1)
        return len(self._evidence.sample) * (scoring + fitting) + factorising * (
            1 + 6 * (fitting > 0)
        )
