"""The work of `classify` for one window, with or without smoothing."""

from __future__ import annotations

from dataclasses import dataclass

from rasterio.windows import Window

from bayesmap.classification.priors import PriorMap
from bayesmap.classification.smoothing import Smoother
from bayesmap.maps.write import MapTile
from bayesmap.model.packed import Decider
from bayesmap.scenes.halos import HaloReader, finished_by
from bayesmap.scenes.scene import Scene
from bayesmap.tiling.windows import within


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


class SmoothingClassifier:
    """Reads a window with its halo, and decides the area that `finished_by` gives for it."""

    def __init__(self, classifier: WindowClassifier, sigma: float) -> None:
        self._classifier = classifier
        self._smoother = Smoother(classifier.decider, sigma)
        self._read = HaloReader(classifier.scene, 2 * self._smoother.radius)

    @property
    def least_rows(self) -> int:
        """The least height of a window. With less, deciding its halo adds over half to its time."""
        return 4 * self._smoother.radius

    def __call__(self, window: Window) -> MapTile:
        classifier = self._classifier
        wide = self._read(window)
        finished = finished_by(window, self._smoother.radius, classifier.scene.grid.shape)
        priors = classifier.prior_map(wide.window) if classifier.prior_map else None
        inner = within(finished, wide.window)[1:]
        decided = self._smoother.decide(wide.pixels, wide.valid, inner, classifier.layers, priors)
        return MapTile(decided.labels, decided.layers, wide.pixels[:, *inner], finished)
