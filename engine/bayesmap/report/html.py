"""An HTML and SVG writer that escapes plain strings, and the parts that reports are built from."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.report.tables import Headline, TextTable
from bayesmap.version import __version__

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_VOID_ELEMENTS = ("meta", "img", "br")
_MAX_MATRIX_COLUMNS = 60
_MAX_HEADING_CHARACTERS = 70
"""A matrix whose column headings total more than this gets the compact style."""


class Markup(str):
    """A string that is already safe to put in a page."""


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """An element. Children may be nested iterables, and None is left out.

    The keyword `class_` gives the attribute class, and `a_b` gives a-b.
    """
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{escape(_text(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    opening = f"<{name}{''.join(pairs)}>"
    return Markup(opening if name in _VOID_ELEMENTS else f"{opening}{_joined(children)}</{name}>")


def _text(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _joined(child: Any) -> str:
    if isinstance(child, str):
        return child if isinstance(child, Markup) else escape(child)
    return "" if child is None else "".join(map(_joined, child))


def page(title: str, subject: str, summary: str, *sections: Any) -> str:
    """A complete HTML document, whose security policy forbids scripts and outside resources."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"{title}: {subject}" if subject else title),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text("utf-8"))),
    )
    header = tag(
        "header", tag("p", title if subject else "", class_="kind"), tag("h1", subject or title)
    )
    footer = tag("footer", f"Made with bayesmap {__version__}")
    body = tag("body", tag("main", header, tag("p", summary, class_="summary"), sections, footer))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def section(title: str, caption: str, *content: Any) -> Markup:
    return tag(
        "section",
        tag("h2", title),
        tag("p", caption, class_="caption") if caption else None,
        content,
    )


def cards(headlines: Iterable[Headline]) -> Markup:
    each = (
        tag("div", tag("span", line.label), tag("strong", line.value), tag("small", line.remark))
        for line in headlines
    )
    return tag("div", each, class_="cards")


def bullets(title: str, lines: Sequence[str]) -> Markup | None:
    return section(title, "", tag("ul", (tag("li", line) for line in lines))) if lines else None


def swatch(colour: str | None) -> Markup | None:
    return tag("i", class_="swatch", style=f"background:{colour}") if colour else None


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Entries are (name, colour)."""
    items = (tag("li", swatch(colour), tag("bdi", name)) for name, colour in entries)
    return tag("ul", items, class_="legend")


def png(pixels: NDArray[np.uint8]) -> str:
    """A data URL for (h, w, 3 or 4) pixels."""
    from PIL import Image  # loading a model imports this module, and must stay quick

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def table(contents: TextTable, colours: dict[str, str]) -> Markup:
    """A section with a table. Text cells that name a class get a swatch of its colour."""

    def cell(kind: str, column: int, text: str) -> Markup:
        if column >= contents.text_columns:
            return tag(kind, text)
        colour = colours.get(text) if kind == "td" else None
        return tag(kind, swatch(colour), tag("bdi", text), class_="text")

    def row(kind: str, cells: Sequence[str]) -> Markup:
        return tag("tr", (cell(kind, column, text) for column, text in enumerate(cells)))

    body = tag("tbody", (row("td", cells) for cells in contents.rows))
    grid = tag("table", tag("thead", row("th", contents.headings)), body)
    return section(contents.title, contents.caption, tag("div", grid, class_="scroll"))


def matrix(contents: TextTable, colours: dict[str, str], shades: NDArray[np.float64]) -> Markup:
    """A section with a matrix shaded by `shades` (0 to 1): blue on the diagonal, red off it."""
    if shades.shape[1] > _MAX_MATRIX_COLUMNS:
        return section(contents.title, "The matrix is too large to show; --json gives it whole.")

    def cell(row: int, column: int, text: str) -> Markup:
        if row >= len(shades) or column >= shades.shape[1]:
            return tag("td", text, class_="total")
        if not text.strip("0."):
            return tag("td", text, class_="zero")
        hue = "37,99,170" if row == column else "214,72,52"
        return tag(
            "td", text, style=f"background:rgba({hue},{0.45 * shades[row, column] ** 0.5:.2f})"
        )

    def name(text: str) -> Markup:
        return tag("span", swatch(colours.get(text)), tag("bdi", text), title=text)

    corner, *names = contents.headings
    crowded = sum(len(each) + 3 for each in names) > _MAX_HEADING_CHARACTERS
    head = tag("tr", tag("th", corner, class_="text"), (tag("th", name(each)) for each in names))
    rows = (
        tag(
            "tr",
            tag("th", name(first), class_="text"),
            (cell(row, *each) for each in enumerate(rest)),
        )
        for row, (first, *rest) in enumerate(contents.rows)
    )
    style = "matrix"
    if crowded:
        style += " tight upright" if max(map(len, names)) > 5 else " tight"
    grid = tag("table", tag("thead", head), tag("tbody", rows), class_=style)
    return section(contents.title, contents.caption, tag("div", grid, class_="scroll"))
