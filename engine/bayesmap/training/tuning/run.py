"""Tuning: chooses a recipe, validates and calibrates it, and finds mislabelled areas."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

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
    area_ids,
    grouped_folds,
    intraclass_correlation,
    spatial_groups,
)
from bayesmap.training.tuning.priors import are_drawn, loses_a_class
from bayesmap.training.tuning.search import Search, SearchSpace, fit_seconds
from bayesmap.training.tuning.validation import Trial, Validation
from bayesmap.types import Floats, Integers

Surroundings = Callable[[Integers, int], np.ndarray]
"""From places (3, n) and a radius to the pixels around each: (bands, n, side²), NaN if invalid."""

_RADIUS = 4
_POINTS = 4000
_SEARCHED_POINTS, _SEARCHED_FOLDS = 2000, 4
_MOST_SECONDS = 1.5
"""For one fit, of which tuning needs about twenty."""
_TOO_FEW = (
    "it needs two or more classes, each with enough pixels to fit a model while some are held out"
)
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


def tune(
    training: TrainingSet,
    options: TrainingOptions,
    priors: Mapping[str, Floats],
    surroundings: Surroundings | None = None,
    covers_scenes: bool = False,
) -> Tuning | str:
    """Choose the settings that the options leave open, and one of the named priors.

    If `covers_scenes`, the labels show the true shares. Text says why tuning cannot be done.
    """
    training = training.thinned_to(_POINTS)
    searched = training.thinned_to(_SEARCHED_POINTS)
    space = SearchSpace(searched, spatial_groups(searched), options)
    if not options.tune and fit_seconds(space.starts()[0], training) > _MOST_SECONDS:
        return "it would take long with so many classes and bands. --tune does it anyway"
    groups = spatial_groups(training)
    if len(priors) > 1 and (covers_scenes or are_drawn(training)):
        name = "training" if covers_scenes else "equal"
        priors = {name: priors[name]}
    chosen = _choose(space, priors) if len(training.classes) > 1 else None
    if chosen is None:
        return _TOO_FEW
    recipe, name, trials = chosen
    # New folds reduce selection bias, and more of them make each fit closer to the final one.
    validation = Validation(training, grouped_folds(training, groups), priors[name])
    if (trial := validation.trial(recipe)) is None:
        return _TOO_FEW
    scores, truth, weights = trial.scores, validation.truth, validation.weights
    # With few areas, pull the temperature towards what the intraclass correlation predicts.
    correlation, effective_size = intraclass_correlation(training, groups)
    expected, penalty = (1 - correlation) ** -2, 0.21 * math.exp(-effective_size / 10) + 1e-4
    temperature, _ = fit_temperature(scores, truth, weights, expected, penalty)
    right = scores.argmax(0) == truth
    smoothed = 1.0
    if surroundings:
        smoothed = _smoothed_temperature(validation, temperature, penalty, surroundings)
    return Tuning(
        recipe,
        name,
        Calibration(temperature, smoothed),
        float(np.average(right, weights=weights)),
        calibration_error(tempered_posteriors(scores, temperature).max(0), right, weights),
        tuple(
            float(right[truth == code].mean()) if code in truth else None
            for code in range(len(training.classes))
        ),
        trials,
        _suspects(validation, trial),
    )


def _choose(space: SearchSpace, priors: Mapping[str, Floats]) -> tuple[Recipe, str, int] | None:
    """The recipe, the name of the priors, and the number of trials that it took."""
    folds = grouped_folds(space.training, space.groups, _SEARCHED_FOLDS)
    each = {name: Validation(space.training, folds, values) for name, values in priors.items()}
    name = next(iter(priors))

    def rough_trial(recipe: Recipe, priors: str = name) -> Trial | None:
        """Unrefined fits are enough to choose a start and the priors."""
        return each[priors].trial(replace(recipe, tie=None))

    if (first := next(filter(None, map(rough_trial, space.starts())), None)) is None:
        return None
    for plain in filter(None, map(rough_trial, space.unshrunk())):
        first = plain if 2 * plain.brier_score < first.brier_score else first
    other = rough_trial(first.recipe, "training") if len(priors) > 1 else None
    if other and not loses_a_class(each[name], first, other):
        name = "training"
    recipe = Search(each[name], space).improve(replace(first.recipe, tie=space.starts()[0].tie))
    return recipe, name, len(each[name].trials)


def _smoothed_temperature(
    validation: Validation,
    temperature: float,
    penalty: float,
    surroundings: Surroundings,
) -> float:
    """The temperature for held-out posteriors after smoothing them as `classify` does."""
    sample = validation.training.sample
    taps = np.exp(-((np.arange(-_RADIUS, _RADIUS + 1) / Calibration.FITTED_SIGMA) ** 2) / 2)
    kernel = np.outer(taps, taps).ravel()
    count = min(
        1000, 2**24 // (len(kernel) * max(len(sample.points), 4 * len(validation.training.classes)))
    )
    chosen = lowest(position_hashes(*sample.places[::-1]), np.flatnonzero(validation.held), count)
    patches = surroundings(sample.places[:, chosen], _RADIUS)
    averages = np.empty((len(validation.training.classes), len(chosen)))
    for members in by_code(validation.folds[chosen]):
        fitted = validation.models[validation.folds[chosen[members[0]]]]
        for part in np.array_split(members, len(members) // 64 + 1):
            pixels = patches[:, part].astype(np.float64)
            valid = np.isfinite(pixels).all(axis=0)
            scores = fitted.log_densities(pixels[:, valid]) + validation.log_priors
            posteriors = np.zeros((len(averages), *valid.shape))
            posteriors[:, valid] = tempered_posteriors(scores, temperature)
            averages[:, part] = posteriors @ kernel
    logs, weights = np.log(np.maximum(averages, 1e-300)), validation.training.weights[chosen]
    return fit_temperature(logs, sample.codes[chosen], weights, 1, penalty)[0]


def _suspects(validation: Validation, trial: Trial) -> tuple[Suspect, ...]:
    """The areas that may be mislabelled.

    A mislabelled area distorts the fit for others, so the test is repeated without the first
    suspects in the training data.
    """
    areas = np.where(validation.held, area_ids(validation.training), NO_AREA)
    suspects = _misclassified_areas(validation, areas, trial.scores)
    if suspects:
        without = np.isin(areas, list(suspects))
        if (logs := validation.log_densities(replace(trial.recipe, tie=None), without)) is not None:
            again = _misclassified_areas(validation, areas, logs + validation.log_priors)
            suspects = {area: each for area, each in suspects.items() if area in again}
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
