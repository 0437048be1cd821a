"""GDAL's settings, errors and retries, and a pool of dataset handles for threads."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, getenv, hasenv, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.session import DummySession

from bayesmap.errors import BayesmapError, InputError, WorkError, redact
from bayesmap.silence import ignoring
from bayesmap.storage import vsi
from bayesmap.storage.damage import check_sidecars
from bayesmap.storage.location import Location
from bayesmap.storage.servers import (
    SELF_CONTAINED,
    is_lasting,
    present_sidecars,
    present_status,
    refusal,
    remote_failure,
)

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
_REFUSED = re.compile(r"does not exist|No such file|Permission denied|header file")
_remote = threading.local()
"""The URL that the thread last used, to keep its secrets out of GDAL's log."""


def gdal_settings(location: Location | None = None) -> rasterio.Env:
    """The settings for a file, unless the user has set them. Inside, GDAL prints nothing."""
    settings = dict(_SETTINGS)
    if location and location.is_remote:
        settings |= _remote_settings(location.path)
        _remote.location = location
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
        # GDAL's own retries repeat one request, where ours start again with the whole file.
        "GDAL_HTTP_MAX_RETRY": "2",
        "GDAL_HTTP_RETRY_DELAY": str(RETRY_DELAYS[0]),
        "GDAL_HTTP_CONNECTTIMEOUT": "20",
        "GDAL_HTTP_LOW_SPEED_TIME": "30",
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    }
    if SELF_CONTAINED.search(path):  # else GDAL asks for some forty sidecars, one by one
        settings["CPL_VSIL_CURL_ALLOWED_EXTENSIONS"] = (
            ".tif,.tiff,.jp2,.msk,.aux.xml,.tfw,.j2w,.rpb"
        )
    if address := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        endpoint = urlsplit(address)
        settings["AWS_S3_ENDPOINT"] = endpoint.netloc + endpoint.path.rstrip("/")
        settings["AWS_HTTPS"] = "YES" if endpoint.scheme == "https" else "NO"
        settings["AWS_VIRTUAL_HOSTING"] = "FALSE"
    return settings


def cause(error: BaseException, location: Location | None = None) -> str:
    """GDAL's first complaint, without any part of the URL that could be a secret."""
    while error.__cause__:
        error = error.__cause__
    return _scrubbed(str(error), location).strip().rstrip(".")


def _scrubbed(text: str, location: Location | None) -> str:
    """GDAL often names a file by what follows its last slash, where `redact` sees no URL."""
    if location and location.is_remote and "?" in location.path:
        query = location.path.partition("?")[2].partition("}")[0]
        text = text.replace(f"?{query}", "").replace(query.rpartition("/")[2], "")
    return redact(text)


def _scrub_log(record: logging.LogRecord) -> bool:
    if location := getattr(_remote, "location", None):
        record.msg, record.args = _scrubbed(record.getMessage(), location), ()
    return True


def with_retries(location: Location, action: Callable[[], Result]) -> Result:
    """Run an action on a file. If the file is remote, retry after each `WorkError`."""
    if not location.is_remote:
        return action()
    for delay in RETRY_DELAYS:
        try:
            return action()
        except WorkError:
            time.sleep(delay)
            forget(location)
    try:
        return action()
    except WorkError:
        with gdal_settings(location):  # GDAL does not say why a range was refused
            status = present_status(location)
        if status and is_lasting(status):
            raise refusal(location, status) from None
        raise


def forget(location: Location) -> None:
    """Clear GDAL's cache of a remote file and its sidecars, which lasts as long as the process."""
    if location.is_remote:
        with gdal_settings(location):
            vsi.forget(re.sub(r"\.\w+$", ".", location.container.gdal))


def open_dataset(location: Location) -> Any:
    """`rasterio.open`, with retries, our errors and no warnings."""
    forget(location)
    return with_retries(location, lambda: open_once(location))


