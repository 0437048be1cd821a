"""`--tune`: the chosen recipe, its held-out figures, its temperatures and the doubtful areas."""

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
    grouped_folds,
    intraclass_correlation,
    spatial_groups,
    whole_areas,
)
from bayesmap.training.tuning.search import search
from bayesmap.training.tuning.validation import Trial, Validation
from bayesmap.types import Floats, Integers

Surroundings = Callable[[Integers, int], np.ndarray]
"""From places (3, n) and a radius to the pixels around each: (bands, n, side²), NaN if invalid."""

_RADIUS = 4
_POINTS = 12_000
_OUTVOTED = 0.7


@dataclass(frozen=True)
class Suspect:
    """An area most of whose pixels go to one other class when it is held out."""

    area: int
    """As the sample numbers it."""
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
    """Held out, and over all labelled pixels, as is the calibration error."""
    calibration_error: float
    class_accuracies: tuple[float | None, ...]
    """None for a class that lies in one place, so that it could not be held out."""
    trials: int
    suspects: tuple[Suspect, ...]
    in_one_area: tuple[int, ...]
    """The classes whose only polygon was held out in parts, which flatters them."""


def tune(
    evidence: TrainingSet,
    options: TrainingOptions,
    priors: Mapping[str, Floats],
    surroundings: Surroundings | None = None,
) -> Tuning:
    """Choose the settings that the options leave open, and one of the named priors."""
    evidence = evidence.thinned(_per_class(np.bincount(evidence.sample.codes)))
    groups = spatial_groups(evidence)
    correlation, independent = intraclass_correlation(evidence, groups)
    doubt = _doubt(independent)
    searched = Validation(evidence, grouped_folds(evidence, groups), priors)
    trial = (
        search(searched, options, doubt + 0.2 / independent) if len(evidence.classes) > 1 else None
    )
    # Other folds than chose the recipe, and more of them, so that each fit is more like the final.
    validation = Validation(evidence, grouped_folds(evidence, groups, 2 * FOLDS), priors)
    if trial is None or (logs := validation.log_densities(trial.recipe)) is None:
        raise InputError(
            "Tuning needs two or more classes, each with enough pixels to fit a model while some "
            "are held out. Add training areas, fix fewer settings, or train without --tune.",
            ("tune",),
        )
    truth, weights = validation.truth, validation.weights
    scores = logs + validation.log_priors(trial.priors)
    # Where few areas decide the temperature, it leans on how much areas differ within a class.
    expected, firmness = (1 - correlation) ** -2, 0.6 * doubt + 1e-4
    temperature, _ = fit_temperature(scores, truth, weights, expected, firmness)
    right = scores.argmax(0) == truth
    smoothed = 1.0
    if surroundings:
        smoothed = _smoothed_temperature(validation, trial, temperature, firmness, surroundings)
    return Tuning(
        trial.recipe,
        trial.priors,
        Calibration(temperature, smoothed),
        float(np.average(right, weights=weights)),
        calibration_error(tempered_posteriors(scores, temperature).max(0), right, weights),
        tuple(
            float(right[truth == code].mean()) if code in truth else None
            for code in range(len(evidence.classes))
        ),
        len(searched.trials),
        _suspects(validation, trial, scores),
        _in_one_area(evidence),
    )


def _in_one_area(evidence: TrainingSet) -> tuple[int, ...]:
    areas = whole_areas(evidence)
    classes = enumerate(areas[members] for members in by_code(evidence.sample.codes))
    return tuple(code for code, own in classes if own[0] != NO_AREA and not np.ptp(own))


def _doubt(independent: float) -> float:
    """How much Brier score luck can explain, given what the points are worth.

    Among 15 polygons the best held-out recipe was mostly a lucky one, which lost five points of
    accuracy to the usual one on other polygons; from about 50 little is left but sampling error.
    """
    return 0.35 * math.exp(-independent / 10)


def _per_class(sizes: Integers) -> int:
    """The largest number of points a class that keeps the whole sample affordable."""
    caps = np.arange(10, int(sizes.max()) + 10, 10)
    return int(caps[np.minimum(sizes, caps[:, None]).sum(1) <= _POINTS].max(initial=10))


def _smoothed_temperature(
    validation: Validation,
    trial: Trial,
    temperature: float,
    firmness: float,
    surroundings: Surroundings,
) -> float:
    """Fitted to held-out pixels' posteriors, averaged with their neighbours' as `classify` does."""
    sample = validation.evidence.sample
    taps = np.exp(-((np.arange(-_RADIUS, _RADIUS + 1) / Calibration.FITTED_SIGMA) ** 2) / 2)
    kernel = np.outer(taps, taps).ravel()
    count = min(
        3000, 2**24 // (len(kernel) * max(len(sample.points), 4 * len(validation.evidence.classes)))
    )
    chosen = lowest(position_hashes(*sample.places[::-1]), np.flatnonzero(validation.held), count)
    patches = surroundings(sample.places[:, chosen], _RADIUS)
    averages = np.empty((len(validation.evidence.classes), len(chosen)))
    for members in by_code(validation.folds[chosen]):
        fitted = validation.fit(trial.recipe, validation.folds[chosen[members[0]]])
        assert fitted, "the recipe was fitted to this fold before"
        for part in np.array_split(members, len(members) // 64 + 1):
            pixels = patches[:, part].astype(np.float64)
            valid = np.isfinite(pixels).all(axis=0)
            scores = fitted.log_densities(pixels[:, valid]) + validation.log_priors(trial.priors)
            chances = np.zeros((len(averages), *valid.shape))
            chances[:, valid] = tempered_posteriors(scores, temperature)
            averages[:, part] = chances @ kernel
    logs, weights = np.log(np.maximum(averages, 1e-300)), validation.evidence.weights[chosen]
    return fit_temperature(logs, sample.codes[chosen], weights, 1, firmness)[0]


def _suspects(validation: Validation, trial: Trial, scores: Floats) -> tuple[Suspect, ...]:
    """Judged twice, the second time without the first's suspects, which mislead about others."""
    areas = np.where(validation.held, whole_areas(validation.evidence), NO_AREA)
    suspects = _outvoted(validation, areas, scores)
    if suspects:
        logs = validation.log_densities(trial.recipe, without=np.isin(areas, list(suspects)))
        if logs is not None:
            suspects = _outvoted(validation, areas, logs + validation.log_priors(trial.priors))
    return tuple(sorted(suspects.values(), key=lambda each: (-each.share, each.place)))


def _outvoted(validation: Validation, areas: Integers, scores: Floats) -> dict[int, Suspect]:
    sample, areas = validation.evidence.sample[validation.held], areas[validation.held]
    decided, suspects = scores.argmax(0), {}
    for members in by_code(areas - NO_AREA):
        votes, first = np.bincount(decided[members]) / len(members), members[0]
        is_outvoted = votes.argmax() != sample.codes[first] and votes.max() >= _OUTVOTED
        if is_outvoted and areas[first] != NO_AREA and len(members) >= 3:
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
