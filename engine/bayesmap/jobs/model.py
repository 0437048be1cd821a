"""The model that a job classifies with: loaded, or trained once and kept beside the maps."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesmap.errors import BayesmapError, InputError
from bayesmap.jobs.file import NAME, Job, Training, paths_in
from bayesmap.jobs.patterns import find_scenes
from bayesmap.jobs.stamps import (
    Stamp,
    as_before_default_tuning,
    as_in_format_1,
    option_stamps,
    options_digest,
    stamps_digest,
    stamps_of,
)
from bayesmap.jobs.state import JobState, digest
from bayesmap.model.load import as_model, load_model, model_hash, save_model
from bayesmap.model.model import Model
from bayesmap.scenes.sources import scene_name
from bayesmap.storage.publish import BusyError, publish_text


def job_model(job: Job, state: JobState, may_train: bool) -> Model | None:
    """None if no one model serves every scene, or if it is still to be trained and may not be."""
    if job.training:
        model = _trained(job, job.training, state, may_train)
        return model and as_model(model, _overlay(job))
    if job.model and job.has_one_model:
        return as_model(job.locate(job.model), _overlay(job), job.keywords.get("priors"))
    return None


def _overlay(job: Job) -> Any:
    """The config to lay over the model, unless it was trained with it or each scene has its own."""
    config = job.keywords.get("config")
    is_inside = job.training and config == job.training.keywords.get("config")
    is_shared = config and NAME not in config
    return job.located(job.keywords)["config"] if is_shared and not is_inside else None


def training_inputs(
    job: Job, training: Training
) -> tuple[list[tuple[str, ...]], list[dict[str, Any]], list[Stamp]]:
    """The scenes to train on, the options for each, and the state of all their files."""
    scenes = find_scenes(job, training.scenes, ("train", "scenes"))
    if training.scenes and not scenes:
        raise InputError("No scene to train on matches. Check the pattern.", ("train",))
    keywords = [job.located(training.keywords, scene_name(files)) for files in scenes]
    keywords = keywords or [job.located(training.keywords)]
    stamps = [stamp for files in scenes for stamp in stamps_of(files)]
    stamps += [stamp for each in keywords for stamp in option_stamps(paths_in(each))]
    return scenes, keywords, stamps


def _trained(job: Job, training: Training, state: JobState, may_train: bool) -> Model | None:
    scenes, keywords, stamps = training_inputs(job, training)
    before = as_before_default_tuning(training.keywords)

    def path_for(stamps: list[Stamp], options: Mapping[str, Any] = before) -> Path:
        recipe = digest([stamps_digest(stamps, job), options_digest(options)])
        return Path(state.folder, f"model-{recipe}.yaml")

    kept = path_for(stamps, training.keywords)
    earlier = path_for(as_in_format_1(stamps, sys.maxsize))
    with contextlib.suppress(OSError):
        is_current = path_for(as_in_format_1(stamps, earlier.stat().st_mtime_ns)) == earlier
        is_format_1 = is_current and not _hash_file(earlier).exists()
        if is_format_1 and (model := _load_if_whole(earlier, job, state)):
            return model
    for path in (kept, path_for(stamps)):
        if _hash_file(path).exists() and (model := _load_if_whole(path, job, state)):
            return model
    if not may_train:
        return None
    review = {"review": job.locate(training.review), "overwrite": True} if training.review else {}
    model = _train(scenes, keywords, job.run.given() | review)
    with contextlib.suppress(BusyError):  # another run is saving the same model
        publish_text(_hash_file(kept), model_hash(model))
        save_model(model, kept)
    return model


def _hash_file(kept: Path) -> Path:
    return kept.with_suffix(".hash")


def _load_if_whole(kept: Path, job: Job, state: JobState) -> Model | None:
    """A kept model, if its hash is the one beside it, or else that in the record of a map."""
    with contextlib.suppress(BayesmapError, OSError):
        model = load_model(kept)
        if _hash_file(kept).exists():
            return model if _hash_file(kept).read_bytes() == model_hash(model).encode() else None
        used = model_hash(as_model(model, _overlay(job)))
        if any(record.recipe.get("model") == used for record in state.records()):
            return model
    return None


def _train(
    scenes: list[tuple[str, ...]], keywords: list[dict[str, Any]], run: dict[str, Any]
) -> Model:
    from bayesmap.training.run import train

    if not scenes:
        return train(**keywords[0], **run)
    settings: dict[str, Any] = keywords[0] | {
        "training": [each.get("training") for each in keywords]
    }
    return train(scenes=scenes, **settings, **run)
