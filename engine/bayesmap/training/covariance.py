"""The four forms of covariance, shrinkage, and the test for a singular estimate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesmap.types import Floats

SAMPLES_PER_BAND = 10
NEGLIGIBLE = 1e-10
"""A share of a variance this small is rounding error, even in float32 data."""


@dataclass(frozen=True)
class CovarianceSettings:
    """How scatter matrices become covariances."""

    form: str = "full"
    shrinkage: float = 0.0
    """The share of the pooled covariance in each class's."""
    ridge: float = 0.0
    """The share by which the pooled covariance is first pulled towards its diagonal."""

    @property
    def is_linear(self) -> bool:
        return self.form in ("shared", "spherical") or self.shrinkage == 1

    def covariances(self, scatters: Floats, degrees_of_freedom: Floats, spread: Floats) -> Floats:
        """Covariances from scatter matrices: one for each, or (1, d, d) if all share one.

        `spread` is each band's variance over all classes. The ridge uses a small share of it for a
        band that is constant within the classes.
        """
        identity = np.eye(len(spread))
        pooled = scatters.sum(0) / max(degrees_of_freedom.sum(), 1)
        variances = pooled.diagonal()
        variances = np.where(variances > NEGLIGIBLE * spread, variances, 1e-3 * spread)
        target = (1 - self.ridge) * pooled + self.ridge * np.diag(variances)
        if self.form == "spherical":
            return (target.diagonal().mean() * identity)[None]
        if self.is_linear:
            matrices = target[None]
        else:
            matrices = (
                scatters * ((1 - self.shrinkage) / np.maximum(degrees_of_freedom, 1))[:, None, None]
            )
            matrices += self.shrinkage * target
        return matrices * identity if self.form == "diagonal" else matrices


def is_well_conditioned(covariance: Floats, spread: Floats) -> bool:
    """Whether no band is constant or a linear combination of others, whatever the units.

    `spread` is each band's variance over all classes.
    """
    try:
        unexplained = np.linalg.cholesky(covariance).diagonal() ** 2
    except np.linalg.LinAlgError:
        return False
    floor = np.maximum(NEGLIGIBLE * covariance.diagonal(), NEGLIGIBLE**2 * spread)
    return bool((unexplained > floor).all())
