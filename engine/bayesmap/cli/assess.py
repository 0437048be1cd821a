"""`bayesmap assess`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.cli.listings import print_headlines, print_listing
from bayesmap.options import AssessOptions, ReportOptions, RunOptions, SceneOptions, TrainingOptions
from bayesmap.report import assessment_tables as tables

if TYPE_CHECKING:
    from bayesmap.tasks.assessment import Assessment


@click.command()
@click.argument("map", required=False)
@flags(AssessOptions, ReportOptions)
@file_flag("--model", help="Assess this model on a CSV of samples.")
@flags(TrainingOptions, SceneOptions, only=("config", "scale", "offset"))
@flags(RunOptions, without=("device",))
@json_flag
def command(map: str | None, as_json: bool, **keywords: Any) -> None:
    """Measure the accuracy of MAP, or of a model, against reference data.

    With points from `sample`, or --stratified, the figures are weighted by area and come with
    corrected areas and 95% intervals. Otherwise they are raw counts.
    """
    from bayesmap.tasks.assess import assess

    announce_compiling(keywords["quiet"])
    show(assess(map, **keywords), _describe, as_json, keywords["quiet"])


def _describe(result: Assessment) -> None:
    print_headlines(tables.summary(result), tables.headlines(result))
    for make in (tables.matrix, tables.accuracies, tables.areas, tables.pairing):
        if listing := make(result):
            print_listing(listing)
