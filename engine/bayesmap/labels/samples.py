"""A table of labelled samples: a row per pixel, a column per band, and the class."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmap.bands import Band
from bayesmap.errors import InputError
from bayesmap.labels.class_column import UNLABELLED, Label, label_rows
from bayesmap.types import Floats
from bayesmap.vectors.table import Table, column_key, read_table

_GROUP_COLUMNS = ("polygon", "polygon_id", "group", "group_id", "origin_fid")
_NOT_A_BAND = re.compile(
    r"(ogc|origin)?fid|(object|point|pixel|sample|polygon|group|class)?id|(system:)?index|"
    r"unnamed:?\d+|polygon|group|row|col|column|lat|latitude|lon|long|lng|longitude|"
    r"easting|northing|pointx|pointy|stratum|weight|random"
)


@dataclass(frozen=True, eq=False)
class SampleTable:
    pixels: Floats
    """(bands, samples), all finite."""
    bands: tuple[Band, ...]
    classes: tuple[Label, ...]
    codes: NDArray[np.int64]
    """Each sample's position in `classes`."""
    groups: NDArray[np.int64] | None
    """The polygon that each sample came from, where the table says."""
    notes: tuple[str, ...]


def read_samples(
    source: str | os.PathLike[str] | Table,
    field: str | None = None,
    bands: Sequence[str] | None = None,
) -> SampleTable:
    """The usable rows. `bands` names the columns to read; by default, all that can be bands."""
    table = source if isinstance(source, Table) else read_table(source)
    labelling = label_rows(table, field)
    notes = list(labelling.notes)
    if bands is None:
        names = band_columns(table, labelling.fields)
        if others := [each for each in table.columns if each not in (*names, *labelling.fields)]:
            notes.append(f"Did not take these columns as bands: {', '.join(others)}.")
    else:
        names = [table.column(name) for name in bands]
    if not names:
        raise InputError(
            f"{table.name} has no column of band values. Add a column of numbers per band or, if "
            "its rows are points, give the scene too."
        )
    pixels = np.array([table.numbers(name) for name in names])
    labelled, complete = labelling.codes != UNLABELLED, np.isfinite(pixels).all(axis=0)
    for skipped, reason in ((~labelled, "no class"), (labelled & ~complete, "an empty band")):
        if skipped.any():
            first = table.place(int(skipped.argmax()))
            notes.append(f"Skipped {skipped.sum():,} row(s) with {reason}, the first at {first}.")
    kept = labelled & complete
    for code in np.setdiff1d(labelling.codes[labelled], labelling.codes[kept]):
        gaps = (~np.isfinite(pixels[:, labelling.codes == code])).sum(axis=1)
        raise InputError(
            f"No row of class '{labelling.classes[code]}' in {table.name} has every band: "
            f"'{names[gaps.argmax()]}' is empty in {gaps.max():,}. Fill or delete that column."
        )
    group = table.find(*_GROUP_COLUMNS)
    groups = None
    if group and group not in labelling.fields:
        groups = np.unique(table.columns[group], return_inverse=True)[1][kept]
    found = tuple(map(Band, names))
    return SampleTable(
        pixels[:, kept], found, labelling.classes, labelling.codes[kept], groups, tuple(notes)
    )


def band_columns(table: Table, class_fields: Sequence[str]) -> list[str]:
    """The columns of numbers that are not the class, an identifier or a position."""
    names = [
        name
        for name in table.columns
        if name not in class_fields
        and not _NOT_A_BAND.fullmatch(column_key(name))
        and table.is_numeric(name)
    ]
    # Beside other columns, x and y are coordinates; alone, they are the features of a toy example.
    if {"x", "y"} <= (keys := set(map(column_key, names))) and not keys <= {"x", "y", "z"}:
        return [name for name in names if column_key(name) not in ("x", "y")]
    return names
