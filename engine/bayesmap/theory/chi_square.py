"""The chi-square distribution, without the third of a second that importing scipy takes."""

from __future__ import annotations

import math
from functools import lru_cache


@lru_cache(maxsize=64)
def chi_square_cut(tail: float, degrees: int) -> float:
    """The squared Mahalanobis distance that this share of a Gaussian lies beyond."""
    low, high = 0.0, 2 * degrees - 4 * math.log(tail)  # above Laurent and Massart's bound
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _tail(middle, degrees) > tail else (low, middle)
    return high


def _tail(value: float, degrees: int) -> float:
    """For whole degrees of freedom it is a finite sum."""
    half, odd = value / 2, degrees % 2
    powers = (count + odd / 2 for count in range(degrees // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return odd * math.erfc(math.sqrt(half)) + math.fsum(terms)
