"""The scenes that a job's patterns match now."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from bayesmap.errors import InputError, WorkError
from bayesmap.jobs.file import Job, Listed
from bayesmap.storage.folders import list_remote
from bayesmap.storage.location import Location
from bayesmap.storage.yaml import Key

_WILD = re.compile(r"[*?]|\[[^\]/]+\]")
_NOT_A_SCENE = re.compile(
    r"\.(?:aux\.xml|ovr|msk|hdr|prj|tfw|j2w|pgw|jgw|wld|rpb|md5|sha256|part|tmp|crdownload)$", re.I
)
"""Sidecars and downloads under way, which a pattern such as `incoming/*` also matches."""


def find_scenes(job: Job, listed: Listed, key: Key) -> list[tuple[str, ...]]:
    """Each scene's files, once, in the order listed and then by name."""
    scenes: list[tuple[str, ...]] = []
    for number, item in enumerate(listed):
        place = (*key, number)
        if isinstance(item, str):
            scenes += [(path,) for path in _matches(job, item, place)]
        elif all(groups := [_matches(job, pattern, place) for pattern in item]):
            scenes.append(tuple(path for group in groups for path in group))
    return list(dict.fromkeys(scenes))


def _matches(job: Job, pattern: str, key: Key) -> list[str]:
    path = job.locate(pattern)
    if Location(pattern).is_remote:
        return _remote_matches(pattern, key) if "*" in pattern.partition("?")[0] else [path]
    wild = _WILD.search(pattern)
    if not wild or os.path.lexists(path):
        return [path]
    _check_folder(Path(job.locate(os.path.dirname(pattern[: wild.start()]))), key)  # noqa: PTH120
    # Path.glob matches hidden files, and would take the job's own folder for a pattern.
    found = glob.glob(os.path.expanduser(pattern), root_dir=job.folder, recursive=True)  # noqa: PTH111, PTH207
    return [str(job.folder / name) for name in _scenes_among(found, pattern)]


def _remote_matches(pattern: str, key: Key) -> list[str]:
    prefix = pattern.partition("*")[0].rpartition("/")[0] + "/"
    if not Location(prefix).is_in_bucket:
        raise InputError("Of URLs, a pattern can match only the keys in a bucket.", key)
    parts = pattern.removeprefix(prefix).rstrip("/").split("/")
    try:
        keys = list_remote(Location(prefix))
    except InputError as error:
        raise InputError(str(error), key) from None
    found = {match for name in keys for match in _matching_start(name.split("/"), parts)}
    return [prefix + name for name in _scenes_among(found, pattern)]


def _matching_start(names: list[str], parts: list[str]) -> Iterator[str]:
    """The key, or the folder above it, that the parts of a pattern match."""
    depths = {0}
    for part in parts:
        if part == "**":
            depths = set(range(min(depths, default=len(names)), len(names)))
        else:
            depths = {at + 1 for at in depths if at < len(names) and fnmatchcase(names[at], part)}
    for depth in depths - {0}:
        if not any(name.startswith(".") for name in names[:depth]):
            yield "/".join(names[:depth]) + ("/" if depth < len(names) else "")


def _scenes_among(names: Iterable[str], pattern: str) -> list[str]:
    wanted = (
        name for name in names if _NOT_A_SCENE.search(pattern) or not _NOT_A_SCENE.search(name)
    )
    return sorted(wanted, key=_natural)


def _check_folder(folder: Path, key: Key) -> None:
    """A pattern matches nothing in a folder that is missing or forbidden, and would not say so."""
    try:
        os.scandir(folder).close()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        message = f"There is no folder {folder}. Paths are relative to the job file."
        raise InputError(message, key) from None
    except OSError as error:
        raise WorkError(f"Cannot list {folder}: {error.strerror}. Check the folder.") from None


def _natural(name: str) -> list[str]:
    """Band 2 comes before band 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
