"""Run a job: map each scene that is not mapped yet, and say what happened to all of them."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from bayesmap.devices import require_device
from bayesmap.errors import BayesmapError, InputError, WorkError
from bayesmap.jobs.file import Job, read_job
from bayesmap.jobs.model import job_model, training_inputs
from bayesmap.jobs.plan import Entry, Planner, list_entries, shared_stamps
from bayesmap.jobs.processes import with_helpers
from bayesmap.jobs.scene import BUSY, SceneMapper, SceneReport
from bayesmap.jobs.state import JobState
from bayesmap.jobs.table import check_table, update_table
from bayesmap.keywords import RunKeywords, takes_options
from bayesmap.maps.creation_options import check_creation_options, parse_creation_options
from bayesmap.model.load import model_hash
from bayesmap.model.model import Model
from bayesmap.options import ClassifyOptions, RunOptions
from bayesmap.report.display import Displayed
from bayesmap.storage.inputs import record_input, recording_inputs
from bayesmap.storage.location import Location, PathLike
from bayesmap.storage.publish import check_destination, clear_leftovers
from bayesmap.tiling.graph import map_windows, slot_count

log = logging.getLogger("bayesmap.run")
"""Gets a line for each scene: a failure as an error, the rest as information."""
log.addHandler(logging.NullHandler())

_REQUESTS_AT_ONCE = 8
_SMALL_BYTES = 4 << 20
_SCENES_PER_HELPER = 100
"""Enough small scenes to repay a process's start."""
_Report = Callable[[Entry, SceneReport], None]


@dataclass(frozen=True)
class RunSummary(Displayed):
    """Each scene of the job is in one of the lists."""

    done: tuple[SceneReport, ...]
    skipped: tuple[SceneReport, ...]
    empty: tuple[SceneReport, ...]
    failed: tuple[SceneReport, ...]
    pending: tuple[SceneReport, ...]
    """What a dry run would map."""
    csv: str | None
    seconds: float
    notes: tuple[str, ...]


STATUSES = ("done", "skipped", "empty", "failed", "pending")


@takes_options(RunOptions)
def run(
    job: PathLike | Mapping[str, Any], *, dry_run: bool = False, **keywords: Unpack[RunKeywords]
) -> RunSummary:
    """Map every scene of a job that is not mapped yet. The job is a file, or a dict of its keys.

    A scene that fails is listed; only a fault in the job itself is raised. `dry_run` says what
    would happen, and writes nothing. The other keywords override the job's own.
    """
    started = time.perf_counter()
    planner, entries, model = _prepare(job, keywords, dry_run)
    table, reports = Path(planner.job.locate(planner.job.csv)), {}

    def report(entry: Entry, result: SceneReport) -> None:
        reports[entry] = result
        _log(result)

    if not dry_run:
        _clear_leftovers(entries, planner.state, table)
    needed = _survey(entries, planner, dry_run, report)
    try:
        _map_all(needed, planner, model, report)
    except WorkError as error:  # the cluster's; what was done before it is still reported
        for entry in needed:
            if entry not in reports:
                report(entry, SceneReport.of_error(entry, error))
    results = [reports[entry] for entry in entries]
    if not dry_run:
        results += _update_table(table, planner)
    notes = list(model.notes if model else ())
    if not entries:
        notes.append("No scene matches yet.")
    lists = (tuple(each for each in results if each.status == status) for status in STATUSES)
    return RunSummary(
        **dict(zip(STATUSES, lists, strict=True)),
        csv=str(table) if os.path.lexists(table) else None,
        seconds=time.perf_counter() - started,
        notes=tuple(notes),
    )


def _prepare(
    source: PathLike | Mapping[str, Any], keywords: Mapping[str, Any], dry_run: bool
) -> tuple[Planner, list[Entry], Model | None]:
    """Read and check the job. A fault blamed on a scene would be remembered and then skipped."""
    job, document = read_job(source)
    given = {name: value for name, value in keywords.items() if value is not None}
    job = replace(job, run=replace(job.run, **given))
    if not job.run.scheduler:
        require_device(job.run.device)
    state = JobState(job.output_folder)
    with document.located():
        entries, shared = list_entries(job, state), tuple(shared_stamps(job))
        check_table(Path(job.locate(job.csv)))
        storage = parse_creation_options(job.keywords.get("cog", False), job.keywords.get("co", ()))
        check_creation_options(storage, np.dtype(np.uint8), (0, 1))
    model = job_model(job, state, may_train=not dry_run)
    if model and model.spec.decision.needs_weights:
        from bayesmap.classification.priors import check_combination

        with document.located():
            check_combination(model.spec.decision.rule, ClassifyOptions.from_keywords(job.keywords))
    return Planner(job, state, _model_hash(job, model), shared), entries, model


def _model_hash(job: Job, model: Model | None) -> str:
    if model:
        return model_hash(model)
    return "threshold" if job.thresholds else "to be trained" if job.training else "each its own"


