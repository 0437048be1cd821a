"""Labelled areas on a grid: polygons, points, boxes or a label raster, read window by window."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from bayesmap.errors import BayesmapError, InputError, redact
from bayesmap.grid import Grid
from bayesmap.labels.class_column import UNLABELLED, Label, Labelling, label_rows
from bayesmap.legend import check_id
from bayesmap.maps.legend import read_legend
from bayesmap.scenes.open import open_aligned
from bayesmap.types import Integers
from bayesmap.vectors.rasterize import polygon_runs, resolve_overlaps, single_parts
from bayesmap.vectors.read import NotVectorsError, Vectors, from_whole_scene, read_vectors
from bayesmap.vectors.table import Table

_RASTER_SUFFIXES = (".tif", ".tiff", ".gtif", ".png", ".jp2", ".img", ".rst", ".sdat", ".asc")


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """The labelled pixels of a window, counted from its corner."""

    rows: Integers
    columns: Integers
    codes: Integers
    """`Areas.label` tells what a code stands for."""
    features: Integers
    """The row of the areas' table that labels each pixel; -1 in a label raster."""
    overlapping: int = 0
    """Pixels left out because different classes claim them."""


class Areas:
    """What every source of labels offers. It pickles, and threads may share it."""

    name: str
    classes: tuple[Label, ...] = ()
    """Those known before reading; a label raster's are found in its windows."""
    table: Table | None = None
    only_points = False
    notes: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def label(self, code: int) -> Label:
        return self.classes[code]

    def touched(self, windows: Sequence[Window]) -> Sequence[Window]:
        """The windows that may hold labels."""
        return windows

    def cover(self, window: Window) -> LabelledPixels:
        raise NotImplementedError


class Shapes(Areas):
    """Polygons label the pixels whose centre they hold, and points the pixel that they fall in."""

    def __init__(
        self, placed: Vectors, labelling: Labelling, grid: Grid, each_point: bool = False
    ) -> None:
        self.name, self.table, self.classes = placed.table.name, placed.table, labelling.classes
        self.codes = labelling.codes
        parts, owners = single_parts(placed.geometries)
        dimensions = shapely.get_dimensions(parts)
        left, top, right, bottom = shapely.bounds(parts).T
        inside = (right >= 0) & (bottom >= 0) & (left < grid.width) & (top < grid.height)
        usable = (dimensions != 1) & (self.codes[owners] != UNLABELLED)
        self._parts, self._owners = parts[usable & inside], owners[usable & inside]
        self.is_point = np.ones(len(self.codes), bool)
        self.is_point[owners[dimensions == 2]] = False
        self.on_grid = np.bincount(self._owners, minlength=len(self.codes)) > 0
        self.only_points = bool(self.is_point[self._owners].all())
        self._each_point = each_point and self.only_points
        unlabelled = self.codes == UNLABELLED
        self.has_shape = np.bincount(owners[usable], minlength=len(self.codes)) > 0
        skips = {
            "with no class": unlabelled,
            "with no polygon or point": ~unlabelled & ~self.has_shape,
            "outside the scene": self.has_shape & ~self.on_grid,
        }
        self.notes = (
            *placed.notes,
            *labelling.notes,
            *(
                f"Skipped {skipped.sum():,} feature(s) of {self.name} {reason}."
                for reason, skipped in skips.items()
                if skipped.any()
            ),
        )

    @classmethod
    def from_boxes(
        cls, name: str, boxes: Sequence[tuple[Label, Sequence[int]]], grid: Grid
    ) -> Shapes:
        """Each box is (column, row, width, height) in the pixels of the whole scene."""
        classes = tuple(dict.fromkeys(label for label, _ in boxes))
        codes = np.array([classes.index(label) for label, _ in boxes])
        column, row, width, height = np.array([box for _, box in boxes], float).T
        shapes = shapely.box(column, row, column + width, row + height)
        shapes = shapely.transform(shapes, lambda points: from_whole_scene(points, grid))
        return cls(Vectors(shapes, None, Table(name, {})), Labelling(classes, codes, (), ()), grid)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self._parts)

    def _near(self, window: Window) -> Integers:
        (top, bottom), (left, right) = window.toranges()
        return np.sort(self._tree.query(shapely.box(left, top, right, bottom)))

    def touched(self, windows: Sequence[Window]) -> Sequence[Window]:
        return [window for window in windows if len(self._near(window))]

    def cover(self, window: Window) -> LabelledPixels:
        near = self._near(window)
        parts, owners = self._parts[near], self._owners[near]
        is_point = shapely.get_dimensions(parts) == 0
        cells, point = _point_cells(parts[is_point], window)
        starts, lengths, polygon = polygon_runs(parts[~is_point], window)
        features = np.concatenate([owners[is_point][point], owners[~is_point][polygon]])
        overlapping = 0
        if not self._each_point:
            cells, run, overlapping = resolve_overlaps(
                np.concatenate([cells, starts]),
                np.concatenate([np.ones_like(cells), lengths]),
                self.codes[features],
            )
            features = features[run]
        rows, columns = np.divmod(cells, int(window.width))
        return LabelledPixels(rows, columns, self.codes[features], features, overlapping)


