"""Finding fill: a value that marks missing pixels, though the file does not say so.

Each file is judged alone, from a sample of it. A value that is found to be fill is fill wherever it
lies, so that a pass has only to compare pixels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

import numpy as np
from rasterio.windows import Window

from bayesmap.scenes.raster.blocks import SLIVER_ROWS
from bayesmap.scenes.sampling import plan_sample
from bayesmap.scenes.scene import Scene, Tile

TELLING_BANDS = 3
"""From this many bands, a real pixel is hardly ever the same round number in all of them."""

_FLOAT32 = float(np.finfo(np.float32).max)
_SENTINELS = (
    *(0, -999, -9999, 9999, -99999),
    *(-32768, -32767, 32767, 65535),  # the extremes of a type from which the file was cast
    *(-_FLOAT32, _FLOAT32, -3.4e38, -3.402823e38, -3.40282e38, 9.969209968386869e36),
)
_WHOLE_BELOW_PIXELS = 1 << 20
_SPREAD_PLACES, _CORNER_WIDTH = 6, 512
_SOLID, _BEYOND = 4, 6
"""An edge of a solid block has so many of its pixels in a row, and then so many others."""
_FEW_LEVELS = 16
_JPEG_BLOCK = 8
_TYPICAL_PIXELS = 2048


@dataclass(frozen=True)
class Extremes:
    """Part of a file, as each pixel's least and greatest band. Both are NaN where it is invalid."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, valid: np.ndarray | None) -> Extremes:
        dtype = np.result_type(pixels.dtype, np.float32)
        low, high = pixels.min(axis=0).astype(dtype), pixels.max(axis=0).astype(dtype)
        if valid is not None:
            low[~valid] = high[~valid] = np.nan
        return cls(low, high)

    def distances(self, value: float) -> np.ndarray:
        """How far each pixel's furthest band is from the value."""
        with np.errstate(over="ignore"):
            return np.maximum(self.high - value, value - self.low)

    def holds(self, value: float) -> np.ndarray:
        return (self.low == value) & (self.high == value)

    def holds_partly(self, value: float) -> np.ndarray:
        return (self.low == value) != (self.high == value)

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(np.fmin.reduce(self.low, None)), float(np.fmax.reduce(self.high, None))

    def reaches(self, value: float) -> bool:
        return self.span[0] <= value <= self.span[1]


@cache
def candidates(dtype: np.dtype) -> list[float]:
    """The usual fill values that this type can hold."""
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = (np.array(each, dtype).item() for each in (limits.min, limits.max))
    held = (np.array(each, dtype).item() for each in _SENTINELS if low <= each <= high)
    return sorted({low, high, *held})


def is_impossible(value: float) -> bool:
    """Whether no sensor gives it as a count."""
    return not 0 <= value <= 65535


def sample_windows(scene: Scene) -> list[Window]:
    """A small file whole; or else a few spread places, and the corners, where most fill lies."""
    height, width = scene.grid.shape
    windows, planned = plan_sample(scene, _SPREAD_PLACES, _WHOLE_BELOW_PIXELS)
    spread = list(islice(windows, planned))
    if spread == [scene.grid.window]:
        return spread
    rows, columns = min(SLIVER_ROWS, height), min(_CORNER_WIDTH, width)
    corners = [(left, top) for top in (0, height - rows) for left in (0, width - columns)]
    return spread + [Window(*corner, columns, rows) for corner in dict.fromkeys(corners)]


def bands_zero_together(tiles: Sequence[Tile]) -> list[int]:
    """The bands that are 0 wherever most are. A layer stacked with the imagery is not one."""
    bands = len(tiles[0].pixels)
    zeros = (
        (pixels[..., ::7] == 0) & (True if valid is None else valid[:, ::7])
        for pixels, valid in tiles
    )
    most = np.concatenate([z[:, z.sum(0) >= max(TELLING_BANDS, bands / 2)] for z in zeros], axis=1)
    together = np.flatnonzero(2 * most.sum(1) >= most.shape[1]).tolist()
    # A clipped tail reaches 0 in other bands at each pixel.
    is_pattern = (
        len(together) >= TELLING_BANDS and most[together].all(0).sum() >= 0.8 * most.shape[1]
    )
    return together if is_pattern else list(range(bands))


