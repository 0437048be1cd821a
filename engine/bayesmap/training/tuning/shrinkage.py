"""`--shrinkage auto`: whether the plain estimates need help, and how much."""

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


def weak_class(evidence: TrainingSet, form: str) -> int | None:
    """The smallest class, if it has under ten samples a band; else one with no sound covariance."""
    if CovarianceSettings(form).is_linear:
        return None
    if evidence.counts.min() < SAMPLES_PER_BAND * evidence.dimensions:
        return int(evidence.counts.argmin())
    return first_unsound(evidence, single_gaussians(evidence, CovarianceSettings(form)))


def choose_shape(evidence: TrainingSet, form: str, shrinkage: float | None) -> CovarianceSettings:
    """The shrinkage, unless it is given, and a ridge if the pooled covariance is itself weak."""
    pooled = single_gaussians(evidence, CovarianceSettings(form, 1))
    scarce = (
        form in ("full", "shared") and pooled_freedom(evidence.classes) < 2 * evidence.dimensions
    )
    needs_ridge = first_unsound(evidence, pooled) is not None or (scarce and shrinkage is None)
    ridges = _RIDGES if needs_ridge and shrinkage != 0 else (0.0,)
    is_weak = shrinkage is None and weak_class(evidence, form) is not None
    amounts = AMOUNTS if is_weak else (shrinkage or 0.0,)
    shapes = [CovarianceSettings(form, *each) for each in product(amounts, ridges)]
    return shapes[0] if len(shapes) == 1 else _best(_affordable(evidence), shapes)


def _best(evidence: TrainingSet, shapes: list[CovarianceSettings]) -> CovarianceSettings:
    """Of the shapes that classify held-out points about best, the one that describes them best."""
    # Always under equal priors, so that a choice of priors leaves the statistics alone.
    priors = {"equal": np.ones_like(evidence.counts)}
    validation = Validation(evidence, stratified_folds(evidence.sample), priors)
    trials = [trial for shape in shapes if (trial := validation.trial(Recipe(shape)))]
    if not trials:
        return shapes[-1]
    bar = min(trial.brier_score for trial in trials) + _NEARLY_AS_GOOD
    good = [trial for trial in trials if trial.brier_score <= bar]
    return max(good, key=lambda trial: trial.likelihood).recipe.shape


def _affordable(evidence: TrainingSet) -> TrainingSet:
    """As many classes, from the smallest to the largest, and points as a few seconds allow."""
    count = min(len(evidence.classes), int(np.clip(2e8 / evidence.dimensions**3, 4, 32)))
    ranks = np.linspace(0, len(evidence.classes) - 1, count).round().astype(int)
    kept = np.sort(np.argsort(evidence.counts, kind="stable")[ranks])
    sample = evidence.sample[np.isin(evidence.sample.codes, kept)]
    sample = replace(sample, codes=np.searchsorted(kept, sample.codes))
    classes = tuple(evidence.classes[each] for each in kept)
    return TrainingSet(classes, sample.thinned(1000), evidence.spread)
