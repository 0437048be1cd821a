"""The search for a recipe: from a default, each step that held-out points clearly favour."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log2

import numpy as np

from bayesmap.options import TrainingOptions
from bayesmap.training import refinement
from bayesmap.training.covariance import CovarianceSettings
from bayesmap.training.recipes import Recipe, component_limits
from bayesmap.training.reduction import most_features
from bayesmap.training.statistics import TrainingSet, by_code
from bayesmap.training.tuning.validation import Trial, Validation
from bayesmap.types import Integers

_FEW_BANDS = 16
_FREE_COST = 2200
"""Multiply-adds a pixel up to which the kernel stays fifty times faster than a random forest."""
_DOUBLING_PENALTY, _COSTLY_DOUBLING_PENALTY = 0.005, 0.04
"""The share of the Brier score that doubling the cost must save, below and above `_FREE_COST`."""
_SHRINKAGE, _UNSHRUNK_PENALTY = 0.8, 0.15
"""On another date, the broadest unshrunk class takes every pixel. Folds of one date cannot tell."""
_SECONDS, _SECONDS_IF_MANY_BANDS = 0.9, 4.0
"""The search's budget, by `fit_seconds`."""


@dataclass(frozen=True)
class SearchSpace:
    """The values that each setting may take, the default first. The user's are fixed."""

    training: TrainingSet
    groups: Integers
    """The points that are held out together."""
    options: TrainingOptions

    @cached_property
    def _areas(self) -> float:
        """In a typical class. Among few, a model learns the areas and not their class."""
        members = by_code(self.training.sample.codes)
        return float(np.median([len(np.unique(self.groups[each])) for each in members]))

    def starts(self) -> list[Recipe]:
        """The default for each form. Many bands start from a shared covariance, which is cheap."""
        forms = ["full", "shared"][:: 1 if self.training.dimensions <= 3 * _FEW_BANDS else -1]
        return [
            Recipe(
                CovarianceSettings(form, self._shrinkages(form)[0], self._ridges(form)[0]),
                self._components(form)[0],
                self._features()[0],
                tie=64 if self._areas < 8 else 1,
            )
            for form in ([self.options.covariance] if self.options.covariance else forms)
        ]

    def steps(self, recipe: Recipe) -> Iterator[list[Recipe]]:
        """For each setting, the recipes that differ in it. Those that matter most come first."""
        shape, form = recipe.covariance, recipe.covariance.form
        yield self.starts()
        yield [replace(recipe, components=each) for each in self._components(form)]
        yield [replace(recipe, tie=each) for each in (4, 0.25)]
        shapes = [replace(shape, shrinkage=each) for each in self._shrinkages(form)]
        shapes += [replace(shape, ridge=each) for each in self._ridges(form)]
        yield [replace(recipe, covariance=each) for each in shapes]
        yield [replace(recipe, features=each) for each in self._features()]

    def unshrunk(self) -> list[Recipe]:
        """For when one class is so broad that any share of the pool would swamp the tight ones."""
        sizes = [
            (each.covariance.diagonal() / self.training.spread).sum()
            for each in self.training.classes
        ]
        if self.options.shrinkage is not None or max(sizes) < 100 * min(sizes):
            return []
        return [
            replace(each, covariance=CovarianceSettings(each.covariance.form))
            for each in self.starts()
            if not each.covariance.is_linear
        ]

    def _shrinkages(self, form: str) -> Sequence[float]:
        if isinstance(given := self.options.shrinkage, int | float):
            return (given,)
        return (0.0,) if CovarianceSettings(form).is_linear else (_SHRINKAGE, 0.4, 0.1)

    def _ridges(self, form: str) -> Sequence[float]:
        has_ridge = form in ("full", "shared") and self.options.shrinkage != 0
        return (0.4, 0.05) if has_ridge else (0.0,)

    def _components(self, form: str) -> Sequence[int]:
        if isinstance(given := self.options.components, int):
            return (given,)
        first = int(np.clip(self._areas // 4, 1, 4))
        return (first, 4, 1, 12) if CovarianceSettings(form).is_linear else (first, 1, 2, 4, 8)

    def _features(self) -> Sequence[str | None]:
        if self.options.features:
            return (self.options.features,)
        if self.training.dimensions <= 1.5 * _FEW_BANDS:
            return (None,)
        # Fewer features than classes seldom separate them all, and win only by luck.
        counts = {"pca": _FEW_BANDS, "select": _FEW_BANDS, "fisher": len(self.training.classes) - 1}
        fitting = (
            f"{kind}:{count}"
            for kind, count in counts.items()
            if 2 <= count < self.training.dimensions and count <= most_features(kind, self.training)
        )
        return (None, *fitting)


class Search:
    """Its effort is bounded by a count of operations and not by a clock, so it is repeatable."""

    def __init__(self, validation: Validation, space: SearchSpace) -> None:
        self._validation, self._space, self._training = validation, space, space.training
        self._groups = np.unique(space.groups[validation.held], return_inverse=True)[1]
        self._tried: set[Recipe] = set()
        self._left = _SECONDS if self._training.dimensions <= _FEW_BANDS else _SECONDS_IF_MANY_BANDS

    def improve(self, start: Recipe) -> Recipe:
        """The start itself, if the budget cannot pay for a comparison."""
        if 2 * self._seconds(start) > self._left or not (best := next(self._trials([start]), None)):
            return start
        for step in range(2 * (count := len(list(self._space.steps(start))))):
            recipes = list(self._space.steps(best.recipe))[step % count]
            gains = [(self._sure_gain(best, each), each) for each in self._trials(recipes)]
            best = max([(0.0, best), *gains], key=lambda pair: pair[0])[1]
        return best.recipe

    def _seconds(self, recipe: Recipe) -> float:
        return float(self._validation.folds.max() * fit_seconds(recipe, self._training))

    def _trials(self, recipes: Iterable[Recipe]) -> Iterator[Trial]:
        for recipe in recipes:
            seconds = self._seconds(recipe)
            if recipe not in self._tried and seconds <= self._left:
                self._tried.add(recipe)
                self._left -= seconds
                if trial := self._validation.trial(recipe):
                    yield trial

    def _sure_gain(self, old: Trial, new: Trial) -> float:
        """The fall in the penalised Brier score, less its standard error between groups."""
        before, after = ((each.errors + 0.005) * self._markup(each.recipe) for each in (old, new))
        shares = self._validation.weights / self._validation.weights.sum()
        gain = float(shares @ (before - after))
        return gain - float(
            np.linalg.norm(np.bincount(self._groups, shares * (before - after - gain)))
        )

    def _markup(self, recipe: Recipe) -> float:
        free, shape = max(_FREE_COST, 40 * self._training.dimensions), recipe.covariance
        doublings = log2(recipe.cost(self._training) / free)
        penalty = _COSTLY_DOUBLING_PENALTY if doublings > 0 else _DOUBLING_PENALTY
        unshrunk = 0 if shape.is_linear else max(_SHRINKAGE - shape.shrinkage, 0)
        return (1 + penalty) ** doublings * (1 + _UNSHRUNK_PENALTY * unshrunk)


def fit_seconds(recipe: Recipe, training: TrainingSet) -> float:
    """Roughly the time to fit a recipe to the sample, from a count of its operations."""
    size, shape = recipe.dimensions(training.dimensions), recipe.covariance
    counts = np.bincount(training.sample.codes)
    components = int(component_limits(counts, size, shape, recipe.components).sum())
    matrices = 1 if shape.is_linear else components
    each_point = (
        components * (size / 8 + 10) + matrices * size * (size / 14 + 1.5) + 12 * len(counts)
    )
    each_step = len(training.sample) * each_point + matrices * size**2 * (size / 2 + 150) + 4e5
    splitting = (recipe.components > 1) * (
        len(counts) * 2.5e6 + len(training.sample) * size * (size + 200)
    )
    return 1e-9 * (refinement.STEPS * each_step + splitting)
