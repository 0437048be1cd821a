"""Finds targets too small to show in the scene's histogram, from square cells that have two modes.

This is the split-based approach of flood mapping.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesmap.thresholding.bimodality import SMALL_SHARE, find_valley
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import Mode, modes_of
from bayesmap.types import Floats
from bayesmap_kernels.histograms.bins import Valid
from bayesmap_kernels.histograms.cells import BLOCK, SIDE, cell_variances, split_cells

_MAX_CELLS = 128
_MAX_POOLED_CELLS = 32
_MIN_MODE_SHARE = 0.06
# One threshold explains 64% of a Gaussian's variance and 75% of an even spread's.
_LIKELY_EXPLAINED, _SHARP_EXPLAINED = 0.8, 0.86
_CLEAR_VALLEY, _DEEP_VALLEY = 0.7, 0.3
_OUTLIER_DEVIATIONS = 6.5  # median deviations: 4.4 standard ones

Limits = tuple[float, float]
"""Values are clipped to this range, so that outliers do not dominate a cell's variance."""


@dataclass(frozen=True, eq=False)
class Cells:
    """The squares of a scene that vary most, and so may lie across an edge of the target."""

    variances: Floats
    places: NDArray[np.int64]
    values: Floats
    """(cells, SIDE²), NaN where there is no pixel."""

    @classmethod
    def from_tile(
        cls, plane: NDArray, valid: Valid, corner: tuple[int, int], limits: Limits
    ) -> Cells:
        """The cells of one tile, whose `corner` (row, column) must be a multiple of SIDE."""
        variances = cell_variances(plane, valid, *limits)
        ranked = variances > 0
        tops, lefts = (SIDE * index for index in np.nonzero(ranked))
        places = (tops + corner[0] << 32) + lefts + corner[1]
        best = _highest_variance(variances[ranked], places)
        values = np.full((best.size, SIDE, SIDE), np.nan)
        for cell, top, left in zip(values, tops[best].tolist(), lefts[best].tolist(), strict=True):
            square = np.s_[top : top + SIDE, left : left + SIDE]
            part = (
                plane[square] if valid is None else np.where(valid[square], plane[square], np.nan)
            )
            cell[: len(part), : part.shape[1]] = part
        values[np.isinf(values)] = np.nan
        return cls(variances[ranked][best], places[best], values.reshape(-1, SIDE * SIDE))

    def merged(self, other: Cells) -> Cells:
        variances = np.concatenate([self.variances, other.variances])
        places = np.concatenate([self.places, other.places])
        best = _highest_variance(variances, places)
        return Cells(variances[best], places[best], np.vstack([self.values, other.values])[best])


@dataclass(frozen=True)
class Bimodality:
    """What the tests for a second mode found."""

    two_modes: bool
    target: float | None = None
    """The value that separates a small target from its background."""
    parts: Histogram | None = None
    """The pixels that showed the target, if the whole histogram did not."""
    in_noise: bool = False
    """The modes showed only once neighbours were averaged."""


class _CellSplits(NamedTuple):
    """Otsu's split of each cell, in descending order of the share of variance that it explains."""

    cells: NDArray[np.intp]
    explained: Floats
    cuts: Floats
    distinct: Floats

    @classmethod
    def of(cls, values: Floats, limits: Limits) -> _CellSplits:
        found = split_cells(values, *limits, _MIN_MODE_SHARE)
        order = np.argsort(-found[:, 0], kind="stable")
        return cls(order, *found[order].T)


def search_cells(cells: Cells, scene: Histogram, limits: Limits) -> Bimodality:
    splits = _CellSplits.of(cells.values, limits)
    if small := _small_target(cells.values, splits, scene):
        return small
    has_edges = _has_edges(cells.values, splits, scene.step)
    averaged = _target_in_noise(cells.values, scene)
    return replace(averaged, in_noise=not has_edges) if averaged else Bimodality(has_edges)


