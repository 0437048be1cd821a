"""Small models from plain numbers, with scipy's densities and samples of them to check against."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from bayesmap.bands import Band, Inputs
from bayesmap.theory.decision import Decision
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec, Signature


def normal_model(*classes, priors=None, names="abcdefghijklmnopqrstuvwxyz", **decision):
    """Each class is (mean, covariance), or a list of (weight, mean, covariance)."""
    signatures = []
    for index, parts in enumerate(classes):
        parts = parts if isinstance(parts, list) else [(1, *parts)]
        components = tuple(Component(weight, Gaussian(*moments)) for weight, *moments in parts)
        prior = 1 if priors is None else priors[index]
        signatures.append(Signature(index + 1, names[index], components, prior))
    inputs = Inputs.from_bands([Band()] * components[0].gaussian.dimensions)
    return ModelSpec(tuple(signatures), inputs, Decision(**decision))


def random_classes(seed, count, bands, spread=1.0):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(count, bands, 2 * bands + 2)) / np.sqrt(2 * bands + 2)
    return [(spread * random.normal(size=bands), factor @ factor.T) for factor in factors]


def scipy_log_densities(spec, points):
    """(classes, n) for points (bands, n)."""

    def of(part):
        normal = multivariate_normal(part.gaussian.mean, part.gaussian.covariance)
        return np.log(part.weight) + normal.logpdf(points.T)

    return np.array([logsumexp([of(part) for part in each.components], 0) for each in spec.classes])


def numpy_sample(signature, count, seed=0):
    """(bands, count) points of one class."""
    random = np.random.default_rng([seed, signature.id])
    sizes = random.multinomial(count, [part.weight for part in signature.components])
    return np.concatenate(
        [
            random.multivariate_normal(part.gaussian.mean, part.gaussian.covariance, size)
            for part, size in zip(signature.components, sizes, strict=True)
        ]
    ).T
