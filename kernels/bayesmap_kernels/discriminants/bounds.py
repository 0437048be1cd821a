"""How far float32 rounding can move a cost. docs/exactness.md has the derivation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

UNIT = 1.01 * 2.0**-24
"""float32's unit roundoff. The extra 1% covers second-order terms, and float64's own rounding."""
TIE = 2.0**-44
"""float64 costs this close, relatively, are equal: rounding must not break an exact tie."""

_LATER_ROUNDINGS = 10  # between a sum and its comparison: tables, intervals, priors, mixtures
_UNDERFLOW = 1e-12


class Radius(NamedTuple):
    """For each component, |error in cost| <= scale × size + shift.

    The size is the squared distance, or in the linear form the norm of the pixel.
    """

    scale: np.ndarray
    shift: np.ndarray


def quadratic_radius(
    whiteners: np.ndarray,
    factors: np.ndarray,
    factor_of: np.ndarray,
    means: np.ndarray,
    blur: np.ndarray | None = None,
) -> Radius:
    """The bound for |W x - W mean|², where x and the means are measured from the stage's centre.

    The error in the whitened vector z is at most `fixed` + `relative` × |z|. `blur` bounds what a
    float64 projection adds to x's error, as a matrix that multiplies |x|.
    """
    size = means.shape[1]
    row = np.arange(size)
    # Term j of row i meets only the roundings from j on, and a diagonal row has just one term.
    roundings = UNIT * np.maximum(row[:, None] - row + 4, 0)
    fixed, relative = np.empty(len(means)), np.empty(len(means))
    for index, (whitener, factor) in enumerate(zip(whiteners, factors, strict=True)):
        own = factor_of == index
        errors = roundings * np.abs(whitener)
        if blur is not None:
            errors += np.abs(whitener) @ blur
        in_offset = UNIT * (row + 2) * np.abs(means[own] @ whitener.T)
        fixed[own] = np.linalg.norm(in_offset + np.abs(means[own]) @ errors.T, axis=1) + _UNDERFLOW
        relative[own] = _norm_bound(errors @ np.abs(factor))
    # 2 fixed |z| <= split |z|² + fixed² / split, which is tight for a typical |z|.
    split = np.minimum(fixed / np.sqrt(2 * size + 16), 0.5)
    growth = (1 + (size + _LATER_ROUNDINGS) * UNIT) / np.maximum(1 - relative, 0) ** 2
    return Radius((1 + split) * growth - 1, fixed**2 * (1 + 1 / split) * growth)


def linear_radius(slopes: np.ndarray, intercepts: np.ndarray, norms: np.ndarray) -> Radius:
    """The bound for slopes @ x + intercept, by Cauchy-Schwarz on x × norms."""
    roundings = (slopes.shape[1] + _LATER_ROUNDINGS) * UNIT
    scale = roundings * np.linalg.norm(slopes / norms, axis=1)
    return Radius(scale + _UNDERFLOW, constant_radius(intercepts, UNIT) + _UNDERFLOW)


def constant_radius(constants: np.ndarray, unit: float) -> np.ndarray:
    return _LATER_ROUNDINGS * unit * np.abs(constants)


def _norm_bound(matrix: np.ndarray) -> float:
    """An upper bound on the 2-norm of a non-negative matrix (Collatz-Wielandt), without an SVD."""
    vector, square = np.ones(len(matrix)), np.inf
    for _ in range(4):
        image = matrix.T @ (matrix @ vector)
        square = min(square, (image / vector).max())
        vector = image / image.max() + 1e-3
    return float(np.sqrt(square))
