"""How models and summaries show in a notebook."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

_MAX_ROWS = 50


class Displayed:
    """Shows a value's `to_dict()` as tables."""

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return f"<div><strong>{type(self).__name__}</strong>{_html(self.to_dict())}</div>"


def _html(value: Any) -> str:
    if isinstance(value, Mapping):
        shown = [(key, item) for key, item in value.items() if item not in (None, [], (), {})]
        return _table([[_heading(key), _cell(item, numbers="left")] for key, item in shown])
    if isinstance(value, list | tuple):
        return _listing(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:.5g}"
    if isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value):
        return f'<span style="color:{value}">■</span> {value}'
    return "" if value is None else escape(str(value))


def _listing(items: Sequence[Any]) -> str:
    shown = items[:_MAX_ROWS]
    more = f" … and {len(items) - len(shown):,} more" * (len(items) > len(shown))
    if shown and all(isinstance(item, Mapping) for item in shown):
        keys = dict.fromkeys(key for item in shown for key in item if item[key] is not None)
        rows = [[_cell(item.get(key)) for key in keys] for item in shown]
        return _table([list(map(_heading, keys)), *rows]) + more
    if shown and all(isinstance(item, list | tuple) for item in shown):
        return _table([list(map(_cell, row[:_MAX_ROWS])) for row in shown]) + more
    sentences = any(isinstance(item, str) and item.endswith(".") for item in shown)
    return ("<br>" if sentences else ", ").join(map(_html, shown)) + more


def _table(rows: Sequence[Sequence[str]]) -> str:
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f'<table style="margin:0">{body}</table>'


def _heading(key: Any) -> str:
    return f'<th style="text-align:left;vertical-align:top">{escape(str(key))}</th>'


def _cell(value: Any, numbers: str = "right") -> str:
    side = numbers if isinstance(value, int | float) else "left"
    return f'<td style="text-align:{side}">{_html(value)}</td>'
