"""A scene and a model in, a class map out."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from rasterio.windows import Window

from bayesmap.classification.classifier import SmoothingClassifier, WindowClassifier
from bayesmap.classification.priors import adapt_to_scene, check_combination, open_prior_map
from bayesmap.devices import require_device
from bayesmap.errors import InputError
from bayesmap.keywords import ClassifyKeywords, takes_options
from bayesmap.legend import TRAINING_TAG, Legend
from bayesmap.maps.destination import Destination
from bayesmap.maps.legend import layer_path
from bayesmap.maps.write import ClassArea, MapTile, Unmapped, WindowLimits, write_map
from bayesmap.model.file.config import read_training_config
from bayesmap.model.fit_check import Fit, check_fit
from bayesmap.model.load import as_model, model_hash
from bayesmap.model.model import Model
from bayesmap.options import (
    LAYERS,
    ClassifyOptions,
    OutputOptions,
    RunOptions,
    SceneOptions,
    TrainingOptions,
)
from bayesmap.report.display import Displayed
from bayesmap.scenes.arrays import in_image_order
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.scene import SceneSource
from bayesmap.scenes.stack import Stack
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.location import PathLike, is_path
from bayesmap.tiling.threads import thread_count


@dataclass(frozen=True)
class ClassifySummary(Displayed):
    """What was mapped."""

    output: str | None
    seconds: float
    pixels: int
    """All the pixels of the map, nodata included."""
    nodata: int
    """How many of them are nodata."""
    coverage: float
    classes: tuple[ClassArea, ...]
    """The classes, then any actions and rejections."""
    unmapped: Unmapped | None
    """Of the clip, if there is one."""
    layers: dict[str, str]
    preview: str | None
    priors: dict[str, float] | None
    """By class, as used; None under a prior map."""
    band_offsets: tuple[float, ...] | None
    """What `adapt_bands` added to each of the model's bands; None if they were left alone."""
    notes: tuple[str, ...]


@takes_options(ClassifyOptions, TrainingOptions, SceneOptions, OutputOptions, RunOptions)
@protects_inputs
def classify(
    scene: SceneSource,
    model: Model | PathLike | None = None,
    output: PathLike | None = None,
    **keywords: Unpack[ClassifyKeywords],
) -> ClassifySummary:
    """Classify a scene with a model, or with one trained on it from `training=`.

    The scene may be a raster, a list of band files, a product, an open rasterio dataset, a
    `pystac.Item`, or a numpy, Dask or xarray object. With no `output` the classes are only counted.
    """
    started = time.perf_counter()
    options = ClassifyOptions.from_keywords(keywords)
    writing = OutputOptions.from_keywords(keywords)
    run = RunOptions.from_keywords(keywords)
    if options.layer and output is None:
        raise InputError("Layers are written beside the map. Give an output.", ("layer",))
    # A map of bytes stands in for the real one, so that bad options are refused before training.
    layers = {name: (name,) for name in options.layer}
    Destination(output, Legend((), 0, np.dtype(np.uint8)), writing, layers=layers).check()
    if not run.scheduler:
        require_device(run.device)
    chosen = _chosen_model(scene, model, options, keywords)
    check_combination(chosen.spec.decision.rule, options)
    with contextlib.ExitStack() as files:
        reading, threads = SceneOptions.from_keywords(keywords), thread_count(run)
        opened = files.enter_context(
            open_scene(scene, reading, chosen.spec.inputs, threads=threads)
        )
        notes = [*chosen.notes, *opened.notes]
        prior_map = None
        if options.prior_map is not None:
            opening = open_prior_map(
                in_image_order(options.prior_map, scene), opened.grid, chosen.spec
            )
            prior_map = files.enter_context(opening)
            notes += prior_map.raster.notes
        destination = _destination(output, chosen, options, writing)
        destination.check()
        decider, covered, offsets = _fitted_decider(opened, chosen, options, run, notes)
        label, limits = _labeller(
            WindowClassifier(opened, decider, options.layer, prior_map), options
        )
        classes = write_map(opened, label, destination, run, None, "Classifying", limits)
    if unmapped := Unmapped.of(opened.clip_pixels, classes):
        notes += unmapped.notes
    pixels = opened.grid.height * opened.grid.width
    return ClassifySummary(
        output=None if output is None else os.fspath(output),
        seconds=time.perf_counter() - started,
        pixels=pixels,
        nodata=pixels - sum(area.pixels for area in classes),
        coverage=covered,
        classes=classes,
        unmapped=unmapped,
        layers={name: str(layer_path(output or "", name)) for name in options.layer},
        preview=writing.preview,
        priors=None if prior_map else {each.name: each.prior for each in decider.spec.classes},
        band_offsets=offsets,
        notes=tuple(dict.fromkeys([*notes, *_stale_layer_notes(output, options)])),
    )


