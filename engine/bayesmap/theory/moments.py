"""The count, mean and scatter of a set of pixels, which merge without losing precision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmap.theory.gaussian import Floats

_CHUNK_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class Moments:
    count: int
    mean: Floats
    scatter: Floats
    """The sum of the outer products of deviations from the mean."""

    @classmethod
    def from_points(cls, points: NDArray[np.number]) -> Moments:
        """Of one or more points (d, n), of any type."""
        step = max(1024, _CHUNK_VALUES // len(points))
        if points.shape[1] > step:
            starts = range(0, points.shape[1], step)
            return total([cls.from_points(points[:, start : start + step]) for start in starts])
        # Measured from the first point, a constant band has a scatter of exactly 0.
        first = points[:, :1].astype(np.float64)
        deviations: Floats = np.subtract(points, first, dtype=np.float64)
        shift = deviations.mean(axis=1, keepdims=True)
        deviations -= shift
        return cls(points.shape[1], (first + shift)[:, 0], deviations @ deviations.T)

    def __add__(self, other: Moments) -> Moments:
        """Those of both sets together (Chan, Golub and LeVeque's update)."""
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap) * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Moments(count, mean, self.scatter + other.scatter + between)

    @property
    def covariance(self) -> Floats:
        """The unbiased estimate; 0 for a single point."""
        return self.scatter / max(self.count - 1, 1)

    def scaled(self, scale: Floats, offset: Floats) -> Moments:
        return Moments(
            self.count, self.mean * scale + offset, self.scatter * np.outer(scale, scale)
        )

    def marginal(self, bands: Sequence[int]) -> Moments:
        return Moments(self.count, self.mean[list(bands)], self.scatter[np.ix_(bands, bands)])

    def projected(self, matrix: Floats, centre: Floats) -> Moments:
        return Moments(self.count, matrix @ (self.mean - centre), matrix @ self.scatter @ matrix.T)


def total(parts: Sequence[Moments]) -> Moments:
    return sum(parts[1:], parts[0])


def pooled_freedom(classes: Sequence[Moments]) -> int:
    return sum(each.count - 1 for each in classes)
