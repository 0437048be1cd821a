"""`bayesmap threshold`."""

from __future__ import annotations

from typing import Any

import click

from bayesmap.cli.console import announce_compiling, print_areas, print_line, print_table, show
from bayesmap.cli.flags import flags, json_flag
from bayesmap.names import plural
from bayesmap.options import OutputOptions, RunOptions, SceneOptions, ThresholdOptions


@click.command()
@click.argument("scene", nargs=-1, required=True)
@click.option("-o", "--output", metavar="MASK.tif", help="Write the mask.")
@flags(ThresholdOptions, SceneOptions, OutputOptions, RunOptions)
@json_flag
def command(scene: tuple[str, ...], output: str | None, as_json: bool, **keywords: Any) -> None:
    """Split a band, an index or radar power at a threshold found from its histogram.

    SCENE is a raster, several rasters stacked in order, or a product. The mask is 1 for the
    target, 0 for the rest and 255 for nodata; with more levels it is 0 to N-1, dark to bright.
    """
    from bayesmap.thresholding.run import threshold

    announce_compiling(keywords["quiet"])
    show(threshold(scene, output, **keywords), _describe, as_json, keywords["quiet"])


def _describe(summary: Any) -> None:
    values = ", ".join(f"{cut:.6g}" for cut in summary.thresholds)
    steps = plural(summary.iterations, "iteration")
    noun = "Thresholds" if len(summary.thresholds) > 1 else "Threshold"
    print_line(f"{noun} of {summary.quantity}: {values} ({summary.method}, {steps})")
    print_line(f"Expected error: {summary.expected_error:.2%}")
    print_line()
    rows = (
        (number, f"{mode.weight:.1%}", f"{mode.mean:.6g}", f"{mode.std:.4g}")
        for number, mode in enumerate(summary.modes, 1)
    )
    print_table(("mode", "weight", "mean", "std"), rows)
    print_line()
    print_areas(summary.classes)
    if summary.output:
        print_line()
        print_line(f"Wrote {summary.output} in {summary.seconds:.1f} s")
