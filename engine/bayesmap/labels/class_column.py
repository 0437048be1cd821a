"""Which column of a table holds the class, and the class of each row."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.errors import InputError
from bayesmap.legend import MAX_CLASSES, check_class_count, check_id
from bayesmap.names import fold, listing
from bayesmap.vectors.table import MISSING, Table, column_key, tidy

UNLABELLED = -1

_CLASS_COLUMN = re.compile(
    r"(class|classe|clase|klasse|label|category|landcover|reference|类别)(name|id|code|value)?"
)
_ID_COLUMN = re.compile(r".*(id|code|value|class|label|number)")
_NAME_COLUMN = re.compile(r".*(name|class|label|type|cover|info|category)")
_ROW_COLUMN = re.compile(r"(ogc)?fid|objectid|system:index|unnamed:?\d+")
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})([.,]0{0,2})?")
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
# What GDAL adds to every feature of a KML file.
_KML_COLUMNS = {"altitudemode", "tessellate", "extrude", "visibility", "draworder", "icon"}


@dataclass(frozen=True)
class Label:
    """A class as a file gives it: by id, by name, or both."""

    id: int | None = None
    name: str | None = None

    def __str__(self) -> str:
        return self.name or str(self.id)


@dataclass(frozen=True, eq=False)
class Labelling:
    """The classes found in a table, and the class of each row."""

    classes: tuple[Label, ...]
    codes: NDArray[np.int64]
    """For each row, its position in `classes`, or UNLABELLED."""
    fields: tuple[str, ...]
    """The class column, and the column of ids or names that pairs with it."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Column:
    """A column's distinct values, all whole numbers or all names, and each row's index in them."""

    field: str
    values: list[Any]
    codes: NDArray[np.int64]
    respelled: tuple[str, ...] = ()
    """The names that the column spells in more than one way."""

    @property
    def are_ids(self) -> bool:
        return isinstance(self.values[0], int)

    @property
    def has_repeats(self) -> bool:
        return 1 < len(self.values) < int((self.codes != UNLABELLED).sum())


def label_rows(table: Table, field: str | None = None) -> Labelling:
    """Label each row from `field`, or else from the one plausible column."""
    chosen = _chosen_column(table, table.column(field)) if field else _guess_class_column(table)
    paired = _paired_column(table, chosen)
    paired_values = (_one_to_one(chosen, paired) if paired else None) or {}
    pairs = [(value, paired_values.get(code)) for code, value in enumerate(chosen.values)]
    classes = tuple(Label(*(pair if chosen.are_ids else pair[::-1])) for pair in pairs)
    for label in classes:
        check_id(label.id, f"Column '{chosen.field}' of {table.name}")
    fields = (chosen.field, paired.field) if paired else (chosen.field,)
    notes = []
    if field is None:
        notes.append(f"Took the classes from column '{chosen.field}'.")
    if not paired and (note := _nearly_paired_note(table, chosen)):
        notes.append(note)
    if respelled := [*chosen.respelled, *(paired.respelled if paired else ())]:
        notes.append(f"Joined other spellings of: {', '.join(respelled)}.")
    return Labelling(classes, chosen.codes, fields, tuple(notes))


def _chosen_column(table: Table, field: str) -> _Column:
    if (categories := _read_column(table, field, is_chosen=True)) is None:
        raise InputError(
            f"Column '{field}' of {table.name} is empty or holds fractions. "
            "Name a column of class names or whole numbers with --field."
        )
    check_class_count(len(categories.values), f"Column '{field}' of {table.name}")
    return categories


def _read_column(table: Table, field: str, is_chosen: bool = False) -> _Column | None:
    """A column as classes, or None if it is empty or holds fractions."""
    cells = table.columns[field].tolist()
    counts = Counter(cell for cell in cells if cell == cell)
    texts = {cell: tidy(str(cell)) for cell in counts}
    filled = {cell: text for cell, text in texts.items() if text.lower() not in MISSING}
    whole = {cell: _WHOLE_NUMBER.fullmatch(text) for cell, text in filled.items()}
    # In a class column that the format declares to be text, "3.1" is a code and not a measure.
    is_text = table.lines is None and table.columns[field].dtype == object
    has_codes = is_text and (is_chosen or _CLASS_COLUMN.fullmatch(column_key(field)))
    spellings: dict[Any, list[Any]] = {}
    if all(whole.values()):
        keys: dict[Any, Any] = {cell: int(match[1]) for cell, match in whole.items() if match}
    elif not has_codes and all(map(_NUMBER.fullmatch, filled.values())):
        return None
    else:
        keys = {cell: fold(text).rstrip(".") for cell, text in filled.items()}
        for cell in sorted(keys, key=lambda cell: -counts[cell]):
            spellings.setdefault(keys[cell], []).append(filled[cell])
    if not keys:
        return None
    position = {key: at for at, key in enumerate(sorted(set(keys.values())))}
    codes = np.array([position.get(keys.get(cell), UNLABELLED) for cell in cells], np.int64)
    values = [spellings[key][0] if spellings else key for key in position]
    respelled = tuple(names[0] for names in spellings.values() if len(set(names)) > 1)
    return _Column(field, values, codes, respelled)