def _small_target(values: Floats, splits: _CellSplits, scene: Histogram) -> Bimodality | None:
    """A small dark or bright target, if most of the two-mode cells lie on its edge."""
    likely = splits.explained > _LIKELY_EXPLAINED
    above = scene.share_above(splits.cuts[likely])
    # A lake's shores and a cloud's edges are pooled apart: together they have three modes.
    for low, high in ((0, SMALL_SHARE), (1 - SMALL_SHARE, 1)):
        rows = splits.cells[likely][(low < above) & (above < high)]
        if 2 * rows.size > above.size:
            pooled = Histogram.from_values(
                values[rows[:_MAX_POOLED_CELLS]], scene.step
            ).without_strays()
            valley = find_valley(
                pooled, _MIN_MODE_SHARE, _CLEAR_VALLEY if rows.size > 2 else _DEEP_VALLEY
            )
            if valley and low < scene.share_above(valley.place) < high:
                target = modes_of(pooled.moments(pooled.ends([valley.place])))[low == 0]
                return Bimodality(True, _least_error_threshold(target, valley.place, scene), pooled)
    return None


def _target_in_noise(values: Floats, scene: Histogram) -> Bimodality | None:
    """Modes that show once blocks of neighbours are averaged, as in radar speckle.

    The average is of ranks in the scene, which long tails and decibels do not affect.
    """
    across = SIDE // BLOCK
    blocks = values.reshape(-1, across, BLOCK, across, BLOCK).swapaxes(2, 3)
    # Independent ranks have a variance of 1/12. A smooth surface gains nothing from averaging.
    spreads = scene.ranks(blocks[:, 0, 0]).var(axis=(1, 2))
    if np.count_nonzero(spreads > 0.4 / 12) <= np.count_nonzero(spreads >= 0) / 2:
        return None
    blocks = blocks.reshape(-1, across**2, BLOCK**2)
    means = scene.ranks(blocks).mean(axis=2)
    splits = _CellSplits.of(means, (0.0, 1.0))
    # Blocks of a target lie at an end of the ranks. They count if they are too far out for chance,
    # as a river's are, or if they make a sharp edge, as a lake's do.
    distances = means - 0.5
    reach = _OUTLIER_DEVIATIONS * np.nanmedian(np.abs(distances))
    sharp = splits.cells[splits.explained > _SHARP_EXPLAINED]
    counted = np.abs(distances) > reach
    counted[sharp] = True
    inside = max(counted & (means < 0.15), counted & (means > 0.85), key=np.count_nonzero)
    if np.count_nonzero(inside) < 8:
        return Bimodality(True) if sharp.size > 1 else None
    pixels = Histogram.from_values(blocks[inside]).without_strays()
    (target,) = modes_of(pixels.moments(pixels.ends([])))
    # Beyond its median lie half of the target and some noise. A large target needs no special
    # threshold.
    if scene.smaller_share(pixels.median) > 0.08:
        return Bimodality(True)
    return Bimodality(
        True, _least_error_threshold(target, (target.mean + scene.median) / 2, scene), pixels
    )


def _least_error_threshold(target: Mode, nearest: float, scene: Histogram) -> float:
    """The threshold with the fewest errors, from `nearest` to the target's mean.

    The cells' own valley lies too near the background, of which the scene holds far more.
    """
    is_bright = target.mean > nearest
    places = np.linspace(nearest, target.mean, 65)
    taken = scene.share_above(places) if is_bright else 1 - scene.share_above(places)
    found = np.array(list(map(target.above if is_bright else target.below, places.tolist())))
    # Little background lies beyond the target's mean, so the pixels there are half the target.
    share = 2 * taken[-1]
    return float(places[(taken - 2 * share * found)[:-1].argmin()])


def _has_edges(values: Floats, splits: _CellSplits, step: float) -> bool:
    """Whether one threshold explains more of some cells than it can of noise or of a slope.

    This finds print and other thin things, whose blurred edges fill the valley.
    """
    explained = splits.explained[splits.distinct >= 16]
    if (explained > _SHARP_EXPLAINED).any() or (explained > _LIKELY_EXPLAINED).sum() > max(
        len(values) / 10, 2
    ):
        return True
    # A valley still shows in a cell with few values, or with a small or a wide second mode.
    best = values[splits.cells[:_MAX_POOLED_CELLS]]
    histograms = (Histogram.from_values(row, step).without_strays() for row in best)
    return any(find_valley(each, _MIN_MODE_SHARE, _DEEP_VALLEY) for each in histograms)


def _highest_variance(variances: Floats, places: NDArray[np.int64]) -> NDArray[np.intp]:
    """The cells of highest variance. Ties go by position, so that tiling does not affect them."""
    least = np.partition(variances, -_MAX_CELLS)[-_MAX_CELLS] if variances.size > _MAX_CELLS else 0
    (among,) = np.nonzero(variances >= least)
    return among[np.lexsort((places[among], -variances[among]))[:_MAX_CELLS]]
