"""`--tune`: chooses a recipe, validates and calibrates it, and finds mislabelled areas."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesmap.errors import InputError
from bayesmap.options import TrainingOptions
from bayesmap.theory.spec import Calibration
from bayesmap.training.recipes import Recipe
from bayesmap.training.statistics import NO_AREA, TrainingSet, by_code, lowest, position_hashes
from bayesmap.training.tuning.calibration import (
    calibration_error,
    fit_temperature,
    tempered_posteriors,
)
from bayesmap.training.tuning.folds import (
    FOLDS,
    area_ids,
    grouped_folds,
    intraclass_correlation,
    spatial_groups,
)
from bayesmap.training.tuning.search import search
from bayesmap.training.tuning.validation import Trial, Validation
from bayesmap.types import Floats, Integers

Surroundings = Callable[[Integers, int], np.ndarray]
"""From places (3, n) and a radius to the pixels around each: (bands, n, side²), NaN if invalid."""

_RADIUS = 4
_MAX_POINTS = 12_000
_MISLABELLED_SHARE = 0.7


@dataclass(frozen=True)
class Suspect:
    """An area that may be mislabelled: when held out, most of its pixels go to one other class."""

    area: int
    """Its id in `Sample.areas`."""
    place: tuple[int, ...]
    """The scene, row and column of one of its pixels."""
    labelled: int
    looks_like: int
    share: float


@dataclass(frozen=True)
class Tuning:
    recipe: Recipe
    priors: str
    calibration: Calibration
    accuracy: float
    """Cross-validated, and weighted to stand for all labelled pixels; so is the next figure."""
    calibration_error: float
    class_accuracies: tuple[float | None, ...]
    """None for a class that lies in one place, so that it could not be held out."""
    trials: int
    suspects: tuple[Suspect, ...]
    in_one_area: tuple[int, ...]
    """The classes whose only polygon was held out in parts, so their accuracy is optimistic."""


def tune(
    training: TrainingSet,
    options: TrainingOptions,
    priors: Mapping[str, Floats],
    surroundings: Surroundings | None = None,
) -> Tuning:
    """Choose the settings that the options leave open, and one of the named priors."""
    training = training.thinned(_class_size_cap(np.bincount(training.sample.codes)))
    groups = spatial_groups(training)
    correlation, effective_size = intraclass_correlation(training, groups)
    margin = _chance_margin(effective_size)
    searched = Validation(training, grouped_folds(training, groups), priors)
    trial = (
        search(searched, options, margin + 0.2 / effective_size)
        if len(training.classes) > 1
        else None
    )
    # New folds reduce selection bias, and more of them make each fit closer to the final one.
    validation = Validation(training, grouped_folds(training, groups, 2 * FOLDS), priors)
    if trial is None or (logs := validation.log_densities(trial.recipe)) is None:
        raise InputError(
            "Tuning needs two or more classes, each with enough pixels to fit a model while some "
            "are held out. Add training areas, fix fewer settings, or train without --tune.",
            ("tune",),
        )
    truth, weights = validation.truth, validation.weights
    scores = logs + validation.log_priors(trial.priors)
    # With few areas, pull the temperature towards what the intraclass correlation predicts.
    expected, penalty = (1 - correlation) ** -2, 0.6 * margin + 1e-4
    temperature, _ = fit_temperature(scores, truth, weights, expected, penalty)
    right = scores.argmax(0) == truth
    smoothed = 1.0
    if surroundings:
        smoothed = _smoothed_temperature(validation, trial, temperature, penalty, surroundings)
    return Tuning(
        trial.recipe,
        trial.priors,
        Calibration(temperature, smoothed),
        float(np.average(right, weights=weights)),
        calibration_error(tempered_posteriors(scores, temperature).max(0), right, weights),
        tuple(
            float(right[truth == code].mean()) if code in truth else None
            for code in range(len(training.classes))
        ),
        len(searched.trials),
        _suspects(validation, trial, scores),
        _in_one_area(training),
    )


def _in_one_area(training: TrainingSet) -> tuple[int, ...]:
    areas = area_ids(training)
    classes = enumerate(areas[members] for members in by_code(training.sample.codes))
    return tuple(code for code, own in classes if own[0] != NO_AREA and not np.ptp(own))


def _chance_margin(effective_size: float) -> float:
    """The gain in Brier score that chance can explain, at this effective sample size.

    Among 15 polygons the best held-out recipe was mostly a lucky one, which lost five points of
    accuracy to the usual one on other polygons; from about 50 little is left but sampling error.
    """
    return 0.35 * math.exp(-effective_size / 10)


def _class_size_cap(sizes: Integers) -> int:
    """The largest cap on each class's points that keeps their total within `_MAX_POINTS`."""
    caps = np.arange(10, int(sizes.max()) + 10, 10)
    return int(caps[np.minimum(sizes, caps[:, None]).sum(1) <= _MAX_POINTS].max(initial=10))


