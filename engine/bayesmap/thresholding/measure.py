"""What is thresholded (a band, an index or decibels), and how its pixels are counted and labelled.

Pixels are (bands, ...) as stored, with `valid` of their shape, or None if all are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.bands import Band
from bayesmap.devices import require_device
from bayesmap.thresholding.histogram import Binning, Histogram
from bayesmap.types import Floats
from bayesmap_kernels.histograms.bins import (
    NO_LABEL,
    Valid,
    count_above,
    count_binned,
    has_value,
    label_by_cuts,
    label_by_table,
    to_index,
    to_physical,
)
from bayesmap_kernels.histograms.counting import Counts, count_values, read_only_row
from bayesmap_kernels.histograms.shape import occupied

_TOP = 9 / 16  # Past a bin's edge by more than rounding can carry a pixel.


@dataclass(frozen=True)
class Measure:
    """One band's physical values, or the normalised difference of two bands'."""

    bands: tuple[Band, ...]
    dtype: np.dtype
    db: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether there is a bin for each stored value, so that no `Binning` is needed."""
        return len(self.bands) == 1 and self.dtype.kind in "iu" and self.dtype.itemsize <= 2

    @property
    def is_stored(self) -> bool:
        return len(self.bands) == 1 and not self.bands[0].is_scaled

    @property
    def is_whole(self) -> bool:
        return self.is_stored and self.dtype.kind in "iu" and not self.db

    @property
    def linear_dtype(self) -> np.dtype:
        return self.dtype if self.is_stored and self.dtype.kind == "f" else np.dtype(np.float64)

    @property
    def step(self) -> float:
        """The distance between possible values, where they are evenly spaced."""
        is_even = len(self.bands) == 1 and self.dtype.kind in "iu" and not self.db
        return abs(self.bands[0].scale) if is_even else 0.0

    @property
    def floor(self) -> float:
        return 0.0 if self.db else -math.inf

    def count(
        self, pixels: NDArray, valid: Valid, binning: Binning | None, device: str = "cpu"
    ) -> Counts:
        """A tile's counts, by stored value or by bin. All counting of pixels passes here."""
        if device == "cuda":
            return self._count_on_gpu(pixels, valid, binning)
        if binning is None:
            return count_values(pixels[0], valid)
        values = self.linear(pixels)
        floor = values.dtype.type(self.floor)
        return count_binned(values, _flat(valid), floor, binning.packed)

    def _count_on_gpu(self, pixels: NDArray, valid: Valid, binning: Binning | None) -> Counts:
        require_device("cuda")
        from bayesmap_kernels.cuda.counting import count_binned, count_stored

        if binning is None:
            return count_stored(pixels[0], valid)
        floor = self.linear_dtype.type(self.floor)
        return count_binned(pixels, valid, self._factors, floor, binning.packed)

    @property
    def _factors(self) -> tuple[float, ...]:
        """Each band's scale and offset, or none if the pixels serve as they are."""
        if self.is_stored and self.dtype.kind == "f":
            return ()
        return tuple(float(x) for band in self.bands for x in (band.scale, band.offset))

    def histogram(self, counts: Counts, binning: Binning | None) -> Histogram:
        """The counts at their physical values, before any decibels."""
        bins = np.empty(counts.size + 1, np.int64)
        bins = bins[: occupied(counts, bins)]
        if binning is not None:
            values, tops = binning.values(bins), binning.values(bins, _TOP)
            tops = np.floor(tops) if self.is_whole else tops
            return Histogram(values, counts[bins], self.step, tops)
        values = self._stored_values(bins)
        if self.dtype.kind == "i" or self.bands[0].scale < 0:
            order = values.argsort(kind="stable")
            values, bins = values[order], bins[order]
        return Histogram(values, counts[bins], self.step)

    def in_units(self, histogram: Histogram) -> Histogram:
        """A histogram of linear values in the units of the thresholds."""
        if not self.db:
            return histogram
        power = histogram[histogram.ends([0.0])[1] :]
        # A top has a margin, so that a logarithm that rounds another way gives the same mask.
        tops = _decibels(power.values) + 1e-5 if power.tops is None else _decibels(power.tops)
        return Histogram(_decibels(power.values), power.counts, 0.0, tops)

    def linear(self, pixels: NDArray) -> NDArray[np.floating]:
        """A flat array of values before any decibels: the pixels themselves, if they can serve."""
        first = _flat(pixels[0])
        if not (factors := self._factors):
            return first
        out = np.empty(first.size)
        if len(self.bands) == 1:
            to_physical(first, *factors, out)
        else:
            to_index(first, _flat(pixels[1]), factors, out)
        return out

    def values(self, pixels: NDArray, valid: Valid = None) -> Floats:
        """The value of each pixel in the units of the thresholds, or NaN."""
        values = self.linear(pixels).reshape(pixels.shape[1:]).astype(np.float64, copy=False)
        usable = has_value(values, self.floor)
        values = np.where(usable if valid is None else usable & valid, values, np.nan)
        return _decibels(values) if self.db else values

    def between_bins(self, threshold: float, histogram: Histogram, binning: Binning) -> float:
        """A threshold within half a bin, whose sides hold just the pixels that the bins' do."""
        moved = binning.between_bins(self.representable(threshold), histogram)
        return float(math.floor(moved)) if self.is_whole and moved != threshold else moved

    def representable(self, threshold: float) -> float:
        """The threshold moved down to a float32 where pixels are, since numpy would round it."""
        if self.linear_dtype != np.float32 or self.db:
            return threshold
        return float(_at_or_below(threshold, self.linear_dtype))

    def _stored_values(self, bins: NDArray) -> Floats:
        stored = bins.astype(f"u{self.dtype.itemsize}").view(self.dtype)
        band = self.bands[0]
        return stored * float(band.scale) + band.offset if band.is_scaled else stored.astype(float)


