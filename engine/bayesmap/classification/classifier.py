"""The work of `classify` for one window, with or without smoothing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from rasterio.windows import Window

from bayesmap.classification.priors import (
    PriorMap,
)
from bayesmap.classification.smoothing import Smoother
from bayesmap.maps.write import MapTile
from bayesmap.model.packed import Decider
from bayesmap.scenes.halos import HaloReader, finished_by
from bayesmap.scenes.stack import Scene


@dataclass(frozen=True)
class WindowClassifier:
    """Reads a window and decides each of its pixels on its own."""

    scene: Scene
    decider: Decider
    layers: tuple[str, ...] = ()
    prior_map: PriorMap | None = None

    def __call__(self, window: Window) -> MapTile:
        tile = self.scene.read(window)
        priors = self.prior_map(window) if self.prior_map else None
        decided = self.decider.decide(tile.pixels, tile.valid, self.layers, priors)
        return MapTile(decided.labels, decided.layers, tile.pixels)


class Smoothed:
    """The work for one window. Its results belong to the window that `finished_by` gives."""

    def __init__(self, classifier: WindowClassifier, sigma: float) -> None:
        self._classifier = classifier
        self._smoother = Smoother(classifier.decider, sigma)
        scene, margin = classifier.scene, 2 * self._smoother.radius
        self._read = HaloReader(partial(_read, scene), margin, scene.grid.width)

    @property
    def least_rows(self) -> int:
        """Below this, deciding the margin again takes more than half as long as the window."""
        return 4 * self._smoother.radius

    def __call__(self, window: Window) -> MapTile:
        classifier = self._classifier
        wide = self._read(window)
        finished = finished_by(window, self._smoother.radius, classifier.scene.grid.shape)
        priors = classifier.prior_map(wide.window) if classifier.prior_map else None
        inner = wide.place_of(finished)
        decided = self._smoother.decide(wide.pixels, wide.valid, inner, classifier.layers, priors)
        return MapTile(decided.labels, decided.layers, wide.pixels[:, *inner], finished)


def _read(scene: Scene, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
    tile = scene.read(window)
    return tile.pixels, tile.valid
