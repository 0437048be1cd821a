"""What a job's scenes are, what their maps depend on, and which of them need work."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bayesmap.errors import InputError, redact
from bayesmap.jobs.file import NAME, Job, paths_in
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
from bayesmap.jobs.state import JobState, MapRecord, digest
from bayesmap.maps.destination import output_paths
from bayesmap.maps.geotiff import is_bayesmap_raster
from bayesmap.scenes.sources import scene_name
from bayesmap.storage.gdal import is_readable
from bayesmap.storage.location import Location
from bayesmap.version import __version__

_RECIPE = ("scene", "model", "options", "inputs")
_CHANGES = {
    "scene": "the scene changed",
    "model": "the model changed",
    "options": "the options changed",
    "inputs": "a file that the options name changed",
    "setting": "the outputs, the permissions or the version changed",
}


@dataclass(frozen=True)
class Entry:
    """One scene of a job."""

    files: tuple[str, ...]
    name: str
    outputs: tuple[str, ...]
    """The map, then its layers and preview."""

    @property
    def label(self) -> str:
        """Its file; for band files, their folder and common prefix."""
        if len(self.files) == 1:
            return redact(self.files[0])
        return f"{redact(self.files[0]).rpartition('/')[0]}/{self.name}"

    @property
    def sidecar(self) -> str:
        return f"{self.outputs[0]}.aux.xml"


def list_entries(job: Job, state: JobState) -> list[Entry]:
    """The scenes there are now. Two that would write one file are refused."""
    output_paths(job.output, (), job.keywords.get("preview"))  # checks them, even with no scene
    entries = [_entry(job, files) for files in find_scenes(job, job.scenes, ("scenes",))]
    # A pattern may also match the job's own maps, masks and table.
    own = [job.locate(job.csv)]
    own += [str(state.maps / name) for record in state.records() for name in record.files]
    for entry in entries:
        masks = [path for _, path in _input_paths(job, entry.name, templated=True)]
        own += [path for path in (*entry.outputs, *masks) if path not in entry.files]
    not_scenes = set(map(_identity, own))
    not_scenes -= {_identity(job.locate(item)) for item in job.scenes if isinstance(item, str)}
    entries = [entry for entry in entries if _identity(entry.files[0]) not in not_scenes]
    _check_distinct(entries, job)
    return entries


def _entry(job: Job, files: tuple[str, ...]) -> Entry:
    name = scene_name(files)
    name = name if name.strip(".") else "_"  # as a folder, it would lead out of the maps' own
    preview = job.keywords.get("preview")
    paths = output_paths(
        job.locate(job.output, name),
        job.keywords.get("layer", ()),
        preview and job.locate(preview, name),
    )
    return Entry(files, name, tuple(map(str, paths)))


def _identity(path: str | Path) -> str:
    return os.path.normcase(os.path.normpath(path))


def _check_distinct(entries: list[Entry], job: Job) -> None:
    users = {_identity(file): f"the scene {e.label}" for e in entries for file in e.files}
    users[_identity(job.locate(job.csv))] = "the table of hectares"
    for entry in entries:
        for path in entry.outputs:
            if other := users.get(_identity(path)):
                raise InputError(
                    f"{path} would be both {other} and an output of {entry.label}. Put {NAME} in "
                    "each output's path, and give the scenes different names.",
                    ("preview" if path.lower().endswith(".png") else "output",),
                )
            users[_identity(path)] = f"an output of {entry.label}"


def _input_paths(job: Job, name: str, templated: bool) -> list[tuple[str, str]]:
    """The files that the options name: each scene's own, or else those that all scenes share."""
    paths = paths_in(job.keywords) + ([("model", job.model)] if job.model else [])
    return [
        (key, job.locate(path, name))
        for key, path in paths
        if key != "preview" and (NAME in path) == templated
    ]


def shared_stamps(job: Job) -> list[Stamp]:
    """Of the masks and the like that all scenes use. The model counts by its hash instead."""
    counted_by_hash = ("model", "config") if job.has_one_model else ()
    paths = _input_paths(job, NAME, templated=False)
    return option_stamps((key, path) for key, path in paths if key not in counted_by_hash)


@dataclass(frozen=True)
class Dependencies:
    """The state of all that one scene's outputs are made from."""

    scene: tuple[Stamp, ...]
    own: tuple[Stamp, ...]
    """The files that the options name for this scene alone."""
    recipe: dict[str, str]

    @property
    def stamps(self) -> tuple[Stamp, ...]:
        return (*self.scene, *self.own)


@dataclass(frozen=True)
class SceneStatus:
    status: str
    """pending, skipped, empty or failed."""
    reason: str


