"""The offset in each band under which unlabelled pixels are most likely, found by EM.

The components' shares are fitted with it, since a scene need not hold the classes as the training
scene did. Each Gaussian is replaced by Student's t, so that cloud and unknown classes pull little.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmap.bands import Band
from bayesmap.model.packed import Decider
from bayesmap.types import Floats
from bayesmap_kernels.discriminants.problem import Densities

_FREEDOM = 8
_LEAST_PIXELS = 50
"""A handful can be moved onto almost any classes."""
_SEARCH_PIXELS, _MOST_PIXELS = 128, 2000
_SEARCH_ROUNDS, _MOST_ROUNDS = 5, 30
_MOST_CLASSES, _ANCHORS, _ANCHORED_STARTS = 16, 8, 3
_MOST_PRODUCTS = 1 << 25
"""Pixels × components × features in one round, which bounds the time for large models."""


class Shift(NamedTuple):
    offsets: Floats
    """To add to each used band, in the model's units."""
    gain: float
    """In log-likelihood a pixel."""
    largest_share: float
    """Of one class, among the shifted pixels."""


def fit_shift(decider: Decider, sample: np.ndarray, least_gain: float) -> Shift | None:
    """The best shift of (bands, n) stored pixels in random order, if it gains enough."""
    # Undeclared fill is all one point, which would gain most from being moved onto a narrow class.
    if (sample := sample[:, sample.any(axis=0)]).shape[1] < _LEAST_PIXELS:
        return None
    densities = decider.packing.densities
    count = min(max(_MOST_PRODUCTS // densities.means.size, _SEARCH_PIXELS), _MOST_PIXELS)
    # Beyond this a square overflows, and such a pixel is as far from every class either way.
    stored = sample[:, :count].astype(np.float64).clip(-1e60, 1e60)
    points = stored * densities.scale[:, None] + densities.offset[:, None]
    if densities.projection is not None and densities.centre is not None:
        points = densities.projection @ (points - densities.centre[:, None])
    mixture = _Mixture(densities, points[:, :_SEARCH_PIXELS])
    gain, shift, shares = mixture.best_of(mixture.starts(), _SEARCH_ROUNDS)
    if gain < least_gain * 2 / 3:  # the search finds most of the gain, for a tenth of the time
        return None
    gain, shift, shares = _Mixture(densities, points).best_of(shift[None], _MOST_ROUNDS)
    if gain < least_gain:
        return None
    if densities.projection is not None:
        shift = _in_bands(shift, densities.projection)
    # Rounded so that the reported offsets give the same map, with any BLAS.
    offsets = np.array([float(f"{value:.5g}") for value in shift])
    return Shift(offsets, gain, float(np.add.reduceat(shares, densities.firsts[:-1]).max()))


def shifted(decider: Decider, offsets: Floats) -> Decider:
    """The same decider, for pixels to which these offsets are to be added."""
    pairs = zip(decider.bands or [Band()] * len(offsets), offsets.tolist(), strict=True)
    bands = tuple(replace(band, offset=band.offset + offset) for band, offset in pairs)
    return Decider(decider.spec, bands, decider.device)


def _in_bands(shift: Floats, projection: Floats) -> Floats:
    """Many offsets give one shift of the features: nearly equal ones if they can, or the least."""
    unit = projection.sum(axis=1)
    common = np.linalg.lstsq(unit[:, None], shift)[0][0]
    if np.linalg.norm(shift - common * unit) > 0.1 * np.linalg.norm(shift):
        common = 0.0
    return common + np.linalg.pinv(projection) @ (shift - common * unit)


class _Mixture:
    """C components and (d, n) points, with all that no shift changes worked out once."""

    def __init__(self, densities: Densities, points: Floats) -> None:
        centre = np.sort(points)[:, points.shape[1] // 2]
        self._densities = densities
        self._points, self._means = points - centre[:, None], densities.means - centre
        whitenings, owners = np.linalg.inv(densities.factors), densities.factor_of
        precisions = whitenings.transpose(0, 2, 1) @ whitenings
        self._precisions = precisions if len(precisions) == 1 else precisions[owners]
        self._squares = np.square(whitenings @ self._points).sum(axis=1)[owners] + _FREEDOM
        self._log_peaks = -np.log(densities.factors.diagonal(0, 1, 2)).sum(axis=1)[owners]
        self._first_shares = densities.weights[None] / densities.classes

    def starts(self) -> Floats:
        """No shift, and shifts that put the median, or one of a few points, on a class's mean.

        Where no class has most points, the median can lie in none of them.
        """
        weighted = self._means * self._densities.weights[:, None]
        classes = np.add.reduceat(weighted, self._densities.firsts[:-1])
        classes = classes[np.argsort(np.square(classes).sum(axis=1), kind="stable")[:_MOST_CLASSES]]
        tried = classes - self._points.T[:_ANCHORS, None]
        likelihoods = np.array([self._expect(each, self._first_shares)[0] for each in tried])
        best = np.argsort(-likelihoods, axis=None, kind="stable")[:_ANCHORED_STARTS]
        return np.vstack([np.zeros_like(classes[0]), classes, np.concatenate(tried)[best]])

    def best_of(self, starts: Floats, rounds: int) -> tuple[float, Floats, Floats]:
        """The gain, shift and (C,) shares of the best run of EM from (S, d) starts.

        The runs go together, after one that fits the shares alone to measure the gain against.
        """
        shifts = np.vstack([np.zeros_like(starts[0]), starts])
        shares, previous = self._first_shares, np.full(len(shifts), -np.inf)
        for _ in range(rounds):
            likelihoods, shares, pulls = self._expect(shifts, shares)
            shifts[1:] = self._maximise(pulls[1:])
            if np.abs(likelihoods - previous).max() < 1e-4:
                break
            previous = likelihoods
        best = 1 + likelihoods[1:].argmax()
        return float(likelihoods[best] - likelihoods[0]), shifts[best], shares[best]

    def _expect(self, shifts: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
        """For each run: the mean log-likelihood, the new shares, and (C, n) weights of points."""
        means = self._means - shifts[:, None]
        slopes = self._times_precisions(means)
        spreads = self._squares - 2 * slopes @ self._points + (slopes * means).sum(2)[..., None]
        np.maximum(spreads, _FREEDOM, out=spreads)
        scores = np.log(spreads) * (-(_FREEDOM + len(self._points)) / 2)
        scores += (np.log(shares) + self._log_peaks)[..., None]
        largest = scores.max(axis=1, keepdims=True)
        members = np.exp(np.maximum(scores - largest, -50))  # subnormal numbers are slow
        totals = members.sum(axis=1, keepdims=True)
        members /= totals
        likelihoods = (largest + np.log(totals)).mean(axis=(1, 2))
        # A share of 0 would stay 0, though a later shift may bring points to that component.
        return likelihoods, members.mean(axis=2) + 1e-3 / shares.shape[1], members / spreads

    def _maximise(self, pulls: Floats) -> Floats:
        """(S, d): the shifts that bring the weighted points nearest to their components."""
        totals, size = pulls.sum(axis=2), len(self._points)
        gaps = totals[..., None] * self._means - pulls @ self._points.T
        if len(self._precisions) == 1:
            return gaps.sum(axis=1) / totals.sum(axis=1, keepdims=True)
        matrices = (totals @ self._precisions.reshape(-1, size * size)).reshape(-1, size, size)
        return np.linalg.solve(matrices, self._times_precisions(gaps).sum(axis=1)[..., None])[
            ..., 0
        ]

    def _times_precisions(self, vectors: Floats) -> Floats:
        """(S, C, d) vectors, each times its component's inverse covariance."""
        if len(self._precisions) == 1:
            return vectors @ self._precisions[0]
        return (vectors.swapaxes(0, 1) @ self._precisions).swapaxes(0, 1)
