"""Parts of a scene that have two modes where the whole has one, as flood mapping looks for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmap.theory.gaussian import Floats
from bayesmap.theory.histogram import Histogram
from bayesmap.theory.modes import modes_of
from bayesmap.theory.thresholds import otsu
from bayesmap.theory.valleys import Valley, find_valley
from bayesmap_kernels.histogram_shape import cell_variances

SIDE = 32
_KEPT = 256
_LEAST_SHARE = 0.06
_CLEAR = 0.7
_DEEP = 0.3
"""A smooth random surface has clear valleys here and there, but hardly ever a deep one."""
SMALL_SHARE = 0.05
"""A target under this share of the scene may be too small to hold the threshold by itself."""


@dataclass(frozen=True, eq=False)
class Cells:
    """The squares of a scene that vary most, and so may lie across an edge of the target."""

    variances: Floats
    places: NDArray[np.int64]
    values: Floats
    """(cells, SIDE²), NaN where there is no pixel."""

    @classmethod
    def from_tile(
        cls, values: Floats, corner: tuple[int, int], limits: tuple[float, float]
    ) -> Cells:
        """`limits` bound the values that rank a cell; the corner is a multiple of SIDE."""
        short = [(0, -size % SIDE) for size in values.shape]
        padded = np.pad(values, short, constant_values=np.nan)
        grid = padded.reshape(-1, SIDE, padded.shape[1] // SIDE, SIDE)
        variances = np.empty(grid.shape[::2])
        cell_variances(grid, *limits, variances)
        rows, columns = np.nonzero(variances > 0)
        places = (rows * SIDE + corner[0] << 32) + columns * SIDE + corner[1]
        best = _best(variances[rows, columns], places)
        rows, columns = rows[best], columns[best]
        cells = grid[rows, :, columns].reshape(-1, SIDE * SIDE)
        return cls(variances[rows, columns], places[best], cells)

    def merged(self, other: Cells) -> Cells:
        variances = np.concatenate([self.variances, other.variances])
        places = np.concatenate([self.places, other.places])
        best = _best(variances, places)
        return Cells(variances[best], places[best], np.vstack([self.values, other.values])[best])


@dataclass(frozen=True)
class Parts:
    """What the cells show."""

    two_modes: bool
    target: Histogram | None = None
    """If most cells with two modes lie on the edge of a small target, the pixels of those cells."""
    edge: float | None = None
    """The value that best parts that target from the whole scene."""


def search(cells: Cells, scene: Histogram) -> Parts:
    histograms = [Histogram.from_values(row, scene.step).without_strays() for row in cells.values]
    valleys = [find_valley(each, _LEAST_SHARE, _CLEAR) for each in histograms]
    clear = [(row, valley) for row, valley in zip(cells.values, valleys, strict=True) if valley]
    # A lake's shores and a cloud's edges are pooled apart: together they have three modes.
    for low, high in ((0, SMALL_SHARE), (1 - SMALL_SHARE, 1)):
        rows = [row for row, valley in clear if low < scene.share_above(valley.place) < high]
        if 2 * len(rows) > len(clear):
            pooled = Histogram.from_values(np.concatenate(rows), scene.step).without_strays()
            valley = find_valley(pooled, _LEAST_SHARE, _CLEAR if len(rows) > 2 else _DEEP)
            if valley and low < scene.share_above(valley.place) < high:
                return Parts(True, pooled, _edge(pooled, valley, scene, is_bright=low == 0))
    return Parts(any(valley.depth < _DEEP for _, valley in clear) or _has_edges(histograms))


def _edge(pooled: Histogram, valley: Valley, scene: Histogram, is_bright: bool) -> float:
    """The threshold with the fewest errors, given the target's Gaussian from the cells.

    The cells' own valley lies too near the background, of which the scene holds far more.
    """
    target = modes_of(pooled.moments(pooled.ends([valley.place])))[is_bright]

    def taken(place: float) -> float:
        return scene.share_above(place) if is_bright else 1 - scene.share_above(place)

    def errors(place: float) -> float:
        found = target.above(place) if is_bright else target.below(place)
        return taken(place) - 2 * share * found

    # Little of the background reaches the target's far half.
    share = 2 * taken(target.mean)
    return min(np.linspace(valley.place, target.mean, 64, endpoint=False).tolist(), key=errors)


def _has_edges(histograms: list[Histogram]) -> bool:
    """Whether one threshold explains more of some cells than it can of noise or of a slope.

    It explains 64% of a Gaussian's variance and 75% of an even spread's. This finds print and other
    thin things, whose blurred edges fill the valley.
    """
    explained = np.array([_explained(each) for each in histograms])
    return bool((explained > 0.86).any() or (explained > 0.8).sum() > len(histograms) / 10)


def _explained(histogram: Histogram) -> float:
    if len(histogram) < 16:
        return 0.0
    dark, bright = otsu(histogram).modes
    between = dark.weight * bright.weight * (bright.mean - dark.mean) ** 2
    within = dark.weight * dark.std**2 + bright.weight * bright.std**2
    return between / (between + within) * (min(dark.weight, bright.weight) >= _LEAST_SHARE)


def _best(variances: Floats, places: NDArray[np.int64]) -> NDArray[np.intp]:
    """Ties go by place, so that the choice does not depend on the tiling."""
    return np.lexsort((places, -variances))[:_KEPT]
