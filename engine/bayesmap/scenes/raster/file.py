"""A raster that GDAL opens: what its header says, and its pixels on its own grid."""

from __future__ import annotations

import math
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import CRSError
from rasterio.windows import Window

from bayesmap.errors import InputError, WorkError
from bayesmap.grid import Grid
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.blocks import is_sampling, sampling_reads, shared_blocks
from bayesmap.scenes.raster.truncation import is_truncated
from bayesmap.schema import as_number
from bayesmap.storage.damage import check_local_sidecars
from bayesmap.storage.gdal import (
    GDAL_ERRORS,
    Pool,
    cache_limit,
    cause,
    forget,
    gdal_settings,
    open_once,
    with_retries,
)
from bayesmap.storage.inputs import record_input, watch_input
from bayesmap.storage.location import Location
from bayesmap.tiling.windows import blocks_under, spread_cells, within

if TYPE_CHECKING:
    from bayesmap.scenes.raster.tiff import TiffReader


DIRECT_FROM_BYTES = 32 << 20
"""Below this, importing the direct TIFF reader would take longer than it saves."""
_SMALL_BLOCK_BYTES = 128 << 10
_TRANSPARENT_COLOUR = {MaskFlags.per_dataset, MaskFlags.nodata}
"""As in a PNG, a pixel is missing only if every band holds its value."""
_MARKS_OF_X = {
    ("axis", "X"),
    ("units", "degrees_east"),
    ("standard_name", "longitude"),
    ("standard_name", "projection_x_coordinate"),
}
_LIVE = ("_pool", "_finalizer", "_lock", "_direct")


