"""Whether the labels' own shares may serve as priors."""

from __future__ import annotations

import numpy as np

from bayesmap.training.tuning.validation import Trial, Validation

_LOST_RECALL, _LOST_F1 = 0.15, 0.35
"""The falls in a class's held-out scores by which it counts as lost."""
_COVERS_THE_SCENE = 0.25


def favours_training_priors(
    validation: Validation, equal: Trial, training: Trial, labelled_share: float | None
) -> bool:
    """`labelled_share` is the part of the scenes that drawn areas cover; None for rows and points.

    Labels that cover much of a scene show its true shares. Those of a few areas show only what the
    user drew, so each class must keep its recall. Rows and points may be either.
    """
    if labelled_share is not None and labelled_share >= _COVERS_THE_SCENE:
        return True
    is_drawn = labelled_share is not None
    if is_drawn and training.brier_score >= equal.brier_score:
        return False

    def merits(trial: Trial) -> np.ndarray:
        decided, truth, weights = trial.scores.argmax(0), validation.truth, validation.weights
        hits, sizes, claims = (
            np.bincount(codes, each, len(trial.scores))
            for codes, each in (
                (truth, weights * (decided == truth)),
                (truth, weights),
                (decided, weights),
            )
        )
        wholes = sizes if is_drawn else (sizes + claims) / 2
        # A few more points in each class, so that one or two cannot decide.
        return hits / (wholes + 5)

    return bool((merits(equal) - merits(training)).max() < (_LOST_RECALL if is_drawn else _LOST_F1))