class FillSample:
    """Samples of some bands of one file, which tell whether a value is fill in those bands."""

    def __init__(self, patches: Sequence[Extremes], bands: int, dtype: np.dtype) -> None:
        self._patches, self._bands, self._candidates = patches, bands, candidates(dtype)
        self._counts: dict[float, int] = {}

    def count(self, value: float) -> int:
        """The pixels that hold the value in every band."""
        if value not in self._counts:
            found = (patch.holds(value) for patch in self._patches if patch.reaches(value))
            self._counts[value] = sum(map(np.count_nonzero, found))
        return self._counts[value]

    def reaches(self, value: float) -> bool:
        return any(patch.reaches(value) for patch in self._patches)

    def is_fill(self, value: float) -> bool:
        """Whether real values stay clear of it. A tail's clipped end, such as snow, is data."""
        count, distances = self.count(value), np.sort(self._typical.distances(value))
        if not len(distances):
            is_alone = count == sum(map(self.count, self._candidates))
            return count > 0 and (is_alone or is_impossible(value))
        steps = np.diff(distances)
        steps = steps[steps > 0]
        if not len(steps):  # one of two tones, unless no sensor gives it
            return is_impossible(value)
        median = distances[len(distances) // 2]
        near = max(1.5 * steps.min(), 0.01 * median)
        is_telling = self._bands >= TELLING_BANDS
        if value == 0 and not is_telling:
            is_class = len(steps) < _FEW_LEVELS and max(distances[0], median / _FEW_LEVELS) <= near
            if is_class or count:
                return not is_class and self._is_solid(value, near)
            # A 0 that the sample never met can only lie in a few patches.
            return bool(distances[0] > near or (self._typical.low % 1).any())
        if distances[0] > max(near, distances[int(0.99 * len(distances))] / 2):
            return True  # further from the values than they are from each other
        if is_telling and value != self._candidates[-1]:  # the largest may be saturation
            if not count:
                return bool(distances[0] > near)
            if 200 * self._count_near(value, near) <= count:
                return True
            if self._is_blurred(value, median):
                return True
        return count > 0 and not self._saturates(value) and self._is_solid(value, near)

    def is_fill_in_any_band(self, value: float) -> bool:
        """Whether only some bands of a pixel may hold it, and every real value is far from it."""
        if not is_impossible(value) or not any(
            p.reaches(value) and p.holds_partly(value).any() for p in self._patches
        ):
            return False
        ends = np.concatenate([self._typical.low, self._typical.high])
        ends = ends[~np.isin(ends, self._candidates)]
        return len(ends) > 0 and bool(np.abs(ends - value).min() > np.ptp(ends) / 4)

    def _saturates(self, value: float) -> bool:
        """Whether the pixels beside it have reached it in some bands, as bright ground's do."""
        if value != self._candidates[-1]:
            return False
        partly = beside = 0
        for patch in self._patches:
            held = patch.holds(value)
            near = np.any(_neighbours(held), axis=0)
            partly += int(np.sum(near & patch.holds_partly(value)))
            beside += int(np.sum(near & ~held))
        return 5 * partly > beside

    @cached_property
    def _typical(self) -> Extremes:
        """Some valid pixels that hold none of the candidates."""
        low, high = (
            np.concatenate([getattr(patch, end).ravel() for patch in self._patches])
            for end in ("low", "high")
        )
        # A thin sample first, and all if that holds too few, as in a scene that is nearly all fill.
        for step in (len(low) // _TYPICAL_PIXELS | 1, 1):
            some = Extremes(low[::step].astype(np.float64), high[::step].astype(np.float64))
            is_candidate = (some.low == some.high) & np.isin(some.low, self._candidates)
            kept = np.flatnonzero(~np.isnan(some.low) & ~is_candidate)
            if len(kept) >= _TYPICAL_PIXELS // 8:
                break
        kept = kept[:: len(kept) // (2 * _TYPICAL_PIXELS) + 1]
        return Extremes(some.low[kept], some.high[kept])

    def _count_near(self, value: float, near: float) -> int:
        distances = (patch.distances(value) for patch in self._patches)
        return sum(int(np.count_nonzero((each > 0) & (each <= near))) for each in distances)

    def _is_blurred(self, value: float, median: float) -> bool:
        """Whether the value fills whole JPEG blocks, with ordinary pixels a block or two away.

        Lossy compression scatters near values along the edge of fill.
        """
        blocks = [_block_maxima(patch.distances(value)) for patch in self._patches]
        if 2 * _JPEG_BLOCK**2 * sum(np.sum(each == 0) for each in blocks) < self.count(value):
            return False
        beyond = np.concatenate([e[:, _SOLID + 1] for each in blocks for e in _edges(each)])
        beyond = beyond[beyond >= 0]
        return len(beyond) > 0 and bool(np.median(beyond) >= 0.9 * median)

    def _is_solid(self, value: float, near: float) -> bool:
        """Whether the value lies in solid blocks to which their neighbours jump.

        A clipped tail is ragged, or the pixels beside it are nearer to it than those further off.
        """
        if 2 * sum(_count_flanked(p.holds(value)) for p in self._patches) < self.count(value):
            return False
        edges = np.concatenate([each for p in self._patches for each in _edges(p.distances(value))])
        if not len(edges):  # whole places hold it, and no other pixel does
            return True
        inside, outside = edges[:, :_SOLID], edges[:, _SOLID:]
        # NaN is beyond the patch, or invalid, and counts for neither side.
        is_clean = ~(inside > 0).any(axis=1) & ~(outside == 0).any(axis=1)
        # The first neighbour may be blended with the fill, by resampling or lossy compression.
        if is_clean.mean() < 0.2 or np.mean(outside[:, 1] <= near) > 1 / 3:
            return False
        runs = outside[is_clean & ~np.isnan(outside).any(axis=1)]
        return not len(runs) or bool(np.median(runs[:, 1]) >= 0.6 * np.median(runs[:, -1]))


def _block_maxima(values: np.ndarray) -> np.ndarray:
    rows, columns = (side // _JPEG_BLOCK for side in values.shape)
    whole = values[: rows * _JPEG_BLOCK, : columns * _JPEG_BLOCK]
    return whole.reshape(rows, _JPEG_BLOCK, columns, _JPEG_BLOCK).max(axis=(1, 3))


def _neighbours(held: np.ndarray) -> tuple[np.ndarray, ...]:
    """Whether the pixel above, below, to the left and to the right of each one is marked."""
    marks = np.pad(held, 1)
    return marks[:-2, 1:-1], marks[2:, 1:-1], marks[1:-1, :-2], marks[1:-1, 2:]


def _count_flanked(held: np.ndarray) -> int:
    """The marked pixels that lie between two others, in a row or in a column."""
    above, below, left, right = _neighbours(held)
    return int(np.count_nonzero(held & ((above & below) | (left & right))))


def _edges(distances: np.ndarray) -> list[np.ndarray]:
    """The distances across each edge of a value's pixels, from inside to outside, as rows."""
    found = []
    for lines in (distances, distances[:, ::-1], distances.T, distances.T[:, ::-1]):
        rows, columns = np.nonzero((lines[:, :-1] == 0) & (lines[:, 1:] > 0))
        step = len(rows) // _TYPICAL_PIXELS + 1
        across = columns[::step, None] + np.arange(1 - _SOLID, _BEYOND + 1)
        values = lines[rows[::step, None], across.clip(0, lines.shape[1] - 1)]
        found.append(np.where((across >= 0) & (across < lines.shape[1]), values, math.nan))
    return found
