"""`bayesmap sample`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_line, print_table, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.options import RunOptions, SampleOptions
from bayesmap.report.tables import hectares

if TYPE_CHECKING:
    from bayesmap.accuracy.sampling import SampleSummary


@click.command()
@click.argument("map")
@file_flag("-o", "--output", required=True, help="The points to write, such as points.gpkg.")
@flags(SampleOptions)
@flags(RunOptions, without=("device",))
@json_flag
def command(map: str, output: str, as_json: bool, **keywords: Any) -> None:
    """Draw random points within each class of MAP, to be labelled and given to `assess`."""
    from bayesmap.accuracy.sampling import sample

    announce_compiling(keywords["quiet"])
    show(sample(map, output, **keywords), _describe, as_json, keywords["quiet"])


def _describe(result: SampleSummary) -> None:
    rows = (
        (s.id, s.name, f"{s.pixels:,}", hectares(s.hectares), f"{s.points:,}", f"{s.weight:,.1f}")
        for s in result.strata
    )
    print_table(("stratum", "class", "pixels", "hectares", "points", "weight"), rows, text=2)
    print_line(f"Wrote {result.count:,} points to {result.output}.")
    print_line("Put each one's true class in the column 'reference', then run `bayesmap assess`.")
