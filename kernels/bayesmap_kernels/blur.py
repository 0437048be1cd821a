"""A separable Gaussian blur whose sums do not depend on where a tile begins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bayesmap_kernels.compiling import kernel
from bayesmap_kernels.lanes.operations import WIDTH, fma, load, maximum, pick, store, where, zeros

_NEGLIGIBLE = 1e-20  # becomes 0, as smaller priors would send their pixels to float64


def gaussian_taps(sigma: float) -> np.ndarray:
    """Weights out to four sigmas, summing to 1."""
    radius = math.floor(4 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def blur(planes: np.ndarray, taps: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """Some rows and columns of non-negative float32 planes. NaN and the outside count as 0."""
    (top, bottom, _), (left, right, _) = map(slice.indices, (rows, columns), planes.shape[1:])
    out = np.empty((len(planes), bottom - top, right - left), np.float32)
    line = np.zeros(planes.shape[2] + len(taps) + WIDTH, np.float32)
    _blur(np.ascontiguousarray(planes, np.float32), taps, top, left, line, out)
    return out


@kernel
def _blur(planes: Any, taps: Any, top: int, left: int, line: Any, out: Any) -> None:
    zero, radius = zeros(taps, WIDTH), len(taps) // 2
    count, height, width = planes.shape
    inside = line[radius : radius + width]
    for plane in range(count):
        for row in range(out.shape[1]):
            first = top + row - radius
            for start in range(0, width, WIDTH):
                start = max(min(start, width - WIDTH), 0)  # overlaps, rather than load a ragged end
                total = zero
                for tap in range(max(-first, 0), min(len(taps), height - first)):
                    value = maximum(load(planes[plane, first + tap], start, zero), 0)
                    total = fma(pick(taps, tap), value, total)
                store(inside, start, total)
            for start in range(0, out.shape[2], WIDTH):
                total = zero
                for tap in range(len(taps)):
                    total = fma(pick(taps, tap), load(line, left + start + tap, zero), total)
                store(out[plane, row], start, where(total > _NEGLIGIBLE, total, 0))
