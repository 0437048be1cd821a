"""Labelled areas on a grid: polygons, points, boxes or a label raster, read window by window."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from bayesmap.errors import BayesmapError
from bayesmap.grid import Grid
from bayesmap.labels.class_column import UNLABELLED, Label, Labelling, LabelNodata, label_rows
from bayesmap.labels.marks import Marks, marks_of
from bayesmap.labels.raster import HasZero, LabelRaster
from bayesmap.labels.source import Areas, LabelledPixels
from bayesmap.scenes.sources import is_array
from bayesmap.storage.gdal import open_dataset
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location, is_path
from bayesmap.types import Integers, is_instance
from bayesmap.vectors.features import Vectors, from_whole_scene
from bayesmap.vectors.geometry_columns import require_features
from bayesmap.vectors.rasterize import polygon_runs, resolve_overlaps, single_parts
from bayesmap.vectors.read import NotVectorsError, is_geodataframe, read_vectors
from bayesmap.vectors.table import Table, is_table, read_table

_RASTER_SUFFIXES = (".tif", ".tiff", ".gtif", ".png", ".jp2", ".img", ".rst", ".sdat", ".asc")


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
        self.codes, self.remedy = labelling.codes, labelling.remedy
        self._shapes, self._grid = placed.geometries, grid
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

    def marks(self) -> Marks:
        """One for each feature on the grid: its centre on the ground, to about a metre."""
        centres = shapely.get_coordinates(shapely.centroid(self._shapes[self.on_grid]))
        crs = self._grid.world_crs
        steps = 1e5 if crs and crs.is_geographic else 1
        # Shifted, so that no round coordinate lies where the least error would change its step.
        places = np.floor(np.column_stack(self._grid.to_world(*centres.T)) * steps + 0.37)
        return marks_of(map(bytes, places.astype("<f8")))

    def outline(self, feature: int, row: int, column: int) -> Any:
        return self._shapes[feature]


def _point_cells(points: NDArray[Any], window: Window) -> tuple[Integers, Integers]:
    """The position in the flattened window of each point inside it, and which points those are."""
    places = np.floor(shapely.get_coordinates(points)) - (window.col_off, window.row_off)
    inside = np.flatnonzero(((places >= 0) & (places < (window.width, window.height))).all(axis=1))
    columns, rows = places[inside].astype(np.int64).T
    return rows * int(window.width) + columns, inside


def read_labels(source: Any, field: str | None = None) -> Any:
    """Features as `Vectors`. A raster or an array is given back as it is."""
    source = as_table(source) if is_tabular(source) else source
    if isinstance(source, Vectors) or not (is_path(source) or has_features(source)):
        return source
    if isinstance(source, Table):
        return require_features(source)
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
    nodata: LabelNodata = None,
    *,
    map_has_zero: HasZero | None = None,
    each_point: bool = False,
    subject: str = "scene",
) -> Areas:
    """Labels from a vector file, a table of points, a GeoDataFrame, a label raster or an array.

    Labels that share a pixel count once, and not at all if their classes differ. With `each_point`,
    a set of points alone is spared this. Notes call the grid's raster the `subject`. `nodata` and
    `map_has_zero` say which ids are unlabelled, as `LabelRaster` describes.
    """
    labels = read_labels(source, field)
    if not isinstance(labels, Vectors):
        opener = LabelRaster.from_array if is_array(labels) else LabelRaster
        return opener(labels, grid, nodata, map_has_zero)
    placed = labels.in_pixels(grid, in_place=labels is not source, subject=subject)
    return Shapes(placed, label_rows(labels.table, field, nodata), grid, each_point, subject)


def is_tabular(source: Any) -> bool:
    """Whether the source is a CSV file, or a DataFrame with no geometry."""
    is_frame = is_instance(source, "pandas", "DataFrame") and not is_geodataframe(source)
    return is_frame or is_table(source)


def as_table(source: Any) -> Table:
    if not is_path(source):
        return Table.from_attributes("the DataFrame", source.items())
    record_input(source)
    return read_table(source)