def _clear_leftovers(entries: list[Entry], state: JobState, table: Path) -> None:
    folders = {Path(path).parent for entry in entries for path in entry.outputs}
    for folder in folders | {state.maps, state.folder, table.parent}:
        clear_leftovers(folder)


def _survey(entries: list[Entry], planner: Planner, dry_run: bool, report: _Report) -> list[Entry]:
    """Report the scenes that need nothing, and return the rest."""
    needed: dict[Entry, SceneReport] = {}
    read = [stamp.name for stamp in planner.shared]

    def look(entry: Entry) -> tuple[SceneReport, bool]:
        try:
            inputs = planner.inputs(entry)
            read.extend(stamp.name for stamp in inputs.stamps)
            verdict = planner.verdict(entry, inputs)
        except (BayesmapError, OSError) as error:
            return SceneReport.of_error(entry, error), False
        # A refusal goes on, to be remembered under the scene's lock.
        return SceneReport.of(entry, verdict), verdict.status in ("pending", "failed")

    def sort(entry: Entry, seen: tuple[SceneReport, bool]) -> None:
        if seen[1]:
            needed[entry] = seen[0]
        else:
            report(entry, seen[0])

    threads = (
        _REQUESTS_AT_ONCE if any(Location(entry.files[0]).is_remote for entry in entries) else 1
    )
    map_windows(look, entries, sort, RunOptions(threads=threads, quiet=True))
    clashes = _clashes(list(needed), planner.job, read)
    for entry, result in (needed | clashes if dry_run else clashes).items():
        report(entry, result)
    return [entry for entry in needed if not dry_run and entry not in clashes]


def _clashes(entries: list[Entry], job: Job, read: list[str]) -> dict[Entry, SceneReport]:
    """The scenes whose outputs would replace a file that any part of the job reads."""
    replaced = [(e, path) for e in entries for path in e.outputs if os.path.isfile(path)]  # noqa: PTH113
    if replaced and job.training:
        read = read + [stamp.name for stamp in training_inputs(job, job.training)[2]]
    clashes = {}
    with recording_inputs():
        for name in read if replaced else ():
            record_input(name)
        for entry, path in replaced:
            try:
                check_destination(path, overwrite=True)
            except InputError as error:
                clashes[entry] = SceneReport.of_error(entry, error)
    return clashes


def _map_all(entries: list[Entry], planner: Planner, model: Model | None, report: _Report) -> None:
    """A scene that another run has locked is tried twice: that may be a worker that was dying."""
    held: list[Entry] = []

    def report_unless_held(entry: Entry, result: SceneReport) -> None:
        if result.reason == BUSY.reason:
            held.append(entry)
        else:
            report(entry, result)

    _map_scenes(entries, planner, model, report_unless_held)
    _map_scenes(held, planner, model, report)


def _map_scenes(
    entries: list[Entry], planner: Planner, model: Model | None, report: _Report
) -> None:
    """A scene for each thread or worker while there are many; the last few are shared as tiles."""
    if not entries:
        return
    options = planner.job.run
    # Workers get the planner, and a Client cannot be sent to them.
    planner = replace(planner, job=replace(planner.job, run=RunOptions()))
    slots, mapper = slot_count(options), partial(SceneMapper, planner, model)
    left_over = len(entries) % slots
    few = left_over if len(entries) < slots or 2 * left_over <= slots else 0
    if whole := entries[: len(entries) - few]:
        alone = mapper(RunOptions(threads=1, device=options.device, quiet=True))
        helpers = 0
        if not options.scheduler and options.device == "cpu":
            helpers = min(slots - 1, sum(map(_is_small, whole)) // _SCENES_PER_HELPER)
        with with_helpers(alone, helpers) if helpers else nullcontext(alone) as work:
            map_windows(
                work, whole, report, options, "Scenes", ordered=False, lost=SceneReport.of_error
            )
    for entry in entries[len(whole) :]:
        report(entry, mapper(options)(entry))


def _is_small(entry: Entry) -> bool:
    """Whether the scene is a small local raster. The size of a VRT or an item says nothing."""
    file = Path(entry.files[0])
    with suppress(OSError):
        is_raster = file.suffix.lower() in (".tif", ".tiff", ".jp2", ".nc", ".img", ".png")
        return is_raster and file.stat().st_size < _SMALL_BYTES
    return False


def _update_table(table: Path, planner: Planner) -> list[SceneReport]:
    """Write the CSV. A failure is reported like a scene's, so that the summary is not lost."""
    try:
        update_table(table, planner.state, planner.template)
    except BayesmapError as error:
        failure = SceneReport.of_error(Entry((str(table),), table.name, (str(table),)), error)
        _log(failure)
        return [failure]
    return []


def _log(report: SceneReport) -> None:
    detail = report.reason
    if report.status == "done":
        detail = f"wrote {report.output} in {report.seconds:.2f} s ({report.reason})"
    level = logging.ERROR if report.status == "failed" else logging.INFO
    notes = "".join(f" Note: {note}" for note in report.notes)
    log.log(level, "%-7s %s: %s%s", report.status, report.scene, detail, notes)
