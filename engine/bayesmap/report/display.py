"""Models and summaries as plain data, and as HTML tables in a notebook."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from bayesmap.report.html import Markup, tag

_MAX_ROWS = 50


class Displayed:
    """A result that a notebook shows as tables of its `to_dict()`."""

    def to_dict(self) -> dict[str, Any]:
        """The public fields of a dataclass in order, each converted by `plain`."""
        return _public_fields(self)

    def _repr_html_(self) -> str:
        return str(tag("div", tag("strong", type(self).__name__), _content(self.to_dict())))


def plain(value: Any) -> Any:
    """A value with its dataclasses as dicts and its tuples as lists, at any depth."""
    if isinstance(value, Displayed):
        return value.to_dict()
    if is_dataclass(value):
        return _public_fields(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _public_fields(value: Any) -> dict[str, Any]:
    names = (field.name for field in fields(value) if not field.name.startswith("_"))
    return {name: plain(getattr(value, name)) for name in names}


def _content(value: Any) -> Any:
    """Any plain value as children for `tag`."""
    if isinstance(value, Mapping):
        shown = [(key, item) for key, item in value.items() if item not in (None, [], (), {})]
        return _table([_heading(key), _cell(item, align_numbers="left")] for key, item in shown)
    if isinstance(value, list | tuple):
        hidden = len(value) - _MAX_ROWS
        return _sequence(value[:_MAX_ROWS]), f" … and {hidden:,} more" if hidden > 0 else None
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:.5g}"
    if isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value):
        return tag("span", "■", style=f"color:{value}"), f" {value}"
    return None if value is None else str(value)


def _sequence(items: Sequence[Any]) -> Any:
    if items and all(isinstance(item, Mapping) for item in items):
        keys = dict.fromkeys(key for item in items for key in item if item[key] is not None)
        rows = [[_cell(item.get(key)) for key in keys] for item in items]
        return _table([map(_heading, keys), *rows])
    if items and all(isinstance(item, list | tuple) for item in items):
        return _table(map(_cell, row[:_MAX_ROWS]) for row in items)
    are_sentences = any(isinstance(item, str) and item.endswith(".") for item in items)
    separator = tag("br") if are_sentences else ", "
    return [(separator if at else None, _content(item)) for at, item in enumerate(items)]


def _table(rows: Iterable[Iterable[Markup]]) -> Markup:
    return tag("table", (tag("tr", row) for row in rows), style="margin:0")


def _heading(key: Any) -> Markup:
    return tag("th", str(key), style="text-align:left;vertical-align:top")


def _cell(value: Any, align_numbers: str = "right") -> Markup:
    side = align_numbers if isinstance(value, int | float) else "left"
    return tag("td", _content(value), style=f"text-align:{side}")
