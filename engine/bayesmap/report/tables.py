"""Tables of results, worded once for the terminal and for HTML."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

UNKNOWN = "–"


@dataclass(frozen=True)
class Listing:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text: int = 1
    """How many leading columns are text; the rest are numbers."""


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    remark: str = ""


def percent(share: float | None, margin: float | None = None, digits: int = 1) -> str:
    """A share that is small but not zero keeps two significant digits."""
    if share is None or math.isnan(share):
        return UNKNOWN
    if 0 < share < 10 ** -(digits + 1):
        text = f"{100 * share:.2g}%" if share >= 1e-6 else f"{share:.1e}"
    else:
        text = f"{share:.{digits}%}"
    return text if margin is None or math.isnan(margin) else f"{text} ± {100 * margin:.{digits}f}"


def number(value: float | None, form: str = ".4g") -> str:
    return UNKNOWN if value is None or math.isnan(value) else format(value, form)


def hectares(area: float | None, margin: float | None = None) -> str:
    if area is None:
        return UNKNOWN
    form = ",.0f" if area >= 1000 else ",.1f" if area >= 10 else ",.2f" if area >= 0.1 else ".2g"
    return number(area, form) + ("" if margin is None else f" ± {number(margin, form)}")
