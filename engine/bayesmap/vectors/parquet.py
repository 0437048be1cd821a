"""GeoParquet, through pyarrow: the GDAL in pyogrio's wheels has no driver for it."""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry import shape

from bayesmap.errors import InputError
from bayesmap.storage import vsi
from bayesmap.storage.folders import through_gdal
from bayesmap.storage.location import Location
from bayesmap.vectors.features import LONGITUDE_LATITUDE, Vectors
from bayesmap.vectors.geometry_columns import require_features
from bayesmap.vectors.table import Table


def read_parquet(file: Location) -> Vectors:
    """A file without GeoParquet's metadata needs columns of coordinates or WKT, as a CSV does."""
    arrow = _pyarrow(file)
    source = file.path
    if not file.is_local:
        source = arrow.BufferReader(through_gdal(file, lambda: vsi.read_bytes(file.gdal, -1)))
    try:
        with arrow.parquet.ParquetFile(source) as opened:
            content, metadata = opened.read(), opened.metadata.metadata or {}
        attributes = (
            (each.name, content[each.name].to_pylist())
            for each in content.schema
            if not (each.type.num_fields or "binary" in str(each.type) or each.name[:2] == "__")
        )
        if b"geo" not in metadata:
            return require_features(Table.from_attributes(str(file), attributes))
        geo = json.loads(metadata[b"geo"])
        about = geo["columns"][geo["primary_column"]]
        geometries = _geometries(content[geo["primary_column"]].to_pylist(), about["encoding"])
        kept = (each for each in attributes if each[0] not in geo["columns"])
        return Vectors(geometries, _crs(about), Table.from_attributes(str(file), kept))
    except (arrow.ArrowException, OSError, KeyError, json.JSONDecodeError) as error:
        raise InputError(
            f"Cannot read {file} as GeoParquet ({str(error).rstrip('. ')}). Export it again."
        ) from None


def _pyarrow(file: Location) -> Any:
    if sys.modules.get("pyarrow", True) is None:  # The command line bars it, to start sooner.
        del sys.modules["pyarrow"]
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f"{file} is GeoParquet, which needs pyarrow. Run pip install 'bayesmap[parquet]', or "
            "save it as a GeoPackage."
        ) from None
    return pyarrow


def _geometries(cells: list[Any], encoding: str) -> NDArray[Any]:
    """From WKB, or from nested lists of points whose `encoding` is the type of geometry."""
    if encoding.upper() == "WKB":
        return shapely.from_wkb(np.array(cells, object), on_invalid="fix")

    def plain(cell: Any) -> Any:
        return (cell["x"], cell["y"]) if isinstance(cell, dict) else list(map(plain, cell))

    shapes = [shape({"type": encoding, "coordinates": plain(c)}) if c else None for c in cells]
    return np.array(shapes, object)


def _crs(about: dict[str, Any]) -> str | None:
    """A missing key means longitude and latitude, and null means unknown."""
    from pyproj import CRS

    crs = about.get("crs", LONGITUDE_LATITUDE)
    return CRS.from_user_input(crs).to_wkt() if crs else None
