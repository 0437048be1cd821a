"""What training reports: the settings that it resolved, and what tuning found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bayesmap.model.model import Model
from bayesmap.report.display import Displayed
from bayesmap.theory.spec import ModelSpec
from bayesmap.training.fit import Fit
from bayesmap.training.statistics import NO_AREA, TrainingSet, by_code
from bayesmap.training.tuning.folds import area_ids
from bayesmap.training.tuning.run import Suspect

_MOST_NOTED = 20


@dataclass(frozen=True)
class SuspectArea:
    """A training area that the other areas say belongs to another class."""

    source: str
    feature: int | None
    """Its place in the file, from 1; None for a region of a label raster."""
    row: int
    column: int
    labelled: str
    looks_like: str
    share: float
    """Of its pixels, those that go to `looks_like` when it is held out."""

    def __str__(self) -> str:
        what = "The region" if self.feature is None else f"Feature {self.feature}"
        return (
            f"{what} of {self.source} (row {self.row}, column {self.column}) may be mislabelled: "
            f"it says '{self.labelled}', but {self.share:.0%} of it looks like '{self.looks_like}'."
        )


@dataclass(frozen=True)
class TuningReport:
    """What cross-validation found, on whole areas and blocks that were held out."""

    accuracy: float
    calibration_error: float
    class_accuracies: dict[str, float | None]
    priors: str
    temperature: float
    smoothed_temperature: float
    trials: int
    mislabelled: tuple[SuspectArea, ...]


@dataclass(frozen=True)
class TrainingSummary(Displayed):
    model: Model
    covariance: str
    shrinkage: float
    ridge: float
    features: str | None
    tuning: TuningReport | None

    @property
    def notes(self) -> tuple[str, ...]:
        return self.model.notes

    def to_dict(self) -> dict[str, Any]:
        names = ("covariance", "shrinkage", "ridge", "features")
        tuning = self.tuning and asdict(self.tuning)
        if tuning:
            tuning["mislabelled"] = list(tuning["mislabelled"])
        return (
            self.model.to_dict()
            | {name: getattr(self, name) for name in names}
            | {"tuning": tuning}
        )


def summarise(
    spec: ModelSpec,
    estimate: Fit,
    evidence: TrainingSet,
    source_names: Sequence[str],
    notes: Sequence[str],
) -> TrainingSummary:
    report, notes = _report(estimate, source_names), [*notes, *estimate.notes]
    if report:
        settings = _settings(estimate, report)
        notes.append(f"Tuning chose {settings}; held-out accuracy {report.accuracy:.1%}.")
        notes += map(str, report.mislabelled[:_MOST_NOTED])
    if lone := _in_one_area(evidence):
        flaw = "The held-out figures are too good" if report else "The spread may be too narrow"
        notes.append(
            f"{flaw} for a class that has one training area: "
            f"{', '.join(spec.classes[at].name for at in lone)}. Draw several, far apart."
        )
        spec = replace(spec, held_out_error=None)
    shape, features = estimate.recipe.covariance, estimate.recipe.features
    model = Model(spec, dict.fromkeys(notes))
    return TrainingSummary(model, shape.form, shape.shrinkage, shape.ridge, features, report)


def _in_one_area(training: TrainingSet) -> tuple[int, ...]:
    """The classes whose pixels all lie in one polygon, or in one region of a label raster."""
    areas = area_ids(training)
    classes = enumerate(areas[members] for members in by_code(training.sample.codes))
    return tuple(code for code, own in classes if own[0] != NO_AREA and not np.ptp(own))


def _report(estimate: Fit, source_names: Sequence[str]) -> TuningReport | None:
    if (tuning := estimate.tuning) is None:
        return None
    names = [each.name for each in estimate.spec.classes]

    def described(suspect: Suspect) -> SuspectArea:
        number, row, column = suspect.place
        feature = suspect.area + 1 if suspect.area >= 0 else None
        classes = names[suspect.labelled], names[suspect.looks_like]
        return SuspectArea(source_names[number], feature, row, column, *classes, suspect.share)

    return TuningReport(
        tuning.accuracy,
        tuning.calibration_error,
        dict(zip(names, tuning.class_accuracies, strict=True)),
        tuning.priors,
        tuning.calibration.temperature,
        tuning.calibration.smoothed_temperature,
        tuning.trials,
        tuple(map(described, tuning.suspects)),
    )


def _settings(estimate: Fit, report: TuningReport) -> str:
    recipe, shape = estimate.recipe, estimate.recipe.covariance
    parts = [
        f"{shape.form} covariance",
        shape.shrinkage and f"shrinkage {shape.shrinkage:g}",
        shape.ridge and f"ridge {shape.ridge:g}",
        recipe.components > 1 and f"up to {recipe.components} components a class",
        recipe.features and f"features {recipe.features}",
        f"{report.priors} priors",
    ]
    return ", ".join(str(part) for part in parts if part)
