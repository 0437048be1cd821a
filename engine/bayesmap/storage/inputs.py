"""The files that the current call has read. No output may replace one, and none may change.

Readers record each file as they open it, so no command has to list its inputs.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from bayesmap.errors import InputError, WorkError
from bayesmap.storage.location import Location, PathLike, is_path
from bayesmap.storage.sidecars import read_with, vrt_sources

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OUTPUTS = ("output", "preview", "html", "review")


@dataclass
class _Record:
    names: set[str] = field(default_factory=set)
    versions: dict[Location, object] = field(default_factory=dict)
    followed: set[str] = field(default_factory=set)
    identities: set[tuple[int, int]] = field(default_factory=set)
    """The device and inode of each name that was followed, and of all that it is read with."""
    has_arrays: bool = False

    def follow(self, name: str) -> None:
        path = Location(name).container.path
        with suppress(OSError, ValueError):
            status = os.stat(path)  # noqa: PTH116
            if (status.st_dev, status.st_ino) not in self.identities:
                self.identities.add((status.st_dev, status.st_ino))
                for other in (*read_with(path), *(each.path for each in vrt_sources(path))):
                    self.follow(other)


_record: ContextVar[_Record | None] = ContextVar("inputs", default=None)


@contextmanager
def recording_inputs() -> Iterator[None]:
    """Keep a record of inputs. A block within another adds to the outer record."""
    outer = _record.get()
    token = _record.set(outer or _Record())
    try:
        yield
        if outer is None:
            check_unchanged()
    finally:
        _record.reset(token)


def protects_inputs(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep a record of inputs during each call.

    Arguments that name files are recorded at once, so that a clash is refused before long work.
    """
    positional = list(inspect.signature(function).parameters)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with recording_inputs():
            for name, value in (*zip(positional, arguments, strict=False), *keywords.items()):
                if name not in _OUTPUTS:
                    _record_argument(value)
            return function(*arguments, **keywords)

    return call


def _record_argument(value: Any) -> None:
    if isinstance(value, list | tuple) and value and (is_path(value[0]) or _is_image(value[0])):
        for each in value:
            _record_argument(each)
    elif _is_image(value) and (record := _record.get()):
        record.has_arrays = True
        _record_argument(getattr(value, "encoding", {}).get("source"))
    elif is_path(value) and os.path.lexists(value):
        record_input(value)


def _is_image(value: Any) -> bool:
    """An array of two or more dimensions, or an xarray Dataset."""
    return hasattr(value, "data_vars") or (hasattr(value, "dtype") and value.ndim > 1)


def has_array_inputs() -> bool:
    """Whether an input is an array, which may come from any file: arithmetic drops its source."""
    return bool((record := _record.get()) and record.has_arrays)


def record_input(file: Location | PathLike) -> None:
    if record := _record.get():
        record.names.add(file.path if isinstance(file, Location) else os.fspath(file))


def recorded_inputs() -> frozenset[str]:
    return frozenset(record.names if (record := _record.get()) else ())


def is_input(path: PathLike) -> bool:
    """Whether an existing file was read: by any name, or as a sidecar, an archive or a source."""
    if not (record := _record.get()):
        return False
    if len(record.followed) < len(record.names):
        for name in record.names - record.followed:
            record.follow(name)
        record.followed |= record.names
    status = os.stat(path)  # noqa: PTH116
    return (status.st_dev, status.st_ino) in record.identities


def watch_input(location: Location) -> None:
    """Note the version of a file that is about to be read in many pieces."""
    if (record := _record.get()) and (file := location.container) not in record.versions:
        record.versions[file] = _version(file)


def check_unchanged() -> None:
    """Fail if a watched file is no longer the one that was opened. Each is then forgotten."""
    versions = record.versions if (record := _record.get()) else {}
    while versions:
        file, before = versions.popitem()
        if before is not None and _version(file) != before:
            raise WorkError(f"{file} changed while it was read. Run again.")


def _version(file: Location) -> object:
    """None if there is no such file."""
    with suppress(InputError, OSError, ValueError):
        if file.is_remote:
            from bayesmap.storage.gdal import remote_version  # `--help` must not wait for GDAL

            size, modified_ns, etag = remote_version(file)
            return size, etag or modified_ns
        if os.path.isfile(file.path):  # noqa: PTH113
            status = os.stat(file.path)  # noqa: PTH116
            return status.st_size, status.st_mtime_ns
    return None
