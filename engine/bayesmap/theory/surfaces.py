"""Decision surfaces and distances between two Gaussians, by simultaneous diagonalisation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.errors import InputError, suggest
from bayesmap.theory.densities import log_of
from bayesmap.theory.gaussian import Gaussian, as_floats, frozen
from bayesmap.theory.spec import ModelSpec, Signature
from bayesmap.types import Floats

_FLAT = 1e-9
"""A whitened coefficient smaller than this is rounding error, and counts as 0."""


@dataclass(frozen=True, eq=False)
class WhitenedPairs:
    """One Gaussian paired with each of n others, in coordinates where both are diagonal.

    In each pair's coordinates the first is N(0, I) and the other is N(shifts, diag(variances)).
    """

    shifts: Floats
    """(n, d)"""
    variances: Floats
    """(n, d)"""
    axes: Floats
    """(n, d, d): a point z lies at `first.mean + first.factor @ axes @ z`."""

    @classmethod
    def between(cls, first: Gaussian, others: Sequence[Gaussian]) -> WhitenedPairs:
        factors = np.stack([other.factor for other in others])
        gaps = np.stack([other.mean for other in others]) - first.mean
        axes, deviations, _ = np.linalg.svd(first.whitening @ factors)
        return cls(np.einsum("ni,nij->nj", gaps @ first.whitening.T, axes), deviations**2, axes)

    def chernoff(self, power: ArrayLike) -> Floats:
        """-ln of the integral of first^s × other^(1-s), for one s or one per other Gaussian."""
        s = np.asarray(power, np.float64)[..., None]
        blend = 1 - s + s * self.variances
        terms = s * (1 - s) * self.shifts**2 / blend + np.log(blend) - s * np.log(self.variances)
        return terms.sum(-1) / 2

    def divergence(self) -> Floats:
        """The sum of the two Kullback-Leibler divergences."""
        spread = (self.variances - 1) ** 2 / self.variances
        return (spread + self.shifts**2 * (1 + 1 / self.variances)).sum(-1) / 2


@dataclass(frozen=True, eq=False)
class Quadric:
    """xᵀ quadratic x + linear · x + constant. It unpacks into those three."""

    quadratic: Floats
    linear: Floats
    constant: float
    kind: str

    def __iter__(self) -> Iterator[Floats | float]:
        return iter((self.quadratic, self.linear, self.constant))

    def __call__(self, points: ArrayLike) -> Floats:
        """Its value at points (d, ...): positive on the first class's side."""
        x = as_floats(points, "points")
        if x.shape[:1] != self.linear.shape:
            raise InputError(
                f"The points have shape {x.shape}; put {self.linear.size} bands first."
            )
        curved = (x * np.tensordot(self.quadratic, x, 1)).sum(0)
        return curved + np.tensordot(self.linear, x, 1) + self.constant


def surface(spec: ModelSpec, first: str | int, second: str | int, by_rule: bool = False) -> Quadric:
    """The difference of two classes' discriminants, over the used bands in physical units.

    Classes are given by name or id.
    """
    one, other = _single_gaussian_class(spec, first), _single_gaussian_class(spec, second)
    if one is other:
        raise InputError(f"A surface lies between two classes; '{one.name}' was given twice.")
    a, b = one.components[0].gaussian, other.components[0].gaussian
    odds = _rule_odds(spec, one, other) if by_rule else float(log_odds(one.prior, other.prior))
    whitened = WhitenedPairs.between(a, [b])
    kind = surface_kind(whitened.shifts[0], whitened.variances[0], odds)

    matrix, centre = np.eye(spec.dimensions), np.zeros(spec.dimensions)
    if spec.projection:
        matrix, centre = spec.projection.matrix, spec.projection.centre
    # Each discriminant is -|W x - t|² / 2 plus a constant.
    wa, wb = a.whitening @ matrix, b.whitening @ matrix
    ta, tb = a.whitening @ a.mean + wa @ centre, b.whitening @ b.mean + wb @ centre
    constant = (tb @ tb - ta @ ta + b.log_determinant - a.log_determinant) / 2 + odds
    quadratic, linear = (wb.T @ wb - wa.T @ wa) / 2, ta @ wa - tb @ wb
    return Quadric(frozen(quadratic), frozen(linear), float(constant), kind)


def _rule_odds(spec: ModelSpec, one: Signature, other: Signature) -> float:
    """The log ratio of the rule's weights for two classes, ignoring all other classes."""
    pair = [spec.classes.index(one), spec.classes.index(other)]
    losses = spec.loss_matrix[np.ix_(pair, pair)]
    regrets = losses[::-1].diagonal() - losses.diagonal()
    logs = np.array(spec.decision.log_weights or log_of(spec.priors))[pair]
    if not ((regrets > 0) & np.isfinite(logs)).all():
        raise InputError(
            f"The rule draws no surface between '{one.name}' and '{other.name}': one has no "
            "weight, or mistaking it for the other costs nothing extra. Leave out by_rule."
        )
    temperature = 1 if spec.decision.needs_weights else spec.calibration.temperature
    return float((logs + temperature * np.log(regrets)) @ [1, -1])


def log_odds(first: ArrayLike, second: ArrayLike) -> Floats:
    """ln(first / second) for priors that may be 0. Two zeros give 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(first, second), 0.0, np.log(first) - np.log(second))


def surface_kind(shifts: Floats, variances: Floats, odds: float) -> str:
    """The kind of quadric for one of the WhitenedPairs; `none` if one class wins everywhere."""
    if not np.isfinite(odds):
        return "none"
    squares, slopes = (1 / variances - 1) / 2, -shifts / variances
    curved = np.abs(squares) > _FLAT
    rank, sloping = int(curved.sum()), bool((np.abs(slopes[~curved]) > _FLAT).any())
    if sloping:
        return "paraboloid" if rank else "hyperplane"
    if not rank:
        return "none"

    # Completing the squares leaves sum(squares × y²) = level.
    terms = shifts[curved] ** 2 / (1 - variances[curved]) / 2
    level = terms.sum() - np.log(variances).sum() / 2 - odds
    through_centre = abs(level) <= _FLAT * (1 + np.abs(terms).sum())
    signs = np.sign(squares[curved])
    if (signs != signs[0]).any():
        return ("pair of planes" if rank == 2 else "cone") if through_centre else "hyperboloid"
    if through_centre or level * signs[0] < 0:
        return "none"
    return "pair of planes" if rank == 1 else "ellipsoid" if curved.all() else "cylinder"


def _single_gaussian_class(spec: ModelSpec, key: str | int) -> Signature:
    found = next((each for each in spec.classes if key in (each.name, each.id)), None)
    if found is None:
        names = [each.name for each in spec.classes]
        raise InputError(f"The model has no class {key!r}. {suggest(key, names)}")
    if len(found.components) > 1:
        raise InputError(
            f"'{found.name}' is a mixture, so its surfaces are not quadrics. "
            "Compare the classes' discriminants instead."
        )
    return found
