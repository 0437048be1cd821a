"""The multivariate normal distribution."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.errors import InputError
from bayesmap.types import Floats


def frozen(values: ArrayLike) -> Floats:
    """A read-only float64 copy."""
    array = np.array(values, np.float64, order="C")
    array.flags.writeable = False
    return array


def as_floats(values: ArrayLike, name: str) -> Floats:
    """A caller's values as float64, with NaN where masked. `name` is for the error message."""
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be numbers, in rows of one length.", (name,)) from None


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A surface of equal density."""

    centre: Floats
    axes: Floats
    """Unit vectors in columns, the longest axis first."""
    radii: Floats
    distance: float
    """The Mahalanobis distance of every point on it."""

    @property
    def volume(self) -> float:
        half = self.radii.size / 2
        unit_ball = half * math.log(math.pi) - math.lgamma(half + 1)
        return float(np.exp(unit_ball + np.log(self.radii).sum()))


@dataclass(frozen=True, eq=False, init=False)
class Gaussian:
    """N(mean, covariance). Points are features first: (d,) or (d, ...)."""

    mean: Floats
    covariance: Floats
    factor: Floats = field(repr=False)
    """The lower Cholesky factor of the covariance."""

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        centre = _checked_mean(mean)
        matrix = _checked_covariance(covariance, centre.size)
        try:
            factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise InputError(
                "The covariance is not positive definite. Check its values, leave out a constant "
                "or duplicated band, or train with shrinkage.",
                ("covariance",),
            ) from None
        self.__dict__.update(mean=centre, covariance=frozen(matrix), factor=frozen(factor))

    def moved_to(self, mean: ArrayLike) -> Gaussian:
        """A Gaussian with another mean, which shares this one's covariance and Cholesky factor."""
        centre = _checked_mean(mean)
        if centre.size != self.dimensions:
            message = f"The mean has {centre.size} values; give {self.dimensions}."
            raise InputError(message, ("mean",))
        moved = copy.copy(self)
        moved.__dict__["mean"] = centre
        return moved

    @property
    def dimensions(self) -> int:
        return self.mean.size

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @cached_property
    def whitening(self) -> Floats:
        """W with W C Wᵀ = I: the inverse of the Cholesky factor."""
        # Inverting the transpose needs no pivoting, so the bands' scales do not affect accuracy.
        return frozen(np.linalg.inv(self.factor.T).T)

    def squared_mahalanobis(self, points: ArrayLike) -> Floats:
        """For points drawn from this Gaussian it is chi-square with d degrees of freedom."""
        array = as_floats(points, "points")
        if self.dimensions == 1 and (array.ndim < 2 or len(array) != 1):
            array = array[None]
        if array.shape[:1] != self.mean.shape:
            raise InputError(
                f"The points have shape {array.shape}; put the {self.dimensions} features first."
            )
        white = self.whitening @ (array.reshape(self.dimensions, -1) - self.mean[:, None])
        return np.einsum("ij,ij->j", white, white).reshape(array.shape[1:])[()]

    def mahalanobis(self, points: ArrayLike) -> Floats:
        """The distance from the mean, in standard deviations."""
        return np.sqrt(self.squared_mahalanobis(points))

    def log_density(self, points: ArrayLike) -> Floats:
        constant = self.log_determinant + self.dimensions * math.log(2 * math.pi)
        return -(self.squared_mahalanobis(points) + constant) / 2

    def density(self, points: ArrayLike) -> Floats:
        return np.exp(self.log_density(points))

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Floats:
        """(d, count) points; the same seed gives the same points."""
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"The count cannot be {count!r}. Give a whole number from 0.")
        white = np.random.default_rng(seed).standard_normal((self.dimensions, count))
        return self.factor @ white + self.mean[:, None]

    def ellipsoid(self, probability: float = 0.95) -> Ellipsoid:
        """The equal-density ellipsoid that holds this share of the distribution."""
        from scipy.special import gammaincinv

        if not 0 < probability < 1:
            raise InputError(f"The probability cannot be {probability}. Give one between 0 and 1.")
        distance = math.sqrt(2 * gammaincinv(self.dimensions / 2, probability))
        axes, deviations, _ = np.linalg.svd(self.factor)
        return Ellipsoid(self.mean, frozen(axes), frozen(distance * deviations), distance)

    def marginal(self, features: int | Sequence[int]) -> Gaussian:
        """The distribution of these features alone, counted from 0, in the order given."""
        kept = self._positions(features)
        return Gaussian(self.mean[kept], self.covariance[np.ix_(kept, kept)])

    def conditional(self, features: int | Sequence[int], values: ArrayLike) -> Gaussian:
        """The distribution of the other features, once these are known to have these values."""
        known, seen = self._positions(features), np.atleast_1d(as_floats(values, "values"))
        rest = [position for position in range(self.dimensions) if position not in known]
        if seen.shape != (len(known),) or not rest:
            raise InputError("Give one value per known feature, and leave some feature unknown.")
        # The reordered factor's lower right block factorises the Schur complement, with no
        # cancellation.
        factor, split = self.marginal(known + rest).factor, len(known)
        white = np.linalg.solve(factor[:split, :split], seen - self.mean[known])
        corner = factor[split:, split:]
        return Gaussian(self.mean[rest] + factor[split:, :split] @ white, corner @ corner.T)

    def transformed(self, matrix: ArrayLike, offset: ArrayLike = 0.0) -> Gaussian:
        """The distribution of `matrix @ x + offset`. A number or a vector scales each feature."""
        linear, shift = as_floats(matrix, "matrix"), as_floats(offset, "offset")
        if linear.shape in ((), self.mean.shape):
            linear = linear * np.eye(self.dimensions)
        if linear.shape[1:] != self.mean.shape or shift.shape not in ((), linear.shape[:1]):
            raise InputError(
                f"Give a matrix with {self.dimensions} columns, and one offset or one per row."
            )
        factor = linear @ self.factor
        lengths = np.linalg.norm(factor, axis=1, keepdims=True)
        if not lengths.all() or np.linalg.matrix_rank(np.nan_to_num(factor / lengths)) < len(
            factor
        ):
            raise InputError("The result has no density. Give a matrix with independent rows.")
        return Gaussian(linear @ self.mean + shift, factor @ factor.T)

    def _positions(self, features: int | Sequence[int]) -> list[int]:
        chosen = np.atleast_1d(features).tolist()
        valid = all(type(each) is int and 0 <= each < self.dimensions for each in chosen)
        if not chosen or not valid or len(set(chosen)) < len(chosen):
            raise InputError(
                f"The features cannot be {features!r}. "
                f"Give different whole numbers from 0 to {self.dimensions - 1}."
            )
        return chosen


