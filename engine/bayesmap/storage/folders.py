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
from bayesmap.storage.gdal import (
    cause,
    forget,
    gdal_path,
    gdal_settings,
    is_remote,
    remote_failure,
    with_retries,
)
from bayesmap.storage.tars import list_tar

Result = TypeVar("Result")
METADATA_BYTES = 16 << 20
ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}


def plain_name(path: str) -> str:
    """The last part of a path or a URL, without any query."""
    if is_remote(path):
        return path.partition("?")[0].rstrip("/").rpartition("/")[2]
    return Path(os.path.abspath(path)).name  # noqa: PTH100 (a link keeps its own name)


@dataclass(frozen=True)
class Folder:
    """A folder, an archive or an S3 prefix, and the relative names of all the files in it."""

    source: str
    root: str
    names: tuple[str, ...]

    @classmethod
    def at(cls, source: str) -> Folder | None:
        """None if the source is a plain file."""
        name = plain_name(source).lower()
        if Path(source).is_dir():
            files = (Path(top, file) for top, _, names in os.walk(source) for file in names)
            names = [file.relative_to(source).as_posix() for file in files]
            return cls._of(source, source.rstrip("/"), names)
        if prefix := next((prefix for end, prefix in ARCHIVES.items() if name.endswith(end)), ""):
            if not is_remote(source) and not Path(source).exists():
                raise InputError(f"There is no file {source}. Check the name.")
            root = f"{prefix}{{{gdal_path(source)}}}"
        elif source.lower().startswith("s3://") and (
            source.endswith("/") or name.endswith(".safe")
        ):
            root = gdal_path(source).rstrip("/")
        else:
            return None
        return cls._of(source, root, through_gdal(source, lambda: _list(source, root)))

    @classmethod
    def _of(cls, source: str, root: str, names: list[str]) -> Folder:
        # Hidden files are downloads under way, or the `._` copies that macOS adds to archives.
        shown = (name for name in names if not name.rpartition("/")[2].startswith("."))
        return cls(source, root, tuple(sorted(shown)))

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"


def list_remote(prefix: str) -> list[str]:
    """The relative names of the objects under an S3 prefix, which may have none yet."""
    root = gdal_path(prefix).rstrip("/")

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


def _list(source: str, root: str) -> list[str]:
    is_local_tar = root.startswith("/vsitar/") and not is_remote(source)
    if names := list_tar(source) if is_local_tar else vsi.list_files(root):
        return names
    if is_remote(source):
        vsi.headers(gdal_path(source))  # raises the server's own reason, if it has one
    raise OSError("it holds no files, or is truncated or damaged")


def read_metadata(path: str) -> bytes:
    if is_remote(path) or path.startswith("/vsi"):
        return through_gdal(path, lambda: vsi.read_bytes(gdal_path(path), METADATA_BYTES))
    try:
        if Path(path).stat().st_size > METADATA_BYTES:
            raise InputError(f"{path} is over {METADATA_BYTES >> 20} MiB, too large for metadata.")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def through_gdal(path: str, action: Callable[[], Result]) -> Result:
    """Make a call in `vsi` with our settings, retries and errors."""

    def attempt() -> Result:
        try:
            with gdal_settings(path):
                return action()
        except OSError as error:
            if is_remote(path):
                raise remote_failure(path, cause(error, path)) from None
            raise WorkError(f"Cannot read {path}: {cause(error, path)}.") from None

    forget(path)
    return with_retries(path, attempt)
