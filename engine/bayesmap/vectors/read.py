"""Polygons and points with their attributes, and where they fall on a grid."""

from __future__ import annotations

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from bayesmap.errors import InputError, suggest
from bayesmap.grid import Grid, apply, reproject_points
from bayesmap.names import NameIndex
from bayesmap.silence import ignoring
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location, is_path
from bayesmap.types import Floats, is_instance
from bayesmap.vectors.table import Table, is_table, read_table

_LONGITUDE_LATITUDE = "EPSG:4326"
_COORDINATE_COLUMNS = {
    (("longitude", "lon", "long", "lng"), ("latitude", "lat")): _LONGITUDE_LATITUDE,
    (("x", "easting", "point_x"), ("y", "northing", "point_y")): None,
}
_JSON_SUFFIXES = (".geojson", ".json", ".geojsonl")


class NotVectorsError(InputError):
    """GDAL finds no features in the file, which may still be a raster."""


@dataclass(frozen=True, eq=False)
class Vectors:
    geometries: NDArray[Any]
    """Shapely geometries, or None: one per row of the table."""
    crs: str | None
    table: Table
    notes: tuple[str, ...] = ()
    crs_is_implied: bool = False
    """GeoJSON is longitude and latitude by default, whatever coordinates it really holds."""

    def in_pixels(self, grid: Grid, in_place: bool = False, subject: str = "scene") -> Vectors:
        """The same features in the grid's columns and rows.

        `in_place` halves the memory, but overwrites this object's shapes. Notes call the grid's
        raster the `subject`.
        """
        points = shapely.get_coordinates(self.geometries)
        # A shape that cannot be projected gets coordinates that are not finite, and is left out.
        with np.errstate(invalid="ignore"):
            placed, note = self._place(points, grid, subject) if len(points) else (points, "")
        lost = ~np.isfinite(placed).all(axis=1)
        placed[lost] = 0
        flat = self.geometries if in_place else self.geometries.copy()
        geometries = shapely.set_coordinates(flat, placed)  # This drops any heights.
        geometries[np.repeat(np.arange(len(flat)), shapely.get_num_coordinates(flat))[lost]] = None
        notes = (*self.notes, note) if note else self.notes
        return replace(self, geometries=geometries, crs=None, notes=notes)

    def _place(self, points: Floats, grid: Grid, subject: str) -> tuple[Floats, str]:
        name = self.table.name
        target = grid.world_crs
        in_degrees = bool((np.abs(points) <= (360, 90)).all())
        crs = None if self.crs_is_implied and not (target and in_degrees) else self.crs
        if crs and target:
            source, note = CRS.from_user_input(crs), ""
            if source != target:
                points = _reproject(points, source, grid, name)
                note = f"Reprojected {name} to the {subject}'s CRS."
            return _to_pixels(_unwrapped(points, grid), grid), note
        if crs and not grid.is_georeferenced:
            raise InputError(
                f"{name} has a CRS but the scene has no georeferencing, so they cannot be lined "
                "up. Georeference the scene, or give shapes in pixel columns and rows, with no CRS."
            )
        placed = _to_pixels(points, grid)
        if target:
            return placed, f"{name} has no CRS of its own; took it to be the {subject}'s."
        if grid.is_georeferenced and (crs or _meets(placed, grid)):
            return placed, f"The {subject} has no CRS; took {name} to be in its coordinates."
        if points[:, 1].max() <= 0:  # QGIS hangs a plain picture below its x axis.
            note = f"Took {name} to be in pixel columns and negative rows."
            return from_whole_scene(points * (1, -1), grid), note
        return from_whole_scene(points, grid), f"Took {name} to be in pixel columns and rows."


def from_whole_scene(points: Floats, grid: Grid) -> Floats:
    """Columns and rows of the file, as those of a grid that may be clipped or resampled."""
    if grid.whole is None:
        return points
    whole, cut = grid.whole
    return np.column_stack(apply(~cut, *from_whole_scene(points, whole).T))