def _checked_mean(mean: ArrayLike) -> Floats:
    centre = frozen(np.atleast_1d(as_floats(mean, "mean")))
    if centre.ndim != 1 or not centre.size or not np.isfinite(centre).all():
        raise InputError("The mean must be a list of finite numbers, one per band.", ("mean",))
    return centre


def _checked_covariance(covariance: ArrayLike, size: int) -> Floats:
    matrix = np.atleast_2d(as_floats(covariance, "covariance"))
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(
            f"The covariance must be {size} rows of {size} finite numbers, to match the mean.",
            ("covariance",),
        )
    spread = np.sqrt(np.abs(matrix.diagonal()))
    asymmetric = np.abs(matrix - matrix.T) > 1e-6 * np.outer(spread, spread)
    if asymmetric.any():
        row, column = np.argwhere(asymmetric)[0] + 1
        raise InputError(
            f"The covariance is not symmetric: make row {row}, column {column} equal to "
            f"row {column}, column {row}.",
            ("covariance",),
        )
    return (matrix + matrix.T) / 2


@lru_cache(maxsize=64)
def chi_square_cut(tail: float, degrees: int) -> float:
    """The squared Mahalanobis distance that this share of a Gaussian lies beyond."""
    low, high = 0.0, 2 * degrees - 4 * math.log(tail)  # above Laurent and Massart's bound
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _chi_square_tail(middle, degrees) > tail else (low, middle)
    return high


def _chi_square_tail(value: float, degrees: int) -> float:
    """The chi-square survival function, a finite sum for whole degrees of freedom."""
    half, odd = value / 2, degrees % 2
    powers = (count + odd / 2 for count in range(degrees // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return odd * math.erfc(math.sqrt(half)) + math.fsum(terms)
