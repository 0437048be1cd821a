"""Which pixels hold data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmap_kernels.compiling import inlined, kernel, run_on_pixels
from bayesmap_kernels.lanes import WIDTH, is_finite, load, pick, store, zeros
from bayesmap_kernels.pixels import flatten


def valid_pixels(
    pixels: np.ndarray,
    nodata: Sequence[float | None],
    fill: float | None = None,
    rows: Sequence[int] | None = None,
) -> np.ndarray:
    """False where any band is its nodata value or not finite, or where every band is the fill.

    Pixels are bands first. With `rows`, only those bands count, and `nodata` has a value for each.
    """
    flat = flatten(pixels)
    valid = np.empty(flat.shape[1], np.uint8)
    chosen = np.arange(len(flat)) if rows is None else np.asarray(rows, np.intp)
    markers = pack_markers(nodata, fill, pixels.dtype, flat.dtype)
    run_on_pixels(_mark_valid, (), flat, chosen, *markers, valid)
    return valid.view(bool).reshape(pixels.shape[1:])


def pack_markers(
    nodata: Sequence[float | None], fill: float | None, stored: np.dtype, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Each band's nodata and then the fill, as the pixels hold them, and which of them can occur."""
    markers = [_as_stored(value, stored) for value in (*nodata, fill)]
    values = np.array([marker or 0 for marker in markers], dtype)
    return values, np.array([marker is not None for marker in markers], np.uint8)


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
def mark_lanes(
    pixels: Any, rows: Any, markers: Any, marked: Any, valid: Any, start: int, zero: Any
) -> None:
    bands = len(rows)
    usable = zero == 0
    filled = usable & (pick(marked, bands) > 0)
    for band in range(bands):
        value = load(pixels[pick(rows, band)], start, zero)
        usable = usable & is_finite(value)
        if pick(marked, band):
            usable = usable & ~(value == pick(markers, band))
        filled = filled & (value == pick(markers, bands))
    store(valid, start, usable & ~filled)


@kernel
def _mark_valid(pixels: Any, rows: Any, markers: Any, marked: Any, valid: Any) -> None:
    for start in range(0, len(valid), WIDTH):
        mark_lanes(pixels, rows, markers, marked, valid, start, zeros(valid, WIDTH))
