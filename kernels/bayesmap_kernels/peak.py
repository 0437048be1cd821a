"""The most multiply-adds that a core can do, against which the kernels are judged."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmap_kernels.compiling import inlined, kernel
from bayesmap_kernels.lanes.operations import WIDTH, fma, pick, store, zeros

CHAINS = 3
"""Independent sums. With four vectors each they hide any current core's latency."""


@inlined
def multiply_add(table: Any, steps: int, out: Any, start: int, zero: Any) -> None:
    """Do `steps` × CHAINS multiply-adds in every lane."""
    factor, term = pick(table, 0), pick(table, 1)
    a, b, c = zero + start, zero + (start + 1), zero + (start + 2)
    for _ in range(steps):
        a, b, c = fma(a, factor, term), fma(b, factor, term), fma(c, factor, term)
    store(out, start, a + b + c)


@kernel
def _spin(table: Any, steps: int, out: Any) -> None:
    multiply_add(table, steps, out, 0, zeros(table, WIDTH))


def spin(steps: int) -> int:
    """Keep this core's float32 units busy; return the number of multiply-adds done."""
    _spin(np.array([0.5, 1], np.float32), steps, np.empty(WIDTH, np.float32))
    return steps * CHAINS * WIDTH


def multiply_adds_per_pixel(bands: int, classes: int) -> int:
    """What full covariances take, if no class is dropped early."""
    return classes * bands * (bands + 3) // 2


def best_seconds(work: Callable[[], Any], repeats: int) -> float:
    """The least time of several runs, after one that compiles and warms the caches."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times[1:])
