"""Which pixels hold data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesmap_kernels.compiling import inlined, kernel, run_on_pixels
from bayesmap_kernels.lanes.operations import WIDTH, is_finite, load, pick, store, zeros
from bayesmap_kernels.pixels import as_lines, kernel_dtype


class Markers(NamedTuple):
    """The values that stand for no data, as the pixels hold them."""

    rows: Any
    values: Any
    """One for each row, and then the fill."""
    occurs: Any
    """0 where there is no such value, or the pixels' type cannot hold it."""

    @classmethod
    def from_values(
        cls,
        nodata: Sequence[float | None],
        fill: float | None,
        dtype: np.dtype,
        rows: Sequence[int] | np.ndarray | None = None,
    ) -> Markers:
        stored = [_as_stored(value, dtype) for value in (*nodata, fill)]
        return cls(
            np.arange(len(nodata)) if rows is None else np.array(rows, np.intp),
            np.array([value or 0 for value in stored], kernel_dtype(dtype)),
            np.array([value is not None for value in stored], np.uint8),
        )

    def valid(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (n,), for pixels as `as_lines` gives them."""
        if len(self.values) != len(self.rows) + 1 or self.rows.max(initial=0) >= len(pixels):
            raise ValueError("There must be a nodata value, or None, for each band.")
        valid = np.empty(pixels.shape[1] * pixels.shape[2], np.uint8)
        run_on_pixels(_mark_valid, (), pixels, self, valid)
        return valid


def valid_pixels(
    pixels: np.ndarray,
    nodata: Sequence[float | None],
    fill: float | None = None,
    rows: Sequence[int] | None = None,
) -> np.ndarray:
    """False where any band is its nodata value or not finite, or where every band is the fill.

    Pixels are bands first. With `rows`, only those bands count, and `nodata` has a value for each.
    """
    markers = Markers.from_values(nodata, fill, pixels.dtype, rows)
    return markers.valid(as_lines(pixels)).view(bool).reshape(pixels.shape[1:])


def _as_stored(value: Any, dtype: np.dtype) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(dtype.type(value))
    limits = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    if value == float(limits.max):  # a 64-bit maximum, after a trip through a float
        return limits.max if isinstance(value, float) else min(int(value), limits.max)
    return int(value) if value % 1 == 0 and limits.min <= value <= limits.max else None


@inlined
def holds_data(pixels: Any, markers: Markers, start: int, zero: Any) -> Any:
    rows, values, occurs = markers
    bands = len(rows)
    usable = zero == 0
    filled = usable & (pick(occurs, bands) > 0)
    for band in range(bands):
        value = load(pixels[pick(rows, band)], start, zero)
        usable = usable & is_finite(value)
        if pick(occurs, band):
            usable = usable & ~(value == pick(values, band))
        filled = filled & (value == pick(values, bands))
    return usable & ~filled


@kernel
def _mark_valid(pixels: Any, markers: Markers, valid: Any) -> None:
    zero = zeros(valid, WIDTH)
    _, lines, length = pixels.shape
    for line in range(lines):
        for column in range(0, length, WIDTH):
            store(valid, line * length + column, holds_data(pixels[:, line], markers, column, zero))
