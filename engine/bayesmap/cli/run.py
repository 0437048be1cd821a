"""`bayesmap run`."""

from __future__ import annotations

import logging
import sys
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_areas, print_line, printable, show
from bayesmap.cli.flags import flags, json_flag
from bayesmap.options import RunOptions

if TYPE_CHECKING:
    from bayesmap.jobs.run import RunSummary


@click.command()
@click.argument("job", metavar="JOB.yaml")
@click.option("--dry-run", is_flag=True, help="Say what would happen and why; write nothing.")
@flags(RunOptions)
@json_flag
def command(job: str, dry_run: bool, as_json: bool, **keywords: Any) -> None:
    """Map every scene of a job that is not mapped yet.

    Each scene gets a timestamped line on stderr; with --quiet, only one that fails. The exit status
    is 1 if any failed.
    """
    from bayesmap.jobs.run import log, run

    handler = _SceneLines(logging.ERROR if keywords["quiet"] else logging.INFO)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    click.get_current_context().call_on_close(lambda: log.removeHandler(handler))
    announce_compiling(keywords["quiet"])
    summary = run(job, dry_run=dry_run, **keywords)
    if keywords["quiet"] and not (as_json or summary.done or summary.failed):
        return  # cron would mail the same notes after every run
    show(summary, _describe, as_json, keywords["quiet"])
    click.get_current_context().exit(1 if summary.failed else 0)


class _SceneLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        moment = datetime.fromtimestamp(record.created, UTC)
        try:
            # To the stderr of the moment, which a progress bar replaces to keep lines above itself.
            print(f"{moment:%FT%TZ} {printable(record.getMessage())}", file=sys.stderr, flush=True)
        except OSError:  # a full log must not stop the maps
            return


def _describe(summary: RunSummary) -> None:
    from bayesmap.jobs.run import STATUSES

    if len(summary.done) == 1:
        print_areas([SimpleNamespace(**area) for area in summary.done[0].classes])
    shown = STATUSES if summary.pending else STATUSES[:-1]
    counts = ", ".join(f"{len(getattr(summary, status))} {status}" for status in shown)
    table = f" Hectares are in {summary.csv}" if summary.csv else ""
    print_line(f"{counts}, in {summary.seconds:.1f} s.{table}")
