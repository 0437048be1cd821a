"""Bayes thresholds: Gaussians fitted to a histogram, and the decision boundaries between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesmap.bands import Band, Inputs
from bayesmap.theory import line, weighing
from bayesmap.theory.densities import MixtureDensities, log_of
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.rules import solve_weights
from bayesmap.theory.spec import Component, ModelSpec, Signature
from bayesmap.theory.tails import background
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import (
    MAX_STEPS,
    Mode,
    Split,
    best_split,
    fit_modes,
    least_variance,
    minimum_error_split,
)
from bayesmap_kernels.histograms.splits import Positions


def model_of(modes: Sequence[Mode], names: Sequence[str] = ()) -> ModelSpec:
    """A one-band model with a class for each mode, whose prior is the mode's weight."""
    classes = tuple(
        Signature(
            level,
            names[level] if names else str(level),
            (Component(1.0, Gaussian(mode.mean, mode.std**2)),),
            mode.weight,
        )
        for level, mode in enumerate(modes)
    )
    return ModelSpec(classes, Inputs.from_bands([Band()]))


def bayes_split(histogram: Histogram, levels: int = 2) -> Split:
    """Fits Gaussians by EM, and puts thresholds where their weighted densities cross.

    EM starts from the minimum-error split and, if that fit is unusable, from Otsu's.
    """
    otsu = best_split(histogram.sums, levels)
    fits = (_fit(histogram, start) for start in (minimum_error_split(histogram, levels), otsu))
    on_one_value, narrowest = None, 1.01 * math.sqrt(least_variance(histogram))
    for split in filter(None, fits):
        # A spike of saturated pixels fits better than any true mode, so it is only a fallback.
        if min(mode.std for mode in split.modes) > narrowest:
            return split
        on_one_value = on_one_value or split
    note = (
        "The likeliest Gaussians do not cross between their means, so each mode is instead "
        "estimated from one side of Otsu's threshold."
    )
    return on_one_value or replace(fit_from_split(histogram, otsu), notes=(note,))


def _fit(histogram: Histogram, start: Positions) -> Split | None:
    """One EM fit. None if it fails, a mode has too few pixels, or no crossing lies
    between means.
    """
    modes, steps = fit_modes(histogram, start)
    if not steps or min(mode.weight for mode in modes) * histogram.pixels <= histogram.max_strays:
        return None
    split = decided(Split((), modes, steps), model_of(modes))
    if steps == MAX_STEPS:
        split = replace(split, notes=(f"The fit was still moving slightly after {steps} steps.",))
    return split if _between_means(split) else None


def fit_from_split(histogram: Histogram, ends: Positions, limit: int = 0) -> Split:
    """Estimates a Gaussian from each level, runs up to `limit` EM steps, and finds the
    crossings.
    """
    modes, steps = fit_modes(histogram, ends, limit=limit)
    return decided(Split((), modes, steps or 1), model_of(modes))


def decided(split: Split, spec: ModelSpec) -> Split:
    """The split with its thresholds set by the rule of `spec`, a one-band model of its modes.

    A threshold is infinite where the rule never decides the levels on one side of it.
    """
    if spec.decision.rule == "neyman-pearson":
        thresholds = _neyman_pearson(split.modes, spec)
        return replace(split, thresholds=tuple(thresholds), other_crossings=())
    logs = solve_weights(spec).decision.log_weights or log_of(spec.priors).tolist()
    thresholds, others = _crossings(spec, logs)
    return replace(split, thresholds=tuple(thresholds), other_crossings=tuple(others))


def _between_means(split: Split) -> bool:
    pairs = zip(pairwise(split.modes), split.thresholds, strict=True)
    return all(dark.mean < cut < bright.mean for (dark, bright), cut in pairs)


def _crossings(spec: ModelSpec, log_priors: Sequence[float]) -> tuple[list[float], list[float]]:
    """The thresholds, and the other places where the decision changes."""
    mixtures = [each.components for each in spec.classes]
    densities, offsets = MixtureDensities(mixtures), np.array(log_priors)[:, None]
    edges, labels = line.regions(
        lambda points: weighing.least_risk(densities(points) + offsets, spec.loss_matrix),
        line.probe_points(mixtures),
    )
    changes, means = edges[1:-1], [gaussian.mean[0] for gaussian in spec.gaussians]
    thresholds = []
    for level, (dark, bright) in enumerate(pairwise(means)):
        rising = changes[(labels[:-1] <= level) & (labels[1:] > level)]
        if rising.size:
            thresholds.append(rising[np.abs(rising - (dark + bright) / 2).argmin()])
        else:
            at_middle = labels[changes.searchsorted((dark + bright) / 2)]
            thresholds.append(-math.inf if at_middle > level else math.inf)
    return np.sort(thresholds).tolist(), np.setdiff1d(changes, thresholds).tolist()


def _neyman_pearson(modes: Sequence[Mode], spec: ModelSpec) -> list[float]:
    """The thresholds that meet the false-alarm rate. The target is the first or the last class."""
    target, shares = background(spec)
    low = min(mode.mean - 40 * mode.std for mode in modes)
    high = max(mode.mean + 40 * mode.std for mode in modes)
    tail = Mode.above if target else Mode.below
    for _ in range(80):
        cut = (low + high) / 2
        alarms = sum(share * tail(mode, cut) for share, mode in zip(shares, modes, strict=True))
        too_many = alarms > (spec.decision.false_alarm or 0)
        low, high = (cut, high) if too_many == bool(target) else (low, cut)
    among_others, _ = _crossings(spec, log_of(shares).tolist())
    if target:
        return [*(min(each, cut) for each in among_others[:-1]), cut]
    return [cut, *(max(each, cut) for each in among_others[1:])]
