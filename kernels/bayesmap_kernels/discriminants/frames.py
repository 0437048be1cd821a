"""The coordinates that the kernels work in, and the components as seen there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmap_kernels.discriminants.problem import Densities
from bayesmap_kernels.discriminants.tables import DIAGONAL, LINEAR, QUADRATIC, Stage

# The linear form cancels terms as large as a class's squared distance from the centre.
_LINEAR_REACH = 3e4
_LEADING_FEATURES = 16
_COMPARED_MEANS = 24


@dataclass(frozen=True, eq=False)
class Frame:
    """Features = matrix @ ((pixels[rows] - centre) × gain), or without the matrix if it is None."""

    form: int
    rows: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    matrix: np.ndarray | None
    means: np.ndarray
    factors: np.ndarray
    whiteners: np.ndarray
    factor_of: np.ndarray

    @classmethod
    def from_densities(cls, densities: Densities) -> Frame:
        """The float64 frame. Scale and offset go into the components, so pixels stay as stored."""
        scale, offset, factor_of = densities.scale, densities.offset, densities.factor_of
        means, factors, matrix = densities.means, densities.factors, densities.projection
        if matrix is None:
            means, factors = (means - offset) / scale, factors / scale[:, None]
        # Powers of two change no digit, and keep any units clear of overflow.
        gain = 1 / _power_of_two(np.abs(factors).max(axis=(0, 2)))
        means, factors = means * gain, factors * gain[:, None]
        form = _form(means, factors, is_centred=matrix is not None)
        order = np.arange(len(gain))
        if form == QUADRATIC:
            order = _most_telling_first(means, factors)
            means, factors = means[:, order], _triangular(factors[:, order])
        if matrix is None:
            rows, gain = order, gain[order]
            centre = means.mean(0) if form == LINEAR else np.zeros(len(gain))
            means, centre = means - centre, centre / gain
        else:
            matrix = (gain[:, None] * matrix * scale)[order]
            gain = _power_of_two(np.abs(matrix).max(0))
            rows, matrix = np.arange(len(gain)), matrix / gain
            centre = (densities.centre - offset) / scale
        return cls(form, rows, centre, gain, matrix, means, factors, _inverse(factors), factor_of)

    def centred(self, dtype: type) -> Frame:
        """Move the centre near the tight classes, to a point that `dtype` holds."""
        if self.matrix is not None:
            return self
        pull = (self.whiteners**2).sum(1)[self.factor_of]
        shift = 0 if self.form == LINEAR else (pull * self.means).sum(0) / pull.sum(0)
        centre = (self.centre + shift / self.gain).astype(dtype).astype(np.float64)
        return replace(self, centre=centre, means=self.means - (centre - self.centre) * self.gain)

    def without_gain(self) -> Frame:
        gain = self.gain
        return replace(
            self,
            gain=np.ones(len(gain)),
            means=self.means / gain,
            factors=self.factors / gain[:, None],
            whiteners=self.whiteners * gain,
        )

    def whitened(self) -> tuple[Frame, np.ndarray]:
        """Whiten by the mean covariance, and bound the error of doing so in float64."""
        size = self.means.shape[1]
        pooled = _triangular(np.hstack(list(self.factors))[None])[0] / len(self.factors) ** 0.5
        whitener = _inverse(pooled[None])[0]
        frame = replace(
            self,
            matrix=whitener if self.matrix is None else whitener @ self.matrix,
            means=self.means @ whitener.T,
            factors=whitener @ self.factors,
            whiteners=self.whiteners @ pooled,
        )
        return frame, (size + 4) * 2.0**-52 * np.abs(whitener) @ np.abs(pooled)

    @cached_property
    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """With one covariance, each squared distance is |W x|² + slopes @ x + intercept."""
        whitened = self.means @ self.whiteners[0].T
        return -2 * whitened @ self.whiteners[0], (whitened**2).sum(1)

    def stage(self, dtype: type) -> Stage:
        matrix, lead = np.empty(0), len(self.rows)
        if self.matrix is not None:
            lead = 1 if not np.triu(self.matrix, 1).any() else lead
            matrix = self.matrix[np.tri(len(self.matrix), len(self.rows), lead - 1, dtype=bool)]
        rows = self.rows.astype(np.intp)
        return Stage(
            rows, self.centre.astype(dtype), self.gain.astype(dtype), matrix.astype(dtype), lead
        )


def _power_of_two(sizes: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _inverse(factors: np.ndarray) -> np.ndarray:
    # LAPACK does not pivot an upper triangle, so this is plain back substitution.
    return np.ascontiguousarray(np.linalg.inv(factors.mT).mT)


def _triangular(roots: np.ndarray) -> np.ndarray:
    """Lower triangular L with L Lᵀ = R Rᵀ. Unlike a second Cholesky, this cannot fail."""
    return np.asarray(np.linalg.qr(roots.mT, mode="r")).mT.copy()


def _form(means: np.ndarray, factors: np.ndarray, is_centred: bool) -> int:
    if len(factors) == 1:
        spread = np.linalg.solve(factors[0], (means if is_centred else means - means.mean(0)).T)
        if np.abs(spread).max() < _LINEAR_REACH and (spread**2).sum(0).max() < _LINEAR_REACH:
            return LINEAR
    return QUADRATIC if np.tril(factors, -1).any() else DIAGONAL


def _most_telling_first(means: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """An order of the features in which losing classes fall behind early."""
    size = means.shape[1]
    step = -(-len(means) // _COMPARED_MEANS)
    gaps = (means[::step, None] - means[::step]).reshape(-1, size).clip(-1e50, 1e50)
    pooled = (factors[::step] @ factors[::step].mT).mean(0) + 1e-12 * np.eye(size)
    apart = np.zeros((len(gaps), 1))
    order: list[int] = []
    for _ in range(min(size, _LEADING_FEATURES)):
        gains = apart + gaps**2 / np.maximum(pooled.diagonal(), 1e-12)
        merit = np.log1p(gains).sum(0)
        merit[order] = -1
        order.append(best := int(merit.argmax()))
        apart = gains[:, best, None]
        slopes = pooled[best] / max(pooled[best, best], 1e-12)
        gaps, pooled = gaps - gaps[:, best, None] * slopes, pooled - pooled[:, best, None] * slopes
    return np.array(order + [feature for feature in range(size) if feature not in order])
