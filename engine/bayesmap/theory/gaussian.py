"""The multivariate normal distribution."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmap.errors import InputError

Floats = NDArray[np.float64]


def frozen(values: ArrayLike) -> Floats:
    """A read-only float64 copy."""
    array = np.array(values, np.float64, order="C")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, init=False)
class Gaussian:
    """N(mean, covariance). Points are features first: (d,) or (d, n)."""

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
        """The same shape around another mean. The two share one matrix, factorised once."""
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


def _checked_mean(mean: ArrayLike) -> Floats:
    centre = frozen(np.atleast_1d(mean))
    if centre.ndim != 1 or not centre.size or not np.isfinite(centre).all():
        raise InputError("The mean must be a list of finite numbers, one per band.", ("mean",))
    return centre


def _checked_covariance(covariance: ArrayLike, size: int) -> Floats:
    matrix = np.atleast_2d(np.asarray(covariance, np.float64))
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(
            f"The covariance must be {size} rows of {size} finite numbers, to match the mean.",
            ("covariance",),
        )
    spread = np.sqrt(np.abs(matrix.diagonal()))
    uneven = np.abs(matrix - matrix.T) > 1e-6 * np.outer(spread, spread)
    if uneven.any():
        row, column = np.argwhere(uneven)[0] + 1
        raise InputError(
            f"The covariance is not symmetric: make row {row}, column {column} equal to "
            f"row {column}, column {row}.",
            ("covariance",),
        )
    return (matrix + matrix.T) / 2
