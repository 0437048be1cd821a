"""GDAL on our terms: URLs, settings, errors, and handles that threads take turns with."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, getenv, hasenv, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession

from bayesmap.errors import BayesmapError, InputError, WorkError, redact
from bayesmap.storage import vsi
from bayesmap.storage.tars import locate_member

Result = TypeVar("Result")
GDAL_ERRORS = (RasterioError, CPLE_BaseError, OSError)
GDAL_CACHE_BYTES = 32 << 20
_DESCRIPTORS = 512
RETRY_DELAYS = (0.1, 0.3, 1.0, 3.0)
_SETTINGS = {
    "GDAL_NUM_THREADS": "1",  # JPEG 2000 would start a pool under each of our threads
    "GDAL_ENABLE_TIFF_SPLIT": "NO",  # each handle would decode a single strip from its start
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # it reads a truncated file without an error
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",  # as does libjpeg
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # a file that it would leave beside a .tar.gz
}
_REMOTE = re.compile(r"(?:^|[/{\"])(?:(?:https?|s3)://|vsi(?:curl|s3|gs|az|adls)[/?])", re.I)
_SELF_CONTAINED = re.compile(r"^[^?{]*\.(?:tiff?|jp2)$", re.IGNORECASE)
_REFUSED = re.compile(
    r"response code: 40[0134]|HTTP 40[0134]|does not exist|No such file|AccessDenied|Access Denied"
    r"|not recognized as|credentials|AWS_SECRET_ACCESS_KEY|Range downloading not supported"
)
_remote = threading.local()
"""The URL that the thread last used, to keep its secrets out of GDAL's log."""


def is_remote(path: str) -> bool:
    return bool(_REMOTE.search(path))


def gdal_path(path: str) -> str:
    """GDAL's own spelling of a URL, which leaves credentials to GDAL and spares importing boto3."""
    scheme, separator, rest = path.partition("://")
    prefix = {"s3": "/vsis3/", "http": "/vsicurl/http://", "https": "/vsicurl/https://"}
    is_url = separator and scheme.lower() in prefix
    return prefix[scheme.lower()] + rest if is_url else locate_member(path)


def anchored(path: str) -> str:
    """With its local file's absolute name, for a process in another working folder."""
    parts = re.fullmatch(r'(/vsi(?:zip|tar)/\{|\w+:"|)(.*)', path, re.DOTALL)
    if parts is None or is_remote(path) or (not parts[1] and not Path(path).exists()):
        return path
    return parts[1] + os.path.join(Path.cwd(), parts[2])  # noqa: PTH118 (Path would merge "//")


def gdal_settings(path: str = "") -> rasterio.Env:
    """Our settings for a path, where the user has none. Inside, GDAL prints nothing."""
    settings = dict(_SETTINGS)
    if is_remote(path):
        settings |= _remote_settings(path)
        _remote.path = path
        for logger in ("rasterio._err", "rasterio._env", "rasterio._base", "rasterio._io"):
            logging.getLogger(logger).addFilter(_scrub_log)
    # A value equal to ours may be there only until another thread leaves its settings.
    unset = {
        key: value
        for key, value in settings.items()
        if get_gdal_config(key, normalize=False) in (None, value)
    }
    return rasterio.Env(session=DummySession(), **unset)


def _remote_settings(path: str) -> dict[str, str]:
    settings = {
        # Sidecars are asked for by name: a listing may be huge, or forbidden.
        "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
        # GDAL's own retries cover what we never hear of: a busy server passing for no sidecar.
        "GDAL_HTTP_MAX_RETRY": "2",
        "GDAL_HTTP_RETRY_DELAY": str(RETRY_DELAYS[0]),
        "GDAL_HTTP_CONNECTTIMEOUT": "20",
        "GDAL_HTTP_LOW_SPEED_TIME": "30",
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    }
    if _SELF_CONTAINED.search(path):  # else GDAL asks for some forty sidecars, one by one
        settings["CPL_VSIL_CURL_ALLOWED_EXTENSIONS"] = (
            ".tif,.tiff,.jp2,.msk,.aux.xml,.tfw,.j2w,.rpb"
        )
    if address := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        endpoint = urlsplit(address)
        settings["AWS_S3_ENDPOINT"] = endpoint.netloc + endpoint.path.rstrip("/")
        settings["AWS_HTTPS"] = "YES" if endpoint.scheme == "https" else "NO"
        settings["AWS_VIRTUAL_HOSTING"] = "FALSE"
    return settings


def cause(error: BaseException, path: str) -> str:
    """GDAL's first complaint, without any part of the URL that could be a secret."""
    while error.__cause__:
        error = error.__cause__
    return _scrubbed(str(error), path).strip().rstrip(".")


