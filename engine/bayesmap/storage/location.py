"""Where an input is: a path or a URL, and perhaps a band, layer or variable within it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from bayesmap.errors import InputError, redact

PathLike = str | os.PathLike[str]

_REMOTE = re.compile(r"(?:^|[/{\"])(?:(?:https?|s3|gs|az)://|vsi(?:curl|s3|gs|az|adls)[/?])", re.I)
_BUCKET = re.compile(r"(?:(?:s3|gs|az)://|/vsi(?:s3|gs|az)/)[^/]+", re.IGNORECASE)
_GDAL_PREFIXES = {
    **{scheme: f"/vsi{scheme}/" for scheme in ("s3", "gs", "az")},
    **{scheme: f"/vsicurl/{scheme}://" for scheme in ("http", "https")},
}
_MEMBER = re.compile(
    r"/vsi(?:zip|tar|7z|rar)/(?:\{(.*)\}|(.*?\.(?:zip|kmz|tar|tgz|gz|7z|rar))(?=/|$))"
    r"|/vsigzip/(.*)|/vsisubfile/\w+,(.*)|(?:zip|tar|gzip)(?:\+file)?://([^!]*)|file://(.*)",
    re.IGNORECASE | re.DOTALL,
)
"""The ways of naming something within a file. The one group that matches is that file."""
_SUBDATASET = re.compile(r'([\w:]+):"(.+)":(.*)', re.DOTALL)
_UNQUOTED_SUBDATASET = re.compile(r'(NETCDF|HDF5):([^":]+):(.*)', re.IGNORECASE)
"""What is left of NETCDF:"scene.nc":red once a shell has taken the quotes."""
_IN_ARCHIVE = re.compile(r"(/vsi(?:zip|tar)/\{)(.*)", re.DOTALL)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True)
class Location:
    """A file, folder or URL. As text it shows no password and no query, which may be a secret."""

    path: str
    part: str | None = None
    """The band or layer of FILE:PART, or the variable of a subdataset."""
    driver: str | None = None
    """GDAL's prefix for a subdataset, as in NETCDF:"scene.nc":red."""
    place: Callable[[Any], Any] | None = None
    """Turns the file's own grid into the one that a catalogue declares for it."""

    @classmethod
    def parse(cls, given: PathLike, with_part: bool = False) -> Location:
        """`with_part` allows FILE:PART. A file whose own name holds the colon comes first."""
        text = os.fspath(given)
        if not text or "\0" in text:
            raise InputError("A file name is empty or holds a null character. Check the name.")
        if subdataset := _SUBDATASET.fullmatch(text) or _UNQUOTED_SUBDATASET.fullmatch(text):
            return cls(subdataset[2], subdataset[3], subdataset[1])
        whole = cls(text)
        path, _, part = text.rpartition(":")
        if not (with_part and path and part) or os.path.lexists(text):
            return whole
        if whole.is_remote:
            has_part = "?" not in text and "/" not in part and "/" in path.partition("://")[2]
        else:
            has_part = "/" not in part or os.path.lexists(path)
        return cls(path, part) if has_part else whole

    def __str__(self) -> str:
        return redact(self.text)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    @property
    def text(self) -> str:
        """What `parse` would take, with any secret."""
        if self.driver:
            return f'{self.driver}:"{self.path}":{self.part}'
        return self.path if self.part is None else f"{self.path}:{self.part}"

    @property
    def file(self) -> Location:
        """The whole file that holds the part."""
        return Location(self.path)

    @property
    def container(self) -> Location:
        """The file on a disk or a server that holds this one: itself, or its archive."""
        member = _MEMBER.match(self.path)
        inner = member and next(filter(None, member.groups()), None)
        return Location(inner).container if inner else self.file

    @property
    def is_in_bucket(self) -> bool:
        """Whether it is in object storage, which can be listed as a web server cannot."""
        return bool(_BUCKET.match(self.path))

    @cached_property
    def is_remote(self) -> bool:
        return bool(_REMOTE.search(self.path))

    @property
    def is_local(self) -> bool:
        """Whether the operating system can open it: it is not on a server or in an archive."""
        return not (self.is_remote or self.path.startswith("/vsi") or "://" in self.path)

    @cached_property
    def name(self) -> str:
        """The last part of the path, without any query."""
        if self.is_remote:
            return self.path.partition("?")[0].rstrip("/").rpartition("/")[2]
        return os.path.basename(os.path.abspath(self.path))  # noqa: PTH100, PTH119 (a link keeps its name)

    @property
    def stem(self) -> str:
        return PurePath(self.name).stem

    def ends_with(self, *endings: str) -> bool:
        """Whether the name has one of these lower-case endings, in any letter case."""
        return self.name.lower().endswith(endings)

    @property
    def gdal(self) -> str:
        """GDAL's own spelling, which leaves credentials to GDAL and spares importing boto3."""
        if self.driver:
            return self.text
        scheme, separator, rest = self.path.partition("://")
        if separator and scheme.lower() in _GDAL_PREFIXES:
            return _GDAL_PREFIXES[scheme.lower()] + rest
        if not self.path.startswith("/vsitar/"):
            return self.path
        from bayesmap.storage.tars import locate_member

        return locate_member(self.path)

    def under(self, folder: PathLike) -> Location:
        """The same location, if a relative path starts from this folder."""
        if self.is_remote:
            return self
        if member := _IN_ARCHIVE.fullmatch(self.path):
            # Path would merge the "//" of a name within the archive.
            return replace(self, path=member[1] + os.path.join(folder, member[2]))  # noqa: PTH118
        return replace(self, path=str(Path(folder, self.path)))

    def absolute(self) -> Location:
        """The same location for a process in another working folder."""
        is_file = _IN_ARCHIVE.match(self.path) or os.path.lexists(self.path)
        return self.under(Path.cwd()) if is_file else self
