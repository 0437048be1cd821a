"""Turn every write that fails inside GDAL into an error that gives its cause.

GDAL often logs a failed write and returns success, and rasterio's `close` never raises. The cause
itself, such as "No space left on device", goes only to libtiff, which prints it on stderr.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import rasterio._base
from rasterio._err import _ERROR_STACK, stack_errors

from bayesmap.storage.gdal import GDAL_ERRORS, cause
from bayesmap.storage.publish import write_error

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
_format = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p
)(("PyOS_vsnprintf", ctypes.pythonapi))
_thread, _installing = threading.local(), threading.Lock()


@contextlib.contextmanager
def checked_writing(path: Path) -> Iterator[None]:
    """Raise a WorkError if anything that GDAL does in the block fails."""
    with _installing:
        _listen_to_libtiff()
    causes: list[str] = []
    _thread.causes = causes
    try:
        with stack_errors():
            try:
                yield
            except GDAL_ERRORS as error:
                causes.append(cause(error))
            causes += [cause(error) for error in _ERROR_STACK.get()]
    finally:
        _thread.causes = None
    if causes:
        raise write_error(path, causes[0])


@cache
def _listen_to_libtiff() -> Any:
    """Returns the handler, which the cache keeps alive."""
    try:
        install = ctypes.CDLL(rasterio._base.__file__).TIFFSetErrorHandler
    except (OSError, AttributeError):  # some builds hide libtiff; GDAL's own errors remain
        return None
    install.restype, install.argtypes = _Handler, [_Handler]

    @_Handler
    def handler(module: bytes, template: bytes, values: int) -> None:
        if (causes := getattr(_thread, "causes", None)) is not None:
            _format(text := ctypes.create_string_buffer(300), len(text), template, values)
            causes.append(text.value.decode(errors="replace"))
        elif earlier:
            earlier(module, template, values)

    earlier = install(handler)
    atexit.register(install, earlier)
    return handler