def _chosen_model(
    scene: SceneSource,
    model: Model | PathLike | None,
    options: ClassifyOptions,
    keywords: Mapping[str, Any],
) -> Model:
    training = TrainingOptions.from_keywords(keywords)
    if model is not None:
        priors = training.priors if isinstance(training.priors, Mapping) else None
        overlays = ("config",) if priors is None else ("config", "priors")
        if unused := [name for name in training.given() if name not in overlays]:
            flag = unused[0].replace("_", "-")
            message = f"--{flag} is for training, and --model is trained already. Give one."
            raise InputError(message, (unused[0],))
        return as_model(model, training.config, priors)
    if training.training is None and training.config is None:
        raise InputError("Give a model with --model, or labelled areas with --training.")
    config = read_training_config(training.config, None)
    check_combination(config.rule if config else None, options)
    from bayesmap.training.run import train

    names = {*TrainingOptions.names(), *SceneOptions.names(), *RunOptions.names()}
    given = {name: value for name, value in keywords.items() if name in names}
    is_stack = isinstance(scene, list | tuple) and all(map(is_path, scene))
    # Beside as many files of labels, a plain list of files would be several scenes.
    return train(scenes=[scene], **given) if is_stack else train(scene, **given)


def _destination(
    output: PathLike | None, model: Model, options: ClassifyOptions, writing: OutputOptions
) -> Destination:
    spec = model.spec
    tags = {"BAYESMAP_MODEL": model_hash(model)}
    if spec.trained_on:
        tags[TRAINING_TAG] = " ".join(spec.trained_on)
    class_names = tuple(each.name for each in spec.classes)
    layers = {name: class_names if name == "posteriors" else (name,) for name in options.layer}
    return Destination(output, spec.legend, writing, tags, layers)


def _fitted_decider(
    scene: Stack, model: Model, options: ClassifyOptions, run: RunOptions, notes: list[str]
) -> Fit:
    """The model packed for the scene, if it fits it, and adapted as asked. Adds to the notes."""
    decider, threads = model.decider(scene.bands), thread_count(run)
    fit, remarks = check_fit(decider, scene, threads, options.allow_misfit, options.adapt_bands)
    decider = fit.decider
    notes += remarks
    if options.adapt_priors:
        decider = adapt_to_scene(decider, scene, threads)
        shares = ", ".join(f"{each.name} {each.prior:.3g}" for each in decider.spec.classes[:20])
        notes.append(f"The priors were adapted to the scene: {shares}.")
    if run.device != "cpu":
        adapted = Model(decider.spec) if options.adapt_priors else model
        decider = adapted.decider(tuple(decider.bands or ()), run.device)
    return fit._replace(decider=decider)


def _labeller(
    classifier: WindowClassifier, options: ClassifyOptions
) -> tuple[Callable[[Window], MapTile], WindowLimits]:
    """The work for each window."""
    scene, classes = classifier.scene, len(classifier.decider.spec.classes)
    scratch = 16 * classes if classifier.prior_map else 0
    if not options.smooth:
        return classifier, WindowLimits(scratch)
    smoothed = SmoothingClassifier(classifier, options.smooth)
    scratch += 8 * classes + len(scene.bands) * scene.dtype.itemsize
    return smoothed, WindowLimits(scratch, smoothed.least_rows, is_shifted=True)


def _stale_layer_notes(output: PathLike | None, options: ClassifyOptions) -> list[str]:
    others = [layer_path(output, name) for name in LAYERS if output and name not in options.layer]
    return [
        f"{path} is from an earlier run, and may not match the new map."
        for path in others
        if os.path.lexists(path)
    ]
