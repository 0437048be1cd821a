"""Each command's result as text for a terminal."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING

from bayesmap.cli.console import (
    print_areas,
    print_headlines,
    print_line,
    print_listing,
    print_table,
)
from bayesmap.names import plural
from bayesmap.report.tables import hectares

if TYPE_CHECKING:
    from bayesmap import (
        Assessment,
        BenchSummary,
        ClassifySummary,
        Inspection,
        Model,
        RunSummary,
        SampleSummary,
        ThresholdSummary,
        TrainingSummary,
    )

_MOST_MATRIX_COLUMNS = 20


def train(output: str, summary: TrainingSummary) -> None:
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
    print_line(f"Wrote {output}: {len(model.bands)} bands, {summary.covariance} covariance.")
    if model.spec.coverage is not None:
        print_line(
            f"{model.spec.coverage:.1%} of the scene's valid pixels resemble a trained class."
        )


def classify(summary: ClassifySummary) -> None:
    print_areas(summary.classes)
    written = [summary.output, *summary.layers.values(), summary.preview]
    print_line(
        f"{summary.pixels:,} pixels ({summary.nodata:,} nodata) in {summary.seconds:.1f} s. "
        f"{summary.coverage:.1%} of the valid pixels resemble a trained class."
    )
    print_line(f"Wrote {', '.join(filter(None, written))}")


def threshold(summary: ThresholdSummary) -> None:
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


def assess(result: Assessment) -> None:
    from bayesmap.accuracy import report

    print_headlines(report.summary(result), report.headlines(result))
    for make in (report.matrix, report.accuracies, report.areas, report.pairing):
        if listing := make(result):
            print_listing(listing)


def sample(result: SampleSummary) -> None:
    rows = (
        (s.id, s.name, f"{s.pixels:,}", hectares(s.hectares), f"{s.points:,}", f"{s.weight:,.1f}")
        for s in result.strata
    )
    print_table(("stratum", "class", "pixels", "hectares", "points", "weight"), rows, text=2)
    print_line(f"Wrote {result.count:,} points to {result.output}.")
    print_line("Put each one's true class in the column 'reference', then run `bayesmap assess`.")


def inspect(result: Inspection) -> None:
    from bayesmap.inspection import report

    print_headlines(report.summary(result), report.headlines(result))
    for line in ("", *report.mistakes(result)):
        print_line(line)
    print_listing(report.classes(result))
    if len(result.spec.classes) <= _MOST_MATRIX_COLUMNS:
        print_listing(report.confusion(result))
    if result.pairs:
        print_listing(report.pairs(result))


def convert(output: str, model: Model) -> None:
    rows = ((each.id, each.name, f"{each.prior:.3f}", each.samples) for each in model.classes)
    print_table(("id", "class", "prior", "samples"), rows, text=2)
    print_line(f"Wrote {output}")


def run(summary: RunSummary) -> None:
    from bayesmap.jobs.run import STATUSES

    if len(summary.done) == 1:
        print_areas([SimpleNamespace(**area) for area in summary.done[0].classes])
    shown = STATUSES if summary.pending else STATUSES[:-1]
    counts = ", ".join(f"{len(getattr(summary, status))} {status}" for status in shown)
    table = f" Hectares are in {summary.csv}" if summary.csv else ""
    print_line(f"{counts}, in {summary.seconds:.1f} s.{table}")


def bench(summary: BenchSummary) -> None:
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
