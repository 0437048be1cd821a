"""A scene's histogram, and the cells in which to look for a second mode."""

from __future__ import annotations

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmap.errors import InputError
from bayesmap.thresholding.histogram import Binning, Histogram
from bayesmap.thresholding.measure import Measure
from bayesmap.thresholding.small_targets import Cells, Limits
from bayesmap.thresholding.sources import Source
from bayesmap_kernels.histograms.bins import Valid
from bayesmap_kernels.histograms.counting import Counts

_LARGEST = 1e100


class Counted(NamedTuple):
    histogram: Histogram
    """In the units of the thresholds."""
    binning: Binning | None
    notes: list[str]


def count_scene(source: Source, measure: Measure, device: str) -> Counted:
    def count(binning: Binning | None) -> Histogram:
        counts = source.merged(partial(_count, measure, binning, device), operator.iadd)
        return measure.histogram(counts, binning)

    if measure.is_exact:
        histogram = count(None)
        notes = _check_power(histogram) if measure.db else []
        return Counted(measure.in_units(histogram), None, notes)
    linear = Measure(measure.bands, measure.dtype)
    sample = Histogram.from_values(linear.values(*source.sample()).ravel())
    if len(sample) and (extreme := max(map(abs, sample.span(sample.spare)))) > _LARGEST:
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
    if len(histogram) and not binning.serves(histogram):
        # The sample missed part of the scene. Survey all of it coarsely, and choose again.
        binning = choose(count(binning.widened()))
        histogram = count(binning)
    return Counted(measure.in_units(histogram), binning, notes)


def find_cells(source: Source, measure: Measure, limits: Limits) -> Cells:
    return source.merged(partial(_cells, measure, limits), Cells.merged, cells=True)


def _count(
    measure: Measure,
    binning: Binning | None,
    device: str,
    _corner: tuple[int, int],
    pixels: np.ndarray,
    valid: Valid,
) -> Counts:
    return measure.count(pixels, valid, binning, device)


def _cells(
    measure: Measure,
    limits: Limits,
    corner: tuple[int, int],
    pixels: np.ndarray,
    valid: Valid,
) -> Cells:
    plane = pixels[0] if measure.is_stored and not measure.db else measure.values(pixels)
    return Cells.from_tile(plane, valid, corner, limits)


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
