"""`bayesmap assess`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_headlines, print_listing, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.options import AssessOptions, ReportOptions, RunOptions, SceneOptions, TrainingOptions

if TYPE_CHECKING:
    from bayesmap.accuracy.assessment import Assessment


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
    from bayesmap.accuracy.run import assess

    announce_compiling(keywords["quiet"])
    show(assess(map, **keywords), _describe, as_json, keywords["quiet"])


def _describe(result: Assessment) -> None:
    from bayesmap.accuracy import report

    print_headlines(report.summary(result), report.headlines(result))
    for make in (report.matrix, report.accuracies, report.areas, report.pairing):
        if listing := make(result):
            print_listing(listing)
