"""`bayesmap convert`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bayesmap.cli.console import print_line, print_table, show
from bayesmap.cli.flags import flags, json_flag
from bayesmap.options import OutputOptions, RunOptions

if TYPE_CHECKING:
    from bayesmap.model.model import Model


@click.command("convert")
@click.argument("signatures")
@click.option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
@click.option(
    "--config",
    "--priors",
    metavar="FILE",
    help="YAML with names, priors, colours and the decision; or an ArcGIS file of priors.",
)
@flags(OutputOptions, RunOptions, only=("overwrite", "quiet"))
@json_flag
def command(
    signatures: str,
    output: str,
    config: str | None,
    overwrite: bool | None,
    quiet: bool | None,
    as_json: bool,
) -> None:
    """Save GRASS, ArcGIS, SAGA or OTB signatures as a model that you can edit."""
    from bayesmap.model.load import convert

    def describe(model: Model) -> None:
        rows = ((each.id, each.name, f"{each.prior:.3f}", each.samples) for each in model.classes)
        print_table(("id", "class", "prior", "samples"), rows, text=2)
        print_line(f"Wrote {output}")

    show(convert(signatures, output, config, bool(overwrite)), describe, as_json, quiet)
