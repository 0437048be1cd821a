"""`bayesmap inspect`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import (
    announce_compiling,
    print_headlines,
    print_line,
    print_listing,
    show,
)
from bayesmap.cli.flags import flags, json_flag
from bayesmap.options import ReportOptions, RunOptions, TrainingOptions

if TYPE_CHECKING:
    from bayesmap.inspection.result import Inspection

_MOST_MATRIX_COLUMNS = 20


@click.command()
@click.argument("model")
@flags(TrainingOptions, only=("config",))
@flags(ReportOptions)
@flags(RunOptions, only=("quiet",))
@json_flag
def command(model: str, quiet: bool | None, as_json: bool, **keywords: Any) -> None:
    """Predict MODEL's error and risk, and name the classes that it will confuse.

    The figures hold for data that follow the model; `assess` measures the real thing.
    """
    from bayesmap.inspection.run import inspect

    announce_compiling(quiet)
    show(inspect(model, **keywords), _describe, as_json, quiet)


def _describe(result: Inspection) -> None:
    from bayesmap.inspection import report

    print_headlines(report.summary(result), report.headlines(result))
    for line in ("", *report.mistakes(result)):
        print_line(line)
    print_listing(report.classes(result))
    if len(result.spec.classes) <= _MOST_MATRIX_COLUMNS:
        print_listing(report.confusion(result))
    if result.pairs:
        print_listing(report.pairs(result))
