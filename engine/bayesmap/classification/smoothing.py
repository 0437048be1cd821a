"""Average posteriors over a Gaussian neighbourhood, then decide."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesmap.bands import Band, Inputs
from bayesmap.model.packed import Decided, Decider
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Calibration, Component, ModelSpec
from bayesmap_kernels.blur import blur, gaussian_taps


class Smoother:
    """Nodata has no weight in an average and stays nodata. Outliers are judged unsmoothed."""

    def __init__(self, decider: Decider, sigma: float) -> None:
        self._decider, self._taps = decider, gaussian_taps(sigma)
        self._rule = Decider(_rule_alone(decider.spec, sigma), device=decider.device)
        self.radius = len(self._taps) // 2

    def decide(
        self,
        pixels: np.ndarray,
        valid: np.ndarray | None,
        inner: tuple[slice, slice],
        layers: Collection[str] = (),
        priors: np.ndarray | None = None,
    ) -> Decided:
        """Results for the `inner` rows and columns of (bands, h, w) pixels."""
        spec, unsmoothed = self._decider.spec, {"distance"} & set(layers)
        first = self._decider.decide(pixels, valid, ("posteriors", *unsmoothed), priors)
        averages, labels = blur(first.layers["posteriors"], self._taps, *inner), first.labels[inner]
        blank = np.zeros((1, *labels.shape), np.uint8)
        second = self._rule.decide(blank, labels != spec.nodata, {*layers} - unsmoothed, averages)
        if outlier := spec.decision.outlier:
            second.labels[labels == outlier.outcome.id] = outlier.outcome.id
        second.layers.update({name: first.layers[name][:, *inner] for name in unsmoothed})
        return second


def _noise_removed(sigma: float) -> float:
    """The share of independent pixels' variance that averaging takes away."""
    return 1 - float(np.square(gaussian_taps(sigma), dtype=np.float64).sum()) ** 2


def _rule_alone(spec: ModelSpec, sigma: float) -> ModelSpec:
    """A model whose classes all have one density, so that its posteriors are the priors given."""
    # The less is averaged, the less there is to correct: as sigma falls to 0, it tends to 1.
    power = _noise_removed(sigma) / _noise_removed(Calibration.FITTED_SIGMA)
    flat = (Component(1.0, Gaussian(0, 1)),)
    return ModelSpec(
        classes=tuple(replace(each, components=flat) for each in spec.classes),
        inputs=Inputs.from_bands([Band()]),
        decision=spec.decision,
        calibration=Calibration(spec.calibration.smoothed_temperature**power),
    )
