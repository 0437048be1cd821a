"""Two Gaussians in the coordinates where both are diagonal, which no unit of a band affects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.theory.gaussian import Floats, Gaussian


@dataclass(frozen=True, eq=False)
class Contrast:
    """Where the first Gaussian is N(0, I), each of n others is N(shifts, diag(variances))."""

    shifts: Floats
    """(n, d)"""
    variances: Floats
    """(n, d)"""
    axes: Floats
    """(n, d, d): a point z lies at `first.mean + first.factor @ axes @ z`."""

    @classmethod
    def between(cls, first: Gaussian, others: Sequence[Gaussian]) -> Contrast:
        factors = np.stack([other.factor for other in others])
        gaps = np.stack([other.mean for other in others]) - first.mean
        axes, deviations, _ = np.linalg.svd(first.whitening @ factors)
        return cls(np.einsum("ni,nij->nj", gaps @ first.whitening.T, axes), deviations**2, axes)

    def chernoff(self, power: ArrayLike) -> Floats:
        """-ln of the integral of first^s × other^(1-s), for one s or one per other Gaussian."""
        s = np.asarray(power, np.float64)[..., None]
        blend = 1 - s + s * self.variances
        terms = s * (1 - s) * self.shifts**2 / blend + np.log(blend) - s * np.log(self.variances)
        return terms.sum(-1) / 2

    def divergence(self) -> Floats:
        """The sum of the two Kullback-Leibler divergences."""
        spread = (self.variances - 1) ** 2 / self.variances
        return (spread + self.shifts**2 * (1 + 1 / self.variances)).sum(-1) / 2