@dataclass(frozen=True)
class Planner:
    """Compares scenes with what the job remembers of them."""

    job: Job
    state: JobState
    model_hash: str
    shared: tuple[Stamp, ...]

    @cached_property
    def template(self) -> str:
        return self.state.relative(self.job.locate(self.job.output))

    @cached_property
    def _earlier_options(self) -> str:
        return options_digest(as_before_default_tuning(self.job.keywords))

    def inputs(self, entry: Entry) -> Dependencies:
        scene = stamps_of(entry.files)
        try:
            own = option_stamps(_input_paths(self.job, entry.name, templated=True))
        except InputError:  # the task will refuse it by name, until it arrives
            own = []
        recipe = {"model": self.model_hash, "options": options_digest(self.job.keywords)}
        files = self._digests(scene, [*self.shared, *own])
        return Dependencies(scene, tuple(own), {key: (recipe | files)[key] for key in _RECIPE})

    def _digests(self, scene: Iterable[Stamp], others: Iterable[Stamp]) -> dict[str, str]:
        return {"scene": stamps_digest(scene, self.job), "inputs": stamps_digest(others, self.job)}

    def record(self, entry: Entry, inputs: Dependencies, status: Any, **details: Any) -> MapRecord:
        recipe = self._recipe(entry, inputs, status)
        output = self.state.relative(entry.outputs[0])
        return MapRecord(entry.name, output, self.template, status, recipe, **details)

    def _recipe(self, entry: Entry, inputs: Dependencies, status: str) -> dict[str, str]:
        """A refusal also depends on things that a finished map does not."""
        if status != "refused":
            return inputs.recipe
        readable = [os.access(stamp.name, os.R_OK) for stamp in (*inputs.stamps, *self.shared)]
        present = [os.path.lexists(path) and os.lstat(path).st_mtime_ns for path in entry.outputs]
        setting = digest([readable, present, __version__])
        return inputs.recipe | {"setting": setting}

    def verdict(self, entry: Entry, inputs: Dependencies) -> SceneStatus:
        record = self.state.read(self.state.relative(entry.outputs[0]))
        reason = self._why_needed(entry, inputs, record) if record else "it is new"
        if record and not reason:
            if record.status == "refused":
                return SceneStatus("skipped", f"refused earlier: {record.reason}")
            return SceneStatus("empty", record.reason) if record.status == "empty" else _UP_TO_DATE
        newest = max((stamp.modified_ns or 0 for stamp in inputs.stamps), default=0)
        if self.job.settle and (age := time.time() - newest / 1e9) < self.job.settle:
            waiting = f"it changed {max(age, 0):.0f} s ago, and settle is {self.job.settle:g} s"
            return SceneStatus("skipped", f"still arriving: {waiting}")
        others = [path for path in entry.outputs if not self._is_own_wreck(path, record)]
        if foreign := next(filter(_is_foreign, others), None):
            message = f"{foreign} was not written by bayesmap, so it is not replaced. Move it."
            return SceneStatus("failed", message)
        if not self.job.overwrite and entry.outputs[0] in filter(os.path.lexists, others):
            return SceneStatus("skipped", f"{reason}, but it has a map and overwrite is false")
        return SceneStatus("pending", reason)

    def _is_own_wreck(self, path: str, record: MapRecord | None) -> bool:
        """Whether a file is empty, or is where the job wrote one and can no longer be read."""
        if not os.path.isfile(path):  # noqa: PTH113
            return False
        written = record.files.get(self.state.relative(path)) if record else None
        if written and not written.describes(Path(path)):
            return not is_readable(Location(path))
        return not Path(path).stat().st_size

    def _why_needed(self, entry: Entry, inputs: Dependencies, record: MapRecord) -> str:
        recipe = self._recipe(entry, inputs, record.status)
        if record.format == 1 and (made := record.files.get(record.output)):
            groups = inputs.scene, (*self.shared, *inputs.own)
            recipe = recipe | self._digests(*(as_in_format_1(g, made.modified_ns) for g in groups))
        if record.recipe.get("options") == self._earlier_options:
            recipe = recipe | {"options": self._earlier_options}
        if changes := [_CHANGES[k] for k, value in recipe.items() if record.recipe.get(k) != value]:
            return " and ".join(changes)
        if record.status != "done":
            return ""
        for path in (*entry.outputs, entry.sidecar):
            written = record.files.get(self.state.relative(path))
            if not os.path.isfile(path):  # noqa: PTH113 (this one never raises)
                return f"{path} is missing"
            is_same = written and written.describes(Path(path))
            if not (is_same or (path == entry.sidecar and _is_whole(path))):
                return f"{path} is not the file that was written"
        return ""


_UP_TO_DATE = SceneStatus("skipped", "up to date")


def _is_whole(sidecar: str) -> bool:
    """Whether a sidecar is still whole. GIS programs add their statistics to it."""
    try:
        return ElementTree.parse(sidecar).getroot().tag == "PAMDataset"
    except (ElementTree.ParseError, OSError):
        return False


def _is_foreign(path: str) -> bool:
    if not os.path.lexists(path):
        return False
    if not path.lower().endswith(".png"):
        return not is_bayesmap_raster(Path(path))
    from bayesmap.maps.preview import is_bayesmap_picture

    return not is_bayesmap_picture(Path(path))
