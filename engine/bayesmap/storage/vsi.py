"""Files that are not rasters, through GDAL's virtual file systems: archives and servers.

rasterio does not expose these calls. Making them in its own GDAL gives a product's metadata the
same credentials, proxies and archive support as its pixels.
"""

from __future__ import annotations

import ctypes
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_uint64, c_void_p
from functools import cache
from itertools import takewhile
from typing import Any

import rasterio._base


class RequestError(OSError):
    """GDAL could not read a file. `status` is the HTTP status, if a server gave one."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class _Entry(ctypes.Structure):
    """The first fields of GDAL's VSIDIREntry."""

    _fields_ = (("name", c_char_p), ("mode", c_int))


UNASKED = "No such file"
"""The reason where GDAL gives none, as when its settings rule a name out."""
_FAILURE = 3
_CUT_SHORT = re.compile(
    rb"(?m)^ERROR$|transfer closed|bytes missing|Recv failure|too slow|timed out"
)
_Handler = CFUNCTYPE(None, c_int, c_int, c_char_p)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "CPLErrorReset": (None,),
    "CPLGetLastErrorMsg": (c_char_p,),
    "CPLGetThreadLocalConfigOption": (c_char_p, c_char_p, c_char_p),
    "CPLPopErrorHandler": (None,),
    "CPLPushErrorHandler": (None, _Handler),
    "CPLSetThreadLocalConfigOption": (None, c_char_p, c_char_p),
    "CSLDestroy": (None, c_void_p),
    "VSICloseDir": (None, c_void_p),
    "VSICurlPartialClearCache": (None, c_char_p),
    "VSIErrorReset": (None,),
    "VSIFCloseL": (c_int, c_void_p),
    "VSIFOpenExL": (c_void_p, c_char_p, c_char_p, c_int),
    "VSIFReadL": (ctypes.c_size_t, c_void_p, ctypes.c_size_t, ctypes.c_size_t, c_void_p),
    "VSIFSeekL": (c_int, c_void_p, c_uint64, c_int),
    "VSIFTellL": (c_uint64, c_void_p),
    "VSIFree": (None, c_void_p),
    "VSIGetFileMetadata": (POINTER(c_char_p), c_char_p, c_char_p, c_void_p),
    "VSIGetLastErrorMsg": (c_char_p,),
    "VSIGetNextDirEntry": (POINTER(_Entry), c_void_p),
    "VSIIngestFile": (c_int, c_void_p, c_char_p, POINTER(c_void_p), POINTER(c_uint64), c_int64),
    "VSIOpenDir": (c_void_p, c_char_p, c_int, c_void_p),
    "VSIReadDirRecursive": (POINTER(c_char_p), c_char_p),
}


@cache
def _gdal() -> ctypes.CDLL:
    library = ctypes.CDLL(rasterio._base.__file__)  # its symbols include those of its GDAL
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _strings(array: Any) -> list[str]:
    strings = [entry.decode(errors="replace") for entry in takewhile(bool, array)] if array else []
    _gdal().CSLDestroy(array)
    return strings


def _status_in(message: str) -> int | None:
    """The HTTP status in one of GDAL's messages."""
    found = re.search(r"HTTP (?:response|error) code(?: on \S+)?: ([1-5]\d\d)\b", message)
    return int(found[1]) if found else None


def _reset() -> None:
    _gdal().VSIErrorReset()
    _gdal().CPLErrorReset()


def _failure() -> RequestError:
    message = _gdal().VSIGetLastErrorMsg() or _gdal().CPLGetLastErrorMsg()
    reason = message.decode(errors="replace") if message else UNASKED
    return RequestError(reason, _status_in(reason))


@contextmanager
def _setting(name: str, value: str) -> Iterator[None]:
    """One of GDAL's options, for this thread alone."""
    before = _gdal().CPLGetThreadLocalConfigOption(name.encode(), None)
    _gdal().CPLSetThreadLocalConfigOption(name.encode(), value.encode())
    try:
        yield
    finally:
        _gdal().CPLSetThreadLocalConfigOption(name.encode(), before)


def _open(path: str) -> int:
    reasons = []
    for _ in range(2):  # a bucket's own words come first, and its status from GDAL's cache
        _reset()
        if handle := _gdal().VSIFOpenExL(path.encode(), b"rb", 1):
            return handle
        reasons.append(str(error := _failure()))
        if error.status or not re.match(r"/vsi(?:s3|gs|az|adls)/", path):
            break
    raise RequestError(reasons[0], error.status)


