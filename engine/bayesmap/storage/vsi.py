"""Files that are not rasters, through GDAL's virtual file systems: archives, HTTP and S3.

rasterio does not expose these calls. Making them in its own GDAL gives a product's metadata the
same credentials, proxies and archive support as its pixels.
"""

from __future__ import annotations

import ctypes
import re
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint64, c_void_p
from functools import cache
from itertools import takewhile
from typing import Any

import rasterio._base

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "CPLErrorReset": (None,),
    "CPLGetLastErrorMsg": (c_char_p,),
    "CSLDestroy": (None, c_void_p),
    "VSICurlPartialClearCache": (None, c_char_p),
    "VSIErrorReset": (None,),
    "VSIFCloseL": (c_int, c_void_p),
    "VSIFOpenExL": (c_void_p, c_char_p, c_char_p, c_int),
    "VSIFReadL": (ctypes.c_size_t, c_void_p, ctypes.c_size_t, ctypes.c_size_t, c_void_p),
    "VSIFree": (None, c_void_p),
    "VSIGetFileMetadata": (POINTER(c_char_p), c_char_p, c_char_p, c_void_p),
    "VSIGetLastErrorMsg": (c_char_p,),
    "VSIIngestFile": (c_int, c_void_p, c_char_p, POINTER(c_void_p), POINTER(c_uint64), c_int64),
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


def _failure() -> OSError:
    message = _gdal().VSIGetLastErrorMsg() or _gdal().CPLGetLastErrorMsg() or b"No such file"
    return OSError(message.decode(errors="replace"))


def _open(path: str) -> int:
    _gdal().VSIErrorReset()
    _gdal().CPLErrorReset()
    if not (handle := _gdal().VSIFOpenExL(path.encode(), b"rb", 1)):
        raise _failure()
    return handle


def read_bytes(path: str, limit: int) -> bytes:
    handle, data, size = _open(path), c_void_p(), c_uint64()
    try:
        if not _gdal().VSIIngestFile(handle, path.encode(), data, size, limit):
            raise _failure()
        return ctypes.string_at(data, size.value)
    finally:
        _gdal().VSIFree(data)
        _gdal().VSIFCloseL(handle)


def list_files(path: str) -> list[str]:
    """The relative names of all files under a folder."""
    names = _strings(_gdal().VSIReadDirRecursive(path.encode()))
    return [name for name in names if not name.endswith("/")]


def headers(path: str) -> dict[str, str]:
    """A server's present headers for a file, by lower-case name."""
    forget(path)
    _gdal().VSIFCloseL(_open(path))
    pairs = _strings(_gdal().VSIGetFileMetadata(path.encode(), b"HEADERS", None))
    return {name.lower(): value for name, _, value in (pair.partition("=") for pair in pairs)}


def answers(path: str) -> bool:
    """Whether the server gives a definite answer: the start of the file, or a refusal."""
    forget(path)
    try:
        handle = _open(path)
    except OSError as error:
        return bool(re.search(r"\b40[0134]\b|not exist|NoSuch|Denied", str(error)))
    try:
        return bool(_gdal().VSIFReadL(ctypes.create_string_buffer(1), 1, 1, handle))
    finally:
        _gdal().VSIFCloseL(handle)


def forget(path: str) -> None:
    """Drop what GDAL remembers of a remote file: its size, some bytes, or that it was missing."""
    if remote := re.search(r"/vsi(?:curl|s3|gs|az|adls)/[^}\"]*", path):
        _gdal().VSICurlPartialClearCache(remote[0].encode())
