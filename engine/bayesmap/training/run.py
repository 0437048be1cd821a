"""Train a model on labelled scenes, tables or arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesmap.bands import Inputs
from bayesmap.model.coverage import SAMPLE_PIXELS, coverage
from bayesmap.model.file.config import read_config
from bayesmap.model.model import Model
from bayesmap.model.packed import Decider
from bayesmap.options import RunOptions, SceneOptions, TrainingOptions, refuse_unknown
from bayesmap.scenes.fill import rechecking_fill
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.theory.decision import Decision
from bayesmap.theory.spec import ModelSpec
from bayesmap.tiling.cpus import thread_count
from bayesmap.training.fit import estimate_from
from bayesmap.training.outline import named_inputs, outline_model
from bayesmap.training.scenes import LabelledScene
from bayesmap.training.sources import open_sources, pair_up
from bayesmap.training.summary import TrainingSummary, summarise
from bayesmap.training.tally import Tally
from bayesmap.types import Integers


def train(scene: Any = None, training: Any = None, **keywords: Any) -> Model:
    """Estimate a model. Its `notes` say what was skipped, left out, shrunk or chosen.

    `scene` is a raster, a list of band files, a product, an xarray object or an array
    (bands, ...); a table of samples needs none. `training` is a file of labels or samples, a
    GeoDataFrame, a DataFrame, or an array of labels. `scenes=[...]` trains on several, with one
    `training` for all or a list of one each. The other keywords are the command's options.
    """
    return fit_model(scene, training, **keywords).model


@rechecking_fill
def fit_model(
    scene: Any = None, training: Any = None, *, scenes: Any = None, **keywords: Any
) -> TrainingSummary:
    """As `train`, with the settings that were chosen and the report of any tuning."""
    refuse_unknown(keywords, SceneOptions, TrainingOptions, RunOptions)
    options, run = TrainingOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
    config = read_config(options.config) if options.config else None
    pairs, tally = pair_up(scene, scenes, training), Tally()
    with ExitStack() as stack:
        sources = open_sources(
            pairs, SceneOptions.from_keywords(keywords), options.field, config, stack
        )
        for source in sources:
            source.gather(tally, run)
        tally.check()
        order, outline = outline_model(tally.labels, config)
        on_scenes = [each for each in sources if isinstance(each, LabelledScene)]
        estimate = estimate_from(
            tally.training_set(order),
            outline.choices[: len(order)],
            named_inputs(sources[0].inputs, config),
            options,
            outline.priors if config and config.has_priors else None,
            partial(_surroundings, on_scenes) if len(on_scenes) == len(sources) else None,
        )
        spec = replace(estimate.spec, decision=outline.decision)
        spec = replace(spec, coverage=_coverage(spec, sources[0].inputs, on_scenes, run))
    notes = [*(config.notes if config else ()), *tally.notes]
    if options.priors and config and config.has_priors:
        notes.append(f"--priors {options.priors} takes the place of the config's priors.")
    return summarise(spec, estimate, [source.name for source in sources], notes)


def _surroundings(sources: Sequence[LabelledScene], places: Integers, radius: int) -> np.ndarray:
    shape = len(sources[0].scene.bands), places.shape[1], (2 * radius + 1) ** 2
    patches = np.empty(shape, np.float32)
    for source in sources:
        if (own := places[0] == source.number).any():
            patches[:, own] = source.surroundings(places[1, own], places[2, own], radius)
    return patches


def _coverage(
    spec: ModelSpec, read: Inputs, sources: Sequence[LabelledScene], run: RunOptions
) -> float | None:
    """The lowest coverage among the training scenes, so that each of them passes the fit check."""
    if not sources:
        return None
    plain = replace(spec, decision=Decision())
    kept = [read.used.index(position) for position in spec.inputs.used]
    shares = []
    for scene in dict.fromkeys(source.scene for source in sources):
        used = scene.select(kept)
        if (sample := sample_pixels(used, SAMPLE_PIXELS, thread_count(run))).size:
            shares.append(coverage(Decider(plain, used.bands), sample))
    return min(shares, default=None)
