"""The job file: which scenes to map, with what, and where to."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Required

from msgspec import Meta

from bayesmap.errors import InputError
from bayesmap.options import (
    ClassifyOptions,
    Options,
    OutputOptions,
    ReviewOptions,
    RunOptions,
    SceneOptions,
    ThresholdOptions,
    TrainingOptions,
    parsed_type,
    record_type,
)
from bayesmap.schema import Text, about, parse
from bayesmap.storage.location import Location
from bayesmap.storage.publish import check_ending
from bayesmap.storage.yaml import Document, as_document, read_yaml

NAME = "{name}"
Listed = tuple[str | tuple[str, ...], ...]
"""Paths or patterns, each giving scenes; and groups of them, each giving one scene's band files."""

_SHARED = (SceneOptions, OutputOptions)
_CLASSIFYING = (ClassifyOptions, TrainingOptions)
_ALL = (*_SHARED, *_CLASSIFYING, ThresholdOptions)
PATH_OPTIONS = frozenset(f.name for group in _ALL for f in fields(group) if f.metadata["path"])
_INHERITED = ("bands", "nodata", "scale", "offset", "resolution", "keep_clouds", "config")
"""What `train:` inherits from the job. A mask or a clip belongs to the scenes being mapped."""
_TUNING: dict[str, Any] = {"tune": None}
"""Spelled out, to tell its digest from that of a job from before tuning was the default."""
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _names(*groups: type[Options]) -> set[str]:
    return {name for group in groups for name in group.names()}


@cache
def job_type(in_python: bool = False) -> Any:
    """The keys of a job and their types. In Python, `config` and `priors` may be dicts."""

    def option_types(*groups: type[Options]) -> dict[str, Any]:
        types = {entry.name: parsed_type(entry) for group in groups for entry in fields(group)}
        if in_python:
            types |= {name: types[name] | dict for name in ("config", "priors") if name in types}
        return types

    band_files = Text | Annotated[list[Text], Meta(min_length=1)]
    scenes = Annotated[
        Text | list[band_files],  # type: ignore[valid-type]
        about("A pattern or a list. A list inside the list is one scene's band files."),
    ]
    train = {"scene": band_files, "scenes": scenes, **option_types(TrainingOptions, SceneOptions)}
    train["review"] = option_types(ReviewOptions)["review"]
    sections = {
        "train": (train, "Train a model first, on one scene or on several."),
        "threshold": (option_types(ThresholdOptions), "Threshold, and do not classify."),
    }
    keys = {
        "scenes": Required[scenes],
        "output": Required[Annotated[Text, about("Where each map goes. {name} is its scene.")]],
        "format": Annotated[int, Meta(ge=1, le=1), about("The version of this layout.")],
        "model": Annotated[Text, about("A model, or another tool's signature file.")],
        "csv": Annotated[Text, about("The table of hectares. Default: <job>.csv beside the maps.")],
        "settle": Annotated[Text, about("How long files must have been unchanged: 90, 10m, 2h.")],
        **option_types(*_ALL, RunOptions),
        "overwrite": Annotated[bool, about("false keeps outdated maps. Default: true.")],
    }
    for name, (types, description) in sections.items():
        keys[name] = Annotated[record_type(f"{name.title()}Section", types), about(description)]
    return record_type("JobFile", keys)


@dataclass(frozen=True)
class Training:
    """The `train:` section."""

    scenes: Listed
    keywords: Mapping[str, Any]
    review: str | None = None
    """Apart from the keywords, since it does not shape the model."""


@dataclass(frozen=True)
class Job:
    """Paths are as written: relative to `folder`, and with `{name}` still in them."""

    folder: Path
    scenes: Listed
    output: str
    csv: str
    model: str | None
    training: Training | None
    thresholds: bool
    keywords: Mapping[str, Any]
    """The options that shape the outputs, where they differ from their defaults."""
    run: RunOptions
    settle: float
    overwrite: bool

    @property
    def output_folder(self) -> Path:
        """The folder that all the maps are under."""
        return Path(self.locate(_fixed_folder(self.output)))

    @property
    def has_one_model(self) -> bool:
        """False if the job thresholds, or has a model or training areas for each scene."""
        return bool(self.training or (self.model and NAME not in self.model))

    def locate(self, path: str, name: str = NAME) -> str:
        """A path of the job as it can be opened, for the scene of this name."""
        path = os.path.expanduser(path).replace(NAME, name)  # noqa: PTH111 (it may be a URL)
        return Location.parse(path or ".").under(self.folder).text

    def located(self, keywords: Mapping[str, Any], name: str = NAME) -> dict[str, Any]:
        """The keywords, with their paths as they are for the scene of this name."""
        return map_paths(lambda path: self.locate(path, name), keywords)