@dataclass(frozen=True)
class Cutter:
    """Labels pixels by how many thresholds they exceed; 255 is nodata."""

    measure: Measure
    thresholds: tuple[float, ...]
    flipped: bool = False
    """With one threshold: 1 at or below it, and 0 above."""

    def labels(self, pixels: NDArray, valid: Valid = None) -> NDArray[np.uint8]:
        labels = np.empty(pixels.shape[1:], np.uint8)
        if self.measure.is_exact:
            stored = _flat(pixels[0]).view(f"u{pixels.itemsize}")
            label_by_table(stored, _flat(valid), self._table, labels.reshape(-1))
            return labels
        values = self.measure.linear(pixels)
        floor, cuts = values.dtype.type(self.measure.floor), self._cuts(values.dtype)
        flat = labels.reshape(-1)
        label_by_cuts(values, _flat(valid), floor, cuts, int(self.flipped), flat)
        return labels

    def count_above(self, pixels: NDArray, valid: Valid = None) -> Counts:
        """How many pixels exceed each threshold."""
        values, flags = self.measure.linear(pixels), _flat(valid)
        return np.array([count_above(values, flags, cut) for cut in self._cuts(values.dtype)])

    def _cuts(self, dtype: np.dtype) -> NDArray:
        cuts = [10 ** (cut / 10) for cut in self.thresholds] if self.measure.db else self.thresholds
        return _at_or_below(cuts, dtype)

    @cached_property
    def _table(self) -> NDArray[np.uint8]:
        size = self.measure.dtype.itemsize
        stored = np.arange(256**size, dtype=f"u{size}").view(self.measure.dtype)
        values = self.measure.values(stored[None])
        levels = np.searchsorted(self.thresholds, values) ^ int(self.flipped)
        return np.where(np.isnan(values), NO_LABEL, levels).astype(np.uint8)


def _flat(array: NDArray | None) -> Any:
    return None if array is None else read_only_row(array)


def _decibels(power: Floats) -> Floats:
    return 10 * np.log10(power)


def _at_or_below(values: float | Sequence[float], dtype: np.dtype) -> NDArray:
    exact = np.asarray(values, np.float64)
    rounded = exact.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    return np.where(rounded > exact, np.nextafter(rounded, dtype.type(-math.inf)), rounded)
