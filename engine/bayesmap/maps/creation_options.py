"""Check a user's GDAL creation options by writing a small raster with them.

GDAL only logs a misspelt option, and some that it accepts would change the class ids.
"""

from __future__ import annotations

import contextlib
import logging
import re
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from rasterio.transform import Affine

from bayesmap.errors import InputError, WorkError
from bayesmap.grid import Grid
from bayesmap.maps.geotiff import CreationOptions, GeoTiffWriter, Profile
from bayesmap.storage.gdal import open_dataset
from bayesmap.storage.location import Location
from bayesmap.storage.publish import WriteError

_GRID = Grid(64, 64, Affine(10, 0, 0, 0, -10, 0))
_REFUSED = {
    "SPARSE_OK": "a missing tile could not be told from a failed write",
    "STREAMABLE_OUTPUT": "a map is not written as a stream",
    "APPEND_SUBDATASET": "a map is a file of its own",
    **dict.fromkeys(("TARGET_SRS", "TILING_SCHEME", "RES", "EXTENT"), "a map keeps its grid"),
}
_MAP_ONLY = ("NBITS", "PHOTOMETRIC", "PREDICTOR")


def parse_creation_options(cog: bool, pairs: tuple[str, ...]) -> CreationOptions:
    split = (pair.partition("=") for pair in pairs)
    options = {name.strip().upper(): value.strip() for name, _, value in split}
    return CreationOptions(cog, tuple(options.items()))


def for_layers(creation: CreationOptions) -> CreationOptions:
    """Without the options that describe class ids, which floats cannot follow."""
    return replace(creation, options=tuple(p for p in creation.options if p[0] not in _MAP_ONLY))


@lru_cache(maxsize=32)
def check_creation_options(
    creation: CreationOptions, dtype: np.dtype, values: tuple[float, ...]
) -> None:
    """Refuse options that GDAL does not know, or that do not keep each of the values."""
    if not creation.options:
        return
    reasons = [_REFUSED[name] for name, _ in creation.options if name in _REFUSED]
    if reasons := reasons or _trial(creation, dtype, values):
        given = " ".join(f"--co {name}={value}" for name, value in creation.options)
        raise InputError(
            f"{given} cannot be used: {reasons[0]}. See the creation options of GDAL's "
            f"{'COG' if creation.cog else 'GTiff'} driver; COMPRESS=ZSTD is one.",
            ("co",),
        )


def _trial(creation: CreationOptions, dtype: np.dtype, values: tuple[float, ...]) -> list[str]:
    written = np.random.default_rng(0).permutation(np.resize(np.array(values, dtype), 64 * 64))
    with tempfile.TemporaryDirectory() as folder, _gdal_warnings() as reasons:
        path = Path(folder, "trial.tif")
        try:
            with GeoTiffWriter(path, _GRID, Profile(dtype, 0, ("trial",)), creation) as writer:
                writer.write(_GRID.window, written)
            with open_dataset(Location(str(path))) as dataset:
                if not np.array_equal(dataset.read(1).ravel(), written):
                    reasons.append("the values would not be stored exactly")
        except WriteError as error:
            reasons.append(error.reason)
        except (WorkError, ValueError) as error:
            reasons.append(str(error))
    return [re.sub(r"CPLE_\w+(?::| in )|\S*trial\.tif[^:]*: ", "", r).strip(" .") for r in reasons]


@contextlib.contextmanager
def _gdal_warnings() -> Iterator[list[str]]:
    messages: list[str] = []
    thread = threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                messages.append(record.getMessage())

    logger, collector = logging.getLogger("rasterio"), Collector(logging.WARNING)
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))
    logger.addHandler(collector)
    try:
        yield messages
    finally:
        logger.removeHandler(collector)
        logger.setLevel(level)
