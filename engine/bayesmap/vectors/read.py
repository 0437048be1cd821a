"""Reading features from files and GeoDataFrames."""

from __future__ import annotations

import json
import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from bayesmap.errors import InputError, suggest
from bayesmap.names import NameIndex
from bayesmap.silence import ignoring
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location, is_path
from bayesmap.types import is_instance
from bayesmap.vectors.envi import refuse_envi_roi
from bayesmap.vectors.features import LONGITUDE_LATITUDE, Vectors
from bayesmap.vectors.geometry_columns import require_features
from bayesmap.vectors.parquet import read_parquet
from bayesmap.vectors.table import FOLDER, Table, is_table, read_table

_JSON_SUFFIXES = (".geojson", ".json", ".geojsonl")
_KML_SUFFIXES = (".kml", ".kmz")
_ZIP_SUFFIXES = (".zip", ".scp", ".scpx")
"""The last two are the training files of QGIS's Semi-Automatic Classification Plugin."""
_UNTITLED = re.compile(r"untitled( \w+)?|(polygon|point|placemark) ?\d*", re.IGNORECASE)


class NotVectorsError(InputError):
    """GDAL finds no features in the file, which may still be a raster."""


def is_geodataframe(source: Any) -> bool:
    return all(hasattr(source, name) for name in ("geometry", "columns", "crs"))


def read_vectors(source: Any, field: str | None = None) -> Vectors:
    """An OGR file (`FILE:LAYER` picks a layer), GeoParquet, a CSV with geometry, or a GeoDataFrame.

    Of several layers, the only one with the column `field` is read.
    """
    if is_table(source):
        return require_features(read_table(source))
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


def _read_file(source: Location, field: str | None) -> Vectors:
    import pyogrio

    path, layer, name = source.path, source.part, str(source.file)
    record_input(source)
    if source.is_local and not Path(path).exists():
        raise InputError(f"There is no file {name}. Check the path.")
    if source.ends_with(".parquet", ".geoparquet"):
        return read_parquet(source.file)
    refuse_envi_roi(path)
    try:
        location = _inside_archive(path)
        layers = _layers(location, name, layer, field)
        parts = {
            each: pyogrio.raw.read(location, each, datetime_as_string=True, return_fids=True)
            for each in layers
        }
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        reason = str(error).split(";")[0].rstrip(". ")
        advice = "Check that it is whole, or export it as a GeoPackage."
        if source.ends_with(".shp", ".zip"):
            advice = "Check that it is whole, and that the .shp has its .shx and .dbf beside it."
        raise NotVectorsError(f"Cannot read features from {name} ({reason}). {advice}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"The text in {name} is not in its stated encoding. Save it as UTF-8."
        ) from None
    if path.lower().endswith((".geojson", ".json")):
        _check_feature_types(path, name)
    parts = {each: part for each, part in parts.items() if part[2] is not None and len(part[2])}
    filled = list(parts.values())
    if not filled:
        raise InputError(f"{name} holds no polygons or points. Check the file.")
    geometries = shapely.from_wkb(np.concatenate([part[2] for part in filled]), on_invalid="fix")
    crs = filled[0][0]["crs"]
    implied = path.lower().endswith(_JSON_SUFFIXES) and crs in (LONGITUDE_LATITUDE, "EPSG:4979")
    if crs and "undefined" in crs[:60].lower():  # A GeoPackage's way to say that it has none.
        crs = None
    table = _joined_attributes(name, filled)
    if location.lower().endswith(_KML_SUFFIXES):
        table = _with_folders(table, [str(each) for each, part in parts.items() for _ in part[2]])
    return Vectors(geometries, crs, table, crs_is_implied=implied)


def _with_folders(table: Table, layers: list[str]) -> Table:
    """KML's attributes with each feature's folder, less the names that Google Earth makes up."""
    columns = dict(table.columns)
    if name := table.find("Name"):
        titles = ["" if _UNTITLED.fullmatch(cell) else cell for cell in columns[name]]
        columns[name] = np.array(titles, object)
    if not table.find(FOLDER):  # GDAL numbers the folders that share a name.
        columns[FOLDER] = np.array([re.sub(r" \(#\d+\)$", "", each) for each in layers], object)
    return replace(table, columns=columns)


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
    if not (path.lower().endswith(_ZIP_SUFFIXES) and zipfile.is_zipfile(path)):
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
        raise NotVectorsError(
            f"{name} has no layer of polygons or points. If it is a table, save it as 'CSV UTF-8'."
        )
    if wanted:
        if (position := NameIndex(layers).find(wanted)) is None:
            raise InputError(f"{name} has no layer '{wanted}'. {suggest(wanted, layers)}")
        return [layers[position]]
    if len(layers) == 1 or location.lower().endswith(_KML_SUFFIXES):  # KML's are its folders.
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
    table = Table.from_attributes(name, zip(fields, joined, strict=True))
    return replace(table, fids=np.concatenate([fids for _, fids, _, _ in parts]))