def _candidates(table: Table, pattern: re.Pattern[str] | None = None) -> list[_Column]:
    found = (
        _read_column(table, field)
        for field in table.columns
        if (key := column_key(field)) not in _KML_COLUMNS
        and not _ROW_COLUMN.fullmatch(key)
        and (pattern is None or pattern.fullmatch(key))
    )
    return [each for each in found if each and len(each.values) <= MAX_CLASSES]


def _guess_class_column(table: Table) -> _Column:
    """Prefers a column named like `class`, then one whose values repeat, then any other."""
    plausible = _candidates(table, _CLASS_COLUMN)
    if not plausible:
        every = _candidates(table)
        if table.lines is not None:  # In a table of samples, whole numbers are mostly bands.
            every = [each for each in every if not each.are_ids] or every
        varied = [each for each in every if len(each.values) > 1]
        plausible = [each for each in every if each.has_repeats] or varied or every
    if len(plausible) == 2 and _one_to_one(*sorted(plausible, key=lambda each: each.are_ids)):
        return min(plausible, key=lambda each: each.are_ids)
    if len(plausible) == 1:
        return plausible[0]
    if not plausible:
        raise InputError(
            f"{table.name} has no column of class names or whole-number ids (with at most "
            f"{MAX_CLASSES} classes). Add one, such as 'class'."
        )
    listed = listing((f"{each.field} ({len(each.values)} values)" for each in plausible), 20)
    raise InputError(
        f"Several columns of {table.name} could hold the class: {listed}. Choose one with --field.",
        ("field",),
    )


def _paired_column(table: Table, chosen: _Column) -> _Column | None:
    """The column of names that goes with these ids, or of ids that goes with these names."""
    likely = _NAME_COLUMN if chosen.are_ids else _ID_COLUMN
    # Any column pairs by chance if each class has one row, and so may a band of a table of
    # samples. In those cases the column's name must also look right.
    any_name = chosen.has_repeats and (chosen.are_ids or table.lines is None)
    matching = [
        each
        for each in _candidates(table, None if any_name else likely)
        if _one_to_one(chosen, each) and not str(each.values[0]).startswith("#")
    ]

    def preference(each: _Column) -> tuple[bool, bool]:
        key = column_key(each.field)
        return bool(_CLASS_COLUMN.fullmatch(key)), bool(likely.fullmatch(key))

    return max(matching, key=preference, default=None)


def _nearly_paired_note(table: Table, chosen: _Column) -> str | None:
    """A note if a column pairs with the chosen one in all but a few, perhaps mislabelled, rows."""
    for other in _candidates(table, _NAME_COLUMN if chosen.are_ids else _ID_COLUMN):
        if other.are_ids == chosen.are_ids or len(other.values) != len(chosen.values):
            continue
        both = (chosen.codes != UNLABELLED) & (other.codes != UNLABELLED)
        pairs = Counter(zip(chosen.codes[both].tolist(), other.codes[both].tolist(), strict=True))
        odd = pairs.most_common()[len(chosen.values) :]
        if odd and 5 * sum(count for _, count in odd) <= both.sum():
            named = (f"{chosen.values[a]} with {other.values[b]}" for (a, b), _ in odd[:5])
            return (
                f"Left out column '{other.field}': it does not pair one to one with "
                f"'{chosen.field}'. Check the rows that have {', or '.join(named)}."
            )
    return None


def _one_to_one(first: _Column, second: _Column) -> dict[int, Any] | None:
    """The second column's value for each code of the first, if the two pair one to one."""
    if first.are_ids == second.are_ids or (second.are_ids and second.values[0] < 0):
        return None
    both = (first.codes != UNLABELLED) & (second.codes != UNLABELLED)
    pairs = set(zip(first.codes[both].tolist(), second.codes[both].tolist(), strict=True))
    is_one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    if not is_one_to_one or 2 * len(pairs) <= len(first.values):
        return None
    return {code: second.values[other] for code, other in pairs}
