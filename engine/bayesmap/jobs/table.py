"""A job's table of hectares: a CSV with a row for each class of each scene."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import time
from pathlib import Path

from bayesmap.errors import InputError
from bayesmap.jobs.state import JobState
from bayesmap.storage.publish import BusyError, Publication, check_destination

_HEADER = "scene,id,class,pixels,hectares"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WAITS = (0.05,) * 10 + (0.5,) * 20


def check_table(path: Path) -> None:
    """Refuse to replace a file that is not such a table."""
    check_destination(path, overwrite=True)
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.readline(100).strip() != _HEADER.encode():
            raise InputError(
                f"{path} is not a table that bayesmap wrote, so it is not replaced. Move it, or "
                "name another file with `csv:`.",
                ("csv",),
            )


def update_table(path: Path, state: JobState, template: str) -> None:
    """List every scene that the job has mapped, including those that have since been archived."""
    with contextlib.suppress(OSError):
        text = _table(state, template)
        if (path.read_bytes() if os.path.lexists(path) else f"{_HEADER}\n".encode()) == text:
            return
    for wait in _WAITS:  # another run's table may lack our last scenes
        with contextlib.suppress(BusyError):
            _publish(path, state, template)
            return
        time.sleep(wait)
    _publish(path, state, template)


def _publish(path: Path, state: JobState, template: str) -> None:
    with Publication(overwrite=True) as publication:
        draft = publication.draft(path)  # first, so that the records are read under its lock
        draft.write_bytes(_table(state, template))


def _table(state: JobState, template: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADER.split(","))
    records = (record for record in state.records() if record.template == template)
    for record in sorted(records, key=lambda record: record.scene):
        for area in record.classes:
            hectares = "" if area["hectares"] is None else round(area["hectares"], 8)
            names = _as_text(record.scene), area["id"], _as_text(area["name"])
            writer.writerow((*names, area["pixels"], hectares))
    return text.getvalue().encode(errors="replace")


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name
