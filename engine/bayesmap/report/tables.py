"""Tables of results and number formats, shared by the terminal and the HTML reports."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

UNKNOWN = "–"


@dataclass(frozen=True)
class TextTable:
    """A titled table whose cells are already formatted."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    """How many leading columns are text; the rest are numbers."""


@dataclass(frozen=True)
class Headline:
    """A key figure, shown above the tables."""

    label: str
    value: str
    remark: str = ""


def percent(share: float | None, margin: float | None = None, digits: int = 1) -> str:
    if share is None or math.isnan(share):
        return UNKNOWN
    least = 10 ** -(digits + 2)
    text = f"<{least:.{digits}%}" if 0 < share < least / 2 else f"{share:.{digits}%}"
    return text if margin is None or math.isnan(margin) else f"{text} ± {100 * margin:.{digits}f}"


def class_phrase(name: str) -> str:
    """A class's name for use in a sentence: `forest`, but `class 3`."""
    return f"class {name}" if name.isdecimal() else name


def with_id(number: int | None, name: str | None) -> str:
    return " ".join(dict.fromkeys(str(part) for part in (number, name) if part is not None))


def small_percent(share: float) -> str:
    """A percentage that keeps two significant digits however small it is."""
    return percent(share, digits=2) if share >= 1e-3 else f"{100 * share:.2g}%"


def number(value: float | None, form: str = "g") -> str:
    return UNKNOWN if value is None or math.isnan(value) else format(value, form)


def hectares(area: float | None, margin: float | None = None) -> str:
    if area is None:
        return UNKNOWN
    form = ",.0f" if area >= 1000 else ",.1f" if area >= 10 else ",.2f" if area >= 0.1 else ".2g"
    return number(area, form) + ("" if margin is None else f" ± {number(margin, form)}")
