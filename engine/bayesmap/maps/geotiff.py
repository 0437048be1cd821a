"""Write a GeoTIFF window by window, and know that it is whole."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from bayesmap.errors import BayesmapError, WorkError
from bayesmap.grid import Grid
from bayesmap.silence import ignoring
from bayesmap.storage.gdal import GDAL_ERRORS, open_dataset
from bayesmap.storage.location import Location
from bayesmap.storage.publish import write_error
from bayesmap.storage.write_failures import checked_writing
from bayesmap.tiling.windows import blocks_under, within
from bayesmap.version import __version__

VERSION_TAG = "BAYESMAP_VERSION"
_TILE = 512
_ROW_BYTES = 24 << 20


@dataclass(frozen=True)
class Profile:
    """What a raster holds, apart from its grid."""

    dtype: np.dtype
    nodata: float
    band_names: tuple[str, ...]
    tags: Mapping[str, str] = field(default_factory=dict)
    colors: Mapping[int, tuple[int, ...]] | None = None

    @property
    def bytes_per_pixel(self) -> int:
        return self.dtype.itemsize * len(self.band_names)


@dataclass(frozen=True)
class CreationOptions:
    """How it is stored. `options` are the user's creation options, with upper-case names."""

    cog: bool = False
    options: tuple[tuple[str, str], ...] = ()
    threads: int = 1


class GeoTiffWriter:
    """Collects windows of any shape into whole tiles, so that each tile is compressed once.

    Windows start at multiples of `window_rows`. Leaving the `with` block completes the file.
    """

    def __init__(
        self,
        path: Path,
        grid: Grid,
        profile: Profile,
        creation: CreationOptions,
        window_rows: int = _TILE,
    ) -> None:
        self._path, self._profile, self._creation = path, profile, creation
        self._tiled = path.with_name(f"{path.name}.tiles") if creation.cog else path
        self._unfinished: dict[tuple[int, int], tuple[np.ndarray, int]] = {}
        options = _tiled_options(grid, profile, creation, window_rows)
        with checked_writing(path), ignoring(NotGeoreferencedWarning):
            self._dataset = rasterio.open(self._tiled, "w", "GTiff", **grid.profile, **options)
            self._dataset.update_tags(**profile.tags, **{VERSION_TAG: __version__})
            self._dataset.descriptions = profile.band_names
            if profile.colors:
                self._dataset.write_colormap(1, profile.colors)
        self._tile_shape = self._dataset.block_shapes[0]

    def __enter__(self) -> GeoTiffWriter:
        return self

    def write(self, window: Window, values: np.ndarray) -> None:
        """Values are (bands, h, w), or (h, w). Windows must cover the grid once."""
        values = values.reshape(-1, window.height, window.width)
        for tile, part in blocks_under(window, self._tile_shape, self._dataset.shape):
            if (whole := self._collect(tile, part, values[within(part, window)])) is not None:
                with checked_writing(self._path):
                    self._dataset.write(np.ascontiguousarray(whole), window=tile)

    def _collect(self, tile: Window, part: Window, values: np.ndarray) -> np.ndarray | None:
        area = tile.height * tile.width
        if part.height * part.width == area:
            return values
        key = tile.row_off, tile.col_off
        if key not in self._unfinished:
            shape = len(values), tile.height, tile.width
            self._unfinished[key] = np.empty(shape, self._profile.dtype), area
        pixels, missing = self._unfinished.pop(key)
        pixels[within(part, tile)] = values
        if missing := missing - part.height * part.width:
            self._unfinished[key] = pixels, missing
        return None if missing else pixels

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            with contextlib.suppress(WorkError), checked_writing(self._path):
                self._dataset.close()
            return
        with checked_writing(self._path):
            self._dataset.close()
        _check_whole(self._tiled, self._path)
        if self._creation.cog:
            options = _cog_options(self._profile, self._creation)
            with checked_writing(self._path), ignoring(NotGeoreferencedWarning):
                rasterio.shutil.copy(self._tiled, self._path, "COG", **options)
            for used in (self._tiled, Path(f"{self._tiled}.aux.xml")):
                used.unlink(missing_ok=True)
            _check_whole(self._path, self._path)