def _point_cells(points: NDArray[Any], window: Window) -> tuple[Integers, Integers]:
    """The position in the flattened window of each point inside it, and which points those are."""
    places = np.floor(shapely.get_coordinates(points)) - (window.col_off, window.row_off)
    inside = np.flatnonzero(((places >= 0) & (places < (window.width, window.height))).all(axis=1))
    columns, rows = places[inside].astype(np.int64).T
    return rows * int(window.width) + columns, inside


class LabelRaster(Areas):
    """A band of class ids, which are its codes. Nodata is unlabelled, or 0 if it declares none."""

    def __init__(self, path: str, grid: Grid) -> None:
        self.name = redact(path)
        self._raster = open_aligned(path, grid)
        if len(self._raster.bands) != 1:
            self._raster.close()
            raise InputError(
                f"{self.name} has {len(self._raster.bands)} bands, but a label raster has one, of "
                "class ids. Give such a raster, polygons or points."
            )
        self._names = {outcome.id: outcome.name for outcome in read_legend(path)}
        self.notes = tuple(self._raster.notes)

    def __exit__(self, *_: object) -> None:
        self._raster.close()

    def label(self, code: int) -> Label:
        name = self._names.get(code)
        return Label(int(code), None if name == str(code) else name)

    def cover(self, window: Window) -> LabelledPixels:
        tile = self._raster.read(window)
        ids = tile.pixels[0]
        labelled = ids != 0 if self._raster.nodata[0] is None else np.ones(ids.shape, bool)
        if tile.valid is not None:
            labelled &= tile.valid
        cells = np.flatnonzero(labelled)
        found, rows = ids.ravel().take(cells, mode="wrap"), cells // ids.shape[1]
        if found.size:
            fractions = found[found % 1 != 0][:1] if found.dtype.kind == "f" else ()
            for value in (found.min(), found.max(), *fractions):
                check_id(value.item(), self.name)
        columns = cells - rows * ids.shape[1]
        return LabelledPixels(
            rows, columns, found.astype(np.int64), np.broadcast_to(-1, found.shape)
        )


def open_areas(
    source: Any, grid: Grid, field: str | None = None, each_point: bool = False
) -> Areas:
    """Labels from a vector file, a CSV of points, a GeoDataFrame or a label raster.

    Labels that share a pixel count once, and not at all if their classes differ. With `each_point`,
    a set of points alone is spared this.
    """
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(redact(os.fspath(source))).suffix.lower() in _RASTER_SUFFIXES:
        return LabelRaster(os.fspath(source), grid)
    try:
        vectors = source if isinstance(source, Vectors) else read_vectors(source, field)
    except NotVectorsError as not_vectors:
        try:
            return LabelRaster(os.fspath(source), grid)
        except BayesmapError:
            raise not_vectors from None
    placed = vectors.in_pixels(grid, in_place=vectors is not source)
    return Shapes(placed, label_rows(vectors.table, field), grid, each_point)
