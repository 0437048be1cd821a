"""Priors that come from the scene: a raster of them, or class shares estimated from its pixels.

The estimate is by EM (Saerens, Latinne and Decaestecker 2002).
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.model.packed import Decider
from bayesmap.names import fold
from bayesmap.options import ClassifyOptions
from bayesmap.scenes.open import open_aligned
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import Scene
from bayesmap.scenes.stack import Stack
from bayesmap.theory.decision import WEIGHTED_RULES
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats

_SAMPLE_PIXELS, _SAMPLE_VALUES = 200_000, 2_000_000
_MOST_ROUNDS = 2000
_TOLERANCE = 1e-6


def check_combination(rule: str | None, options: ClassifyOptions) -> None:
    """Refuse the options that would void the rule's guarantee, or each other."""
    for name in ("prior_map", "adapt_priors", "smooth"):
        if rule in WEIGHTED_RULES and name in options.given():
            raise InputError(
                f"--{name.replace('_', '-')} would void the guarantee of the {rule} "
                "rule. Leave it out, or decide by min-error or min-risk.",
                (name,),
            )
    if options.prior_map is not None and options.adapt_priors:
        message = "--prior-map and --adapt-priors each replace the model's priors. Choose one."
        raise InputError(message, ("adapt_priors",))


def adapt_to_scene(decider: Decider, scene: Scene, threads: int) -> Decider:
    """The same decider, with the priors that a sample of the scene suggests."""
    spec = decider.spec
    values_per_pixel = max(len(spec.classes), len(scene.bands))
    sample = sample_pixels(scene, min(_SAMPLE_PIXELS, _SAMPLE_VALUES // values_per_pixel), threads)
    if outlier := spec.decision.outlier:  # these belong to no class
        sample = sample[:, decider.decide(sample).labels != outlier.outcome.id]
    priors = adapted_priors(decider.discriminants(sample), spec.priors)
    return Decider(with_priors(spec, priors), decider.bands, decider.device)


@dataclass(frozen=True)
class PriorMap:
    """Called with a window, gives (classes, h, w) relative priors."""

    raster: Stack
    """A band for each class, in the model's order."""
    fallback: np.ndarray
    """The model's own priors, which hold wherever the raster gives none."""

    def __call__(self, window: Window) -> np.ndarray:
        tile = self.raster.read(window)
        priors = tile.pixels.astype(np.float64)
        for values, band in zip(priors, self.raster.bands, strict=True):
            if band.is_scaled:
                values[:] = values * band.scale + band.offset
        if tile.valid is not None:
            priors[:, ~tile.valid] = 0
        if (lowest := priors.min()) < 0:
            raise InputError(
                f"The prior map {self.raster.name} holds {lowest:g}, and a prior cannot be "
                "negative. Correct it, or declare that value as the file's nodata."
            )
        priors[:, ~priors.any(axis=0)] = self.fallback[:, None]
        return priors


@contextlib.contextmanager
def open_prior_map(source: Any, grid: Grid, spec: ModelSpec) -> Iterator[PriorMap]:
    with open_aligned(source, grid, len(spec.classes)) as raster:
        path = raster.rasters[0].name
        order = _class_bands(path, [band.name for band in raster.bands], spec)
        # A prior of 0 rules a class out, even in a file that calls 0 nodata.
        channels = [replace(each, nodata=each.nodata or None) for each in raster.channels]
        chosen = replace(raster, channels=tuple(channels)).select(order)
        if not sample_pixels(chosen, 1).size:
            raise InputError(
                f"The prior map {path} has no value over the scene. Check its extent and CRS, "
                "and that it gives a class 0, not nodata, to rule it out."
            )
        yield PriorMap(chosen, spec.priors)


def _class_bands(path: str, names: Sequence[str | None], spec: ModelSpec) -> list[int]:
    """Each class's band: by name if the bands are named after the classes, else by position."""
    offered = [fold(name or "") for name in names]
    wanted = [fold(each.name) for each in spec.classes]
    if all(offered.count(name) == 1 for name in wanted):
        return [offered.index(name) for name in wanted]
    listed = ", ".join(each.name for each in spec.classes[:20])
    advice = f"Give a band per class, named after it or in this order: {listed}."
    if len(offered) != len(wanted):
        raise InputError(f"The prior map {path} has {len(offered)} bands. {advice}")
    for number, (name, due) in enumerate(zip(offered, wanted, strict=True)):
        if name in wanted and name != due:
            raise InputError(f"Band {number + 1} of {path} is named '{names[number]}'. {advice}")
    return list(range(len(wanted)))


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