class FileRaster(Raster):
    """A file or a URL. A pickled copy opens it again when it first reads."""

    def __init__(self, location: Location) -> None:
        self.location, self.name = location, str(location)
        forget(location)
        self._start()
        try:
            self._use(self._describe)
            self.alpha = self._alpha_mask()
        except BaseException as error:
            self.close()
            if isinstance(error, UnicodeError | CRSError | KeyError):
                raise InputError(f"{location} has metadata that cannot be read: {error}.") from None
            raise

    def _start(self) -> None:
        self._pool = self._new_pool()
        self._lock = threading.Lock()
        self._direct: list[TiffReader | None] = []
        cache_limit.hold()
        self._finalizer = weakref.finalize(self, _release, self._pool, self._direct)

    def _new_pool(self) -> Pool:
        watch_input(self.location)
        return Pool(partial(open_once, self.location))

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key not in _LIVE}
        return state | {"location": self.location.absolute()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    def close(self) -> None:
        self._finalizer()

    def _describe(self, dataset: Any) -> None:
        self.driver: str = dataset.driver
        self.count: int = dataset.count
        listed = {} if self.count else dataset.tags(ns="SUBDATASETS")
        self.subdatasets = [name for key, name in listed.items() if key.endswith("_NAME")]
        self.grid = Grid.from_dataset(dataset)
        if self.location.place:
            self.grid = self.location.place(self.grid)
        self.tags = dataset.tags()
        self.files: tuple[str, ...] = () if self.location.is_remote else tuple(dataset.files)
        for file in (self.location.path, *self.files):
            record_input(file)
        if any("complex" in name for name in dataset.dtypes):
            raise InputError(f"{self.name} holds complex numbers. Take their amplitude first.")
        self.dtypes = tuple(map(np.dtype, dataset.dtypes))
        self.block_shape = dataset.block_shapes[0] if self.count else (1, 1)
        self.descriptions = _descriptions(dataset)
        self.colours: tuple[ColorInterp, ...] = dataset.colorinterp
        self.scales: tuple[float, ...] = dataset.scales
        self.offsets: tuple[float, ...] = dataset.offsets
        flags = dataset.mask_flag_enums
        self.nodata = tuple(
            None if _TRANSPARENT_COLOUR.issubset(own) else value
            for value, own in zip(dataset.nodatavals, flags, strict=True)
        )
        self.masks = tuple(map(self._mask_band, dataset.indexes, flags))
        self.masks_are_nodata = tuple(MaskFlags.nodata in own for own in flags)
        self.bad_bands = _bad_bands(dataset)
        if is_truncated(dataset):
            raise WorkError(
                f"{self.name} is truncated: it is shorter than its header says. Copy it again."
            )
        check_local_sidecars(self.location, dataset)
        if self.driver == "netCDF" and self.count and self.grid.has_transform:
            self._check_axes(dataset)

    def _mask_band(self, index: int, flags: Sequence[MaskFlags]) -> int | None:
        """The band whose GDAL mask says more of this band than a nodata value or alpha does."""
        if MaskFlags.all_valid in flags or MaskFlags.alpha in flags:
            return None
        if MaskFlags.per_dataset in flags:
            return 1
        dtype = self.dtypes[index - 1]
        # rasterio gives nodata as a float, which cannot hold every 64-bit integer.
        nodata = self.nodata[index - 1]
        is_wide = dtype.kind in "iu" and dtype.itemsize == 8
        is_wide = is_wide and (nodata is None or abs(nodata) >= 2**53)
        return index if MaskFlags.nodata not in flags or is_wide else None

    @sampling_reads()
    def _alpha_mask(self) -> int | None:
        """GDAL tags any fourth 8-bit band as alpha. A true mask is mostly clear or fully opaque."""
        if self.count < 2 or ColorInterp.alpha not in self.colours:
            return None
        index, seen = self.colours.index(ColorInterp.alpha) + 1, []
        for window in spread_cells(self.grid.shape, (256, 256)):
            alpha = np.empty((1, window.height, window.width), self.dtypes[index - 1])
            self.read([index], window, alpha)
            if (shown := alpha[alpha > 0]).size:
                seen.append(shown)
            if len(seen) == 6:
                break
        if not seen:
            return index
        values = np.concatenate(seen)
        opaque = 255 if values.dtype == np.uint8 and values.max() > 1 else values.max()
        return index if np.mean(values == opaque) >= 0.5 else None

    def greys(self) -> tuple[int, ...] | None:
        """The grey of each stored value, if the raster has a palette of greys in another order."""
        if self.colours != (ColorInterp.palette,):
            return None
        colors = [bytes.fromhex(color[1:]) for color in self.colormap().values()]
        greys = tuple(color[0] for color in colors)
        is_grey = all(len(set(color)) == 1 for color in colors) and len(set(greys)) > 1
        return greys if is_grey and greys != tuple(range(len(greys))) else None

    def colormap(self) -> dict[int, str]:
        """The colour of each value of the first band, as #rrggbb, if it has a colour table."""
        try:
            table = self._use(lambda dataset: dataset.colormap(1))
        except ValueError:
            return {}
        return {value: f"#{bytes(color[:3]).hex()}" for value, color in table.items()}

    def _check_axes(self, dataset: Any) -> None:
        """GDAL takes the last dimension for x, even if that puts the scene somewhere else."""
        for key, value in self.tags.items():
            name, _, attribute = key.partition("#")
            if (attribute, value) not in _MARKS_OF_X:
                continue
            with (
                suppress(*GDAL_ERRORS),
                open_once(Location(dataset.files[0], name, "NETCDF")) as axis,
            ):
                x = axis.read().ravel()
                (left, bottom, right, top), middle = dataset.bounds, (x[0] + x[-1]) / 2
                runs_down = len(x) == dataset.height and np.isclose(middle, (bottom + top) / 2)
                if runs_down and not np.isclose(middle, (left + right) / 2):
                    raise InputError(
                        f"{self.name} stores {name} before its y dimension, so its map would be "
                        "misplaced. Save it with y first, or open it with xarray and give that."
                    )

    @property
    def _bytes(self) -> int:
        return math.prod(self.grid.shape) * sum(dtype.itemsize for dtype in self.dtypes)

    def read(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> None:
        """Fill `out` (bands, h, w), decoding no block that another window has left half used."""
        depth = out[:, 0, 0].nbytes
        pieces = self._shared_pieces(window, depth)
        key = self._pool, tuple(indexes), out.dtype
        # GDAL's formats, JPEG 2000 above all, are too slow to decode again after a sample.
        keeps = is_sampling() and self.driver != "GTiff"
        fresh = [
            block == part and not keeps and (*key, block) not in shared_blocks
            for block, part in pieces
        ]
        if all(fresh):
            self._decode(indexes, window, out)
            return
        for (block, part), is_fresh in zip(pieces, fresh, strict=True):
            target = out[within(part, window)]
            if is_fresh:
                self._decode(indexes, block, target)
                continue
            area, taken = block.height * block.width, part.height * part.width
            decode = partial(self._decoded, indexes, block, out.dtype)
            pixels = shared_blocks.take((*key, block), decode, area * depth, area, taken)
            target[...] = pixels[within(part, block)]

    def _shared_pieces(self, window: Window, depth: int) -> list[tuple[Window, Window]]:
        """The blocks under a window and its part of each; none if sharing would not pay."""
        direct, (height, width) = self._direct_reader(), self.block_shape
        if direct and (direct.shares_blocks or direct.reads_cheaply(window)):
            return []
        if (count := _SMALL_BLOCK_BYTES // (height * width * depth)) > 1:
            if self._is_aligned(window):
                return []
            height *= min(count, 16) if width >= self.grid.width else 1
        return list(blocks_under(window, (height, width), self.grid.shape))

    def read_mask(self, index: int, window: Window) -> np.ndarray:
        return self._use(lambda dataset: dataset.read_masks(index, window=window)) != 0

    def _is_aligned(self, window: Window) -> bool:
        spans = zip(window.toranges(), self.block_shape, self.grid.shape, strict=True)
        return all(edge % size == 0 or edge == end for span, size, end in spans for edge in span)

    def _decoded(self, indexes: Sequence[int], window: Window, dtype: np.dtype) -> np.ndarray:
        pixels = np.empty((len(indexes), window.height, window.width), dtype)
        self._decode(indexes, window, pixels)
        return pixels

    def _decode(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> None:
        if direct := self._direct_reader():
            direct.read(indexes, window, out)
        elif len({self.dtypes[index - 1] for index in indexes}) > 1:
            for at, index in enumerate(indexes):
                self._decode([index], window, out[at : at + 1])
        else:
            self._decode_with_gdal(list(indexes), window, out)

    def _decode_with_gdal(self, indexes: list[int], window: Window, out: np.ndarray) -> None:
        def read(part: Window, dataset: Any) -> None:
            dataset.read(indexes, window=part, out=out[within(part, window)])

        try:
            self._attempt(partial(read, window))
        except WorkError:
            if not self.location.is_remote:
                raise
            # Block by block, so that a poor connection need not hold for a whole window.
            forget(self.location)
            for _, part in blocks_under(window, self.block_shape, self.grid.shape):
                self._use(partial(read, part))

    def _direct_reader(self) -> TiffReader | None:
        if self.driver != "GTiff" or self._bytes < DIRECT_FROM_BYTES or self._pool.is_closed:
            return None
        with self._lock:
            if not self._direct:
                from bayesmap.scenes.raster.tiff import open_tiff

                path = self.location.text
                reader = (
                    open_tiff(path, self.grid.shape, self.dtypes) if Path(path).is_file() else None
                )
                self._direct.append(reader)
                self._pool.drain()  # a stack of 400 files would run out of descriptors
            return self._direct[0]

    def _use(self, action: Callable[[Any], Any]) -> Any:
        return with_retries(self.location, partial(self._attempt, action))

    def _attempt(self, action: Callable[[Any], Any]) -> Any:
        try:
            with gdal_settings(self.location), self._pool.borrow() as dataset:
                return action(dataset)
        except GDAL_ERRORS as error:
            advice = "Try again" if self.location.is_remote else "It may be truncated or damaged"
            message = f"Cannot read {self.name}: {cause(error, self.location)}. {advice}."
            raise WorkError(message) from None


class DatasetRaster(FileRaster):
    """A caller's open dataset that has no file to open again, such as a `WarpedVRT`."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        super().__init__(Location(dataset.name))

    def _new_pool(self) -> Pool:
        return _SingleHandle(self._dataset)

    def _direct_reader(self) -> None:
        return None

    def __getstate__(self) -> dict[str, Any]:
        raise InputError(
            f"The dataset {self.name} exists only in this process, so a cluster cannot read it. "
            "Save it to a file, or leave out scheduler."
        )


class _SingleHandle(Pool):
    """Lends one dataset to one thread at a time, and never closes it."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(lambda: dataset)
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        with self._lock:
            yield self._open()


def _bad_bands(dataset: Any) -> frozenset[int]:
    """The bands that an ENVI header's `bbl` marks with 0."""
    listed = dataset.tags(ns="ENVI").get("bbl", "") if dataset.driver == "ENVI" else ""
    flags = re.findall(r"[^\s{},]+", listed)
    if len(flags) != dataset.count:
        return frozenset()
    return frozenset(index for index, flag in enumerate(flags, 1) if as_number(flag) == 0)


def _descriptions(dataset: Any) -> tuple[str | None, ...]:
    """A netCDF cube names its bands by a coordinate of text, as xarray writes it."""
    tags = dataset.tags() if dataset.driver == "netCDF" else {}
    dimension = tags.get("NETCDF_DIM_EXTRA", "").strip("{}")
    labels = tags.get(f"NETCDF_DIM_{dimension}_VALUES", "").strip("{}").split(",")
    are_names = len(labels) == dataset.count and all(label[:1].isalpha() for label in labels)
    return tuple(labels) if are_names else dataset.descriptions


def _release(pool: Pool, direct: list[TiffReader | None]) -> None:
    pool.close()
    shared_blocks.discard(pool)
    for reader in filter(None, direct):
        reader.close()
    cache_limit.release()
