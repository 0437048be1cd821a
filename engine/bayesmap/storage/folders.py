"""Listing and reading small files wherever they are: on disk, in an archive or on a server."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bayesmap.errors import InputError
from bayesmap.storage import vsi
from bayesmap.storage.gdal import through_gdal
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location
from bayesmap.storage.tars import list_tar

METADATA_BYTES = 16 << 20
ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}


@dataclass(frozen=True)
class Folder:
    """A folder, an archive or a prefix in a bucket, and the relative names of its files."""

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
            return cls._of(source, root, through_gdal(source, lambda: _list(source, root)))
        if not (source.is_in_bucket and (path.endswith("/") or source.ends_with(".safe"))):
            return None
        if not (names := list_remote(source)):
            raise InputError(f"There is nothing under {source}. Check the address.")
        return cls._of(source, source.gdal.rstrip("/"), names)

    @classmethod
    def _of(cls, source: Location, root: str, names: list[str]) -> Folder:
        # Hidden files are downloads under way, or the `._` copies that macOS adds to archives.
        shown = (name for name in names if not name.rpartition("/")[2].startswith("."))
        return cls(source, root, tuple(sorted(shown)))

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.root}/{name}")


def list_remote(prefix: Location) -> list[str]:
    """The relative names of the objects under a prefix in a bucket, which may have none yet."""
    root = prefix.gdal.rstrip("/")

    def listing() -> list[str]:
        names: list[str] = []
        try:
            names = vsi.list_bucket(root)
            return names
        finally:
            if not names:
                _check_bucket(root)

    return through_gdal(Location(f"{prefix.path.rstrip('/')}/"), listing)


def _check_bucket(root: str) -> None:
    """GDAL gives no reason for a listing that is refused, but does for a key."""
    try:
        vsi.headers(f"{root}/.absent")
    except vsi.RequestError as error:
        if error.status != 404 or re.search(r"(?i)bucket|container", str(error)):
            raise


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
        return through_gdal(file, lambda: _read_through_gdal(file.gdal))
    try:
        if Path(file.path).stat().st_size > METADATA_BYTES:
            raise InputError(f"{file} is over {METADATA_BYTES >> 20} MiB, too large for metadata.")
        return Path(file.path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def _read_through_gdal(path: str) -> bytes:
    content = vsi.read_bytes(path, METADATA_BYTES)
    if content or not path.startswith("/vsicurl/"):
        return content
    # An API that sends its answer in chunks gives no length, which GDAL takes for 0.
    return vsi.read_stream(path, METADATA_BYTES)
