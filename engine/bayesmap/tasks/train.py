"""Train a model on labelled scenes, tables or arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesmap.arrays.display import Displayed
from bayesmap.arrays.model import Model
from bayesmap.errors import InputError
from bayesmap.files.config import Config, read_config
from bayesmap.files.labels import Label
from bayesmap.options import RunOptions, SceneOptions, TrainingOptions, refuse_unknown
from bayesmap.tasks.gathering import LabelledScene
from bayesmap.tasks.tally import Tally
from bayesmap.tasks.training_sources import Source, open_sources, pair_up
from bayesmap.theory.bands import Band, Inputs
from bayesmap.theory.decision import Decision
from bayesmap.theory.estimation import Estimate, estimate_from
from bayesmap.theory.evidence import Indices
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec, Signature, fill_ids
from bayesmap.theory.tuning import Suspect
from bayesmap.tiling.cpus import thread_count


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


def train(scene: Any = None, training: Any = None, **keywords: Any) -> Model:
    """Estimate a model. Its `notes` say what was skipped, left out, shrunk or chosen.

    `scene` is a raster, a list of band files, a product, or an array (bands, ...); a table of
    samples needs none. `training` is a file of polygons, points, labels or samples, a
    GeoDataFrame, a DataFrame, or an array of labels. `scenes=[...]` trains on several, with one
    `training` for all or a list of one each. The other keywords are the command's options.
    """
    return fit_model(scene, training, **keywords).model


def fit_model(
    scene: Any = None, training: Any = None, *, scenes: Any = None, **keywords: Any
) -> TrainingSummary:
    """As `train`, with the settings that were chosen and the report of any tuning."""
    refuse_unknown(keywords, SceneOptions, TrainingOptions, RunOptions)
    options, run = TrainingOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
    config = read_config(options.config) if options.config else None
    pairs, tally = pair_up(scene, scenes, training), Tally()
    with ExitStack() as stack:
        sources = open_sources(pairs, SceneOptions.from_keywords(keywords), options, config, stack)
        for source in sources:
            source.gather(tally, run)
        tally.check()
        order, outline = _outline(tally.labels, config)
        on_scenes = [each for each in sources if isinstance(each, LabelledScene)]
        estimate = estimate_from(
            tally.evidence(order),
            outline.choices[: len(order)],
            _named(sources[0].inputs, config),
            options,
            outline.priors if config and config.has_priors else None,
            partial(_surroundings, on_scenes) if len(on_scenes) == len(sources) else None,
        )
        spec = replace(estimate.spec, decision=outline.decision)
        spec = replace(spec, coverage=_coverage(spec, sources[0].inputs, on_scenes, run))
    report = _report(estimate, sources)
    notes = [*(config.notes if config else ()), *tally.notes, *estimate.notes]
    if options.priors and config and config.has_priors:
        notes.append(f"--priors {options.priors} takes the place of the config's priors.")
    if report:
        notes.append(
            f"Tuning chose {_settings(estimate, report)}; held-out accuracy {report.accuracy:.1%}."
        )
        notes += map(str, report.mislabelled[:20])
    shape, features = estimate.recipe.shape, estimate.recipe.features
    model = Model(spec, dict.fromkeys(notes))
    return TrainingSummary(model, shape.form, shape.shrinkage, shape.ridge, features, report)


def _outline(labels: Sequence[Label], config: Config | None) -> tuple[list[int], ModelSpec]:
    """The order of the classes, and a model with all but their statistics.

    A fault in the config is thus refused before the estimation, which may be long.
    """
    entries = [config.find(label.name, label.id) if config else None for label in labels]
    ranks = (
        {id(entry): rank for rank, entry in enumerate(config.classes)}
        if config and all(entries)
        else {}
    )
    order = sorted(
        range(len(labels)),
        key=lambda at: (
            ranks.get(id(entries[at]), 0),
            labels[at].id or 0,
            str(labels[at]).casefold(),
        ),
    )
    given = [
        entry.id if (entry := entries[at]) and entry.id is not None else labels[at].id
        for at in order
    ]
    owners: dict[int | None, int] = {}
    for at, code in zip(order, given, strict=True):
        if code is not None and owners.setdefault(code, at) != at:
            raise InputError(
                f"'{labels[owners[code]]}' and '{labels[at]}' both have id {code}. Give each class "
                "its own id, in the labels or in a --config."
            )
    unit = (Component(1, Gaussian(0, 1)),)
    classes = (
        Signature(code, labels[at].name or str(code), unit)
        for at, code in zip(order, fill_ids(given, _reserved_ids(config)), strict=True)
    )
    outline = ModelSpec(tuple(classes), Inputs.from_bands([Band()]))
    return order, config.apply(outline) if config else outline


def _reserved_ids(config: Config | None) -> list[int]:
    """Those that the config gives to actions and rejections."""
    decision = (config and config.decision) or {}
    extras = [*decision.get("actions", ()), *decision.get("reject", {}).values()]
    return [each["id"] for each in extras if isinstance(each, dict) and "id" in each]


def _named(inputs: Inputs, config: Config | None) -> Inputs:
    """A config may name the bands of a scene that does not."""
    if not (config and config.bands) or any(band.name for band in inputs.bands):
        return inputs
    positions = inputs.used if len(config.bands) == len(inputs.used) else range(len(inputs.bands))
    if len(config.bands) != len(positions):
        with config.located():
            message = (
                f"There are {len(config.bands)} bands here but {len(inputs.used)} to train on."
            )
            raise InputError(f"{message} List them all, or none.", ("bands",))
    bands = list(inputs.bands)
    for at, named in zip(positions, config.bands, strict=True):
        bands[at] = replace(bands[at], name=named.name, common_name=named.common_name)
    return replace(inputs, bands=tuple(bands))


def _surroundings(sources: Sequence[LabelledScene], places: Indices, radius: int) -> np.ndarray:
    shape = len(sources[0].scene.bands), places.shape[1], (2 * radius + 1) ** 2
    patches = np.empty(shape, np.float32)
    for source in sources:
        if (own := places[0] == source.number).any():
            patches[:, own] = source.surroundings(places[1, own], places[2, own], radius)
    return patches


def _coverage(
    spec: ModelSpec, read: Inputs, sources: Sequence[LabelledScene], run: RunOptions
) -> float | None:
    """The least over the scenes that gave pixels, so that each of them passes the fit check."""
    if not sources:
        return None
    from bayesmap.arrays.decider import Decider
    from bayesmap.tasks.fit import SAMPLE_PIXELS, coverage

    plain = replace(spec, decision=Decision())
    kept = [read.used.index(position) for position in spec.inputs.used]
    shares = []
    for scene in dict.fromkeys(source.scene for source in sources):
        used = scene.select(kept)
        if (sample := used.sample(SAMPLE_PIXELS, thread_count(run))).size:
            shares.append(coverage(Decider(plain, used.bands), sample))
    return min(shares, default=None)


def _report(estimate: Estimate, sources: Sequence[Source]) -> TuningReport | None:
    if (tuning := estimate.tuning) is None:
        return None
    names = [each.name for each in estimate.spec.classes]

    def described(suspect: Suspect) -> SuspectArea:
        number, row, column = suspect.place
        feature = suspect.area + 1 if suspect.area >= 0 else None
        classes = names[suspect.labelled], names[suspect.looks_like]
        return SuspectArea(sources[number].name, feature, row, column, *classes, suspect.share)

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


def _settings(estimate: Estimate, report: TuningReport) -> str:
    recipe, shape = estimate.recipe, estimate.recipe.shape
    parts = [
        f"{shape.form} covariance",
        shape.shrinkage and f"shrinkage {shape.shrinkage:g}",
        shape.ridge and f"ridge {shape.ridge:g}",
        recipe.components > 1 and f"up to {recipe.components} components a class",
        recipe.features and f"features {recipe.features}",
        f"{report.priors} priors",
    ]
    return ", ".join(str(part) for part in parts if part)
