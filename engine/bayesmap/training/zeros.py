"""Whether the pixels that a label raster marks with 0 are a class of their own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesmap.training.statistics import Moments
from bayesmap.types import Floats

_FEWEST = 20
_OWN_SHARE = 0.65
"""Unlabelled parts of one class score about a half, and of several classes less."""


def is_own_class(pixels: Floats, classes: Sequence[Moments]) -> bool:
    """Whether most pixels (bands, n) fit a Gaussian of their own better than any of the classes.

    The Gaussian is fitted to every other pixel, and judged on the rest.
    """
    if pixels.shape[1] < _FEWEST or not classes:
        return False
    own, held = Moments.from_points(pixels[:, ::2]), pixels[:, 1::2]
    everyone = [own, *classes]
    variances = sum(np.diag(each.scatter) for each in everyone) / sum(e.count for e in everyone)
    if not np.isfinite(variances).all():
        return False
    spread = np.sqrt(np.where(variances > 0, variances, 1))
    best = np.max([_log_density(each, held, spread) for each in classes], axis=0)
    chance = 1.5 / np.sqrt(held.shape[1])  # three standard errors
    return bool(np.mean(_log_density(own, held, spread) > best) >= min(_OWN_SHARE + chance, 0.95))


def _log_density(moments: Moments, pixels: Floats, spread: Floats) -> Floats:
    """Up to a constant. One imaginary pixel of the usual `spread` keeps the covariance sound."""
    scatter = moments.scatter / np.outer(spread, spread) + np.eye(len(spread))
    root = np.linalg.cholesky(scatter / moments.count)
    whitened = np.linalg.solve(root, (pixels - moments.mean[:, None]) / spread[:, None])
    return -0.5 * (whitened**2).sum(axis=0) - np.log(root.diagonal()).sum()
