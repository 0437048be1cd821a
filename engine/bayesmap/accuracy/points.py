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
from bayesmap.types import Floats
from bayesmap.vectors.features import Vectors
from bayesmap.vectors.table import Table
from bayesmap.vectors.write import FORMATS, write_features

REFERENCE = "reference"
_DESIGN_COLUMNS = ("stratum", "weight", "strat_area")  # A shapefile's names have ten letters.


@dataclass(frozen=True, eq=False)
class Design:
    """How points were drawn: an entry for each point, or None where the column is gone."""

    count: int
    strata: NDArray[np.generic] | None
    weights: Floats | None
    """The pixels that it stands for, of its stratum's average size."""
    areas: Floats | None
    """Its whole stratum's hectares, or pixels if those are unknown. It outlasts deleted rows."""
    is_ours: bool = True
    """Whether the file has the column for the true class that `sample` writes."""

    @classmethod
    def from_points(cls, points: Vectors, field: str | None = None) -> Design | None:
        table = points.table
        found = [
            name if name and _filled(table, name).any() else None
            for name in map(table.find, _DESIGN_COLUMNS)
        ]
        (stratum, weight, area), present = found, list(filter(None, found))
        is_the_class = present in (list(table.columns), [field and table.find(field)])
        if not present or (len(present) == 1 and is_the_class):
            return None
        if (shapely.get_num_coordinates(points.geometries) > 1).any():
            return None
        is_ours = bool(table.find(REFERENCE))
        if present == [weight] and not _are_sizes(table, present[0]):
            return None
        if stratum:
            _refuse_gaps(table, stratum, ~_filled(table, stratum))
        weights, areas = (_sizes(table, name) if name else None for name in (weight, area))
        strata = table.columns[stratum] if stratum else None
        return cls(len(points.geometries), strata, weights, areas, is_ours)


def _filled(table: Table, column: str) -> NDArray[np.bool_]:
    cells = table.columns[column]
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def _are_sizes(table: Table, column: str) -> bool:
    """Whether it could count pixels, unlike a weight that rates each label's confidence."""
    return table.is_numeric(column) and bool(np.nanmedian(table.numbers(column)) > 1)


def _sizes(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    _refuse_gaps(table, column, ~(np.isfinite(values) & (values > 0)))
    return values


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
    if not any(_filled(table, name).any() for name in kept):
        raise InputError(
            f"No point of {table.name} is labelled yet. Put each one's true class, by name or id, "
            f"in the column '{REFERENCE}'."
        )
    return replace(table, columns=kept)


def check_format(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"Cannot write points as {path}. End the name in {', '.join(FORMATS)}.")


def write_points(path: Path, xs: Floats, ys: Floats, crs: CRS | None, design: Design) -> None:
    """With an empty column for the true class."""
    values = design.strata, design.weights, design.areas, np.full(len(xs), None)
    columns = dict(zip((*_DESIGN_COLUMNS, REFERENCE), values, strict=True))
    write_features(path, "points", np.asarray(shapely.points(xs, ys)), "Point", columns, crs)
