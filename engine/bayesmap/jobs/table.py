"""A job's table of hectares: a CSV with a row for each class of each scene."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from bayesmap.errors import InputError
from bayesmap.jobs.file import NAME
from bayesmap.jobs.state import Area, JobState
from bayesmap.storage.publish import BusyError, Publication, check_destination

_HEADER = "scene,id,class,pixels,hectares"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WAITS = (0.05,) * 10 + (0.5,) * 20


def check_table(path: Path) -> None:
    """Refuse to replace a file that is not such a table, or what is left of one."""
    check_destination(path, overwrite=True)
    with contextlib.suppress(OSError), path.open("rb") as file:
        line = file.readline(100)
        if line.strip() != _HEADER.encode() and not _HEADER.encode().startswith(line):
            raise InputError(
                f"{path} is not a table that bayesmap wrote, so it is not replaced. Move it, or "
                "name another file with `csv:`.",
                ("csv",),
            )


def update_table(path: Path, state: JobState, template: str) -> None:
    """List every scene that the job has mapped, including those that have since been archived."""
    with contextlib.suppress(OSError):
        text = _table(path, state, template)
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
        draft.write_bytes(_table(path, state, template))


def _table(path: Path, state: JobState, template: str) -> bytes:
    def has_map(scene: str) -> bool:
        return os.path.lexists(state.maps / template.replace(NAME, scene))

    rows = {
        record.scene: [_row(record.scene, area) for area in record.classes]
        for record in state.records()
        if record.template == template
        and record.classes
        and (record.status == "done" or has_map(record.scene))
    }
    # A map can outlast its record, which was damaged or deleted.
    for scene, earlier in _rows_by_scene(path, {_as_text(scene) for scene in rows}).items():
        if has_map(scene) and (NAME in template or not rows):
            rows[scene] = earlier
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADER.split(","))
    writer.writerows(row for scene in sorted(rows) for row in rows[scene])
    return text.getvalue().encode(errors="replace")


def _row(scene: str, area: Area) -> Sequence[object]:
    hectares = "" if area["hectares"] is None else round(area["hectares"], 8)
    return _as_text(scene), area["id"], _as_text(area["name"]), area["pixels"], hectares


def _rows_by_scene(path: Path, known: set[str]) -> dict[str, list[Sequence[object]]]:
    """The rows that the table has now, but for those that start with a known cell."""
    rows: dict[str, list[Sequence[object]]] = {}
    with (
        contextlib.suppress(OSError, csv.Error),
        path.open(encoding="utf-8", errors="replace", newline="") as file,
    ):
        for row in islice(csv.reader(file), 1, None):
            if len(row) == len(_HEADER.split(",")) and row[0] not in known:
                scene = row[0][1:] if row[0] == _as_text(row[0][1:]) else row[0]
                rows.setdefault(scene, []).append(row)
    return rows


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name