def is_bayesmap_raster(path: Path) -> bool:
    with contextlib.suppress(BayesmapError), open_dataset(Location(str(path))) as dataset:
        return VERSION_TAG in dataset.tags()
    return False


def _tiled_options(
    grid: Grid, profile: Profile, creation: CreationOptions, window_rows: int
) -> dict[str, Any]:
    height, width = (min(_TILE, -(-side // 16) * 16) for side in grid.shape)
    # Unless windows hold whole tiles, a row of tiles waits in memory: keep that row small.
    while (
        window_rows % height
        and height * grid.width * profile.bytes_per_pixel > _ROW_BYTES
        and height > 16
    ):
        height = 1 << (height - 1).bit_length() - 1
    options = {"TILED": "YES", "BLOCKYSIZE": height, "BLOCKXSIZE": width, "INTERLEAVE": "PIXEL"}
    options |= _compression(profile, creation, "ZLEVEL", "3") | dict(
        () if creation.cog else creation.options
    )
    if str(options["TILED"]).upper() in ("NO", "FALSE", "OFF", "0"):
        del options["BLOCKXSIZE"]
        options["BLOCKYSIZE"] = dict(creation.options).get("BLOCKYSIZE", 16)
    bands = len(profile.band_names)
    return options | {"count": bands, "dtype": profile.dtype, "nodata": profile.nodata}


def _cog_options(profile: Profile, creation: CreationOptions) -> dict[str, Any]:
    # An average of class ids would be a class that is not there.
    resampling = "AVERAGE" if profile.dtype.kind == "f" else "NEAREST"
    options = _compression(profile, creation, "LEVEL", "FLOATING_POINT")
    return options | {"OVERVIEW_RESAMPLING": resampling} | dict(creation.options)


def _compression(
    profile: Profile, creation: CreationOptions, level: str, floating: str
) -> dict[str, Any]:
    options: dict[str, Any] = {"COMPRESS": "DEFLATE", "BIGTIFF": "IF_SAFER"}
    method = dict(creation.options).get("COMPRESS", "DEFLATE").upper()
    if method == "DEFLATE":
        options[level] = 1  # the default, 6, takes five times as long to save a fifth of a map
    if profile.dtype.kind == "f" and method in ("DEFLATE", "LZW", "ZSTD"):
        options["PREDICTOR"] = floating
    # The one writer keeps up with a few threads of labels, but not with floats or a COG's copy.
    if creation.threads > (1 if profile.dtype.kind == "f" or creation.cog else 3):
        options["NUM_THREADS"] = creation.threads
    return options


def _check_whole(path: Path, name: Path) -> None:
    """A buffered write that failed leaves a tile with no place, or one past the end of the file."""
    size = path.stat().st_size
    try:
        with (
            ignoring(NotGeoreferencedWarning),
            rasterio.open(path, driver="GTiff", GEOREF_SOURCES="NONE") as dataset,
        ):
            levels = [None, *range(len(dataset.overviews(1)))]
            is_whole = all(_tiles_lie_within(dataset, level, size) for level in levels)
    except GDAL_ERRORS:
        is_whole = False
    if not is_whole:
        raise write_error(name, "part of it did not reach the disk")


def _tiles_lie_within(dataset: Any, overview: int | None, size: int) -> bool:
    shrink = 1 if overview is None else 2 << overview
    pairs = zip(dataset.shape, dataset.block_shapes[0], strict=True)
    down, across = (-(-max(side // shrink, 1) // tile) for side, tile in pairs)
    for row, column in np.ndindex(down, across):
        offset, length = (
            int(
                dataset.get_tag_item(f"{name}_{column}_{row}", "TIFF", dataset.count, overview) or 0
            )
            for name in ("BLOCK_OFFSET", "BLOCK_SIZE")
        )
        if not (offset and length and offset + length <= size):
            return False
    return True
