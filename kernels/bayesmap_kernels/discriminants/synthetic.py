"""Seeded models and pixels, for benchmarks and for checking one device against another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmap_kernels.discriminants.problem import Densities, Rule

SHAPES = ((3, 4), (10, 8), (13, 20), (200, 16))
"""The bands and classes at which kernels are timed."""
FORMS = ("full", "diagonal", "shared")
RULES = ("min-error", "min-risk", "weighted-risk", "target", "reject")


def random_densities(
    bands: int, classes: int, form: str = "full", components: int = 1, seed: int = 0
) -> Densities:
    """Overlapping classes, scaled like 16-bit reflectance."""
    rng = np.random.default_rng(seed)
    count = classes * components
    mix = rng.normal(0, 250 / bands**0.5, (1 if form == "shared" else count, bands, 2 * bands))
    covariances = mix @ mix.mT * (np.eye(bands) if form == "diagonal" else 1)
    densities = Densities.from_covariances(rng.uniform(1500, 2500, (count, bands)), covariances)
    weights = rng.dirichlet(np.full(components, 3), classes).ravel()
    return replace(densities, weights=weights, firsts=np.arange(classes + 1) * components)


def random_rule(kind: str, densities: Densities, seed: int = 0) -> Rule:
    """One of `RULES`, with uneven priors."""
    rng = np.random.default_rng(seed)
    classes, features = densities.classes, densities.means.shape[1]
    rule = Rule.from_priors(rng.dirichlet(np.full(classes, 3)))
    if kind == "min-error":
        return rule
    if kind == "target":
        return replace(rule, log_weights=rng.normal(0, 2, classes), target=classes // 2)
    losses = rng.uniform(0.5, 6, (classes, classes)) * (1 - np.eye(classes))
    codes = np.append(np.arange(1, classes + 4), 0).astype(np.min_scalar_type(classes + 3))
    rule = replace(rule, losses=np.vstack([losses, np.full(classes, 0.9)]), codes=codes)
    if kind == "weighted-risk":
        return replace(rule, log_weights=rng.normal(0, 2, classes), temperature=2.0)
    if kind == "reject":
        return replace(rule, outlier=features + 2 * features**0.5, ambiguous=0.9, temperature=1.5)
    return rule


def draw_pixels(densities: Densities, count: int, dtype: type, seed: int = 0) -> np.ndarray:
    """(features, count), from components in no spatial order."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(len(densities.means), size=count)
    pixels: np.ndarray = np.empty((densities.means.shape[1], count), dtype)
    for index, mean in enumerate(densities.means):
        own = np.flatnonzero(truth == index)
        noise = rng.standard_normal((len(mean), len(own)))
        values = mean[:, None] + densities.factors[densities.factor_of[index]] @ noise
        if pixels.dtype.kind != "f":
            values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        pixels[:, own] = values
    return pixels


def near_ties(pixels: np.ndarray, label: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Pixels on both sides of the decision surfaces, at every distance down to the last bit."""
    labels = label(pixels)
    differs = labels[:-1] != labels[1:]
    inside, outside = (side[:, differs].astype(float) for side in (pixels[:, :-1], pixels[:, 1:]))
    found = [pixels]
    for _ in range(6 * pixels.itemsize if pixels.dtype.kind == "f" else 12):
        middle = (inside + outside) / 2
        found.append(middle.astype(pixels.dtype))
        same = label(found[-1]) == labels[:-1][differs]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    return np.hstack(found)
