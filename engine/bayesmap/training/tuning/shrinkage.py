"""`--shrinkage auto`: whether the sample covariances need shrinkage, and how much."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from bayesmap.training.covariance import SAMPLES_PER_BAND, CovarianceSettings
from bayesmap.training.recipes import Recipe, first_unsound, single_gaussians
from bayesmap.training.statistics import TrainingSet, pooled_freedom
from bayesmap.training.tuning.folds import stratified_folds
from bayesmap.training.tuning.validation import Validation

AMOUNTS = (0.01, 0.03, 0.1, 0.3, 0.6, 0.9)
_RIDGES = (0.03, 0.3)
_NEARLY_AS_GOOD = 0.002


def weak_class(training: TrainingSet, form: str) -> int | None:
    """A class that needs shrinkage, if any.

    That is the smallest if it has under ten samples a band, or else one with a singular covariance.
    """
    if CovarianceSettings(form).is_linear:
        return None
    if training.counts.min() < SAMPLES_PER_BAND * training.dimensions:
        return int(training.counts.argmin())
    return first_unsound(training, single_gaussians(training, CovarianceSettings(form)))


def choose_shape(training: TrainingSet, form: str, shrinkage: float | None) -> CovarianceSettings:
    """Chooses the shrinkage, unless given, and a ridge if the pooled covariance is ill-
    estimated.
    """
    pooled = single_gaussians(training, CovarianceSettings(form, 1))
    scarce = (
        form in ("full", "shared") and pooled_freedom(training.classes) < 2 * training.dimensions
    )
    needs_ridge = first_unsound(training, pooled) is not None or (scarce and shrinkage is None)
    ridges = _RIDGES if needs_ridge and shrinkage != 0 else (0.0,)
    is_weak = shrinkage is None and weak_class(training, form) is not None
    amounts = AMOUNTS if is_weak else (shrinkage or 0.0,)
    candidates = [CovarianceSettings(form, *each) for each in product(amounts, ridges)]
    return candidates[0] if len(candidates) == 1 else _best(_subsample(training), candidates)


def _best(training: TrainingSet, candidates: list[CovarianceSettings]) -> CovarianceSettings:
    """Among the settings with nearly the best Brier score, the best held-out likelihood."""
    # Always under equal priors, so that a choice of priors leaves the statistics alone.
    priors = np.ones_like(training.counts)
    validation = Validation(training, stratified_folds(training.sample), priors)
    trials = [trial for settings in candidates if (trial := validation.trial(Recipe(settings)))]
    if not trials:
        return candidates[-1]
    limit = min(trial.brier_score for trial in trials) + _NEARLY_AS_GOOD
    good = [trial for trial in trials if trial.brier_score <= limit]
    return max(good, key=lambda trial: trial.likelihood).recipe.covariance


def _subsample(training: TrainingSet) -> TrainingSet:
    """A subset that cross-validates in a few seconds, with classes from smallest to largest."""
    count = min(len(training.classes), int(np.clip(2e8 / training.dimensions**3, 4, 32)))
    ranks = np.linspace(0, len(training.classes) - 1, count).round().astype(int)
    kept = np.sort(np.argsort(training.counts, kind="stable")[ranks])
    sample = training.sample[np.isin(training.sample.codes, kept)]
    sample = replace(sample, codes=np.searchsorted(kept, sample.codes))
    classes = tuple(training.classes[each] for each in kept)
    return TrainingSet(classes, sample.thinned(1000), training.spread)
