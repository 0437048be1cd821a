"""The search for the recipe that does best on held-out points, at the least cost to classify."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import log2
from typing import Any

from bayesmap.options import TrainingOptions
from bayesmap.training.covariance import CovarianceSettings
from bayesmap.training.recipes import Recipe, component_limits
from bayesmap.training.reduction import most_features
from bayesmap.training.statistics import TrainingSet
from bayesmap.training.tuning.validation import Trial, Validation

_RIDGES = (0.0, 0.2, 0.6)
_SHRINKAGES = (0.0, 0.03, 0.1, 0.3, 0.6, 0.9)
_FEATURE_COUNTS = (4, 6, 8, 10, 12, 16, 24, 40)
_DEFAULT = Recipe(CovarianceSettings("full", 0.3, 0.2), 3)
"""The recipe to prefer when there are too few training areas to compare recipes."""
_FREE_COST = 2200
"""Multiply-adds a pixel up to which the kernel stays fifty times faster than a random forest."""
_DOUBLING_PENALTY, _COSTLY_DOUBLING_PENALTY = 0.002, 0.08
"""The share of the Brier score that doubling the cost must save, below and above `_FREE_COST`."""
_MAX_TRIALS = 160
_MAX_WORK = 2e12


@dataclass(frozen=True)
class _SearchSpace:
    """The values that each setting may take, in order. Those that the user gave are fixed."""

    training: TrainingSet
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
        bands = self.training.dimensions
        # Fewer features than classes seldom separate them all, and win only by luck.
        least = max(bands / 20, min(len(self.training.classes), 12))
        counts = [count for count in _FEATURE_COUNTS if least <= count <= 0.8 * bands][:6]
        choices = [*product(("pca", "select"), counts), ("fisher", len(self.training.classes) - 1)]
        fitting = (
            f"{kind}:{count}"
            for kind, count in choices
            if 2 <= count < bands and count <= most_features(kind, self.training)
        )
        return (None, *fitting)

    def starting_points(self, form: str) -> Iterator[Recipe]:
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

    def neighbours(self, recipe: Recipe) -> Iterator[Recipe]:
        """The recipes that differ in the features, or by a step or two of another setting."""
        settings = recipe.covariance
        for count in _nearby_values(recipe.components, self.components(settings.form), 2):
            yield replace(recipe, components=count)
        for shrinkage in _nearby_values(settings.shrinkage, self.shrinkages(settings.form)):
            yield replace(recipe, covariance=replace(settings, shrinkage=shrinkage))
        for ridge in _nearby_values(settings.ridge, self.ridges(settings.form)):
            yield replace(recipe, covariance=replace(settings, ridge=ridge))
        for features in self.features():
            yield replace(recipe, features=features)


def _nearby_values(value: Any, values: Sequence[Any], steps: int = 1) -> Sequence[Any]:
    at = values.index(value)
    return values[max(at - steps, 0) : at + steps + 1]


def search(validation: Validation, options: TrainingOptions, margin: float) -> Trial | None:
    """Try each form of covariance, then hill-climb from the best three in turn.

    `margin` is the Brier score that each step away from the default recipe must save.
    The effort is bounded by a count of operations and not by a clock, so the result is repeatable.
    """
    space, evaluator = _SearchSpace(validation.training, options), _Evaluator(validation, margin)
    forms = (
        [options.covariance] if options.covariance else ["shared", "full", "spherical", "diagonal"]
    )
    leaders = [evaluator.best(space.starting_points(form)) for form in forms]
    climbers = sorted(filter(None, leaders), key=evaluator.loss)[:3]
    while climbers:
        trial = climbers.pop(0)
        better = evaluator.best(space.neighbours(trial.recipe))
        if better and evaluator.loss(better) < evaluator.loss(trial):
            climbers.append(better)
    return min(validation.trials, key=evaluator.loss, default=None)


def _distance_from_default(recipe: Recipe) -> float:
    settings, default = recipe.covariance, _DEFAULT.covariance
    amounts = abs(settings.shrinkage - default.shrinkage) + abs(settings.ridge - default.ridge)
    unshrunk = settings.shrinkage == 0 and not settings.is_linear
    changes = (settings.form != default.form) + (recipe.features is not None) + unshrunk / 4
    return changes + amounts + min(abs(log2(recipe.components / _DEFAULT.components)) / 1.5, 1)


class _Evaluator:
    """Cross-validates recipes within a budget of work, and ranks them."""

    def __init__(self, validation: Validation, margin: float) -> None:
        self._margin = margin
        self._validation, self._training = validation, validation.training
        self._tried: set[Recipe] = set()
        self._work = 0.0

    def loss(self, trial: Trial) -> float:
        """The Brier score plus penalties, so that near ties go to the cheaper and the default."""
        recipe, free = trial.recipe, max(_FREE_COST, 40 * self._training.dimensions)
        doublings = log2(recipe.cost(self._training) / free)
        penalty = _COSTLY_DOUBLING_PENALTY if doublings > 0 else _DOUBLING_PENALTY
        markup = (1 + penalty) ** doublings
        margin = self._margin * _distance_from_default(recipe)
        return (trial.brier_score + 0.005) * markup + margin

    def best(self, recipes: Iterator[Recipe]) -> Trial | None:
        trials = [self._validation.trial(each) for each in recipes if self._spend_budget_on(each)]
        return min(filter(None, trials), key=self.loss, default=None)

    def _spend_budget_on(self, recipe: Recipe) -> bool:
        """Charges a new recipe's trial to the budget. False if the budget cannot cover it."""
        if recipe in self._tried:
            return True
        work = self._work + self._trial_work(recipe)
        if self._validation.trials and (work > _MAX_WORK or len(self._tried) >= _MAX_TRIALS):
            return False
        self._tried.add(recipe)
        self._work = work
        return True

    def _trial_work(self, recipe: Recipe) -> float:
        """A trial's time, in multiply-adds of a matrix product; an exponential is worth 400."""
        size = recipe.dimensions(self._training.dimensions)
        sizes = component_limits(self._training.counts, size, recipe.covariance, recipe.components)
        own = size if recipe.covariance.is_linear else size**2 + 40 * size
        factorising = 0 if recipe.covariance.is_linear else 20 * sizes.sum() * size**3
        scoring = sizes.sum() * (own + 400) + len(sizes) * (size**2 + 40 * size + 8000)
        fitting = 0.0
        if recipe.components > 1:
            fitting = 50 * (sizes.mean() * (own + 400) + size**2)
            factorising *= 7
        return len(self._training.sample) * (scoring + fitting) + factorising
