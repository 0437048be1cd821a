"""A model as a value: its classes, the bands that it reads and its decision."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesmap.theory.bands import Inputs
from bayesmap.theory.decision import Decision, Outcome
from bayesmap.theory.gaussian import Floats, Gaussian, frozen

MAX_BANDS = 512
MAX_CLASSES = 1000
MAX_COVARIANCE_VALUES = 2**25
"""Distinct covariance matrices × features², which bounds the packed tables at about 200 MB."""


@dataclass(frozen=True)
class Component:
    """One Gaussian of a class. A class's weights sum to 1."""

    weight: float
    gaussian: Gaussian


@dataclass(frozen=True)
class Signature:
    """A class and its density."""

    id: int
    name: str
    components: tuple[Component, ...]
    prior: float = 1.0
    """Relative to the other classes' priors."""
    color: str | None = None
    samples: int | None = None


@dataclass(frozen=True, eq=False)
class Projection:
    """Features = matrix @ (used bands - centre), in physical units."""

    matrix: Floats
    centre: Floats
    kind: str


@dataclass(frozen=True)
class Calibration:
    """Posteriors are proportional to (prior × density) ** (1 / temperature)."""

    temperature: float = 1.0
    smoothed_temperature: float = 1.0
    """The same, applied to posteriors after they are averaged over a neighbourhood."""


@dataclass(frozen=True)
class ModelSpec:
    """Everything that a model file holds. Gaussians live in feature space, after any projection."""

    classes: tuple[Signature, ...]
    inputs: Inputs
    decision: Decision = field(default_factory=Decision)
    projection: Projection | None = None
    calibration: Calibration = field(default_factory=Calibration)
    coverage: float | None = None
    """The share of the training scene inside some class's 99.99% ellipsoid."""

    @property
    def dimensions(self) -> int:
        return self.classes[0].components[0].gaussian.dimensions

    @cached_property
    def priors(self) -> Floats:
        weights = np.array([signature.prior for signature in self.classes], np.float64)
        return frozen(weights / weights.sum())

    @cached_property
    def choices(self) -> tuple[Outcome, ...]:
        """What the rule chooses among: the classes, then the actions."""
        classes = (Outcome(each.id, each.name, each.color) for each in self.classes)
        return (*classes, *self.decision.actions)

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        """Every value of a map but nodata: the choices, then outlier, then ambiguous."""
        rejects = (self.decision.outlier, self.decision.ambiguous)
        return (*self.choices, *(reject.outcome for reject in rejects if reject))

    @cached_property
    def label_dtype(self) -> np.dtype:
        """The smallest unsigned type that holds every id, and nodata."""
        ids = {outcome.id for outcome in self.outcomes}
        return np.min_scalar_type(max(ids) + (0 in ids))

    @cached_property
    def nodata(self) -> int:
        has_zero = any(outcome.id == 0 for outcome in self.outcomes)
        return int(np.iinfo(self.label_dtype).max) if has_zero else 0

    @cached_property
    def loss_matrix(self) -> Floats:
        """(choices, classes): the cost of each choice under each truth."""
        position = {choice.name: index for index, choice in enumerate(self.choices)}
        matrix = 1 - np.eye(len(self.choices), len(self.classes))
        for loss in sorted(self.decision.losses, key=lambda loss: loss.truth is not None):
            truth = slice(None) if loss.truth is None else position[loss.truth]
            matrix[position[loss.decide], truth] = loss.cost
        return frozen(matrix)
