"""`bayesmap train`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bayesmap.cli.console import announce_compiling, print_line, print_table, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.options import OutputOptions, RunOptions, SceneOptions, TrainingOptions
from bayesmap.storage.inputs import protects_inputs

if TYPE_CHECKING:
    from bayesmap.training.summary import TrainingSummary


@click.command("train")
@click.argument("scene", nargs=-1)
@file_flag("-o", "--output", required=True, help="The model file to write.")
@flags(TrainingOptions, SceneOptions, RunOptions, without=("device",))
@flags(OutputOptions, only=("overwrite",))
@json_flag
@protects_inputs
def command(
    scene: tuple[str, ...], output: str, overwrite: bool | None, as_json: bool, **keywords: Any
) -> None:
    """Estimate a model from labelled areas on SCENE, or from a CSV of samples.

    SCENE is one raster, several band files, or a product.
    """
    from bayesmap.model.load import save_model
    from bayesmap.storage.publish import check_destination
    from bayesmap.training.run import fit_model

    check_destination(output, bool(overwrite))
    announce_compiling(keywords["quiet"])
    summary = fit_model(scene or None, **keywords)
    save_model(summary.model, output, bool(overwrite))
    show(summary, partial(describe, output=output), as_json, keywords["quiet"])


def describe(summary: TrainingSummary, output: str) -> None:
    model, tuning = summary.model, summary.tuning
    headings = ["id", "class", "samples", "prior", "components", "held out"][: 6 if tuning else 5]
    rows = []
    for each in model.classes:
        right = tuning.class_accuracies[each.name] if tuning else None
        cells = (each.id, each.name, f"{each.samples:,}", f"{each.prior:.3f}", len(each.components))
        rows.append((*cells, None if right is None else f"{right:.1%}")[: len(headings)])
    print_table(headings, rows, text=2)
    if tuning:
        print_line(
            f"Held-out accuracy {tuning.accuracy:.1%}, the best of {tuning.trials} settings; "
            f"calibration error {tuning.calibration_error:.3f} at temperature "
            f"{tuning.temperature:.2f}."
        )
    covers = (
        "" if model.spec.coverage is None else f", covering {model.spec.coverage:.1%} of the scene"
    )
    print_line(
        f"Wrote {output}: {len(model.bands)} bands, {summary.covariance} covariance{covers}."
    )
