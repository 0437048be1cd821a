"""Listing and reading small files wherever they are: on disk, in an archive or on a server."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bayesmap.errors import InputError, WorkError
from bayesmap.storage import vsi
from bayesmap.storage.gdal import cause, forget, gdal_settings, remote_failure, with_retries
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location
from bayesmap.storage.tars import list_tar

Result = TypeVar("Result")
METADATA_BYTES = 16 << 20
ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}


@dataclass(frozen=True)
class Folder:
    """A folder, an archive or an S3 prefix, and the relative names of all the files in it."""

    source: Location
    root: str
    names: tuple[str, ...]

    @classmethod
    def at(cls, source: Location) -> Folder | None:
        """None if the source is a plain file."""
        path = source.path
        if source.driver:
            return None
        if Path(path).is_dir():
            files = (Path(top, file) for top, _, names in os.walk(path) for file in names)
            names = [file.relative_to(path).as_posix() for file in files]
            return cls._of(source, path.rstrip("/"), names)
        if ending := next(filter(source.ends_with, ARCHIVES), None):
            if not source.is_remote and not Path(path).exists():
                raise InputError(f"There is no file {source}. Check the name.")
            record_input(source)
            root = f"{ARCHIVES[ending]}{{{source.gdal}}}"
        elif path.lower().startswith("s3://") and (path.endswith("/") or source.ends_with(".safe")):
            root = source.gdal.rstrip("/")
        else:
            return None
        return cls._of(source, root, through_gdal(source, lambda: _list(source, root)))

    @classmethod
    def _of(cls, source: Location, root: str, names: list[str]) -> Folder:
        # Hidden files are downloads under way, or the `._` copies that macOS adds to archives.
        shown = (name for name in names if not name.rpartition("/")[2].startswith("."))
        return cls(source, root, tuple(sorted(shown)))

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.root}/{name}")


def list_remote(prefix: Location) -> list[str]:
    """The relative names of the objects under an S3 prefix, which may have none yet."""
    root = prefix.gdal.rstrip("/")

    def listing() -> list[str]:
        if names := vsi.list_files(root):
            return names
        # GDAL gives no names for a failure too. S3 says that a key is absent only to those who
        # may list its bucket.
        try:
            vsi.headers(f"{root}/.absent")
        except OSError as error:
            if not re.search(r"key does not exist|NoSuchKey|ObjectNotFound", str(error)):
                raise
        vsi.forget(root)
        return vsi.list_files(root)

    return through_gdal(prefix, listing)


def _list(source: Location, root: str) -> list[str]:
    is_local_tar = root.startswith("/vsitar/") and not source.is_remote
    if names := list_tar(source.path) if is_local_tar else vsi.list_files(root):
        return names
    if source.is_remote:
        vsi.headers(source.gdal)  # raises the server's own reason, if it has one
    raise OSError("it holds no files, or is truncated or damaged")


def read_metadata(file: Location) -> bytes:
    """The content of a small file."""
    record_input(file)
    if file.is_remote or file.path.startswith("/vsi"):
        return through_gdal(file, lambda: vsi.read_bytes(file.gdal, METADATA_BYTES))
    try:
        if Path(file.path).stat().st_size > METADATA_BYTES:
            raise InputError(f"{file} is over {METADATA_BYTES >> 20} MiB, too large for metadata.")
        return Path(file.path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def through_gdal(location: Location, action: Callable[[], Result]) -> Result:
    """Make a call in `vsi` with our settings, retries and errors."""

    def attempt() -> Result:
        try:
            with gdal_settings(location):
                return action()
        except OSError as error:
            if location.is_remote:
                raise remote_failure(location, cause(error, location)) from None
            raise WorkError(f"Cannot read {location}: {cause(error, location)}.") from None

    forget(location)
    return with_retries(location, attempt)