def paths_in(keywords: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each file that the keywords name, to be read or written, with its keyword."""
    return [
        (key, path)
        for key, value in keywords.items()
        for path in (value if isinstance(value, tuple) else [value])
        if key in PATH_OPTIONS and isinstance(path, str)
    ]


def map_paths(change: Callable[[str], str], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, with this change to each file that they name."""
    named = {key: keywords[key] for key, _ in paths_in(keywords)}
    return dict(keywords) | {
        key: change(value) if isinstance(value, str) else tuple(map(change, value))
        for key, value in named.items()
    }


def read_job(source: str | os.PathLike[str] | Mapping[str, Any] | Document) -> tuple[Job, Document]:
    """The job in a file or a dict, and its document, which can give a later error its place.

    A dict is read as a file named `job` in the working folder would be.
    """
    if isinstance(source, Document):
        document = source
    elif isinstance(source, Mapping):
        document = as_document(source, "job")
    elif isinstance(source, str | os.PathLike):
        document = read_yaml(source)
    else:
        raise InputError(f"A job is a file name or a dict, not {type(source).__name__}.")
    with document.located():
        record = parse(document.value, job_type(isinstance(source, Mapping)))
        return _job(record, document.path), document


def _job(record: dict[str, Any], path: Path) -> Job:
    keywords = _keywords(record)
    keywords.pop("overwrite", None)
    default_csv = Path(_fixed_folder(record["output"]), f"{path.stem}.csv")
    for key in ("output", "csv", "model"):
        _check_template(record.get(key, ""), key)
    for key, template in paths_in(keywords):
        _check_template(template, key)
    return Job(
        folder=path.absolute().parent,
        scenes=_listed(record["scenes"]),
        output=record["output"],
        csv=record.get("csv", str(default_csv)),
        model=record.get("model"),
        training=_training(record["train"], keywords) if "train" in record else None,
        thresholds="threshold" in record,
        keywords=keywords,
        run=RunOptions.from_keywords(record),
        settle=_seconds(record.get("settle", "0")),
        overwrite=record.get("overwrite", True),
    )


def _keywords(record: dict[str, Any]) -> dict[str, Any]:
    """The options for each scene. Those that the job's task would ignore are refused."""
    tasks = [key for key in ("model", "train", "threshold", "training") if key in record]
    if len(tasks) != 1:
        found = f"both {tasks[0]} and {tasks[1]}" if tasks else "nothing to map with"
        raise InputError(
            f"The job has {found}. Give one of `model: FILE`, `train: {{scene: FILE, training: "
            "FILE}` and `threshold: {method: iterative}`.",
            tuple(tasks[1:2]),
        )
    groups = (*_SHARED, ThresholdOptions) if "threshold" in record else (*_SHARED, *_CLASSIFYING)
    allowed = _names(*groups)
    if tasks != ["training"]:
        allowed -= set(TrainingOptions.names()) - {"config"}
    if tasks == ["model"] and isinstance(record.get("priors"), dict):
        allowed.add("priors")
    for key in record:
        if key in _names(*_ALL) and key not in allowed:
            is_misplaced = "train" in record and key in TrainingOptions.names()
            remedy = "Move it under `train:`." if is_misplaced else "Leave it out."
            raise InputError(f"'{key}' does not go with `{tasks[0]}:`. {remedy}", (key,))
    section = record.get("threshold", {})
    if repeated := sorted(section.keys() & record.keys()):
        raise InputError(f"'{repeated[0]}' is also under `threshold:`. Keep one.", (repeated[0],))
    given = _given(record, *groups) | _given(section, ThresholdOptions)
    return _TUNING | given if tasks == ["training"] else given


def _given(record: Mapping[str, Any], *groups: type[Options]) -> dict[str, Any]:
    """The record's options of these groups, where they differ from their defaults."""
    chosen = [group.from_keywords(record).given() for group in groups]
    return {name: value for each in chosen for name, value in each.items()}


def _training(section: dict[str, Any], keywords: Mapping[str, Any]) -> Training:
    if "scene" in section and "scenes" in section:
        raise InputError("Give either scene or scenes.", ("train", "scenes"))
    inherited = {key: keywords[key] for key in _INHERITED if key in keywords}
    given = _given(inherited | section, TrainingOptions, SceneOptions)
    if not given.keys() & {"training", "config"}:
        raise InputError("'training' is missing. Give the labelled areas or samples.", ("train",))
    for key, path in paths_in(given):
        _check_template(path, key)
        if NAME in path and key != "training" and "scenes" in section:
            raise InputError(f"Training scenes share one {key}. Leave out {NAME}.", ("train", key))
    scenes = _listed([section["scene"]] if "scene" in section else section.get("scenes", []))
    return Training(scenes, _TUNING | given, section.get("review"))


def _listed(scenes: str | list[Any]) -> Listed:
    items = [scenes] if isinstance(scenes, str) else scenes
    return tuple(item if isinstance(item, str) else tuple(item) for item in items)


def _check_template(path: str, key: str) -> None:
    if key in ("output", "csv", "preview") and Location(path).is_remote:
        raise InputError("Outputs go to a local or shared file system. Give a path.", (key,))
    if key == "csv" and NAME in path:
        raise InputError("One table holds every scene. Leave out {name}.", (key,))
    if key == "csv" and path:
        check_ending(path, "table", (key,))
    if unknown := re.search(r"\{ ?\w* ?\}", path.replace(NAME, "")):
        raise InputError(f"There is no placeholder {unknown[0]}. The only one is {NAME}.", (key,))
    if key == "output" and path.endswith(("/", os.sep)):
        raise InputError(f'Give each map a file name, such as "{path}{NAME}.tif".', (key,))


def _fixed_folder(template: str) -> str:
    return os.path.dirname(template.partition(NAME)[0])  # noqa: PTH120 (Path drops a last slash)


def _seconds(text: str) -> float:
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", text.lower())
    if not parts or parts[2] not in _SECONDS:
        message = f"settle cannot be '{text}'. Give seconds, or a time such as 90s, 10m or 2h."
        raise InputError(message, ("settle",))
    return float(parts[1]) * _SECONDS[parts[2]]
