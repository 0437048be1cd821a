"""Local tar archives, where GDAL alone would miss files.

It passes over those that a truncated archive has lost, and garbles the long or accented names that
PAX headers hold, as Python's and macOS's tar write them.
"""

from __future__ import annotations

import re
import tarfile
import zlib
from functools import lru_cache
from pathlib import Path


def list_tar(archive: str) -> list[str]:
    return list(_members(archive))


def locate_member(path: str) -> str:
    """`/vsitar/{archive}/name`, or the member's span of bytes if GDAL cannot find it by name."""
    parts = re.fullmatch(r"/vsitar/\{(.*)\}/(.*)", path, re.DOTALL)
    if not parts or not Path(parts[1]).is_file():
        return path
    member = _members(parts[1]).get(parts[2])
    if member is None or "path" not in member.pax_headers:
        return path
    unzip = "/vsigzip/" if parts[1].lower().endswith("gz") else ""
    return f"/vsisubfile/{member.offset_data}_{member.size},{unzip}{parts[1]}"


def _members(archive: str) -> dict[str, tarfile.TarInfo]:
    status = Path(archive).stat()
    return _read_members(archive, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=16)
def _read_members(archive: str, _version: tuple[int, ...]) -> dict[str, tarfile.TarInfo]:
    try:
        with tarfile.open(archive) as tar:
            members = {member.name.removeprefix("./"): member for member in tar if member.isfile()}
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError  # a whole archive ends with an empty block
    except (tarfile.TarError, EOFError, zlib.error):
        raise OSError("it is truncated or damaged") from None
    return members
