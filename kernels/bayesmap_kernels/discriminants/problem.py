"""What the kernels are asked to decide, as plain float64 arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Densities:
    """K classes made of C Gaussians over d features, which come from B stored bands.

    A band's value is stored × scale + offset. The features are those values, or
    projection @ (values - centre).
    """

    means: np.ndarray
    """(C, d), class by class."""
    factors: np.ndarray
    """(F, d, d): the lower Cholesky factor of each distinct covariance."""
    factor_of: np.ndarray
    """(C,) positions in `factors`."""
    weights: np.ndarray
    """(C,), summing to 1 in each class."""
    firsts: np.ndarray
    """(K + 1,): class k has the components from firsts[k] up to firsts[k + 1]."""
    scale: np.ndarray
    offset: np.ndarray
    projection: np.ndarray | None = None
    centre: np.ndarray | None = None

    @classmethod
    def from_covariances(cls, means: np.ndarray, covariances: np.ndarray) -> Densities:
        """One Gaussian a class, in stored units. One covariance, (1, d, d), is shared by all."""
        classes, bands = means.shape
        return cls(
            means=np.asarray(means, np.float64),
            factors=np.linalg.cholesky(covariances),
            factor_of=np.arange(classes) % len(covariances),
            weights=np.ones(classes),
            firsts=np.arange(classes + 1),
            scale=np.ones(bands),
            offset=np.zeros(bands),
        )

    @property
    def classes(self) -> int:
        return len(self.firsts) - 1


@dataclass(frozen=True, eq=False)
class Rule:
    """How a choice is made among K classes, or among A choices if there are losses."""

    priors: np.ndarray
    codes: np.ndarray
    """Unsigned labels: of each choice, then of outlier, ambiguous and nodata."""
    losses: np.ndarray | None = None
    """(A, K). The first K choices are the classes."""
    log_weights: np.ndarray | None = None
    """What the rule weighs classes by, if not the priors. Such a rule ignores the temperature."""
    target: int | None = None
    """A class that is chosen where it outweighs all the others together, and nowhere else."""
    outlier: float = 0.0
    """Reject beyond this squared distance from every component. 0 is off."""
    ambiguous: float = 0.0
    """Reject where the largest posterior is below this."""
    temperature: float = 1.0

    @classmethod
    def from_priors(cls, priors: np.ndarray) -> Rule:
        """Minimum error, with labels from 1 and 0 for nodata."""
        codes = np.append(np.arange(1, len(priors) + 1), [0, 0, 0])
        return cls(np.asarray(priors, np.float64), codes.astype(np.min_scalar_type(len(priors))))
