"""Whether the labels' own shares may serve as priors."""

from __future__ import annotations

import numpy as np

from bayesmap.training.statistics import NO_AREA, TrainingSet
from bayesmap.training.tuning.folds import area_ids
from bayesmap.training.tuning.validation import Trial, Validation

_LOST_F1 = 0.35
_LEAST_AREA = 4
"""Pixels. Smaller areas are more like sampled points than drawn ones."""


def are_drawn(training: TrainingSet) -> bool:
    """Whether most labels lie in areas of one class, whose sizes show only what the user drew."""
    areas, codes = area_ids(training), training.sample.codes
    if (inside := areas != NO_AREA).mean() < 0.5:
        return False
    count = len(np.unique(areas[inside]))
    is_pure = np.unique([areas[inside], codes[inside]], axis=1).shape[1] == count
    return is_pure and bool(training.weights[inside].sum() >= _LEAST_AREA * count)


def loses_a_class(validation: Validation, before: Trial, after: Trial) -> bool:
    """Whether some class's held-out F1 score falls far."""

    def scores(trial: Trial) -> np.ndarray:
        decided, truth, weights = trial.scores.argmax(0), validation.truth, validation.weights
        hits = np.bincount(truth, weights * (decided == truth), len(trial.scores))
        sizes = sum(np.bincount(each, weights, len(hits)) for each in (truth, decided))
        # A few more points in each class, so that one or two cannot decide.
        return 2 * hits / (sizes + 10)

    return bool((scores(before) - scores(after)).max() >= _LOST_F1)
