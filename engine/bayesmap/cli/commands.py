"""The commands. Each turns its flags into a call of the public function, and prints the result.

Those functions load on first use, so that `--help` waits for none of them.
"""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import click

import bayesmap
from bayesmap.cli import summaries
from bayesmap.cli.console import announce_compiling, log_scenes, show
from bayesmap.cli.flags import file_flag, flags, json_flag
from bayesmap.options import (
    AssessOptions,
    ClassifyOptions,
    OutputOptions,
    ReportOptions,
    ReviewOptions,
    RunOptions,
    SampleOptions,
    SceneOptions,
    ThresholdOptions,
    TrainingOptions,
)
from bayesmap.storage.inputs import protects_inputs


@click.command()
@click.argument("scene", nargs=-1)
@file_flag("-o", "--output", required=True, help="The model file to write.")
@flags(TrainingOptions, SceneOptions, RunOptions, without=("device",))
@flags(ReviewOptions)
@json_flag
@protects_inputs
def train(scene: tuple[str, ...], output: str, as_json: bool, **keywords: Any) -> None:
    """Estimate a model from labelled areas on SCENE, or from a CSV of samples.

    SCENE is one raster, several band files, or a product.
    """
    from bayesmap.storage.publish import check_destination

    check_destination(output, overwrite := bool(keywords["overwrite"]), "model")
    announce_compiling(keywords["quiet"])
    summary = bayesmap.fit_model(scenes=[scene] if scene else None, **keywords)
    bayesmap.save_model(summary.model, output, overwrite)
    show(summary, partial(summaries.train, output), as_json, keywords["quiet"])


@click.command()
@click.argument("scene", nargs=-1, required=True)
@file_flag("--model", help="A model, or another tool's signature file.")
@file_flag("-o", "--output", metavar="FILE.tif", required=True, help="The map to write.")
@flags(ClassifyOptions, OutputOptions, SceneOptions, TrainingOptions, RunOptions)
@json_flag
def classify(as_json: bool, **keywords: Any) -> None:
    """Turn a scene into a class map, with --model or with a model trained on --training.

    SCENE is one scene: a raster, several rasters stacked in order, or a product; local or a URL.
    For many scenes, use `bayesmap run`.
    """
    announce_compiling(keywords["quiet"])
    show(bayesmap.classify(**keywords), summaries.classify, as_json, keywords["quiet"])


@click.command()
@click.argument("scene", nargs=-1, required=True)
@file_flag("-o", "--output", metavar="MASK.tif", help="Write the mask.")
@flags(ThresholdOptions, SceneOptions, OutputOptions, RunOptions)
@json_flag
def threshold(as_json: bool, **keywords: Any) -> None:
    """Split a band, an index or radar power at a threshold found from its histogram.

    SCENE is a raster, several rasters stacked in order, or a product. The mask is 1 for the
    target, 0 for the rest and 255 for nodata; with more levels it is 0 to N-1, dark to bright.
    """
    announce_compiling(keywords["quiet"])
    show(bayesmap.threshold(**keywords), summaries.threshold, as_json, keywords["quiet"])


@click.command()
@click.argument("map", required=False)
@flags(AssessOptions, ReportOptions)
@file_flag("--model", help="Assess this model on a CSV of samples.")
@flags(TrainingOptions, SceneOptions, only=("config", "scale", "offset"))
@flags(RunOptions, without=("device",))
@json_flag
def assess(as_json: bool, **keywords: Any) -> None:
    """Measure the accuracy of MAP, or of a model, against reference data.

    With points from `sample`, or --stratified, the figures are weighted by area and come with
    corrected areas and 95% intervals. Otherwise they are raw counts.
    """
    announce_compiling(keywords["quiet"])
    show(bayesmap.assess(**keywords), summaries.assess, as_json, keywords["quiet"])


@click.command()
@click.argument("map")
@file_flag("-o", "--output", required=True, help="The points to write, such as points.gpkg.")
@flags(SampleOptions)
@flags(RunOptions, without=("device",))
@json_flag
def sample(as_json: bool, **keywords: Any) -> None:
    """Draw random points within each class of MAP, to be labelled and given to `assess`."""
    announce_compiling(keywords["quiet"])
    show(bayesmap.sample(**keywords), summaries.sample, as_json, keywords["quiet"])


@click.command()
@click.argument("model")
@flags(TrainingOptions, only=("config",))
@flags(ReportOptions)
@flags(RunOptions, only=("quiet",))
@json_flag
def inspect(quiet: bool | None, as_json: bool, **keywords: Any) -> None:
    """Predict MODEL's error and risk, and name the classes that it will confuse.

    The figures hold for data that follow the model; `assess` measures the real thing.
    """
    announce_compiling(quiet)
    show(bayesmap.inspect(**keywords), summaries.inspect, as_json, quiet)


@click.command()
@click.argument("signatures")
@file_flag("-o", "--output", required=True, help="The model file to write.")
@file_flag(
    "--config",
    "--priors",
    help="YAML with names, priors, colours and the decision; or an ArcGIS file of priors.",
)
@flags(OutputOptions, RunOptions, only=("overwrite", "quiet"))
@json_flag
def convert(signatures: str, quiet: bool | None, as_json: bool, **keywords: Any) -> None:
    """Save GRASS, ArcGIS, SAGA or OTB signatures as a model that you can edit."""
    model = bayesmap.convert(signatures, **keywords)
    show(model, partial(summaries.convert, keywords["output"]), as_json, quiet)


@click.command()
@click.argument("job", metavar="JOB.yaml")
@click.option("--dry-run", is_flag=True, help="Say what would happen and why; write nothing.")
@flags(RunOptions)
@json_flag
def run(as_json: bool, **keywords: Any) -> None:
    """Map every scene of a job that is not mapped yet.

    Each scene gets a timestamped line on stderr; with --quiet, only one that fails. The exit status
    is 1 if any failed.
    """
    from bayesmap.jobs.file import read_job

    job, keywords["job"] = read_job(keywords["job"])  # once, since it may come through a pipe
    quiet = keywords["quiet"] or job.run.quiet
    log_scenes(logging.ERROR if quiet else logging.INFO)
    announce_compiling(quiet)
    summary = bayesmap.run(**keywords)
    if quiet and not (as_json or summary.done or summary.failed):
        return  # cron would mail the same notes after every run
    show(summary, summaries.run, as_json, quiet)
    click.get_current_context().exit(1 if summary.failed else 0)


@click.command()
@click.argument("scene", nargs=-1)
@file_flag("--model", help="The model to classify SCENE with.")
@flags(SceneOptions, RunOptions, without=("scheduler",))
@json_flag
def bench(scene: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Measure this machine; or, with SCENE and --model, find where that scene's time goes.

    The map is written to a temporary folder and removed.
    """
    announce_compiling(keywords["quiet"])
    show(bayesmap.bench(scene or None, **keywords), summaries.bench, as_json, keywords["quiet"])
