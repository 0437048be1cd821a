"""What commands print: results on stdout; notes and progress on stderr."""

from __future__ import annotations

import json
import logging
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from bayesmap.errors import printable, redact
from bayesmap.report.tables import Headline, TextTable
from bayesmap_kernels import on_compile


def show(result: Any, describe: Callable[[Any], object], as_json: bool, quiet: bool | None) -> None:
    """Print a task's result as JSON, or else its notes and what `describe` prints of it."""
    if as_json:
        print_json(result.to_dict())
        return
    print_notes(result.notes)
    if not quiet:
        describe(result)


def print_json(value: dict[str, Any]) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(redact(note))}", err=True)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], text: int = 1) -> None:
    """The first `text` columns are set to the left and the rest to the right. None shows as -.

    Cells are never wrapped or cut, so that a log holds the same table as a terminal.
    """
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    table = [list(map(printable, headings)), *cells]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    for number, row in enumerate(table):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (row[n] + gap if n < text else gap + row[n] for n, gap in enumerate(gaps))
        click.secho("  ".join(padded).rstrip(), bold=number == 0)


def print_areas(classes: Sequence[Any]) -> None:
    """The pixels and hectares of each value of a map."""
    total = sum(area.pixels for area in classes) or 1
    rows = (
        (
            area.id,
            area.name,
            f"{area.pixels:,}",
            None if area.hectares is None else f"{area.hectares:,.2f}",
            f"{area.pixels / total:.1%}",
        )
        for area in classes
    )
    print_table(("id", "class", "pixels", "hectares", "share"), rows, text=2)


def announce_compiling(quiet: bool | None) -> None:
    """Say once, if it happens during this command, why the first run takes longer."""
    unsaid = [] if quiet else ["Compiling kernels for this machine; later runs will reuse them."]

    def announce() -> None:
        while unsaid:
            click.echo(unsaid.pop(), err=True)

    on_compile.append(announce)
    click.get_current_context().call_on_close(lambda: on_compile.remove(announce))


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)


def print_headlines(summary: str, headlines: Sequence[Headline]) -> None:
    _print_paragraph(summary)
    print_line()
    width = max(len(line.label) + len(line.value) for line in headlines) + 2
    for line in headlines:
        print_line(f"{line.label}{line.value:>{width - len(line.label)}}  {line.remark}".rstrip())


def print_listing(listing: TextTable) -> None:
    print_line()
    _print_paragraph(f"{listing.title}. {listing.caption}")
    print_table(listing.headings, listing.rows, listing.text_columns)


def _print_paragraph(text: str) -> None:
    for line in textwrap.wrap(text, 100):
        print_line(line)


def log_scenes(level: int) -> None:
    """Print a job's log on stderr until the command ends."""
    log, handler = logging.getLogger("bayesmap.run"), _SceneLines(level)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    click.get_current_context().call_on_close(lambda: log.removeHandler(handler))


class _SceneLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        moment = datetime.fromtimestamp(record.created, UTC)
        try:
            # To the stderr of the moment, which a progress bar replaces to keep lines above itself.
            print(f"{moment:%FT%TZ} {printable(record.getMessage())}", file=sys.stderr, flush=True)
        except OSError:  # a full log must not stop the maps
            return
