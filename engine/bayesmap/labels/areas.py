"""Labelled areas on a grid: polygons, points, boxes or a label raster, read window by window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from bayesmap.errors import BayesmapError, InputError
from bayesmap.grid import Grid
from bayesmap.labels.class_column import UNLABELLED, Label, Labelling, label_rows
from bayesmap.legend import check_id
from bayesmap.maps.legend import read_legend
from bayesmap.scenes.open import open_aligned
from bayesmap.scenes.pixelwise import as_array
from bayesmap.scenes.sources import is_array
from bayesmap.storage.gdal import open_dataset
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location, is_path
from bayesmap.types import Integers, is_instance, is_xarray
from bayesmap.vectors.rasterize import polygon_runs, resolve_overlaps, single_parts
from bayesmap.vectors.read import (
    NotVectorsError,
    Vectors,
    from_whole_scene,
    is_geodataframe,
    points_of,
    read_vectors,
)
from bayesmap.vectors.table import Table, is_table, read_table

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
        self,
        placed: Vectors,
        labelling: Labelling,
        grid: Grid,
        each_point: bool = False,
        subject: str = "scene",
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
            f"outside the {subject}": self.has_shape & ~self.on_grid,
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

    def __init__(self, source: Any, grid: Grid) -> None:
        self._scene = open_aligned(source, grid)
        channel, *others = self._scene.channels
        raster = channel.placement.raster
        self.name = "the labels" if is_array(source) else raster.name
        if others:
            self._scene.close()
            raise InputError(
                f"{self.name} has {len(others) + 1} bands, but a label raster has one, of class "
                "ids. Give such a raster, polygons or points."
            )
        self._zero_is_class = channel.nodata is not None or bool(is_array(source) and channel.mask)
        self._names = {outcome.id: outcome.name for outcome in read_legend(raster)}
        self.notes = self._scene.notes

    def __exit__(self, *_: object) -> None:
        self._scene.close()

    def label(self, code: int) -> Label:
        if self.classes:
            return self.classes[code]
        name = self._names.get(code)
        return Label(int(code), None if name == str(code) else name)

    def cover(self, window: Window) -> LabelledPixels:
        tile = self._scene.read(window)
        ids = tile.pixels[0]
        labelled = np.ones(ids.shape, bool) if self._zero_is_class else ids != 0
        if tile.valid is not None:
            labelled &= tile.valid
        cells = np.flatnonzero(labelled)
        found, rows = ids.ravel().take(cells, mode="wrap"), cells // ids.shape[1]
        if found.size:
            fractions = found[found % 1 != 0][:1] if found.dtype.kind == "f" else found[:0]
            for value in (found.min(), found.max(), *fractions):
                check_id(value.item(), self.name)
        columns = cells - rows * ids.shape[1]
        return LabelledPixels(
            rows, columns, found.astype(np.int64), np.broadcast_to(-1, found.shape)
        )

    @classmethod
    def from_array(cls, labels: Any, grid: Grid) -> LabelRaster:
        """An image of ids, or of names, which are numbered first."""
        labels = labels if is_xarray(labels) else as_array(labels)
        if not hasattr(labels, "dtype") or labels.dtype.kind in "iuf":
            return cls(labels, grid)
        labelling = label_values(labels.values if is_xarray(labels) else labels)
        codes = labelling.codes.reshape(labels.shape)
        if is_xarray(labels):
            raster = cls(labels.copy(data=codes).assign_attrs(_FillValue=UNLABELLED), grid)
        else:
            raster = cls(np.ma.masked_equal(codes, UNLABELLED), grid)
        raster.classes, raster.notes = labelling.classes, (*raster.notes, *labelling.notes)
        return raster


def label_values(values: Any) -> Labelling:
    """The classes in an array of names or ids, flattened. A masked value is unlabelled."""
    values = np.ma.asarray(values).ravel()
    given = ~np.ma.getmaskarray(values)
    found = label_rows(
        Table.from_attributes("the labels", [("class", values.data[given])]), "class"
    )
    codes = np.full(len(values), UNLABELLED)
    codes[given] = found.codes
    return replace(found, codes=codes)


def read_labels(source: Any, field: str | None = None) -> Any:
    """Features as `Vectors`. A raster or an array is given back as it is."""
    source = as_table(source) if is_tabular(source) else source
    if isinstance(source, Vectors) or not (is_path(source) or has_features(source)):
        return source
    if isinstance(source, Table):
        return points_of(source)
    if is_path(source) and Location.parse(source).ends_with(*_RASTER_SUFFIXES):
        return source
    try:
        return read_vectors(source, field)
    except NotVectorsError as not_vectors:
        try:
            open_dataset(Location.parse(source)).close()
        except BayesmapError:
            raise not_vectors from None
    return source


def has_features(source: Any) -> bool:
    return isinstance(source, Table | Vectors) or is_geodataframe(source)


def open_areas(
    source: Any,
    grid: Grid,
    field: str | None = None,
    *,
    each_point: bool = False,
    subject: str = "scene",
) -> Areas:
    """Labels from a vector file, a table of points, a GeoDataFrame, a label raster or an array.

    Labels that share a pixel count once, and not at all if their classes differ. With `each_point`,
    a set of points alone is spared this. Notes call the grid's raster the `subject`.
    """
    labels = read_labels(source, field)
    if not isinstance(labels, Vectors):
        return (
            LabelRaster.from_array(labels, grid) if is_array(labels) else LabelRaster(labels, grid)
        )
    placed = labels.in_pixels(grid, in_place=labels is not source, subject=subject)
    return Shapes(placed, label_rows(labels.table, field), grid, each_point, subject)


def is_tabular(source: Any) -> bool:
    """Whether the source is a CSV file, or a DataFrame with no geometry."""
    is_frame = is_instance(source, "pandas", "DataFrame") and not is_geodataframe(source)
    return is_frame or is_table(source)


def as_table(source: Any) -> Table:
    if not is_path(source):
        return Table.from_attributes("the DataFrame", source.items())
    record_input(source)
    return read_table(source)
