"""A small copy of a scene and its map, gathered from the windows as they pass."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Band
from bayesmap.scenes.scene import Scene

PANEL = 720
"""The longer side of each panel, in pixels."""
_COMPOSITES = (("red", "green", "blue"), ("nir", "red", "green"), ("swir16", "nir", "red"))


def display_bands(bands: Sequence[Band]) -> tuple[int, ...]:
    """The positions to show as red, green and blue: true colour where the bands allow."""
    names = [band.common_name for band in bands]
    for composite in _COMPOSITES:
        if set(composite) <= set(names):
            return tuple(names.index(name) for name in composite)
    if len(bands) <= 3:
        return ((0,), (0, 1, 0), (0, 1, 2))[len(bands) - 1]
    # Sensors list their bands from blue upwards, and a hyperspectral one's neighbours are alike.
    step = max(len(bands) // 12, 1)
    return 3 * step - 1, 2 * step - 1, step - 1


@dataclass(frozen=True)
class Overview:
    labels: np.ndarray
    pixels: np.ndarray | None
    """(1 or 3, h, w): the bands to show."""

    @classmethod
    def from_pieces(cls, pieces: Mapping[tuple[int, int], Overview]) -> Overview:
        """Join the pieces whose first pixels were at these rows and columns."""
        by_row = itertools.groupby(sorted(pieces), key=lambda corner: corner[0])
        rows = [[pieces[corner] for corner in corners] for _, corners in by_row]
        labels = np.block([[piece.labels for piece in row] for row in rows])
        if rows[0][0].pixels is None:
            return cls(labels, None)
        return cls(labels, np.block([[piece.pixels for piece in row] for row in rows]))


@dataclass(frozen=True)
class Subsampler:
    """Keeps every `step`th row and column of a scene, in the bands that a picture shows."""

    step: int
    bands: tuple[int, ...]

    @classmethod
    def for_scene(cls, scene: Scene) -> Subsampler:

        return cls(max(max(scene.grid.shape) // PANEL, 1), display_bands(scene.bands))

    def __call__(self, window: Window, labels: np.ndarray, pixels: np.ndarray | None) -> Overview:
        rows, columns = (
            slice(-first % self.step, None, self.step) for first in (window.row_off, window.col_off)
        )
        if pixels is not None:
            pixels = pixels[:, rows, columns][list(self.bands) if len(pixels) > 1 else [0]]
        return Overview(labels[rows, columns].copy(), pixels)
