"""The `bayesmap` command: finds a subcommand and turns errors into exit statuses."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from bayesmap.errors import BayesmapError, printable, redact, suggest
from bayesmap.version import __version__

# Listed here so that `--help` need not import them or their options.
COMMANDS = {
    "train": "Estimate a model from labelled areas or samples.",
    "classify": "Turn a scene into a class map.",
    "threshold": "Split a band or an index at its best threshold.",
    "assess": "Measure a map's or a model's accuracy against reference data.",
    "sample": "Draw stratified points from a map, to be labelled as reference.",
    "inspect": "Predict a model's error, and the classes it will confuse.",
    "convert": "Turn another tool's signature file into a model.",
    "run": "Map every scene of a job that is not mapped yet.",
    "bench": "Measure this machine, or find where a scene's time goes.",
}
_UNWANTED = ("boto3", "pandas", "geopandas", "pyarrow")
"""rasterio and pyogrio import these if they can, for half a second, and no command needs them."""


class _Failure(click.ClickException):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(printable(redact(message)))
        self.exit_code = status  # type: ignore[misc]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if name not in COMMANDS:
            ctx.fail(f"There is no command '{name}'. {suggest(name, COMMANDS)}")
        return getattr(import_module("bayesmap.cli.commands"), name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            path = (error.ctx or ctx).command_path
            raise _Failure(f"{error.format_message()} See '{path} --help'.", 2) from None
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("BAYESMAP_TRACEBACK"):
                raise
            if isinstance(error, BayesmapError):
                raise _Failure(str(error), error.exit_status) from None
            raise _Failure(
                f"Unexpected {type(error).__name__}: {error}. Set BAYESMAP_TRACEBACK=1 to see "
                "where, and please report it.",
                1,
            ) from None


@click.group(
    "bayesmap",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="bayesmap %(version)s")
def cli() -> None:
    """Bayes-optimal class maps and thresholds from satellite rasters.

    Exit status: 0 done, 1 the work failed, 2 the input or usage was refused.
    """


def main() -> None:
    """The entry point, with the settings that only a process of our own may change."""
    from bayesmap.cli.signals import stop_on_signals

    # Windows are the one layer of parallelism, and an idle BLAS pool spins while it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in _UNWANTED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # Importing Numba and GDAL makes many objects and no garbage: collect rarely, and not at exit.
    gc.set_threshold(100_000)
    stop_on_signals()
    try:
        cli(prog_name="bayesmap")
    finally:
        gc.freeze()
