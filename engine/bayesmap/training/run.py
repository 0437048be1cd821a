"""Train a model on labelled scenes, tables or arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from bayesmap.bands import Inputs
from bayesmap.keywords import TrainKeywords, takes_options
from bayesmap.labels.marks import sketches
from bayesmap.model.coverage import SAMPLE_PIXELS, coverage, likelihood
from bayesmap.model.file.config import read_training_config
from bayesmap.model.model import Model
from bayesmap.model.packed import Decider
from bayesmap.options import ReviewOptions, RunOptions, SceneOptions, TrainingOptions
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import SceneSource
from bayesmap.storage.inputs import protects_inputs
from bayesmap.theory.decision import WEIGHTED_RULES, Decision
from bayesmap.theory.spec import ModelSpec
from bayesmap.tiling.threads import thread_count
from bayesmap.training.fit import estimate_from
from bayesmap.training.outline import named_inputs, outline_model
from bayesmap.training.review import check_review, write_review
from bayesmap.training.scenes import LabelledScene
from bayesmap.training.sources import open_sources, pair_up
from bayesmap.training.statistics import TrainingSet
from bayesmap.training.summary import TrainingSummary, summarise
from bayesmap.training.tally import Tally
from bayesmap.types import Integers


@takes_options(TrainingOptions, ReviewOptions, SceneOptions, RunOptions)
def train(
    scene: SceneSource | Sequence[SceneSource] | None = None,
    training: Any = None,
    *,
    scenes: Sequence[Any] | None = None,
    **keywords: Unpack[TrainKeywords],
) -> Model:
    """Estimate a model. Its `notes` say what was skipped, left out, shrunk or chosen.

    `scene` is a raster, a list of band files, a product, an open dataset, a STAC item or an array
    (bands, ...); a table of samples needs none. `training` may list several sets of labels.
    `scenes=[...]` trains on several, with one `training` for all or a list with an item for each.
    """
    return fit_model(scene, training, scenes=scenes, **keywords).model


@takes_options(TrainingOptions, ReviewOptions, SceneOptions, RunOptions)
@protects_inputs
def fit_model(
    scene: SceneSource | Sequence[SceneSource] | None = None,
    training: Any = None,
    *,
    scenes: Sequence[Any] | None = None,
    **keywords: Unpack[TrainKeywords],
) -> TrainingSummary:
    """As `train`, with the settings that were chosen and the report of any tuning.

    `scene`, `training` and `scenes` are those of `train`.
    """
    options, run = TrainingOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
    config = read_training_config(options.config, options.priors)
    notes = list(config.notes if config else ())
    if options.tunes and not options.tune and config and config.rule in WEIGHTED_RULES:
        options = replace(options, tune=False)
        notes.append(f"The model is not tuned: {config.rule} needs each class's own spread.")
    check_review(review := ReviewOptions.from_keywords(keywords), options.tunes)
    pairs, tally = pair_up(scene, scenes, training), Tally()
    with ExitStack() as stack:
        sources = open_sources(pairs, SceneOptions.from_keywords(keywords), options, config, stack)
        for source in sources:
            source.gather(tally, run)
        tally.check()
        if len(sources) > 1 and not config:
            tally.check_joined()
        order, outline = outline_model(tally.labels, config)
        on_scenes = [each for each in sources if isinstance(each, LabelledScene)]
        evidence, all_on_scenes = tally.training_set(order), len(on_scenes) == len(sources)
        estimate = estimate_from(
            evidence,
            outline.choices[: len(order)],
            named_inputs(sources[0].inputs, config),
            options,
            outline.priors if config and config.has_priors else None,
            partial(_surroundings, on_scenes) if all_on_scenes else None,
            all_on_scenes and _covers(evidence, on_scenes),
        )
        trained_on = sketches(source.marks for source in sources)
        spec = replace(estimate.spec, decision=outline.decision, trained_on=trained_on)
        spec = _with_fit(spec, sources[0].inputs, on_scenes, run)
        if review.review and estimate.tuning:
            names = [each.name for each in spec.classes]
            write_review(review.review, review.overwrite, estimate.tuning.suspects, sources, names)
    notes += tally.notes
    if isinstance(options.priors, str) and config and config.has_priors:
        notes.append(f"--priors {options.priors} takes the place of the config's priors.")
    return summarise(spec, estimate, evidence, [source.name for source in sources], notes)


def _covers(evidence: TrainingSet, sources: Sequence[LabelledScene]) -> bool:
    """Whether a fifth or more is labelled in most parts of the scenes, not only in a few."""
    cells, sample = np.zeros((4, 4)), evidence.sample
    for source in sources:
        own, (height, width) = sample.places[0] == source.number, source.scene.grid.shape
        where = sample.places[1, own] * 4 // height, sample.places[2, own] * 4 // width
        np.add.at(cells, where, evidence.weights[own] * cells.size / (height * width))
    return bool(np.quantile(cells, 0.25) >= 0.2 * len({source.scene for source in sources}))


def _surroundings(sources: Sequence[LabelledScene], places: Integers, radius: int) -> np.ndarray:
    shape = len(sources[0].scene.bands), places.shape[1], (2 * radius + 1) ** 2
    patches = np.empty(shape, np.float32)
    for source in sources:
        if (own := places[0] == source.number).any():
            patches[:, own] = source.surroundings(places[1, own], places[2, own], radius)
    return patches


def _with_fit(
    spec: ModelSpec, read: Inputs, sources: Sequence[LabelledScene], run: RunOptions
) -> ModelSpec:
    """With the training scenes' lowest coverage and likelihood, so each passes the fit check."""
    if not sources:
        return spec
    plain = replace(spec, decision=Decision())
    kept = [read.used.index(position) for position in spec.inputs.used]
    shares, likelihoods = [], []
    for scene in dict.fromkeys(source.scene for source in sources):
        used = scene.select(kept)
        if (sample := sample_pixels(used, SAMPLE_PIXELS, thread_count(run))).size:
            decider = Decider(plain, used.bands)
            shares.append(coverage(decider, sample))
            likelihoods.append(likelihood(decider, sample))
    lowest = min(filter(np.isfinite, likelihoods), default=None)
    return replace(spec, coverage=min(shares, default=None), likelihood=lowest)
