"""Hashes by which labels are known again, in a copy, in another format, or in part.

A model keeps a sketch of each set of labels that it was trained on: their lowest hashes. Those are
a random sample that another set can be checked against (Broder's bottom-k sketch).
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence

import numpy as np

from bayesmap.vectors.table import Table

Marks = frozenset[int]

_KEPT, _LEAST_KEPT = 64, 8
_TELLING_COLUMNS = 16
"""So many tell rows apart, and turning all 64 of 50,000 rows into text took 2.5 s."""
_NO_CEILING = 2**32 - 1


def marks_of(items: Iterable[bytes]) -> Marks:
    return frozenset(int.from_bytes(hashlib.blake2s(each).digest()[:4]) for each in items)


def row_marks(table: Table) -> Marks:
    """One for each row, whatever the order of the rows and the columns."""
    names = sorted(table.columns)[:: len(table.columns) // _TELLING_COLUMNS + 1]
    columns = (map(str, table.columns[name].tolist()) for name in names)
    return marks_of("\t".join(row).encode(errors="replace") for row in zip(*columns, strict=True))


def sketches(sets: Iterable[Marks]) -> tuple[str, ...]:
    """In hexadecimal: each set's lowest marks, and then the ceiling below which none is missing."""
    distinct = [each for each in dict.fromkeys(sets) if each]
    size = max(_KEPT // (len(distinct) or 1), _LEAST_KEPT)
    lowest = ([*sorted(each), _NO_CEILING][:size] for each in distinct)
    return tuple(np.array(each, ">u4").tobytes().hex() for each in lowest)


def trained_share(marks: Marks, trained_on: Sequence[str]) -> float:
    """An estimate of the share of these marks that are in the sketched sets."""
    shares = []
    for sketch in trained_on:
        *kept, ceiling = [int(each, 16) for each in re.findall("[0-9a-f]{8}", sketch)] or [0]
        if comparable := sum(each < ceiling for each in marks):
            shares.append(len(marks.intersection(kept)) / comparable)
    return min(sum(shares), 1.0)
