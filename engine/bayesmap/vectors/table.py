"""Tables of named columns, from a CSV file or from the attributes of vector features.

GDAL's CSV driver is not used. Without a warning it drops the cells of a row that is longer than the
header and every row after an unclosed quote, and it reports no line numbers.
"""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.errors import InputError, suggest
from bayesmap.names import fold
from bayesmap.types import Floats, Integers
from bayesmap.vectors.envi import refuse_envi_roi

FOLDER = "folder"
"""The column that holds the folder of each feature of a KML file."""
_DELIMITERS = ",;\t|"
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<null>", "-", "–", "—"}
_INVISIBLE = re.compile(r"[\0\u200b\ufeff]")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)['\u2019\s](?=\d{3}(?!\d))")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_COLUMN = {point: re.compile(rf"[-+0-9eE{point}]*") for point in ".,"}
_NUMBER = {
    point: re.compile(rf"[+-]?(\d{{1,3}}(\{group}\d{{3}})+|\d*)(\{point}\d*)?([eE][+-]?\d+)?")
    for point, group in (".,", ",.")
}


def tidy(text: str) -> str:
    """Text in Unicode's composed form, without invisible characters or extra spaces."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def column_key(name: str) -> str:
    """A column name normalised so that `Class ID`, `class_id` and `classId` are equal."""
    return re.sub(r"[\s_.-]", "", fold(name))


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, each an array of numbers or of text in which "" is an empty cell."""

    name: str
    columns: Mapping[str, NDArray[Any]]
    lines: Sequence[int] | None = None
    """The line number of each row, if the table came from a text file."""
    delimiter: str = ","
    fids: Integers | None = None
    """The id of each row's feature, if GDAL read it from a file."""

    @classmethod
    def from_attributes(cls, name: str, attributes: Iterable[tuple[Any, Any]]) -> Table:
        columns = {
            tidy(str(key)): _attribute_column(np.asarray(values)) for key, values in attributes
        }
        return cls(name, columns)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its letter case and spacing."""
        for name in names:
            if name in self.columns:
                return name
            for column in self.columns:
                if column_key(column) == column_key(name):
                    return column
        return None

    def column(self, name: str) -> str:
        if (found := self.find(name)) is None:
            advice = suggest(name, self.columns) if self.columns else "Add one."
            raise InputError(f"{self.name} has no column '{name}'. {advice}", ("field",))
        return found

    def place(self, row: int) -> str:
        """The file and the line or feature number of a row, for messages."""
        unit, number = ("feature", row + 1) if self.lines is None else ("line", self.lines[row])
        return f"{self.name}, {unit} {number}"

    def is_numeric(self, name: str) -> bool:
        """Whether most filled cells are numbers: a typing error does not make a column text."""
        values = self.columns[self.column(name)]
        if values.dtype != object:
            return True
        filled = list(islice((cell for cell in values if cell.lower() not in MISSING), 200))
        numbers = sum(
            any(_parse_number(cell, point) is not None for point in ".,") for cell in filled
        )
        return 2 * numbers > len(filled)

    def numbers(self, name: str, rows: Integers | slice = slice(None)) -> Floats:
        """A column, or these rows of it, as numbers: NaN where it is empty."""
        column = self.columns[self.column(name)]
        values = column[rows]
        if values.dtype != object:
            return values.astype(np.float64)
        point = self._decimal_point
        # Several times faster, for a column with no thousands separators and no words.
        if _PLAIN_COLUMN[point].fullmatch("".join(values)):
            with suppress(ValueError):
                return np.array([float(cell.replace(",", ".") or "nan") for cell in values])
        parsed = {cell: _parse_number(cell, point) for cell in dict.fromkeys(values)}
        for cell, number in parsed.items():
            if number is None:
                raise InputError(
                    f"{self.place(int(np.argmax(column == cell)))}: '{cell[:40]}' in column "
                    f"'{name}' is not a number. Correct it, or leave the cell empty."
                )
        return np.array([parsed[cell] for cell in values], np.float64)

    @cached_property
    def _decimal_point(self) -> str:
        """The decimal mark, `.` or `,`, that most of the table's unambiguous numbers use."""
        votes: Counter[str] = Counter()
        ambiguous: dict[str, tuple[str, str]] = {}
        has_whole = False
        for name, values in self.columns.items():
            if values.dtype != object:
                continue
            for cell in dict.fromkeys(values):
                if _MAY_BE_THOUSANDS.fullmatch(cell):
                    ambiguous.setdefault(cell[-4], (name, cell))
                elif "." in cell or "," in cell:
                    votes.update(point for point in ".," if _parse_number(cell, point) is not None)
                else:
                    has_whole |= cell.isdigit() and len(cell) == 3
                if votes.total() > 200:
                    break
        if votes:
            return votes.most_common(1)[0][0]
        # 1,234 is always ambiguous; 1.234 only beside semicolons and whole numbers such as 987.
        mark = "." if self.delimiter == ";" and has_whole and "," not in ambiguous else ","
        if mark in ambiguous:
            name, cell = ambiguous[mark]
            row = int(np.argmax(self.columns[name] == cell))
            raise InputError(
                f"{self.place(row)}: '{cell}' in column '{name}' may have decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        return "."


def _attribute_column(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "iuf":
        return values
    # An empty attribute arrives as None, or as pandas' NaN, NA or NaT.
    cells = ("" if cell is None else str(cell) for cell in values.tolist())
    return _text_column("" if cell in ("nan", "<NA>", "NaT") else cell for cell in cells)


def _text_column(cells: Iterable[str]) -> NDArray[Any]:
    return np.array([cell.strip() for cell in cells], object)


def _parse_number(cell: str, point: str) -> float | None:
    """A cell's number with `point` as the decimal mark: NaN if missing, None if not a number."""
    if cell.lower() in MISSING:
        return np.nan
    plain = _SPACED_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
    if "," in plain or "." in plain:
        if not _NUMBER[point].fullmatch(plain):
            return None
        plain = plain.replace("," if point == "." else ".", "").replace(",", ".")
    try:
        return None if "_" in plain else float(plain)
    except ValueError:
        return None


def is_table(source: object) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and Path(str(source)).suffix.lower() in (".csv", ".tsv", ".txt")


def read_table(path: str | os.PathLike[str]) -> Table:
    """A delimited text file. Titles above the header, comments and empty rows are passed over."""
    name = os.fspath(path)
    refuse_envi_roi(name)
    text = _read_text(name)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a polygon.
    delimiter = max(_DELIMITERS, key=lambda each: _delimiter_score(text[:200_000], each))
    try:
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise InputError(f"{name} is not a CSV file ({error}). Check its quotes.") from None
    if rows:
        _refuse_unclosed_quote(name, text, last_cell=rows[-1][1][-1])
    width = _usual_width(cells for _, cells in rows[:200])
    # A header may leave the first cell empty, above the row numbers.
    first = next((at for at, (_, cells) in enumerate(rows) if _is_header(cells, width)), len(rows))
    if first + 1 >= len(rows):
        raise InputError(f"{name} needs a header row that names its columns, and rows under it.")
    header = _column_names(name, *rows[first])
    body = [(line, cells) for line, cells in rows[first + 1 :] if cells != rows[first][1]]
    for line, cells in body:
        if len(cells) > len(header):
            raise InputError(
                f"{name}, line {line} has {len(cells)} cells but the header names {len(header)}. "
                f"Name every column, and put quotes around a cell that holds '{delimiter}'."
            )
        cells.extend([""] * (len(header) - len(cells)))
    columns = {key: _text_column(cells[at] for _, cells in body) for at, key in enumerate(header)}
    return Table(name, columns, [line for line, _ in body], delimiter)


def _read_text(name: str) -> str:
    try:
        return Path(name).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None


def _rows(text: str, delimiter: str) -> Iterable[tuple[int, list[str]]]:
    """The line number and cells of each row, less empty rows, comments and trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not (len(cells) == 1 and cells[0].startswith(("#", "sep=", "\x1a"))):
            yield reader.line_num, cells


def _refuse_unclosed_quote(name: str, text: str, last_cell: str) -> None:
    """The csv module would take all the rows after it as part of one cell."""
    quoted = '"' + last_cell.replace('"', '""')
    if "\n" in last_cell.strip() and text.endswith(quoted):
        line = text.removesuffix(quoted).count("\n") + 1
        raise InputError(f"{name}, line {line}: a quote is never closed. Close it, or remove it.")


def _usual_width(rows: Iterable[list[str]]) -> int:
    widths = Counter(len(cells) for cells in rows)
    return max(widths, key=lambda width: (width > 1, widths[width], width), default=0)


def _delimiter_score(text: str, delimiter: str) -> tuple[bool, int, bool]:
    """How evenly a delimiter splits the first rows. A comma loses ties: it may mark decimals."""
    try:
        rows = [cells for _, cells in islice(_rows(text, delimiter), 50)]
    except csv.Error:
        return False, 0, False
    width = _usual_width(rows)
    return width > 1, sum(len(cells) == width for cells in rows), delimiter != ","


def _is_header(cells: list[str], width: int) -> bool:
    return sum(bool(cell.strip()) for cell in cells) >= max(width - 1, min(width, 2))


def _column_names(name: str, line: int, cells: list[str]) -> list[str]:
    names = [tidy(cell) or f"unnamed {at + 1}" for at, cell in enumerate(cells)]
    repeated = [each for each, count in Counter(names).items() if count > 1]
    numbers = [each for each in names if _parse_number(each, ".") is not None]
    # Wavelengths may name the bands, but they are in order and the class column is named.
    in_order = len(numbers) > 3 and numbers == sorted(
        numbers, key=lambda each: _parse_number(each, ".") or 0
    )
    if len(numbers) == len(names) or (2 * len(numbers) > len(names) and not in_order):
        raise InputError(
            f"{name}, line {line} holds numbers. Add a header row that names the columns."
        )
    if repeated:
        raise InputError(f"{name}, line {line}: two columns are named '{repeated[0]}'. Rename one.")
    return names
