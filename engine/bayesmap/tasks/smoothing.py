"""Decide each pixel from the posteriors of its neighbourhood."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from bayesmap.arrays.smoother import Smoother
from bayesmap.files.scene import Scene
from bayesmap.tasks.mapping import Labelled
from bayesmap.tiling.halos import HaloReader, finished_by

if TYPE_CHECKING:
    from bayesmap.tasks.classify import WindowClassifier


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

    def __call__(self, window: Window) -> Labelled:
        classifier = self._classifier
        wide = self._read(window)
        finished = finished_by(window, self._smoother.radius, classifier.scene.grid.shape)
        priors = classifier.prior_map(wide.window) if classifier.prior_map else None
        inner = wide.place_of(finished)
        decided = self._smoother.decide(wide.pixels, wide.valid, inner, classifier.layers, priors)
        return Labelled(decided.labels, decided.layers, wide.pixels[:, *inner], finished)


def _read(scene: Scene, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
    tile = scene.read(window)
    return tile.pixels, tile.valid
