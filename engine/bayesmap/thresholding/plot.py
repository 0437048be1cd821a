"""A picture of a threshold: the histogram with its curves, the values and the mask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmap.legend import Outcome, colored
from bayesmap.maps.preview import paint, stretch
from bayesmap.names import listing
from bayesmap.silence import ignoring
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import Split
from bayesmap.types import Floats
from bayesmap.version import __version__
from bayesmap_kernels.histograms.bins import NO_LABEL

_BARS = 200
_INK, _CUT = "#1f2328", "#c4362e"


def draw_threshold(
    path: Path,
    histogram: Histogram,
    split: Split,
    outcomes: Sequence[Outcome],
    values: np.ndarray,
    labels: np.ndarray,
    titles: tuple[str, str, str],
) -> None:
    """Outcomes go dark to bright. The titles are the scene's name, the quantity and the method."""
    name, quantity, method = (" ".join(title.split())[:60] for title in titles)
    outcomes = colored(outcomes)
    tall = min(max(5.3 * labels.shape[0] / labels.shape[1], 1.5), 7)
    figure = Figure((11, 4.2 + tall), 110, layout="constrained")
    axes = figure.subplot_mosaic("hh;vm", height_ratios=(3.2, tall))
    _draw_histogram(axes["h"], histogram, split, outcomes)
    axes["h"].set_title(f"{name}: {method} threshold", loc="left", parse_math=False)
    axes["h"].set_xlabel(quantity, parse_math=False)
    pictures = stretch(values[None], labels != NO_LABEL), paint(labels, outcomes)
    for key, title, picture in zip("vm", (quantity, "Mask"), pictures, strict=True):
        axes[key].imshow(picture, interpolation="nearest")
        axes[key].set_title(title, loc="left", parse_math=False)
        axes[key].set_axis_off()
    with ignoring(UserWarning, "Glyph .* missing"):
        figure.savefig(path, format="png", metadata={"Software": f"bayesmap {__version__}"})


def _draw_histogram(
    axes: Axes, histogram: Histogram, split: Split, outcomes: Sequence[Outcome]
) -> None:
    edges = _edges(histogram, split)
    counts = np.histogram(histogram.values, edges, weights=histogram.counts)[0]
    levels = np.searchsorted(split.thresholds, (edges[:-1] + edges[1:]) / 2)
    totals = histogram.moments(histogram.ends(split.thresholds))[:, 0] / histogram.pixels
    for level, (each, share) in enumerate(zip(outcomes, totals, strict=True)):
        label = f"{each.id}  {' '.join(each.name.split())[:32]}  {share:.1%}"
        axes.stairs(counts * (levels == level), edges, fill=True, color=each.color, label=label)
    points = np.linspace(edges[0], edges[-1], 800)
    for number, mode in enumerate(each for each in split.modes if each.std > 0):
        peak = histogram.pixels * mode.weight * (edges[1] - edges[0]) / math.sqrt(2 * math.pi)
        curve = peak / mode.std * np.exp(-(((points - mode.mean) / mode.std) ** 2) / 2)
        axes.plot(points, curve, color=_INK, linewidth=1.2, label=None if number else "Gaussians")
    label = "threshold " + listing((f"{cut:.6g}" for cut in split.thresholds), 4)
    axes.vlines(split.thresholds, 0, 1, _CUT, label=label, transform=axes.get_xaxis_transform())
    # A root scale shows a small target and a tall narrow mode together.
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    axes.set(
        xlim=edges[[0, -1]], ylim=(0, 1.15 * counts.max()), ylabel="pixels (square-root scale)"
    )
    axes.spines[["top", "right"]].set_visible(False)
    legend = axes.legend(frameon=False, loc="best", fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _edges(histogram: Histogram, split: Split) -> Floats:
    """Bars over the bulk, the modes and the thresholds, each with equally many possible values."""
    marks = (
        *histogram.span(histogram.max_strays),
        *split.thresholds,
        *(m.mean for m in split.modes),
    )
    low, high = min(marks), max(marks)
    low, high = low - (high - low) / 20, high + (high - low) / 20
    step = float(np.median(np.diff(histogram.values))) if len(histogram) > 16 else histogram.step
    width = (high - low) / _BARS
    if step:
        width = step * math.ceil(width / step)
        low = histogram.origin + step * (math.floor((low - histogram.origin) / step) - 0.5)
    return low + width * np.arange(math.ceil((high - low) / width) + 1)
