"""Densities and a rule, turned into the tables that the kernels read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from bayesmap_kernels.discriminants import bounds, tables
from bayesmap_kernels.discriminants.bounds import TIE, UNIT, Radius
from bayesmap_kernels.discriminants.frames import Frame
from bayesmap_kernels.discriminants.problem import Densities, Rule
from bayesmap_kernels.discriminants.tables import (
    DIAGONAL,
    LINEAR,
    QUADRATIC,
    Choices,
    Scores,
    Stage,
)

# Whitening first costs as much as several classes. It pays once costs are uncertain by this much.
_WHITEN_ABOVE = 0.25
_TRUSTED = 1e15  # float32 can square a table entry up to this size
_NARROW_GAIN = 2.0**40


@dataclass(frozen=True, eq=False)
class Plan:
    """One kernel's constants. Minimum error among single Gaussians needs no `choices`."""

    stage: Stage
    scores: Scores
    codes: np.ndarray
    choices: Choices | None

    @cached_property
    def class_rows(self) -> int:
        """Scratch rows for the classes' costs, and for those of the components being merged."""
        if self.choices is None:
            return 0
        return len(self.choices.firsts) + int(np.diff(self.choices.firsts).max())


class Packing:
    """The plans for one model, each made when first needed."""

    def __init__(self, densities: Densities, rule: Rule) -> None:
        self.densities, self.rule = densities, rule
        self.frame = Frame.from_densities(densities)
        diagonals = densities.factors.diagonal(axis1=1, axis2=2)
        constants = 2 * np.log(diagonals).sum(1)[densities.factor_of]
        constants -= 2 * np.log(densities.weights)
        self._baseline = np.log(rule.priors.max()) - constants.min() / 2
        self._constants = constants - constants.min()
        self._regrets = _regrets(rule.losses)
        self._is_plain = (
            self._regrets is None
            and rule.target is None
            and len(densities.means) == densities.classes
            and not (rule.outlier or rule.ambiguous)
        )
        self._plans: dict[tuple[bool, bool], Plan | None] = {}

    @cached_property
    def exact(self) -> Plan:
        """The float64 routine."""
        frame = self.frame
        radius = Radius(np.full(len(frame.means), TIE), np.full(len(frame.means), TIE))
        scores = _scores(
            frame, self._constants, radius, radius, np.float64, np.arange(len(frame.means))
        )
        return Plan(frame.stage(np.float64), scores, self.rule.codes, self._choices(np.float64))

    def fast(self, dtype: np.dtype, labels_only: bool) -> Plan | None:
        """The float32 plan for pixels of this type, or None if float32 cannot hold the model."""
        key = (dtype.itemsize <= 2 or dtype == np.float32, labels_only and self._is_plain)
        if key not in self._plans:
            with np.errstate(all="ignore"):
                self._plans[key] = self._single_precision(*key)
        return self._plans[key]

    def _single_precision(self, narrow: bool, plain: bool) -> Plan | None:
        frame, gain = self.frame, self.frame.gain
        narrow = narrow and frame.matrix is None and max(gain.max(), 1 / gain.min()) < _NARROW_GAIN
        frame = frame.centred(np.float32).without_gain() if narrow else frame.centred(np.float64)
        radius = _radius(frame)
        if frame.form == QUADRATIC and _typical(radius, frame) > _WHITEN_ABOVE:
            whitened, blur = frame.whitened()
            tighter = _radius(whitened, blur)
            if not _typical(tighter, frame) > _typical(radius, frame) / 3:
                frame, radius, narrow = whitened, tighter, False
        constants, codes, kept = self._constants, self.rule.codes, np.arange(len(frame.means))
        if plain:
            constants = constants + self._rule_costs
            kept = _contenders(frame, constants)
            constants, codes = constants - constants.min(), np.append(codes[kept], codes[-1])
        scores = _scores(frame, constants, radius, _radius(frame, shared=True), np.float32, kept)
        intervals = scores.terms.reshape(-1, tables.TERMS)[:, : tables.DROP_SCALE]
        entries = (scores.weights, scores.offsets, scores.norms, intervals, self._losses)
        if not all((np.abs(each) < _TRUSTED).all() for each in entries):
            return None
        stage = frame.stage(np.float32 if narrow else np.float64)
        return Plan(stage, scores, codes, None if plain else self._choices(np.float32))

    @cached_property
    def _losses(self) -> np.ndarray:
        losses = self.rule.losses
        return 1 - np.eye(self.densities.classes) if losses is None else losses

    @cached_property
    def _prior_costs(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return _costs(np.log(self.rule.priors))

    @cached_property
    def _rule_costs(self) -> np.ndarray:
        weights = self.rule.log_weights
        return self._prior_costs if weights is None else _costs(weights)

    def _choices(self, dtype: type) -> Choices:
        rule, classes = self.rule, self.densities.classes
        has_priors = rule.log_weights is None
        terms = max(classes, int(np.diff(self.densities.firsts).max()))
        levels = np.empty(9)
        levels[tables.SHARPNESS] = 0.5 / rule.temperature
        levels[tables.RULE_SHARPNESS] = levels[tables.SHARPNESS] if has_priors else 0.5
        levels[tables.OUTLIER], levels[tables.AMBIGUOUS] = rule.outlier, rule.ambiguous
        # The bound on a posterior takes every rounding at its worst. With it allowed this much,
        # the largest error seen, on classes built to be hard, was 4e-5.
        levels[tables.BLUR] = 2.5e-4 * self.frame.means.shape[1] ** 0.5
        # A share's slack: three roundings of a power down to -60, exp's own, and those of a sum.
        single = (8 * UNIT, (200 + terms) * UNIT, 1e-25, 0.7)
        levels[tables.ROUNDING :] = single if dtype == np.float32 else (TIE / 8, TIE / 8, 0, 1e-11)
        kind = tables.LEAST_COST if self._regrets is None else tables.LEAST_RISK
        return Choices(
            rule=kind if rule.target is None else tables.TARGET_FIRST,
            target=-1 if rule.target is None else rule.target,
            rule_has_priors=has_priors,
            baseline=np.array([self._baseline], dtype),
            firsts=self.densities.firsts.astype(np.intp),
            prior_costs=self._prior_costs.astype(dtype),
            rule_costs=self._rule_costs.astype(dtype),
            regrets=np.array([] if self._regrets is None else self._regrets, dtype).ravel(),
            losses=self._losses.astype(dtype).ravel(),
            levels=levels.astype(dtype),
            codes=rule.codes.copy(),
        )


def _costs(log_weights: np.ndarray) -> np.ndarray:
    return 2 * (log_weights.max() - log_weights)


def _regrets(losses: np.ndarray | None) -> np.ndarray | None:
    """Losses that give the same choices with no cancellation; None if they are 0-1 losses."""
    if losses is None:
        return None
    regrets = losses - losses.min(0)
    regrets = regrets / (regrets.max() or 1)
    if np.array_equal(regrets, 1 - np.eye(losses.shape[1])):
        return None
    repeated = np.ones(len(regrets), bool)
    repeated[np.unique(regrets, axis=0, return_index=True)[1]] = False
    regrets[repeated] = -1
    return regrets


def _contenders(frame: Frame, constants: np.ndarray) -> np.ndarray:
    """Components that can win. A twin would tie everywhere, and have every pixel redone."""
    rows = np.column_stack([frame.means, frame.factor_of, constants])
    firsts = np.sort(np.unique(rows, axis=0, return_index=True)[1])
    return firsts[np.isfinite(constants[firsts])]


def _radius(frame: Frame, blur: np.ndarray | None = None, shared: bool = False) -> Radius:
    """The bound on each component, or on the part that a linear form's components share."""
    if shared:
        origin, first = np.zeros_like(frame.means[:1]), np.zeros(1, int)
        return bounds.quadratic_radius(frame.whiteners[:1], frame.factors[:1], first, origin)
    if frame.form == LINEAR:
        return bounds.linear_radius(*frame.lines, _norms(frame))
    return bounds.quadratic_radius(
        frame.whiteners, frame.factors, frame.factor_of, frame.means, blur
    )


def _typical(radius: Radius, frame: Frame) -> float:
    """The doubt in the cost of a typical pixel of a typical class."""
    return float(np.median(radius.scale * frame.means.shape[1] + radius.shift))


def _norms(frame: Frame) -> np.ndarray:
    sizes = np.abs(frame.lines[0]).mean(0)
    return np.where(sizes > 0, sizes, 1e-12 / np.abs(frame.factors[0]).max(1))


@cache
def _walk(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a triangle, in the order that `whitened_norm` reads them."""
    rows, columns = np.tril_indices(size)
    order = np.lexsort((rows, columns, (rows + size % 2) // 2))
    return rows[order], columns[order]


def _scores(
    frame: Frame,
    constants: np.ndarray,
    radius: Radius,
    shared_radius: Radius,
    dtype: type,
    kept: np.ndarray,
) -> Scores:
    count, size = frame.means.shape
    unit = UNIT if dtype == np.float32 else TIE / 8
    terms = _terms(constants, radius, unit)[kept]
    norms = np.empty(0)
    if frame.form == DIAGONAL:
        weights = frame.whiteners.diagonal(axis1=1, axis2=2)
    else:
        weights = frame.whiteners[:, *_walk(size)]
    starts, offsets = frame.factor_of[kept] * weights.shape[1], frame.means[kept]
    if frame.form == LINEAR:
        slopes, intercepts = frame.lines
        norms = _norms(frame)
        if dtype == np.float64:
            radius = Radius(np.linalg.norm(slopes / norms, axis=1) * unit / 8, radius.shift)
        lines = _terms(constants + intercepts, radius, unit / (1 if dtype == np.float32 else 64))
        lines[:, tables.LOW_SCALE], lines[:, tables.HIGH_SCALE] = -radius.scale, radius.scale
        lines[:, tables.CONSTANT] = constants
        shared = _terms(np.zeros(1), Radius(*(each[:1] for each in shared_radius)), unit)
        terms = np.vstack([lines[kept], shared])
        starts = np.append(kept, count) * size
        weights, offsets = np.append(slopes, weights), np.zeros((len(terms), size))
    elif dtype == np.float32:
        offsets = -frame.means
        for index, whitener in enumerate(frame.whiteners):
            offsets[frame.factor_of == index] @= whitener.T
        offsets = offsets[kept]
    return Scores(
        form=frame.form,
        features=size,
        components=len(terms) - (frame.form == LINEAR),
        weights=weights.astype(dtype).ravel(),
        starts=starts.astype(np.intp),
        offsets=offsets.astype(dtype).ravel(),
        norms=norms.astype(dtype),
        terms=terms.astype(dtype).ravel(),
    )


def _terms(constants: np.ndarray, radius: Radius, unit: float) -> np.ndarray:
    shift = radius.shift + bounds.constant_radius(constants, unit)
    terms = np.empty((len(constants), tables.TERMS))
    terms[:, tables.LOW_SCALE], terms[:, tables.HIGH_SCALE] = 1 - radius.scale, 1 + radius.scale
    terms[:, tables.LOW_SHIFT], terms[:, tables.HIGH_SHIFT] = constants - shift, constants + shift
    # Solves low > best for q, with room for the rounding of that comparison.
    inverse = 1 / np.maximum(1 - radius.scale, 1e-30)
    terms[:, tables.DROP_SCALE] = np.where(radius.scale < 0.9, inverse * (1 + 8 * unit), np.nan)
    terms[:, tables.DROP_SHIFT] = (2 * shift - constants) * inverse
    terms[:, tables.CONSTANT] = constants
    return terms
