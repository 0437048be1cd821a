"""Priors for a new scene, by EM (Saerens, Latinne and Decaestecker 2002)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesmap.theory.gaussian import Floats
from bayesmap.theory.spec import ModelSpec

_MOST_ROUNDS = 2000
_TOLERANCE = 1e-6


def adapted_priors(discriminants: Floats, priors: Floats) -> Floats:
    """The class shares under which a sample is most likely.

    `discriminants` is (classes, n): ln(prior × density), up to a constant, under `priors`. Those
    count as one more pixel, so that a class that the sample missed can still be mapped.
    """
    usable = discriminants[:, np.isfinite(discriminants.max(axis=0))]
    joint = np.exp(usable - usable.max(axis=0))
    joint[joint < 1e-200] = 0  # subnormal numbers are slow
    current = priors
    for _ in range(_MOST_ROUNDS):
        ratios = np.divide(current, priors, out=np.zeros(len(priors)), where=priors > 0)
        expected = ratios * (joint @ (1 / (ratios @ joint)))
        previous, current = current, (expected + priors) / (joint.shape[1] + 1)
        if np.abs(current - previous).max() < _TOLERANCE:
            break
    return current


def with_priors(spec: ModelSpec, priors: Floats) -> ModelSpec:
    pairs = zip(spec.classes, priors.tolist(), strict=True)
    return replace(spec, classes=tuple(replace(each, prior=prior) for each, prior in pairs))
