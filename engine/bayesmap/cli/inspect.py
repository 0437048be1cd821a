"""`bayesmap inspect`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_line, show
from bayesmap.cli.flags import flags, json_flag
from bayesmap.cli.listings import print_headlines, print_listing
from bayesmap.options import ReportOptions, RunOptions, TrainingOptions
from bayesmap.report import inspection_tables as tables

if TYPE_CHECKING:
    from bayesmap.tasks.inspect import Inspection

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
    from bayesmap.tasks.inspect import inspect

    announce_compiling(quiet)
    show(inspect(model, **keywords), _describe, as_json, quiet)


def _describe(result: Inspection) -> None:
    print_headlines(tables.summary(result), tables.headlines(result))
    for line in ("", *tables.mistakes(result)):
        print_line(line)
    print_listing(tables.classes(result))
    if len(result.spec.classes) <= _MOST_MATRIX_COLUMNS:
        print_listing(tables.confusion(result))
    if result.pairs:
        print_listing(tables.pairs(result))
