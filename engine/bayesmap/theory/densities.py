"""Mixtures of Gaussians: their densities, and seeded samples of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayesmap.bands import Band, Inputs
from bayesmap.theory.spec import Component, ModelSpec, Signature
from bayesmap.types import Floats

Mixture = Sequence[Component]
_CACHED_VALUES = 1 << 16


def log_of(values: Floats | Sequence[float]) -> Floats:
    """Logarithms, with minus infinity for 0."""
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, np.float64))


def log_sum_exp(values: Floats) -> Floats:
    """ln(sum(exp(values))) over the first axis."""
    if len(values) == 1:
        return values[0]
    largest = np.maximum(values.max(0), np.finfo(float).min)
    return largest + log_of(np.exp(values - largest).sum(0))


class MixtureDensities:
    """Several mixtures, stacked so that one matrix product whitens a point for all of them."""

    def __init__(self, mixtures: Iterable[Mixture]) -> None:
        mixtures = list(mixtures)
        parts = [part for mixture in mixtures for part in mixture]
        gaussians = [part.gaussian for part in parts]
        ends = np.cumsum([len(mixture) for mixture in mixtures])
        self._rows = [slice(end - len(each), end) for each, end in zip(mixtures, ends, strict=True)]
        self._centre = gaussians[0].mean[:, None]
        self._whitening = np.concatenate([each.whitening for each in gaussians])
        self._means = np.concatenate(
            [each.whitening @ (each.mean[:, None] - self._centre) for each in gaussians]
        )
        log_determinants = np.array([each.log_determinant for each in gaussians])
        log_determinants += self._centre.size * math.log(2 * math.pi)
        self._log_peaks = (log_of([part.weight for part in parts]) - log_determinants / 2)[:, None]

    def __call__(self, points: Floats) -> Floats:
        """(mixtures, n) log densities at points (d, n)."""
        result = np.empty((len(self._rows), points.shape[1]))
        step = max(256, _CACHED_VALUES // len(self._whitening))
        for start in range(0, points.shape[1], step):
            white = self._whitening @ (points[:, start : start + step] - self._centre)
            white -= self._means
            white = white.reshape(len(self._log_peaks), len(points), -1)
            logs = self._log_peaks - np.einsum("cdn,cdn->cn", white, white) / 2
            all_single = len(logs) == len(result)
            merged = logs if all_single else [log_sum_exp(logs[rows]) for rows in self._rows]
            result[:, start : start + step] = merged
        return result


def draw(mixture: Mixture, count: int, random: np.random.Generator) -> Floats:
    """(d, count) points, grouped by component. Each component gets its share, give or take one."""
    shares = np.cumsum([0, *(part.weight for part in mixture)])
    counts = np.diff(np.floor(shares / shares[-1] * count + random.random()).astype(int))
    pairs = zip(mixture, counts, strict=True)
    return np.concatenate([part.gaussian.sample(size, random) for part, size in pairs], axis=1)


def in_feature_space(spec: ModelSpec, classes: Sequence[Signature] = ()) -> ModelSpec:
    """The model without its projection, so that it takes features directly.

    `classes`, if given, replace the model's own.
    """
    classes = tuple(classes) or spec.classes
    inputs = Inputs.from_bands([Band()] * classes[0].components[0].gaussian.dimensions)
    return replace(spec, classes=classes, inputs=inputs, projection=None)


def capped_sample_size(wanted: int, components: int, dimensions: int) -> int:
    """`wanted`, or as many points as can be scored against these components in a few seconds."""
    return min(wanted, int(1e11 / (components * (dimensions + 16) ** 2)))
