"""`bayesmap bench`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_line, print_table, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.options import RunOptions, SceneOptions

if TYPE_CHECKING:
    from bayesmap.classification.bench import BenchSummary


@click.command()
@click.argument("scene", nargs=-1)
@file_flag("--model", help="The model to classify SCENE with.")
@flags(SceneOptions, RunOptions, without=("scheduler",))
@json_flag
def command(scene: tuple[str, ...], model: str | None, as_json: bool, **keywords: Any) -> None:
    """Measure this machine; or, with SCENE and --model, find where that scene's time goes.

    The map is written to a temporary folder and removed.
    """
    from bayesmap.classification.bench import bench

    announce_compiling(keywords["quiet"])
    show(bench(scene or None, model, **keywords), _describe, as_json, keywords["quiet"])


def _describe(summary: BenchSummary) -> None:
    if peak := summary.peak_multiply_adds:
        print_line(f"One core: {summary.lanes} lanes, {peak / 1e9:.0f} G multiply-adds/s at peak.")
        rates = (
            (
                f"{r.bands} × {r.classes}",
                f"{r.pixels_per_second / 1e6:,.2f}",
                f"{r.share_of_peak:.0%}",
            )
            for r in summary.kernels
        )
        print_table(("bands × classes", "Mpx/s", "share of peak"), rates)
        print_line()
    scene = summary.scene
    print_line(
        f"File to file, {scene.name}: {scene.pixels:,} pixels in {scene.seconds:.2f} s on "
        f"{scene.threads} threads, {scene.pixels / scene.seconds / 1e6:,.1f} Mpx/s after start-up."
    )
    stages = {"read": scene.read, "decide": scene.decide, "write": scene.write}
    total = sum(stages.values())
    shares = ((name, f"{each:.2f}", f"{each / total:.0%}") for name, each in stages.items())
    print_table(("stage", "thread-seconds", "share"), shares)
    for line in summary.advice:
        print_line(line)