def _scrubbed(text: str, path: str) -> str:
    """GDAL often names a file by what follows its last slash, where `redact` sees no URL."""
    query = path.partition("?")[2].partition("}")[0] if is_remote(path) else ""
    for secret in (f"?{query}", query.rpartition("/")[2]) if query else ():
        text = text.replace(secret, "")
    return redact(text)


def _scrub_log(record: logging.LogRecord) -> bool:
    if path := getattr(_remote, "path", ""):
        record.msg, record.args = _scrubbed(record.getMessage(), path), ()
    return True


def with_retries(path: str, action: Callable[[], Result]) -> Result:
    """Do something with a file; if it is remote, again after each failure that may pass."""
    for delay in RETRY_DELAYS if is_remote(path) else ():
        try:
            return action()
        except WorkError:
            time.sleep(delay)
            forget(path)
    return action()


def forget(path: str) -> None:
    """GDAL keeps what it has fetched for the life of the process, however stale."""
    if is_remote(path):
        vsi.forget(gdal_path(path))


def open_dataset(path: str | os.PathLike[str]) -> Any:
    """`rasterio.open`, with retries, our errors and no warnings."""
    name = os.fspath(path)
    forget(name)
    return with_retries(name, lambda: open_once(name))


def open_once(path: str) -> Any:
    if not _is_silenced():
        # Lasting, because `catch_warnings` is not safe among threads.
        warnings.filterwarnings("ignore", "Dataset has no geotransform", NotGeoreferencedWarning)
    try:
        with gdal_settings(path):
            return rasterio.open(gdal_path(path))
    except GDAL_ERRORS as error:
        raise _open_failure(path, cause(error, path)) from None


def _is_silenced() -> bool:
    action, _, category, *_ = warnings.filters[0] if warnings.filters else (None, None, None)
    return action == "ignore" and category is NotGeoreferencedWarning


def _open_failure(path: str, reason: str) -> BayesmapError:
    if is_remote(path):
        return remote_failure(path, reason)
    if not path.startswith("/vsi") and '"' not in path and not os.path.exists(path):  # noqa: PTH110
        return InputError(f"There is no file {path}. Check the name.")
    if "not recognized as" in reason:
        state = "is empty" if Path(path).is_file() and not Path(path).stat().st_size else ""
        return InputError(f"{path} {state or 'is not a raster that GDAL reads'}. Check the file.")
    if "Permission denied" in reason or "header file" in reason or _REFUSED.search(reason):
        return InputError(f"Cannot open {path}: {reason}.")
    return WorkError(f"Cannot open {path}: {reason}. It may be truncated or damaged.")


def remote_failure(path: str, reason: str) -> BayesmapError:
    """GDAL reports a lost connection as it does a wrong file, so the server has the last word."""
    refused = bool(_REFUSED.search(reason))
    if refused and not re.search(r"40\d|Denied|credentials|AWS_|Range", reason):
        with gdal_settings(path):
            refused = vsi.answers(gdal_path(path))
    if refused:
        return InputError(f"Cannot open {path}: {reason}. Check the address and the credentials.")
    return WorkError(f"Cannot reach {path}: {reason}. Try again later.")


class Pool:
    """Handles on one file. Each serves one thread at a time, so there are no more than threads."""

    def __init__(self, open_handle: Callable[[], Any], *handles: Any) -> None:
        self._open = open_handle
        self._idle = list(handles)
        self.is_closed = False

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._open()
        try:
            yield handle
        except BaseException:
            handle.close()  # it may remember the failure, or half a block
            raise
        self._idle.append(handle)
        # A stack of hundreds of files cannot have a descriptor each for every thread.
        self.drain(0 if self.is_closed else max(_DESCRIPTORS // max(cache_limit.holders, 1), 1))

    def close(self) -> None:
        """Close the idle handles now, and any busy one when it comes back."""
        self.is_closed = True
        self.drain()

    def drain(self, keep: int = 0) -> None:
        while len(self._idle) > keep:
            try:
                self._idle.pop().close()
            except IndexError:
                return


class _CacheLimit:
    """Bounds GDAL's cache, 5% of memory by default, while any raster is open."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.holders = 0
        self._before: int | None = None

    def hold(self) -> None:
        with self._lock:
            self.holders += 1
            is_chosen = "GDAL_CACHEMAX" in os.environ or (hasenv() and "GDAL_CACHEMAX" in getenv())
            if self.holders == 1 and not is_chosen:
                self._before = get_gdal_config("GDAL_CACHEMAX")
                set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)

    def release(self) -> None:
        with self._lock:
            self.holders -= 1
            if not self.holders and self._before is not None:
                set_gdal_config("GDAL_CACHEMAX", self._before)
                self._before = None


cache_limit = _CacheLimit()