def _to_pixels(points: Floats, grid: Grid) -> Floats:
    with ignoring(Warning):  # GCPs and RPCs warn of far points.
        return np.column_stack(grid.to_pixels(*points.T))


def _meets(points: Floats, grid: Grid) -> bool:
    return bool(((points.max(0) >= 0) & (points.min(0) <= grid.shape[::-1])).all())


def _reproject(points: Floats, source: CRS, grid: Grid, name: str) -> Floats:
    from pyproj.exceptions import ProjError

    try:
        x, y = reproject_points(source, grid.world_crs, *points.T)
    except ProjError:
        raise InputError(
            f"There is no way from the CRS of {name} to the scene's. Save it in the scene's CRS."
        ) from None
    return np.column_stack([x, y])


def _unwrapped(points: Floats, grid: Grid) -> Floats:
    """A grid in degrees may run from 0 to 360, or across the antimeridian."""
    if not (grid.has_transform and grid.crs and grid.crs.is_geographic):
        return points
    edges = grid.to_world([0, grid.width], 0)[0]
    turns = np.round((edges.mean() - points[:, :1]) / 360)
    return points + turns * (360, 0) if np.abs(edges).max() > 181 else points


def is_geodataframe(source: Any) -> bool:
    return all(hasattr(source, name) for name in ("geometry", "columns", "crs"))


def read_vectors(source: Any, field: str | None = None) -> Vectors:
    """Any OGR file (`FILE:LAYER` picks a layer), a CSV of points, or a GeoDataFrame.

    Of several layers, the only one with the column `field` is read.
    """
    if is_table(source):
        return points_of(read_table(source))
    if is_path(source):
        # GDAL warns of what it mends, such as a ring that is not closed.
        with ignoring(Warning):
            return _read_file(Location.parse(source, with_part=True), field)
    if is_instance(source, "geopandas", "GeoSeries"):
        source = source.to_frame("geometry")
    if not is_geodataframe(source):
        raise InputError(
            f"Cannot take areas from a {type(source).__name__}. Give a file or a GeoDataFrame."
        )
    attributes = ((name, source[name]) for name in source.columns if name != source.geometry.name)
    table = Table.from_attributes("the GeoDataFrame", attributes)
    return Vectors(np.array(source.geometry, object), source.crs and source.crs.to_wkt(), table)


def coordinate_columns(table: Table) -> tuple[str, str, str | None] | None:
    """The table's x and y columns, and their CRS if their names tell it."""
    for (x_names, y_names), crs in _COORDINATE_COLUMNS.items():
        if (x := table.find(*x_names)) and (y := table.find(*y_names)):
            return x, y, crs
    return None


def points_of(table: Table) -> Vectors:
    if (found := coordinate_columns(table)) is None:
        raise InputError(
            f"{table.name} has no coordinates. Add the columns x and y, in the scene's CRS, or "
            "longitude and latitude."
        )
    x, y, crs = found
    points = np.column_stack([table.numbers(x), table.numbers(y)])
    geometries = shapely.points(points)
    geometries[~np.isfinite(points).all(axis=1)] = None
    columns = {name: values for name, values in table.columns.items() if name not in (x, y)}
    return Vectors(geometries, crs, replace(table, columns=columns))


def _read_file(source: Location, field: str | None) -> Vectors:
    import pyogrio

    path, layer, name = source.path, source.part, str(source.file)
    record_input(source)
    if source.is_local and not Path(path).exists():
        raise InputError(f"There is no file {name}. Check the path.")
    try:
        location = _inside_archive(path)
        layers = _layers(location, name, layer, field)
        parts = [pyogrio.raw.read(location, each, datetime_as_string=True) for each in layers]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        reason = str(error).split(";")[0].rstrip(". ")
        raise NotVectorsError(
            f"Cannot read features from {name} ({reason}). Check that the file is whole, and "
            "that a shapefile has its .shx and .dbf beside it."
        ) from None
    except UnicodeDecodeError:
        raise InputError(
            f"The text in {name} is not in its stated encoding. Save it as UTF-8."
        ) from None
    if path.lower().endswith((".geojson", ".json")):
        _check_feature_types(path, name)
    filled = [part for part in parts if part[2] is not None and len(part[2])]
    if not filled:
        raise InputError(f"{name} holds no polygons or points. Check the file.")
    geometries = shapely.from_wkb(np.concatenate([part[2] for part in filled]), on_invalid="fix")
    crs = filled[0][0]["crs"]
    implied = path.lower().endswith(_JSON_SUFFIXES) and crs in (_LONGITUDE_LATITUDE, "EPSG:4979")
    if crs and "undefined" in crs[:60].lower():  # A GeoPackage's way to say that it has none.
        crs = None
    return Vectors(geometries, crs, _joined_attributes(name, filled), crs_is_implied=implied)


