"""A small copy of a scene and its map, gathered from the windows as they pass."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from bayesmap.files.maps import Legend
from bayesmap.files.scene import Scene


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
class Thinning:
    """Keeps every `step`th row and column of a scene, in the bands that a picture shows."""

    step: int
    bands: tuple[int, ...]

    @classmethod
    def for_scene(cls, scene: Scene) -> Thinning:
        from bayesmap.report.preview import PANEL, display_bands

        return cls(max(max(scene.grid.shape) // PANEL, 1), display_bands(scene.bands))

    def __call__(self, window: Window, labels: np.ndarray, pixels: np.ndarray | None) -> Overview:
        rows, columns = (
            slice(-first % self.step, None, self.step) for first in (window.row_off, window.col_off)
        )
        if pixels is not None:
            pixels = pixels[:, rows, columns][list(self.bands) if len(pixels) > 1 else [0]]
        return Overview(labels[rows, columns].copy(), pixels)


def draw_scene_and_map(
    path: Path, overview: Overview, name: str, legend: Legend, counts: Sequence[int]
) -> None:
    from bayesmap.report.preview import draw_preview, paint, stretch

    panels = [("Classes", paint(overview.labels, legend.outcomes))]
    if overview.pixels is not None:
        panels.insert(0, (name, stretch(overview.pixels, overview.labels != legend.nodata)))
    draw_preview(path, panels, legend.outcomes, counts)
