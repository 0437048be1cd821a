"""A model as a value: its classes, the bands that it reads and its decision."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesmap.bands import Inputs
from bayesmap.errors import InputError
from bayesmap.legend import MAX_CLASSES, MAX_ID, Legend, Outcome
from bayesmap.sensors import is_embedding
from bayesmap.theory.decision import MAX_MINIMAX_CLASSES, Decision
from bayesmap.theory.gaussian import Gaussian, frozen
from bayesmap.types import Floats

MAX_BANDS = 512
MAX_COMPONENTS = 4096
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
    """Relative to the other classes' priors, until a model normalises them."""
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
    """The temperature for posteriors that were smoothed by a Gaussian filter of FITTED_SIGMA."""

    FITTED_SIGMA = 1.5


@dataclass(frozen=True)
class ModelSpec:
    """Everything that a model file holds. Gaussians are in feature space, after any projection.

    It is checked when built, and its errors carry the model file's key for the fault.
    """

    classes: tuple[Signature, ...]
    inputs: Inputs
    decision: Decision = field(default_factory=Decision)
    projection: Projection | None = None
    calibration: Calibration = field(default_factory=Calibration)
    coverage: float | None = None
    """The share of the training scene inside some class's 99.99% ellipsoid."""
    likelihood: float | None = None
    """The training scene's median log density under each pixel's likeliest class."""
    held_out_error: float | None = None
    """The share of labelled pixels that cross-validation got wrong."""
    trained_on: tuple[str, ...] = field(default=(), compare=False)
    """A sketch of each set of training labels, by which `assess` knows them again."""

    def __post_init__(self) -> None:
        _check_statistics(self)
        _check_inputs(self)
        _check_outcomes(self)
        self.decision.check_names([signature.name for signature in self.classes])
        object.__setattr__(self, "classes", _normalised(self.classes))
        _check_rule(self)
        object.__setattr__(self, "inputs", replace(self.inputs, decodes=_fits_decoded(self)))

    @property
    def dimensions(self) -> int:
        return self.classes[0].components[0].gaussian.dimensions

    @cached_property
    def gaussians(self) -> tuple[Gaussian, ...]:
        """The Gaussians of all components, class by class."""
        return tuple(part.gaussian for each in self.classes for part in each.components)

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
        return (*self.choices, *(reject.outcome for reject in self.decision.rejects.values()))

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
    def legend(self) -> Legend:
        others = tuple(outcome.id for outcome in self.outcomes[len(self.classes) :])
        return Legend(self.outcomes, self.nodata, self.label_dtype, others)

    @cached_property
    def loss_matrix(self) -> Floats:
        """(choices, classes): the cost of each choice under each truth."""
        position = {choice.name: index for index, choice in enumerate(self.choices)}
        matrix = 1 - np.eye(len(self.choices), len(self.classes))
        for loss in sorted(self.decision.losses, key=lambda loss: loss.truth is not None):
            truth = slice(None) if loss.truth is None else position[loss.truth]
            matrix[position[loss.decide], truth] = loss.cost
        return frozen(matrix)


def fill_ids(ids: Sequence[int | None], taken: Iterable[int] = ()) -> list[int]:
    """Give each missing id the next unused number after the id before it."""
    used, filled, last = {*taken, *ids}, [], 0
    for given in ids:
        if given is None:
            given = last % MAX_ID + 1
            while given in used:
                given = given % MAX_ID + 1
            used.add(given)
        filled.append(last := given)
    return filled


def check_size(classes: int, components: int, matrices: int, dimensions: int) -> None:
    """Refuse a model past the stated limits. `matrices` counts the distinct covariances."""
    for count, limit, what, remedy in (
        (dimensions, MAX_BANDS, "bands", "Choose fewer with --bands"),
        (classes, MAX_CLASSES, "classes", "Merge some"),
        (components, MAX_COMPONENTS, "Gaussians", "Use fewer components"),
        (
            matrices * dimensions**2,
            MAX_COVARIANCE_VALUES,
            f"covariance values ({matrices:,} matrices of {dimensions} × {dimensions})",
            "Share one covariance, or reduce the bands with --features",
        ),
    ):
        if count > limit:
            message = f"The model has {count:,} {what}; the limit is {limit:,}. {remedy}."
            raise InputError(message, ("classes",))


def _check_statistics(spec: ModelSpec) -> None:
    if not spec.classes or not all(signature.components for signature in spec.classes):
        raise InputError("A model needs a class, and each class a Gaussian.", ("classes",))
    # Not `spec.gaussians`, which would be cached with the components that are yet to be dropped.
    matrices = [id(part.gaussian.covariance) for each in spec.classes for part in each.components]
    check_size(len(spec.classes), len(matrices), len(set(matrices)), spec.dimensions)
    for index, signature in enumerate(spec.classes):
        for position, component in enumerate(signature.components):
            if (size := component.gaussian.dimensions) != spec.dimensions:
                raise InputError(
                    f"The mean of '{signature.name}' has {size} values, but that of "
                    f"'{spec.classes[0].name}' has {spec.dimensions}. Give one per band.",
                    ("classes", index, "components", position, "mean"),
                )
    for name, temperature in vars(spec.calibration).items():
        if not 0 < temperature < math.inf:
            message = f"{name} cannot be {temperature:g}. Give a number above 0."
            raise InputError(message, ("calibration", name))


