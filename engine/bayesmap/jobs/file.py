"""The job file: which scenes to map, with what, and where to."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any

from bayesmap.errors import InputError
from bayesmap.options import (
    ClassifyOptions,
    Options,
    OutputOptions,
    RunOptions,
    SceneOptions,
    ThresholdOptions,
    TrainingOptions,
)
from bayesmap.storage.location import Location
from bayesmap.storage.schema import Anything, Either, Flag, ListOf, Record, Shape, Text, Whole
from bayesmap.storage.yaml import Document, Key, read_yaml

NAME = "{name}"
Listed = tuple[str | tuple[str, ...], ...]
"""Paths or patterns, each giving scenes; and groups of them, each giving one scene's band files."""

_SHARED = (SceneOptions, OutputOptions)
_CLASSIFYING = (ClassifyOptions, TrainingOptions)
_ALL = (*_SHARED, *_CLASSIFYING, ThresholdOptions)
PATH_OPTIONS = frozenset(f.name for group in _ALL for f in fields(group) if f.metadata["path"])
_OF_THE_SENSOR = ("bands", "nodata", "scale", "offset", "resolution", "keep_clouds", "config")
"""What `train:` inherits from the job. A mask or a clip belongs to the scenes being mapped."""
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _option_shapes(*groups: type[Options]) -> dict[str, Shape]:
    return {entry.name: _option_shape(entry) for group in groups for entry in fields(group)}


def _option_shape(entry: Field[Any]) -> Shape:
    about = entry.metadata["help"]
    if entry.default is False:
        return Flag(about)
    types = ["string", "number", "array"] + ["object"] * (entry.name == "co")
    return Anything({"type": types}, about)


_BAND_FILES = Either(Text(), ListOf(Text()))
_SCENES = Either(
    Text(),
    ListOf(_BAND_FILES, least=0),
    about="A pattern or a list. A list inside the list is one scene's band files.",
)
_TRAIN = Record(
    {"scene": _BAND_FILES, "scenes": _SCENES, **_option_shapes(TrainingOptions, SceneOptions)},
    "Train a model first, on one scene or on several.",
)
LAYOUT = Record(
    {
        "format": Whole("The version of this layout.", 1, 1),
        "model": Text("A model, or another tool's signature file."),
        "train": _TRAIN,
        "threshold": Record(_option_shapes(ThresholdOptions), "Threshold, and do not classify."),
        "scenes": _SCENES,
        "output": Text("Where each map goes. {name} is the scene's name."),
        "csv": Text("The table of hectares. Default: <job>.csv in the output folder."),
        "settle": Text("How long a scene's files must have been unchanged: 90, 10m, 2h."),
        **_option_shapes(*_ALL, RunOptions),
        "overwrite": Flag("false keeps maps that are out of date. Default: true."),
    },
    required=("scenes", "output"),
    synonyms={"scene": "scenes", "layers": "layer", "outputs": "output"},
)


@dataclass(frozen=True)
class Training:
    """The `train:` section."""

    scenes: Listed
    keywords: Mapping[str, Any]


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
        """Unless it thresholds, or has a model or training areas for each scene."""
        return bool(self.training or (self.model and NAME not in self.model))

    def locate(self, path: str, name: str = NAME) -> str:
        """A path of the job's as it is for the scene of this name, from any working folder."""
        path = os.path.expanduser(path).replace(NAME, name)  # noqa: PTH111 (it may be a URL)
        return Location.parse(path or ".").under(self.folder).text

    def located(self, keywords: Mapping[str, Any], name: str = NAME) -> dict[str, Any]:
        """The keywords, with their paths as they are for the scene of this name."""
        paths = {key: self.locate(path, name) for key, path in paths_in(keywords).items()}
        return {**keywords, **paths}


def paths_in(keywords: Mapping[str, Any]) -> dict[str, str]:
    return {k: v for k, v in keywords.items() if k in PATH_OPTIONS and isinstance(v, str)}


