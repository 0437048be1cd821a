"""Reference points that carry their sample's design, so that their accuracy can be weighted."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from bayesmap.errors import InputError
from bayesmap.silence import ignoring
from bayesmap.storage.publish import write_error
from bayesmap.types import Floats
from bayesmap.vectors.read import Vectors
from bayesmap.vectors.table import Table

REFERENCE = "reference"
_DESIGN_COLUMNS = ("stratum", "weight", "strat_area")  # A shapefile's names have ten letters.
_FORMATS = {
    ".gpkg": ("GPKG", {}),
    ".geojson": ("GeoJSON", {}),
    ".shp": ("ESRI Shapefile", {}),
    ".fgb": ("FlatGeobuf", {"SPATIAL_INDEX": "NO"}),  # an index would sort the points
    ".csv": ("CSV", {"GEOMETRY": "AS_XY"}),
}


@dataclass(frozen=True, eq=False)
class Design:
    """One entry for each point."""

    strata: NDArray[np.generic]
    weights: Floats
    """The pixels that it stands for, of its stratum's average size."""
    areas: Floats | None
    """Its whole stratum's hectares, or pixels if those are unknown. It outlasts deleted rows."""

    @classmethod
    def from_points(cls, points: Vectors) -> Design | None:
        table = points.table
        stratum, weight, area = map(table.find, _DESIGN_COLUMNS)
        is_single = shapely.get_num_coordinates(points.geometries) <= 1
        if not (stratum and weight and is_single.all()):
            return None
        strata = table.columns[stratum]
        gaps = strata == "" if strata.dtype == object else np.isnan(strata)
        _refuse_gaps(table, stratum, gaps)
        weights, areas = table.numbers(weight), table.numbers(area) if area else None
        for name, values in ((weight, weights), (area, areas)):
            if name and values is not None:
                _refuse_gaps(table, name, ~(np.isfinite(values) & (values > 0)))
        return cls(strata, weights, areas)


def _refuse_gaps(table: Table, column: str, gaps: NDArray[np.bool_]) -> None:
    if gaps.any():
        raise InputError(
            f"{table.place(int(gaps.argmax()))} has no usable {column}, so it was not drawn with "
            "the others and would bias the figures. Remove the point, or restore the value."
        )


def without_design(table: Table, field: str | None) -> Table:
    """The table without the columns that could be mistaken for the true class."""
    dropped = set(map(table.find, _DESIGN_COLUMNS)) - {field and table.find(field)}
    kept = {name: values for name, values in table.columns.items() if name not in dropped}
    if not any(
        ((cells != "") if cells.dtype == object else cells == cells).any()
        for cells in kept.values()
    ):
        raise InputError(
            f"No point of {table.name} is labelled yet. Put each one's true class, by name or id, "
            f"in the column '{REFERENCE}'."
        )
    return replace(table, columns=kept)


def check_format(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot write points as {path}. End the name in {', '.join(_FORMATS)}.")


def write_points(path: Path, xs: Floats, ys: Floats, crs: CRS | None, design: Design) -> None:
    """With an empty column for the true class."""
    import pyogrio

    driver, settings = _FORMATS[path.suffix.lower()]
    if driver == "GeoJSON" and crs and not crs.to_epsg(100):
        settings = {"RFC7946": "YES"}  # Without a code, only degrees say where the points are.
    try:
        with ignoring(Warning):  # A map may have no CRS.
            pyogrio.raw.write(
                os.fspath(path),
                shapely.to_wkb(shapely.points(xs, ys)),
                [design.strata, design.weights, design.areas, np.full(len(xs), None)],
                [*_DESIGN_COLUMNS, REFERENCE],
                layer="points",
                driver=driver,
                geometry_type="Point",
                crs=crs.to_wkt() if crs else None,
                layer_options=settings,
            )
            # GDAL does not report every failed write.
            written = pyogrio.read_info(os.fspath(path), force_feature_count=True)["features"]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise write_error(path, error) from None
    if written != len(xs):
        raise write_error(path, f"only {written:,} of {len(xs):,} points were stored")