def _check_inputs(spec: ModelSpec) -> None:
    bands, used = spec.inputs.bands, spec.inputs.used
    if len(set(used)) < len(used) or not all(0 <= position < len(bands) for position in used):
        message = f"Give each band to use once, as a number from 1 to {len(bands)}."
        raise InputError(message, ("used",))
    check_size(1, 1, 0, len(used))
    for index, band in enumerate(bands):
        if not (band.scale and math.isfinite(band.scale) and math.isfinite(band.offset)):
            message = "A band's scale and offset must be finite, and its scale other than 0."
            raise InputError(message, ("bands", index))
    if projection := spec.projection:
        shapes = (projection.matrix.shape, projection.centre.shape)
        finite = np.isfinite(projection.matrix).all() and np.isfinite(projection.centre).all()
        if shapes != ((spec.dimensions, len(used)), (len(used),)) or not finite:
            raise InputError(
                f"The projection needs a matrix of {spec.dimensions} rows (the features) of "
                f"{len(used)} finite numbers (the bands used), and a centre of {len(used)}.",
                ("projection",),
            )
    elif len(used) != spec.dimensions:
        raise InputError(
            f"The model uses {len(used)} bands, but its means have {spec.dimensions} values. "
            "Give one value per band.",
            ("bands",),
        )


def _fits_decoded(spec: ModelSpec) -> bool:
    """Decoded embeddings lie within ±1, so a model with larger means was fitted to the integers."""
    means = [spec.projection.centre] if spec.projection else [each.mean for each in spec.gaussians]
    named = [at for at, band in enumerate(spec.inputs.used_bands) if is_embedding(band.name)]
    return bool(np.abs(means)[:, named or slice(None)].max() <= 1)


def _outcome_keys(spec: ModelSpec) -> Iterator[tuple[str | int, ...]]:
    yield from (("classes", index) for index in range(len(spec.classes)))
    yield from (("decision", "actions", index) for index in range(len(spec.decision.actions)))
    yield from (("decision", "reject", kind) for kind in spec.decision.rejects)


def _check_outcomes(spec: ModelSpec) -> None:
    owners: dict[int, str] = {}
    names = set()
    for outcome, key in zip(spec.outcomes, _outcome_keys(spec), strict=True):
        name = outcome.name.strip()
        if not name or name in names:
            problem = f"The name '{name}' is used twice" if name else "A name is empty"
            message = f"{problem}. Give each class, action and rejection its own name."
            raise InputError(message, (*key, "name"))
        if not 0 <= outcome.id <= MAX_ID:
            message = f"The id of '{name}' cannot be {outcome.id}. Give one from 0 to {MAX_ID}."
            raise InputError(message, (*key, "id"))
        if outcome.id in owners:
            message = f"'{owners[outcome.id]}' and '{name}' both have id {outcome.id}. Change one."
            raise InputError(message, (*key, "id"))
        names.add(name)
        owners[outcome.id] = name


def _check_rule(spec: ModelSpec) -> None:
    target, weights = spec.decision.target, spec.decision.log_weights
    if target is not None and not any(each.prior for each in spec.classes if each.name != target):
        message = f"A false-alarm rate needs a class other than '{target}' with a prior above 0."
        raise InputError(message, ("decision", "target"))
    if spec.decision.rule == "minimax" and len(spec.classes) > MAX_MINIMAX_CLASSES:
        raise InputError(
            f"Minimax takes up to {MAX_MINIMAX_CLASSES} classes, and the model has "
            f"{len(spec.classes)}. Merge classes, or use min-error or min-risk.",
            ("decision", "rule"),
        )
    if weights is not None and len(weights) != len(spec.classes):
        message = f"There are {len(weights)} solved weights for {len(spec.classes)} classes."
        raise InputError(message, ("decision", "solved"))


def _normalised(classes: Sequence[Signature]) -> tuple[Signature, ...]:
    """The classes with normalised priors and component weights, less components of weight 0."""
    priors = _scaled_to_sum_1([signature.prior for signature in classes], ("classes",), "prior")
    result = []
    for index, (signature, prior) in enumerate(zip(classes, priors, strict=True)):
        parts = signature.components
        weights = _scaled_to_sum_1(
            [p.weight for p in parts], ("classes", index, "components"), "weight"
        )
        pairs = zip(weights, parts, strict=True)
        parts = tuple(Component(weight, part.gaussian) for weight, part in pairs if weight)
        result.append(replace(signature, prior=prior, components=parts))
    return tuple(result)


def _scaled_to_sum_1(values: list[float], key: tuple[str | int, ...], word: str) -> list[float]:
    for index, value in enumerate(values):
        if not 0 <= value < math.inf:
            raise InputError(f"A {word} cannot be {value:g}. Give 0 or more.", (*key, index, word))
    total = sum(map(float, values))
    if not 0 < total < math.inf:
        raise InputError(f"The {word}s sum to {total:g}. Give shares of 1.", (*key, 0, word))
    # Shares that already sum to 1 are kept to the last bit, so that a saved model reloads exactly.
    return [float(value) / (1 if abs(total - 1) < 1e-12 else total) for value in values]