def is_readable(location: Location) -> bool:
    """Whether it is a raster whose last row can be read."""
    with (
        suppress(BayesmapError, *GDAL_ERRORS),
        gdal_settings(location),
        open_dataset(location) as dataset,
    ):
        if dataset.count:
            dataset.read(window=((dataset.height - 1, dataset.height), (0, dataset.width)))
        return True
    return False


def open_once(location: Location) -> Any:
    """`open_dataset` without the retries."""
    with gdal_settings(location), ignoring(NotGeoreferencedWarning):
        try:
            return _open_remote(location) if location.is_remote else rasterio.open(location.gdal)
        except GDAL_ERRORS as error:
            raise _open_failure(location, cause(error, location)) from None


def _open_remote(location: Location) -> Any:
    """With every sidecar that the server has, or not at all."""
    try:
        with ExitStack() as opened:
            dataset = opened.enter_context(closing(rasterio.open(location.gdal)))
            if not (sidecars := present_sidecars(location, dataset)):
                opened.pop_all()
                return dataset
    except RasterioIOError:
        # A raw file whose header did not arrive looks like no raster at all.
        if SELF_CONTAINED.search(location.path) or present_status(location) != 200:
            raise
        if not (sidecars := present_sidecars(location, None)):
            raise
    with ExitStack() as opened:  # again, now that they are in GDAL's cache
        dataset = opened.enter_context(closing(rasterio.open(location.gdal)))
        check_sidecars(location, dataset, sidecars)
        opened.pop_all()
    return dataset


def _open_failure(location: Location, reason: str) -> BayesmapError:
    if location.is_remote:
        return remote_failure(location, reason)
    if location.is_local and not os.path.exists(location.path):  # noqa: PTH110
        return InputError(f"There is no file {location.file}. Check the name.")
    if "not recognized as" in reason:
        file = Path(location.path)
        is_empty = file.is_file() and not file.stat().st_size
        state = "is empty" if is_empty else "is not a raster that GDAL reads"
        return InputError(f"{location} {state}. Check the file.")
    if _REFUSED.search(reason):
        return InputError(f"Cannot open {location}: {reason}.")
    return WorkError(f"Cannot open {location}: {reason}. It may be truncated or damaged.")


def through_gdal(location: Location, action: Callable[[], Result]) -> Result:
    """Make a call in `vsi` with our settings, retries and errors."""

    def attempt() -> Result:
        with gdal_settings(location):
            try:
                return action()
            except OSError as error:
                reason = cause(error, location)
                if location.is_remote:
                    raise remote_failure(location, reason, getattr(error, "status", None)) from None
                raise WorkError(f"Cannot read {location}: {reason}.") from None

    forget(location)
    return with_retries(location, attempt)


def remote_version(file: Location) -> tuple[int | None, int | None, str | None]:
    """The size, the time in nanoseconds and the ETag that a server now gives for a file."""
    headers = through_gdal(file, lambda: vsi.headers(file.gdal))
    size = headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length", "")
    modified = None
    with suppress(ValueError):
        modified = int(parsedate_to_datetime(headers.get("last-modified", "")).timestamp()) * 10**9
    return int(size) if size.isdigit() else None, modified, headers.get("etag")


class Pool:
    """Handles on one file. Each serves one thread at a time, so there are no more than threads."""

    def __init__(self, open_handle: Callable[[], Any]) -> None:
        self._open = open_handle
        self._idle: list[Any] = []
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
        self.drain(
            0 if self.is_closed else max(_DESCRIPTORS // max(cache_limit.open_rasters, 1), 1)
        )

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
        self.open_rasters = 0
        self._before: int | None = None

    def hold(self) -> None:
        with self._lock:
            self.open_rasters += 1
            is_chosen = "GDAL_CACHEMAX" in os.environ or (hasenv() and "GDAL_CACHEMAX" in getenv())
            if self.open_rasters == 1 and not is_chosen:
                self._before = get_gdal_config("GDAL_CACHEMAX")
                set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)

    def release(self) -> None:
        with self._lock:
            self.open_rasters -= 1
            if not self.open_rasters and self._before is not None:
                set_gdal_config("GDAL_CACHEMAX", self._before)
                self._before = None


cache_limit = _CacheLimit()
