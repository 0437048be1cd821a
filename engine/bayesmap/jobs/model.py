"""The model that a job classifies with: loaded, or trained once and kept beside the maps."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from bayesmap.errors import InputError
from bayesmap.jobs.file import NAME, Job, Training, paths_in
from bayesmap.jobs.patterns import find_scenes
from bayesmap.jobs.stamps import option_stamps, options_digest, stamps_digest, stamps_of
from bayesmap.jobs.state import JobState, digest
from bayesmap.model.load import as_model, load_model, save_model
from bayesmap.model.model import Model
from bayesmap.scenes.sources import scene_name
from bayesmap.storage.publish import BusyError


def job_model(job: Job, state: JobState, may_train: bool) -> Model | None:
    """None if no one model serves every scene, or if it is still to be trained and may not be."""
    config = job.keywords.get("config")
    overlay = job.located(job.keywords)["config"] if config and NAME not in config else None
    if job.training:
        model = _trained(job, job.training, state, may_train)
        is_inside = config == job.training.keywords.get("config")
        return model and as_model(model, None if is_inside else overlay)
    if job.model and job.has_one_model:
        return as_model(job.locate(job.model), overlay, job.keywords.get("priors"))
    return None


def _trained(job: Job, training: Training, state: JobState, may_train: bool) -> Model | None:
    scenes = find_scenes(job, training.scenes, ("train", "scenes"))
    if training.scenes and not scenes:
        raise InputError("No scene to train on matches. Check the pattern.", ("train",))
    keywords = [job.located(training.keywords, scene_name(files)) for files in scenes]
    keywords = keywords or [job.located(training.keywords)]
    stamps = [stamp for files in scenes for stamp in stamps_of(files)]
    stamps += [stamp for each in keywords for stamp in option_stamps(paths_in(each))]
    recipe = digest([stamps_digest(stamps, job), options_digest(training.keywords)])
    kept = Path(state.folder, f"model-{recipe}.yaml")
    with contextlib.suppress(InputError):  # there is none yet, or it is damaged
        return load_model(kept)
    if not may_train:
        return None
    model = _train(scenes, keywords, job.run.given())
    with contextlib.suppress(BusyError):  # another run is saving the same model
        save_model(model, kept)
    return model


def _train(
    scenes: list[tuple[str, ...]], keywords: list[dict[str, Any]], run: dict[str, Any]
) -> Model:
    from bayesmap.training.run import train

    if len(scenes) <= 1:
        return train(scenes[0] if scenes else None, **keywords[0], **run)
    areas = [each.get("training") for each in keywords]
    settings: dict[str, Any] = keywords[0] | {
        "training": areas if len(set(areas)) > 1 else areas[0]
    }
    return train(scenes=scenes, **settings, **run)
