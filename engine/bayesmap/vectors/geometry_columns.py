"""The geometry in a table's columns: coordinates, WKT, or GeoJSON as Earth Engine exports it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from bayesmap.errors import InputError
from bayesmap.silence import ignoring
from bayesmap.vectors.features import LONGITUDE_LATITUDE, Vectors
from bayesmap.vectors.table import MISSING, Table

_COORDINATE_COLUMNS = {
    (("longitude", "lon", "long", "lng"), ("latitude", "lat")): LONGITUDE_LATITUDE,
    (("x", "easting", "point_x", "xcoord"), ("y", "northing", "point_y", "ycoord")): None,
}
_SHAPE = re.compile(
    r"(SRID=\d+;)?((multi)?(point|polygon|linestring)|geometrycollection) ?[zm]* ?(\(|empty)"
    r'|\{.*"(coordinates|geometries)"',
    re.IGNORECASE | re.DOTALL,
)
_SRID = re.compile(r"^SRID=\d+;", re.IGNORECASE)
_CRS_CODE = re.compile(r"(?:SRID=|EPSG:+)([1-9]\d*)", re.IGNORECASE)


def table_features(table: Table) -> Vectors | None:
    """The rows as features, or None if they have no geometry.

    A column of shapes comes before coordinates, unless it holds only points.
    """
    columns = [name for name, cells in table.columns.items() if _holds_shapes(cells)]
    rest = _without(table, *columns)
    shapes = _shapes(table, columns[0], rest) if columns else None
    if shapes and (shapely.get_dimensions(shapes.geometries) > 0).any():
        return shapes
    return _points(rest) or shapes


def require_features(table: Table) -> Vectors:
    if (features := table_features(table)) is None:
        raise InputError(
            f"{table.name} has no coordinates. Add the columns longitude and latitude, x and y in "
            "the scene's CRS, or a column of WKT."
        )
    return features


def _without(table: Table, *names: str) -> Table:
    kept = {name: cells for name, cells in table.columns.items() if name not in names}
    return replace(table, columns=kept)


def _points(table: Table) -> Vectors | None:
    for (x_names, y_names), crs in _COORDINATE_COLUMNS.items():
        if (x := table.find(*x_names)) and (y := table.find(*y_names)):
            points = np.column_stack([table.numbers(x), table.numbers(y)])
            geometries = shapely.points(points)
            geometries[~np.isfinite(points).all(axis=1)] = None
            return Vectors(geometries, crs, _without(table, x, y))
    return None


def _holds_shapes(cells: NDArray[Any]) -> bool:
    filled = (cell for cell in cells if cell.lower() not in MISSING)
    return cells.dtype == object and bool(_SHAPE.match(next(filled, "")))


def _shapes(table: Table, column: str, attributes: Table) -> Vectors | None:
    """None if all are empty, as Earth Engine leaves them in a table of samples."""
    cells = table.columns[column]
    rows = np.flatnonzero([cell.lower() not in MISSING for cell in cells])
    is_json = cells[rows[0]].startswith("{")
    parse = shapely.from_geojson if is_json else shapely.from_wkt
    geometries = np.full(len(cells), None)
    with ignoring(Warning):
        geometries[rows] = parse([_SRID.sub("", cell) for cell in cells[rows]], on_invalid="ignore")
    if len(broken := rows[shapely.is_missing(geometries[rows])]):
        raise InputError(
            f"{table.place(int(broken[0]))}: the shape in column '{column}' is cut short or "
            "malformed. Correct it, or export the features as a GeoPackage."
        )
    if not shapely.get_num_coordinates(geometries).any():
        return None
    codes = {code for cell in cells[rows] for code in _CRS_CODE.findall(cell)}
    if len(codes) > 1:
        raise InputError(f"The shapes of {table.name} are in several CRSs. Export them in one.")
    if codes:
        return Vectors(geometries, f"EPSG:{codes.pop()}", attributes)
    return Vectors(geometries, LONGITUDE_LATITUDE if is_json else None, attributes, (), is_json)
