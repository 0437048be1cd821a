"""`bayesmap classify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_areas, print_line, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.options import (
    ClassifyOptions,
    OutputOptions,
    RunOptions,
    SceneOptions,
    TrainingOptions,
)

if TYPE_CHECKING:
    from bayesmap.classification.run import ClassifySummary


@click.command()
@click.argument("scene", nargs=-1, required=True)
@file_flag("--model", help="A model, or another tool's signature file.")
@file_flag("-o", "--output", metavar="FILE.tif", required=True, help="The map to write.")
@flags(ClassifyOptions, OutputOptions, SceneOptions, TrainingOptions, RunOptions)
@json_flag
def command(
    scene: tuple[str, ...], model: str | None, output: str, as_json: bool, **keywords: Any
) -> None:
    """Turn a scene into a class map, with --model or with a model trained on --training.

    SCENE is one scene: a raster, several rasters stacked in order, or a product; local or a URL.
    For many scenes, use `bayesmap run`.
    """
    from bayesmap.classification.run import classify

    announce_compiling(keywords["quiet"])
    show(classify(scene, model, output, **keywords), _describe, as_json, keywords["quiet"])


def _describe(summary: ClassifySummary) -> None:
    print_areas(summary.classes)
    written = [summary.output, *summary.layers.values(), summary.preview]
    print_line(
        f"{summary.pixels:,} pixels ({summary.nodata:,} nodata) in {summary.seconds:.1f} s. "
        f"The model covers {summary.coverage:.1%} of the scene."
    )
    print_line(f"Wrote {', '.join(filter(None, written))}")
