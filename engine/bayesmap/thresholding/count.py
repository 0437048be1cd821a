"""A scene's histogram, and the cells in which to look for a second mode."""

from __future__ import annotations

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from bayesmap.errors import InputError
from bayesmap.options import RunOptions
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import Scene
from bayesmap.thresholding.histogram import Binning, Histogram
from bayesmap.thresholding.measure import Cutter, Measure
from bayesmap.thresholding.small_targets import Cells, Limits
from bayesmap.tiling.graph import reduce_windows
from bayesmap.tiling.threads import thread_count
from bayesmap.tiling.windows import plan_windows
from bayesmap_kernels.histograms.cells import SIDE
from bayesmap_kernels.histograms.counting import Counts

_LARGEST = 1e100
_SAMPLE_PIXELS = 2048
_STRIP_PIXELS = 1 << 22


class Counted(NamedTuple):
    histogram: Histogram
    """In the units of the thresholds."""
    binning: Binning | None
    notes: list[str]


def count_scene(scene: Scene, measure: Measure, run: RunOptions) -> Counted:
    """The histogram. Floats are binned from a sample, and counted again if that misled."""
    windows = _windows(scene, 1, 8)

    def count(binning: Binning | None) -> Histogram:
        counts = reduce_windows(
            partial(_count, scene, measure, binning, run.device),
            windows,
            operator.iadd,
            run,
            "Measuring",
        )
        return measure.histogram(counts, binning)

    if measure.is_exact:
        histogram = count(None)
        notes = _check_power(histogram) if measure.db else []
        return Counted(measure.in_units(histogram), None, notes)
    linear = Measure(measure.bands, measure.dtype)
    pixels = sample_pixels(scene, _SAMPLE_PIXELS, thread_count(run))
    sample = Histogram.from_values(linear.values(pixels))
    if len(sample) and (extreme := max(map(abs, sample.span(sample.max_strays)))) > _LARGEST:
        raise InputError(
            f"Many pixels are as large as {extreme:.3g}, too large to be binned. If they are "
            "fill, give their value with --nodata; otherwise bring them down with --scale."
        )
    notes = _check_power(sample) if measure.db else []
    kind = Binning.for_power if measure.db else Binning.for_values
    choose = partial(kind, dtype=measure.linear_dtype)
    sample = sample[sample.ends([0.0])[1] :] if measure.db else sample
    binning = choose(sample if len(sample) else Histogram.from_values(np.ones(1)))
    histogram = count(binning)
    if len(histogram) and not binning.suits(histogram):
        # The sample missed part of the scene. Survey all of it coarsely, and choose again.
        binning = choose(count(binning.widened()))
        histogram = count(binning)
    return Counted(measure.in_units(histogram), binning, notes)


def find_cells(scene: Scene, measure: Measure, run: RunOptions, limits: Limits) -> Cells:
    """The squares of the scene that vary most."""
    work = partial(_cells, scene, measure, limits)
    return reduce_windows(work, _windows(scene, SIDE, 24), Cells.merged, run, "Measuring")


def count_levels(scene: Scene, cutter: Cutter, run: RunOptions, total: int) -> list[int]:
    """The pixels of each level, dark to bright, of the `total` that have a value."""
    work = partial(_count_above, scene, cutter)
    above = reduce_windows(work, _windows(scene, 1, 8), operator.add, run, "Counting").tolist()
    return list(map(operator.sub, [total, *above], [*above, 0]))


def _count_above(scene: Scene, cutter: Cutter, window: Window) -> Counts:
    return cutter.count_above(*scene.read(window, marks_nan=False))


def _count(
    scene: Scene, measure: Measure, binning: Binning | None, device: str, window: Window
) -> Counts:
    return measure.count(*scene.read(window, marks_nan=False), binning, device)


def _cells(scene: Scene, measure: Measure, limits: Limits, window: Window) -> Cells:
    pixels, valid = scene.read(window, marks_nan=False)
    plane = pixels[0] if measure.is_stored and not measure.db else measure.values(pixels)
    return Cells.from_tile(plane, valid, (window.row_off, window.col_off), limits)


def _windows(scene: Scene, multiple: int, scratch_bytes: int) -> list[Window]:
    """Windows whose sides are multiples of this."""
    height, width = scene.grid.shape
    if scene.in_memory:
        # Strips of whole rows are contiguous, so the kernels read the array itself.
        columns = _round_up(min(width, _STRIP_PIXELS // min(height, SIDE)), SIDE)
        return plan_windows(
            (height, width), (_round_up(_STRIP_PIXELS // columns, SIDE), columns), 1
        )
    rows, columns = (_round_up(side, multiple) for side in scene.block_shape)
    held = len(scene.bands) * scene.dtype.itemsize + scratch_bytes
    return plan_windows((height, width), (rows, columns), held)


def _round_up(size: int, multiple: int) -> int:
    return max(-(-size // multiple), 1) * multiple


def _check_power(power: Histogram) -> list[str]:
    """Removing a radar's noise leaves some power slightly negative, but decibels go far below 0."""
    if not len(power):
        return []
    negative = 1 - power.share_above(-np.finfo(float).tiny)
    if negative > 0.5 or power.share_above(-1.0) < 0.99:
        raise InputError(
            f"{negative:.0%} of the values are negative, down to {power.values[0]:.6g}, so they "
            "are not radar power: they seem to be in decibels already. Leave out --db or, if "
            "those values mark missing pixels, give --nodata.",
            ("db",),
        )
    positive = power[power.ends([0.0])[1] :] or power
    low, high = positive.span(positive.pixels // 100)
    # Speckle alone spreads power further than this, and so does the contrast of water and land.
    if 5 < low < high < min(4 * low, 100):
        raise InputError(
            f"98% of the values lie from {low:.3g} to {high:.3g}, too narrow a range for radar "
            "power: they seem to be in decibels already. Leave out --db.",
            ("db",),
        )
    if not (dropped := 1 - power.share_above(0.0)):
        return []
    return [
        f"About {dropped:.2%} of the pixels are 0 or less and have no decibels: they are nodata."
    ]