def _check_feature_types(path: str, name: str) -> None:
    """GDAL passes over a GeoJSON feature whose type is missing or misspelt, without a word."""

    def type_of(member: dict[str, Any]) -> Any:
        kind = member.get("type")
        return member.get("features") if kind == "FeatureCollection" else kind

    types = None
    with suppress(OSError, ValueError, RecursionError):  # GDAL also reads URLs and looser JSON.
        types = json.loads(Path(path).read_bytes(), object_hook=type_of)
    if not isinstance(types, list):
        return
    for number, kind in enumerate(types, 1):
        if kind != "Feature":
            raise InputError(f'Feature {number} of {name} lacks "type": "Feature". Correct it.')


def _inside_archive(path: str) -> str:
    """GDAL looks only at the top of a zip, but people zip the folder that holds a shapefile."""
    if not (path.lower().endswith(".zip") and zipfile.is_zipfile(path)):
        return path
    with zipfile.ZipFile(path) as archive:
        members = [Path(each) for each in archive.namelist() if "__MACOSX" not in each]
    inside = {each.parent for each in members if each.suffix.lower() == ".shp"}
    inside |= {each for each in members if each.suffix.lower() in (".gpkg", ".kml", ".geojson")}
    if len(inside) > 1:
        listed = ", ".join(sorted(map(str, inside)))
        raise InputError(f"{path} holds several data sets ({listed}). Unpack the one to use.")
    return f"/vsizip/{{{path}}}/{inside.pop().as_posix()}".removesuffix("/.") if inside else path


def _layers(location: str, name: str, wanted: str | None, field: str | None) -> list[str | None]:
    import pyogrio

    if not wanted and location.lower().endswith((*_JSON_SUFFIXES, ".shp")):
        return [None]  # Listing the one layer would parse the file a second time.
    layers = [layer for layer, geometry in pyogrio.list_layers(location) if geometry]
    if not layers:
        raise NotVectorsError(f"{name} has no layer of polygons or points. Check the file.")
    if wanted:
        if (position := NameIndex(layers).find(wanted)) is None:
            raise InputError(f"{name} has no layer '{wanted}'. {suggest(wanted, layers)}")
        return [layers[position]]
    if len(layers) == 1 or location.lower().endswith((".kml", ".kmz")):  # KML's are its folders.
        return layers

    def has_field(layer: str) -> bool:
        fields = pyogrio.read_info(location, layer)["fields"]
        return bool(field and Table(name, dict.fromkeys(fields, np.empty(0))).find(field))

    if len(fitting := list(filter(has_field, layers))) == 1:
        return [fitting[0]]
    raise InputError(
        f"{name} has several layers: {', '.join(layers[:20])}. "
        f"Name one, as in '{name}:{layers[0]}'."
    )


def _joined_attributes(name: str, parts: list[Any]) -> Table:
    columns = [dict(zip(meta["fields"], values, strict=True)) for meta, _, _, values in parts]
    blanks = [np.full(len(geometries), None) for _, _, geometries, _ in parts]
    layers = list(zip(columns, blanks, strict=True))
    fields = dict.fromkeys(field for layer in columns for field in layer)
    joined = (
        np.concatenate([each.get(field, blank) for each, blank in layers]) for field in fields
    )
    return Table.from_attributes(name, zip(fields, joined, strict=True))
