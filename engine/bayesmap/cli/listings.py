"""A report's headlines and tables on the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from bayesmap.cli.console import print_line, print_table
from bayesmap.report.tables import Headline, Listing


def print_headlines(summary: str, headlines: Sequence[Headline]) -> None:
    _print_paragraph(summary)
    print_line()
    width = max(len(line.label) + len(line.value) for line in headlines) + 2
    for line in headlines:
        print_line(f"{line.label}{line.value:>{width - len(line.label)}}  {line.remark}".rstrip())


def print_listing(listing: Listing) -> None:
    print_line()
    _print_paragraph(f"{listing.title}. {listing.caption}")
    print_table(listing.headings, listing.rows, listing.text)


def _print_paragraph(text: str) -> None:
    for line in textwrap.wrap(text, 100):
        print_line(line)
