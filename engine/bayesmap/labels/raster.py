"""A raster or an array of class ids as labels, and which of its values are unlabelled."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.transform import Affine
from rasterio.windows import Window
from shapely.geometry import shape

from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.labels.class_column import UNLABELLED, Label, LabelNodata, label_values
from bayesmap.labels.marks import Marks, marks_of
from bayesmap.labels.source import Areas, LabelledPixels
from bayesmap.legend import check_id
from bayesmap.maps.class_names import names_no_class
from bayesmap.maps.legend import read_legend
from bayesmap.scenes.open import open_aligned
from bayesmap.scenes.pixelwise import as_array
from bayesmap.scenes.raster.file import FileRaster
from bayesmap.scenes.sources import is_array
from bayesmap.tiling.windows import spread_cells
from bayesmap.types import Integers, is_xarray

HasZero = Callable[[str | None], bool]
"""Whether a map has a class for a reference's 0, given the name that the reference has for it."""
_WHOLE_BELOW_PIXELS = 1 << 22
_CELL, _CELLS = (16, 256), 48
_REACH = 1024
_BACKGROUNDS = (255, 32767, 65535)


class LabelRaster(Areas):
    """A band of class ids, which are its codes.

    Its nodata, negative ids and `nodata` are unlabelled. Whether 0 is a class is settled by the
    first of these that applies: `nodata="none"`; a tag, a name or a `nodata` that marks 0; another
    `nodata`; for a reference, `map_has_zero`; and for training, whether it declares other nodata.
    """

    def __init__(
        self,
        source: Any,
        grid: Grid,
        nodata: LabelNodata = None,
        map_has_zero: HasZero | None = None,
    ) -> None:
        self._scene = open_aligned(source, grid)
        try:
            self._describe(source, nodata, map_has_zero)
        except BaseException:
            self._scene.close()
            raise

    def _describe(self, source: Any, nodata: LabelNodata, map_has_zero: HasZero | None) -> None:
        channel, *others = self._scene.channels
        raster = channel.placement.raster
        self.name = "the labels" if is_array(source) else raster.name
        if others:
            raise InputError(
                f"{self.name} has {len(others) + 1} bands, but a label raster has one, of class "
                "ids. Give such a raster, polygons or points."
            )
        self._names = {outcome.id: outcome.name for outcome in read_legend(raster, source)}
        self._nodata = None if isinstance(nodata, str) else nodata
        self.notes, self.zero_is_guessed = self._scene.notes, False
        is_masked = bool(is_array(source) and channel.mask)
        self._declares_nodata = is_masked or nodata is not None or channel.nodata is not None
        self.remedy = "Label another class or, if 0 is one, give --label-nodata none."
        if nodata == "none":
            self.zero_is_class = True
            if channel.nodata == 0:
                self._scene = replace(self._scene, channels=(replace(channel, nodata=None),))
        elif 0 in (channel.nodata, nodata) or names_no_class(self._names.get(0)):
            self.zero_is_class = False
        elif nodata is not None:
            self.zero_is_class = True
        elif map_has_zero:
            self.zero_is_class, self.zero_is_guessed = map_has_zero(self._names.get(0)), True
        else:
            self.zero_is_class = self._declares_nodata
            self.zero_is_guessed = not self.zero_is_class

    def __exit__(self, *_: object) -> None:
        self._scene.close()

    def label(self, code: int) -> Label:
        if self.classes:
            return self.classes[code]
        name = self._names.get(code)
        return Label(int(code), None if name == str(code) else name)

    def check_background(self, codes: Collection[int]) -> None:
        """Refuse a usual nodata value among these codes, unless it is named or ends a run."""
        for code in () if self._declares_nodata else _BACKGROUNDS:
            if code in codes and code - 1 not in codes and not self.label(code).name:
                raise InputError(
                    f"{code} in {self.name} may be a class or may mean unlabelled, since no nodata "
                    f"is declared. Give --label-nodata {code} if it means unlabelled. If it is a "
                    "class, give --label-nodata 0, or --label-nodata none if 0 is a class too.",
                    ("label_nodata",),
                )

    def cover(self, window: Window) -> LabelledPixels:
        tile = self._scene.read(window)
        ids, valid = tile.pixels[0], tile.valid
        if self._nodata is not None:
            valid = _both(ids != self._nodata, valid)
        labelled = _both(np.ones(ids.shape, bool) if self.zero_is_class else ids != 0, valid)
        cells = np.flatnonzero(labelled)
        zeros = (ids.size if valid is None else int(np.count_nonzero(valid))) - len(cells)
        found, negative = ids.ravel().take(cells, mode="wrap"), 0
        if found.dtype.kind != "u" and found.size and found.min() < 0:
            kept = found >= 0
            cells, found, negative = cells[kept], found[kept], int((~kept).sum())
        if found.size:
            fractions = found[found % 1 != 0][:1] if found.dtype.kind == "f" else found[:0]
            for value in (found.max(), *fractions):
                check_id(value.item(), self.name)
        rows = cells // ids.shape[1]
        columns, features = cells - rows * ids.shape[1], np.broadcast_to(-1, found.shape)
        return LabelledPixels(rows, columns, found.astype(np.int64), features, 0, negative, zeros)

    def zeros(self, window: Window) -> tuple[Integers, ...]:
        """The rows and columns, within the window, of the pixels that hold 0."""
        tile = self._scene.read(window)
        return np.nonzero(_both(tile.pixels[0] == 0, tile.valid))

    def zero_share(self) -> float:
        """Of the whole raster, whatever part the scene covers; from a sample if it is large."""
        channel = self._scene.channels[0]
        raster = channel.placement.raster
        windows = [raster.grid.window]
        if math.prod(raster.grid.shape) > _WHOLE_BELOW_PIXELS:
            windows = list(islice(spread_cells(raster.grid.shape, _CELL), _CELLS))
        zeros = 0
        for window in windows:
            ids = np.empty((1, window.height, window.width), channel.dtype)
            raster.read([channel.index], window, ids)
            zeros += ids.size - int(np.count_nonzero(ids))
        return zeros / sum(window.height * window.width for window in windows)

    def marks(self) -> Marks:
        """One for the whole raster: of its ids or, if it is large, of its local file."""
        channel = self._scene.channels[0]
        raster = channel.placement.raster
        if math.prod(raster.grid.shape) <= _WHOLE_BELOW_PIXELS:
            ids = np.empty((1, *raster.grid.shape), channel.dtype)
            raster.read([channel.index], raster.grid.window, ids)
            return marks_of([hashlib.sha256(np.fmax(ids, 0).astype("<f4").data).digest()])
        with suppress(OSError):
            if isinstance(raster, FileRaster) and not raster.location.is_remote:
                with Path(raster.location.path).open("rb") as file:
                    return marks_of([hashlib.file_digest(file, "sha256").digest()])
        return frozenset()

    def outline(self, feature: int, row: int, column: int) -> Any:
        """The pixels of one id that are joined to this one, as far as `_REACH` from it."""
        from rasterio.features import shapes

        around = Window(column - _REACH, row - _REACH, 2 * _REACH, 2 * _REACH)
        window = around.intersection(self._scene.grid.window)
        ids = self._scene.read(window).pixels[0]
        same = ids == ids[row - window.row_off, column - window.col_off]
        corner = Affine.translation(window.col_off, window.row_off)
        regions = (shape(each) for each, _ in shapes(same.view(np.uint8), same, transform=corner))
        return next(each for each in regions if shapely.contains_xy(each, column + 0.5, row + 0.5))

    @classmethod
    def from_array(
        cls,
        labels: Any,
        grid: Grid,
        nodata: LabelNodata = None,
        map_has_zero: HasZero | None = None,
    ) -> LabelRaster:
        """An image of ids, or of names, which are numbered first. Booleans are 0 and 1."""
        labels = labels if is_xarray(labels) else as_array(labels)
        if hasattr(labels, "dtype") and labels.dtype.kind == "b":
            labels, nodata = labels.astype(np.uint8), "none" if nodata is None else nodata
        if not hasattr(labels, "dtype") or labels.dtype.kind in "iuf":
            return cls(labels, grid, nodata, map_has_zero)
        labelling = label_values(labels.values if is_xarray(labels) else labels, nodata)
        codes = labelling.codes.reshape(labels.shape)
        raster = cls(labels.copy(data=codes) if is_xarray(labels) else codes, grid, UNLABELLED)
        raster.classes, raster.notes = labelling.classes, (*raster.notes, *labelling.notes)
        raster.zero_is_class, raster.remedy = True, labelling.remedy
        return raster


def _both(chosen: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    if valid is not None:
        chosen &= valid
    return chosen
