"""Cross-validation: how a recipe does on points that it was not fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesmap.theory.densities import log_of
from bayesmap.training.em import Mixtures
from bayesmap.training.recipes import Recipe, first_unsound, fit_recipe, single_gaussians
from bayesmap.training.reduction import Reduction, reduction
from bayesmap.training.statistics import TrainingSet
from bayesmap.training.tuning.calibration import (
    fit_temperature,
    squared_errors,
    tempered_posteriors,
)
from bayesmap.training.tuning.folds import NEVER
from bayesmap.types import Floats, Integers


@dataclass(frozen=True, eq=False)
class FoldModel:
    reduction: Reduction
    mixtures: Mixtures

    def log_densities(self, points: Floats) -> Floats:
        return self.mixtures.log_densities(self.reduction.points(points))


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe's cross-validated scores."""

    recipe: Recipe
    scores: Floats
    """(classes, held points) values of ln(prior × density)."""
    errors: Floats
    """Each held point's Brier score, at the best temperature."""
    brier_score: float
    likelihood: float
    """The held-out points' log density under their own class, with classes weighted equally."""


class Validation:
    """Cross-validates recipes on fixed folds. `held` marks the points that are ever held out."""

    def __init__(self, training: TrainingSet, folds: Integers, priors: Floats) -> None:
        self.training, self.folds, self.priors = training, folds, priors
        # A class with a prior of 0 is never decided, so its points are not scored.
        self.held = (folds != NEVER) & (priors > 0)[training.sample.codes]
        self.truth, self.weights = training.sample.codes[self.held], training.weights[self.held]
        self._reductions: dict[tuple[int, str | None], Reduction] = {}
        self.log_priors = log_of(priors)[:, None]
        self._trials: dict[Recipe, Trial | None] = {}
        self.models: dict[int, FoldModel] = {}
        """By fold, those of the recipe that was validated last."""

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in self._trials.values() if trial]

    def fit(
        self, recipe: Recipe, fold: int, without: np.ndarray | bool = False
    ) -> FoldModel | None:
        """The recipe fitted to the other folds, unless it gives a singular covariance."""
        kept = (self.folds != fold) & ~np.asarray(without)
        rest = TrainingSet.from_sample(self.training.sample[kept], self.training.spread)
        if len(rest.classes) < len(self.training.classes):
            return None
        if (key := (fold, recipe.features)) not in self._reductions:
            self._reductions[key] = reduction(rest, recipe.features)
        rest = self._reductions[key].apply(rest)
        singles = single_gaussians(rest, recipe.covariance)
        if first_unsound(rest, singles) is not None:
            return None
        mixtures = fit_recipe(rest, singles, recipe, self.priors)
        return FoldModel(self._reductions[key], mixtures)

    def log_densities(self, recipe: Recipe, without: np.ndarray | bool = False) -> Floats | None:
        """(classes, held points) log densities, each from the fit that left the point out."""
        result = np.empty((len(self.training.classes), len(self.folds)))
        for fold in np.unique(self.folds[self.held]):
            if (fitted := self.fit(recipe, fold, without)) is None:
                return None
            self.models[fold], inside = fitted, self.folds == fold
            result[:, inside] = fitted.log_densities(self.training.sample.points[:, inside])
        return result[:, self.held]

    def trial(self, recipe: Recipe) -> Trial | None:
        if recipe not in self._trials:
            logs = self.log_densities(recipe) if self.held.any() else None
            self._trials[recipe] = None if logs is None else self._score(recipe, logs)
        return self._trials[recipe]

    def _score(self, recipe: Recipe, logs: Floats) -> Trial:
        own = logs[self.truth, np.arange(len(self.truth))]
        likelihood = float(np.average(own, weights=1 / np.bincount(self.truth)[self.truth]))
        scores = logs + self.log_priors
        temperature, brier_score = fit_temperature(scores, self.truth, self.weights, steps=3)
        errors = squared_errors(tempered_posteriors(scores, temperature), self.truth)
        return Trial(recipe, scores, errors, brier_score, likelihood)
