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
from bayesmap.labels.class_column import UNLABELLED, Label, Labelling, LabelNodata, label_rows
from bayesmap.scenes.embeddings import decode_columns
from bayesmap.sensors import name_key
from bayesmap.types import Floats
from bayesmap.vectors.table import Table, column_key, read_table

_GROUP_COLUMNS = ("polygon", "polygon_id", "group", "group_id", "origin_fid")
_TELLING_ROWS = 5
"""A band is unlikely to hold one value over this many rows of a class."""
_NOT_A_BAND = re.compile(
    r"(ogc|origin)?fid|(object|point|pixel|sample|polygon|group|class)?id|(system:)?index|"
    r"unnamed:?\d+|polygon|group|row|col|column|lat|latitude|lon|long|lng|longitude|"
    r"easting|northing|pointx|pointy|xcoord|ycoord|stratum|stratarea|weight|random"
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
    remedy: str
    """What to do if training finds too few classes."""
    group_names: Table | None = None
    """A row for each group, with the table's own name for it."""


def read_samples(
    source: str | os.PathLike[str] | Table,
    field: str | None = None,
    bands: Sequence[str] | None = None,
    nodata: LabelNodata = None,
    decodes: bool = True,
) -> SampleTable:
    """The usable rows. `bands` names the columns to read; by default, all that can be bands.

    If it `decodes`, embeddings that were copied from an int8 file are decoded as the file's are.
    """
    table = source if isinstance(source, Table) else read_table(source)
    labelling = label_rows(table, field, nodata)
    notes = list(labelling.notes)
    if bands is None:
        names = band_columns(table, labelling)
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
    if decodes and decode_columns(names, pixels):
        notes.append(f"Decoded the whole numbers of {table.name} as AlphaEarth's int8 values.")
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
    groups = group_names = None
    if group and group not in labelling.fields:
        distinct, groups = np.unique(table.columns[group], return_inverse=True)
        groups, group_names = groups[kept], Table(table.name, {group: distinct})
    found = tuple(map(Band, names))
    codes = labelling.codes[kept]
    return SampleTable(
        pixels[:, kept],
        found,
        labelling.classes,
        codes,
        groups,
        tuple(notes),
        labelling.remedy,
        group_names,
    )


def band_columns(table: Table, labelling: Labelling) -> list[str]:
    """The columns of numbers that are not the class, an identifier or a position."""
    names = [
        name
        for name in table.columns
        if name not in labelling.fields
        and not _NOT_A_BAND.fullmatch(column_key(name))
        and table.is_numeric(name)
        and not _restates_class(table, name, labelling.codes)
    ]
    # Beside other columns, x and y are coordinates; alone, they are the features of a toy example.
    if {"x", "y"} <= (keys := set(map(column_key, names))) and not keys <= {"x", "y", "z"}:
        return [name for name in names if column_key(name) not in ("x", "y")]
    return names


def columns_named_as(
    bands: Sequence[Band], table: Table, field: str | None = None
) -> list[str] | None:
    """The column that bears each band's name, or None unless every band has its own."""
    keys = {name_key(name): name for name in table.columns if table.is_numeric(name)}
    names = (
        band.name and (table.find(band.name) or keys.get(name_key(band.name))) for band in bands
    )
    found = [name for name in dict.fromkeys(names) if name]
    if len(found) < len(bands):
        return None
    # Red, green and blue may be each class's colour.
    codes = label_rows(table, field).codes
    return None if all(_restates_class(table, name, codes) for name in found) else found


def _restates_class(table: Table, name: str, codes: NDArray[np.int64]) -> bool:
    """Whether whole numbers differ between classes and never within one, as a coarser id does."""
    rows = np.flatnonzero(codes != UNLABELLED)
    for part in (rows[:200], rows):  # The first rows rule out most bands.
        values = table.numbers(name, part)
        given, own = values[np.isfinite(values)], codes[part][np.isfinite(values)]
        pairs = set(zip(own.tolist(), given.tolist(), strict=True))
        if (given % 1).any() or len(pairs) > len(set(own.tolist())):
            return False
    return len(np.unique(given)) > 1 and np.bincount(own).max() >= _TELLING_ROWS
