"""The four forms of covariance, shrinkage, and what makes an estimate sound."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesmap.types import Floats

SAMPLES_PER_BAND = 10
NEGLIGIBLE = 1e-10
"""The share of a variance below which what is left of it is rounding, even in float32 data."""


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

    def covariances(self, scatters: Floats, freedoms: Floats, spread: Floats) -> Floats:
        """(1, d, d) if all share one matrix, else one for each scatter.

        `spread` is each band's variance over all classes. It stands in for a variance of 0 within
        them, where a ridge is asked for.
        """
        identity = np.eye(len(spread))
        pooled = scatters.sum(0) / max(freedoms.sum(), 1)
        variances = pooled.diagonal()
        variances = np.where(variances > NEGLIGIBLE * spread, variances, 1e-3 * spread)
        target = (1 - self.ridge) * pooled + self.ridge * np.diag(variances)
        if self.form == "spherical":
            return (target.diagonal().mean() * identity)[None]
        if self.is_linear:
            matrices = target[None]
        else:
            matrices = scatters * ((1 - self.shrinkage) / np.maximum(freedoms, 1))[:, None, None]
            matrices += self.shrinkage * target
        return matrices * identity if self.form == "diagonal" else matrices


def is_sound(covariance: Floats, spread: Floats) -> bool:
    """Whether every band varies, and apart from the others. Units make no difference."""
    try:
        unexplained = np.linalg.cholesky(covariance).diagonal() ** 2
    except np.linalg.LinAlgError:
        return False
    floor = np.maximum(NEGLIGIBLE * covariance.diagonal(), NEGLIGIBLE**2 * spread)
    return bool((unexplained > floor).all())
