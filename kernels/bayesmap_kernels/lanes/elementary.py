"""exp and log on lanes, to a few units in the last place.

LLVM would call the C library once a lane, and each device's library rounds in its own way.
"""

from __future__ import annotations

import math
from typing import Any

from bayesmap_kernels.compiling import inlined
from bayesmap_kernels.lanes.operations import (
    exponent,
    fma,
    full,
    is_double,
    maximum,
    power_of_two,
    where,
)

_LN2 = math.log(2)
_LN2_HEAD = 0.693359375  # few bits, so that its product with an exponent is exact
_LN2_TAIL = -2.1219444005469057e-4
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / (2 * power + 1) for power in range(11))
_ROOT2 = math.sqrt(2)


@inlined
def exp(x: Any) -> Any:
    """For x <= 0. What would be subnormal, which is slow to compute with, is 0."""
    if is_double(x):
        x, rounder, degree = maximum(x, -1023 * _LN2), full(x, 1.5 * 2**52), 13
    else:
        x, rounder, degree = maximum(x, -127 * _LN2), full(x, 1.5 * 2**23), 7
    whole = fma(x, 1 / _LN2, rounder) - rounder
    rest = fma(whole, -_LN2_TAIL, fma(whole, -_LN2_HEAD, x))
    series = full(x, _EXP_SERIES[degree])
    for step in range(degree):
        series = fma(series, rest, _EXP_SERIES[degree - 1 - step])
    return series * power_of_two(whole)


@inlined
def log(x: Any) -> Any:
    """For any positive float64, and for float32 within 1e-37 to 1e37."""
    shift = full(x, 0)
    if is_double(x):
        shift = where(x < 1, full(x, 64), -64)
        x = x * power_of_two(shift)
    whole = exponent(x * _ROOT2)
    mantissa = x * power_of_two(0 - whole)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    degree = 10 if is_double(x) else 4
    series = full(x, _ATANH_SERIES[degree])
    for step in range(degree):
        series = fma(series, square, _ATANH_SERIES[degree - 1 - step])
    return fma(whole - shift, _LN2, series * ratio)