def read_job(path: str | os.PathLike[str]) -> tuple[Job, Document]:
    """The job, and its document, which can give a later error its line."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A job is a file name, not {type(path).__name__}.")
    document = read_yaml(path)
    with document.located():
        return _job(LAYOUT.read(document.value), Path(path)), document


def _job(record: dict[str, Any], path: Path) -> Job:
    keywords = _keywords(record)
    keywords.pop("overwrite", None)
    default_csv = Path(_fixed_folder(record["output"]), f"{path.stem}.csv")
    for key in ("output", "csv", "model", *paths_in(keywords)):
        _check_template((record | keywords).get(key, ""), key)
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
    tasks = [key for key in ("model", "train", "threshold", "training") if key in record]
    if len(tasks) != 1:
        found = f"both {tasks[0]} and {tasks[1]}" if tasks else "nothing to map with"
        raise InputError(
            f"The job has {found}. Give one of `model: FILE`, `train: {{scene: FILE, training: "
            "FILE}` and `threshold: {method: iterative}`.",
            tuple(tasks[1:2]),
        )
    groups = (*_SHARED, ThresholdOptions) if "threshold" in record else (*_SHARED, *_CLASSIFYING)
    allowed = set(_option_shapes(*groups))
    if tasks != ["training"]:
        allowed -= set(TrainingOptions.names()) - {"config"}
    for key in record:
        if key in _option_shapes(*_ALL) and key not in allowed:
            place = "Move it under `train:`." if key in _TRAIN.fields and "train" in record else ""
            message = f"'{key}' does not go with `{tasks[0]}:`. {place or 'Leave it out.'}"
            raise InputError(message, (key,))
    section = _given(record.get("threshold", {}), (ThresholdOptions,), ("threshold",))
    for key in record.get("threshold", {}).keys() & record.keys():
        raise InputError(f"'{key}' is also under `threshold:`. Keep one.", (key,))
    return _given(record, groups) | section


def _given(
    record: Mapping[str, Any], groups: tuple[type[Options], ...], key: Key = ()
) -> dict[str, Any]:
    try:
        chosen = [group.from_keywords(record).given() for group in groups]
    except InputError as error:
        raise InputError(str(error), (*key, *error.key)) from None
    given = {name: value for each in chosen for name, value in each.items()}
    if not isinstance(given.get("training", ""), str):
        raise InputError(
            "training must be one file. {name} gives each scene's.", (*key, "training")
        )
    return given


def _training(section: dict[str, Any], keywords: Mapping[str, Any]) -> Training:
    if "scene" in section and "scenes" in section:
        raise InputError("Give either scene or scenes.", ("train", "scenes"))
    inherited = {key: keywords[key] for key in _OF_THE_SENSOR if key in keywords}
    given = _given(inherited | section, (TrainingOptions, SceneOptions), ("train",))
    if not given.keys() & {"training", "config"}:
        raise InputError("'training' is missing. Give the labelled areas or samples.", ("train",))
    for key, path in paths_in(given).items():
        _check_template(path, key)
        if NAME in path and key != "training" and "scenes" in section:
            raise InputError(f"Training scenes share one {key}. Leave out {NAME}.", ("train", key))
    scenes = _listed([section["scene"]] if "scene" in section else section.get("scenes", []))
    return Training(scenes, given)


def _listed(scenes: str | list[Any]) -> Listed:
    items = [scenes] if isinstance(scenes, str) else scenes
    return tuple(item if isinstance(item, str) else tuple(item) for item in items)


def _check_template(path: str, key: str) -> None:
    if key in ("output", "csv", "preview") and Location(path).is_remote:
        raise InputError("Outputs go to a local or shared file system. Give a path.", (key,))
    if key == "csv" and NAME in path:
        raise InputError("One table holds every scene. Leave out {name}.", (key,))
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
