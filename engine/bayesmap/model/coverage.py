"""Measures of how well a model describes a sample of (bands, n) valid pixels in random order."""

from __future__ import annotations

import numpy as np

from bayesmap.bands import Band, band_units
from bayesmap.model.packed import Decider
from bayesmap.model.prediction import band_means
from bayesmap.theory.gaussian import chi_square_cut
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats

SAMPLE_PIXELS = 10_000
FEW_PIXELS = 1000
"""Enough to tell whether most of a sample has some property."""
_TAIL = 1e-4


def coverage(decider: Decider, sample: np.ndarray) -> float:
    """The share of pixels that lie inside some class's 99.99% ellipsoid."""
    return float(np.mean(_are_covered(decider, sample)))


def likelihood(decider: Decider, sample: np.ndarray) -> float:
    """The median of ln(density) + d/2 ln 2π under each pixel's likeliest class.

    Unlike coverage, it falls when pixels leave narrow classes for a broad one.
    """
    priors = decider.spec.priors
    joint = decider.discriminants(sample[:, :FEW_PIXELS])[priors > 0]
    best = (joint - np.log(priors[priors > 0])[:, None]).max(axis=0)
    return round(float(np.sort(best)[len(best) // 2]), 3)


def usual_likelihood(decider: Decider) -> float:
    """The training scene's, or else about that of pixels drawn equally from the classes."""
    if decider.spec.likelihood is not None:
        return decider.spec.likelihood
    densities = decider.packing.densities
    log_sizes = np.log(densities.factors.diagonal(0, 1, 2)).sum(axis=1)[densities.factor_of]
    return float(-densities.weights @ log_sizes / densities.classes - decider.spec.dimensions / 2)


def cloud_share(decider: Decider, sample: np.ndarray) -> float:
    """The share of pixels that resemble no class, and are brighter than most in most bands."""
    sample = sample[:, :FEW_PIXELS]
    are_bright = (in_model_units(decider, sample) > _bright(decider.spec)).mean(axis=0) >= 0.75
    return float(np.mean(are_bright & ~_are_covered(decider, sample)))


def in_model_units(decider: Decider, sample: np.ndarray) -> Floats:
    scales, offsets = band_units(decider.bands or [Band()])[..., None]
    return sample * scales + offsets


def _are_covered(decider: Decider, sample: np.ndarray) -> np.ndarray:
    return decider.distances(sample) <= chi_square_cut(_TAIL, decider.spec.dimensions) ** 0.5


def _bright(spec: ModelSpec) -> Floats:
    """(bands, 1). It is short of the brightest class, since sand and roofs can outshine cloud."""
    return np.quantile(band_means(spec), 0.75, axis=0)[:, None]