def read_bytes(path: str, limit: int) -> bytes:
    handle, data, size = _open(path), c_void_p(), c_uint64()
    try:
        if not _gdal().VSIIngestFile(handle, path.encode(), data, size, limit):
            raise _failure()
        return ctypes.string_at(data, size.value)
    finally:
        _gdal().VSIFree(data)
        _gdal().VSIFCloseL(handle)


def read_stream(path: str, limit: int) -> bytes:
    """A `/vsicurl/` file in one request, which needs neither its size nor ranges."""
    forget(path)
    handle = _open(path.replace("/vsicurl/", "/vsicurl_streaming/", 1))
    try:
        data = ctypes.create_string_buffer(limit)
        return ctypes.string_at(data, _gdal().VSIFReadL(data, 1, limit, handle))
    finally:
        _gdal().VSIFCloseL(handle)


def list_files(path: str) -> list[str]:
    """The relative names of all files under a folder."""
    names = _strings(_gdal().VSIReadDirRecursive(path.encode()))
    return [name for name in names if not name.endswith("/")]


def list_bucket(path: str) -> list[str]:
    """The relative names of all objects under a prefix, or an error if any page of them fails.

    GDAL ends a listing at a failed page as if it were the last. Only curl's trace tells them apart.
    """
    names: list[str] = []
    with _tracing() as trace:
        if listing := _gdal().VSIOpenDir(path.encode(), -1, None):
            while entry := _gdal().VSIGetNextDirEntry(listing):
                trace.clear()
                if not stat.S_ISDIR(entry.contents.mode):
                    names.append(entry.contents.name.decode(errors="replace"))
            _gdal().VSICloseDir(listing)
    last = b"\n".join(trace)
    statuses = re.findall(rb"HEADER_IN: HTTP/\S+ (\d+)", last)
    if last and (
        statuses[-1:] != [b"200"] or _CUT_SHORT.search(last.rpartition(b"HEADER_IN: HTTP/")[2])
    ):
        answer = f", with HTTP {statuses[-1].decode()}" if statuses else ""
        raise RequestError(f"its listing failed after {len(names):,} names{answer}")
    return [name for name in names if not name.endswith("/")]


@contextmanager
def _tracing() -> Iterator[list[bytes]]:
    """Collect this thread's errors and curl's trace. It holds credentials: never show it."""
    trace: list[bytes] = []

    def hear(level: int, _number: int, text: bytes) -> None:
        if level >= _FAILURE or text.startswith(b"CURL_INFO_"):
            trace.append(b"ERROR" if level >= _FAILURE else text)

    handler = _Handler(hear)
    _gdal().CPLPushErrorHandler(handler)
    try:
        with _setting("CPL_DEBUG", "ON"), _setting("CPL_CURL_VERBOSE", "YES"):
            yield trace
    finally:
        _gdal().CPLPopErrorHandler()


def headers(path: str) -> dict[str, str]:
    """A server's present headers for a file, by lower-case name. It costs one request."""
    _reset()
    pairs = _strings(_gdal().VSIGetFileMetadata(path.encode(), b"HEADERS", None))
    if _gdal().VSIGetLastErrorMsg() or not pairs:
        error = _failure()
        if not error.status:
            try:
                _gdal().VSIFCloseL(_open(path))
            except RequestError as cached:  # GDAL's cache has the status that a bucket's words lack
                error.status = cached.status
        raise error
    return {name.lower(): value for name, _, value in (pair.partition("=") for pair in pairs)}


def fetch(path: str, most: int) -> None:
    """Bring the first bytes of a remote file into GDAL's cache."""
    handle = _open(path)
    try:
        _gdal().VSIFSeekL(handle, 0, os.SEEK_END)
        size = min(_gdal().VSIFTellL(handle), most)
        _gdal().VSIFSeekL(handle, 0, os.SEEK_SET)
        if _gdal().VSIFReadL(ctypes.create_string_buffer(size), 1, size, handle) < size:
            raise RequestError("its content did not arrive")
    finally:
        _gdal().VSIFCloseL(handle)


def status(path: str) -> int | None:
    """200 if the server now gives the start of the file; or else its status, if it gives one."""
    forget(path)
    try:
        with _setting("CPL_VSIL_CURL_USE_HEAD", "NO"):  # a server may refuse GET alone
            fetch(path, 1)
    except RequestError as error:
        return error.status
    return 200


def forget(path: str) -> None:
    """Drop what GDAL remembers of a remote file: its size, some bytes, or that it was missing."""
    if remote := re.search(r"/vsi(?:curl|s3|gs|az|adls)/[^}\"]*", path):
        _gdal().VSICurlPartialClearCache(remote[0].encode())