def _smoothed_temperature(
    validation: Validation,
    trial: Trial,
    temperature: float,
    penalty: float,
    surroundings: Surroundings,
) -> float:
    """The temperature for held-out posteriors after smoothing them as `classify` does."""
    sample = validation.training.sample
    taps = np.exp(-((np.arange(-_RADIUS, _RADIUS + 1) / Calibration.FITTED_SIGMA) ** 2) / 2)
    kernel = np.outer(taps, taps).ravel()
    count = min(
        3000, 2**24 // (len(kernel) * max(len(sample.points), 4 * len(validation.training.classes)))
    )
    chosen = lowest(position_hashes(*sample.places[::-1]), np.flatnonzero(validation.held), count)
    patches = surroundings(sample.places[:, chosen], _RADIUS)
    averages = np.empty((len(validation.training.classes), len(chosen)))
    for members in by_code(validation.folds[chosen]):
        fitted = validation.fit(trial.recipe, validation.folds[chosen[members[0]]])
        assert fitted, "the recipe was fitted to this fold before"
        for part in np.array_split(members, len(members) // 64 + 1):
            pixels = patches[:, part].astype(np.float64)
            valid = np.isfinite(pixels).all(axis=0)
            scores = fitted.log_densities(pixels[:, valid]) + validation.log_priors(trial.priors)
            posteriors = np.zeros((len(averages), *valid.shape))
            posteriors[:, valid] = tempered_posteriors(scores, temperature)
            averages[:, part] = posteriors @ kernel
    logs, weights = np.log(np.maximum(averages, 1e-300)), validation.training.weights[chosen]
    return fit_temperature(logs, sample.codes[chosen], weights, 1, penalty)[0]


def _suspects(validation: Validation, trial: Trial, scores: Floats) -> tuple[Suspect, ...]:
    """The areas that may be mislabelled.

    A mislabelled area distorts the fit for others, so the test is repeated without the first
    suspects in the training data.
    """
    areas = np.where(validation.held, area_ids(validation.training), NO_AREA)
    suspects = _misclassified_areas(validation, areas, scores)
    if suspects:
        logs = validation.log_densities(trial.recipe, without=np.isin(areas, list(suspects)))
        if logs is not None:
            suspects = _misclassified_areas(
                validation, areas, logs + validation.log_priors(trial.priors)
            )
    return tuple(sorted(suspects.values(), key=lambda each: (-each.share, each.place)))


def _misclassified_areas(
    validation: Validation, areas: Integers, scores: Floats
) -> dict[int, Suspect]:
    sample, areas = validation.training.sample[validation.held], areas[validation.held]
    decided, suspects = scores.argmax(0), {}
    for members in by_code(areas - NO_AREA):
        votes, first = np.bincount(decided[members]) / len(members), members[0]
        is_misclassified = (
            votes.argmax() != sample.codes[first] and votes.max() >= _MISLABELLED_SHARE
        )
        if is_misclassified and areas[first] != NO_AREA and len(members) >= 3:
            places = sample.places[:, members]
            middle = np.abs(places - np.median(places, axis=1)[:, None]).sum(0).argmin()
            suspects[int(areas[first])] = Suspect(
                int(sample.areas[first]),
                tuple(places[:, middle].tolist()),
                int(sample.codes[first]),
                int(votes.argmax()),
                float(votes.max()),
            )
    return suspects
