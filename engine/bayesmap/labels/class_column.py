"""Which column of a table holds the class, and the class of each row."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.errors import InputError
from bayesmap.legend import MAX_CLASSES, check_class_count, check_id
from bayesmap.names import fold, plural
from bayesmap.vectors.table import FOLDER, MISSING, Table, column_key, tidy

UNLABELLED = -1

LabelNodata = float | str | None
"""What --label-nodata gives: an id that means unlabelled, or "none"."""

_CLASS_WORD = "(class|classe|clase|klasse|label|category|landcover|reference|类别)"
_CLASS_COLUMN = re.compile(f"{_CLASS_WORD}(name|id|code|value)?")
_CLASS_LIKE = re.compile(f".*{_CLASS_WORD}.*")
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
    remedy: str = "Label another class."
    """What to do if training finds too few classes."""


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

    @property
    def is_nearly_unique(self) -> bool:
        return 4 * len(self.values) >= 3 * int((self.codes != UNLABELLED).sum())


def label_rows(table: Table, field: str | None = None, nodata: LabelNodata = None) -> Labelling:
    """Label each row from `field`, or else from the one plausible column.

    A row whose id is negative or `nodata` is unlabelled.
    """
    chosen = _chosen_column(table, table.column(field)) if field else _guess_class_column(table)
    paired = _paired_column(table, chosen)
    paired_values = (_one_to_one(chosen, paired) if paired else None) or {}
    pairs = [(value, paired_values.get(code)) for code, value in enumerate(chosen.values)]
    labels = [Label(*(pair if chosen.are_ids else pair[::-1])) for pair in pairs]
    numbers = np.array([_number(label) for label in labels])
    kept = ~(numbers < 0) & (numbers != (np.nan if isinstance(nodata, str | None) else nodata))
    classes = tuple(compress(labels, kept))
    # The last entry serves the rows that are UNLABELLED already.
    codes = np.append(np.where(kept, kept.cumsum() - 1, UNLABELLED), UNLABELLED)[chosen.codes]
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
    remedy = "Label another class."
    if len(classes) < 2 and (others := _listed(table, without=fields)):
        remedy = f"Label another class, or choose another column with --field: {others}."
    if negative := np.isin(chosen.codes, np.flatnonzero(numbers < 0)).sum():
        notes.append(negative_note(negative, "row", table.name))
        remedy = f"Negative ids are unlabelled, so renumber any that is a class. {remedy}"
    return Labelling(classes, codes, fields, tuple(notes), remedy)


def label_values(values: Any, nodata: LabelNodata = None) -> Labelling:
    """The classes in an array of names or ids, flattened. A masked value is unlabelled."""
    values = np.ma.asarray(values).ravel()
    given = ~np.ma.getmaskarray(values)
    table = Table.from_attributes("the labels", [("class", values.data[given])])
    found = label_rows(table, "class", nodata)
    codes = np.full(len(values), UNLABELLED)
    codes[given] = found.codes
    return replace(found, codes=codes)


def negative_note(count: int, unit: str, name: str) -> str:
    return f"Took {count:,} {unit}(s) of {name} with a negative id as unlabelled."


def _number(label: Label) -> float:
    """Its id, or NaN. A column that mixes names and ids holds the ids as text."""
    if label.id is not None:
        return label.id
    whole = _WHOLE_NUMBER.fullmatch(label.name or "")
    return int(whole[1]) if whole else np.nan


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
    if plausible and all(each.is_nearly_unique for each in plausible):
        # It may number the areas, under a coarser class such as `macroclass_id`.
        fewest = min(len(each.values) for each in plausible)
        rivals = _candidates(table, _CLASS_LIKE)
        plausible += [each for each in rivals if each.has_repeats and len(each.values) < fewest]
    if not plausible:
        every = _candidates(table)
        if table.lines is not None:  # In a table of samples, whole numbers are mostly bands.
            every = [each for each in every if not each.are_ids] or every
        varied = [each for each in every if len(each.values) > 1]
        plausible = [each for each in every if each.has_repeats] or varied or every
        plausible = [each for each in plausible if not _is_spare_folder(each, plausible)]
    if len(plausible) == 2 and _one_to_one(*sorted(plausible, key=lambda each: each.are_ids)):
        return min(plausible, key=lambda each: each.are_ids)
    if len(plausible) == 1:
        return plausible[0]
    if not plausible:
        raise InputError(
            f"{table.name} has no column of class names or whole-number ids (with at most "
            f"{MAX_CLASSES} classes). Add one, such as 'class'."
        )
    raise InputError(
        f"Several columns of {table.name} could hold the class: {_listed(table, plausible)}. "
        "Choose one with --field.",
        ("field",),
    )


def _is_spare_folder(column: _Column, others: Sequence[_Column]) -> bool:
    """Whether these are KML folders that only group the rows as another column does."""
    return column.field == FOLDER and any(
        len(set(zip(column.codes, each.codes, strict=True)))
        == len(column.values)
        == len(each.values)
        for each in others
        if each is not column
    )


def _listed(table: Table, first: Sequence[_Column] = (), without: Sequence[str] = ()) -> str:
    """Every column that could hold the class, for a message. Those that may be bands are not."""
    others = (
        each
        for each in _candidates(table)
        if len(each.values) > 1
        and not (each.are_ids and table.lines and not _is_named_as_id(each))
        and each.field not in without
    )
    counts = {each.field: len(each.values) for each in (*first, *others)}
    return ", ".join(f"{field} ({plural(count, 'value')})" for field, count in counts.items())


def _is_named_as_id(column: _Column) -> bool:
    return any(each.fullmatch(column_key(column.field)) for each in (_ID_COLUMN, _CLASS_LIKE))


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
    is_measure = second.are_ids and second.values[0] < 0 and not _is_named_as_id(second)
    if first.are_ids == second.are_ids or is_measure:
        return None
    both = (first.codes != UNLABELLED) & (second.codes != UNLABELLED)
    pairs = set(zip(first.codes[both].tolist(), second.codes[both].tolist(), strict=True))
    is_one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    if not is_one_to_one or 2 * len(pairs) <= len(first.values):
        return None
    return {code: second.values[other] for code, other in pairs}
