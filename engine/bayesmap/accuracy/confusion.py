"""One pass over a map and its reference, which counts what each says of the same pixels."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from rasterio.windows import Window

from bayesmap.labels.source import Areas, LabelledPixels
from bayesmap.legend import check_class_count
from bayesmap.maps.overview import Overview, Subsampler
from bayesmap.maps.read import Census, ClassMap
from bayesmap.options import RunOptions
from bayesmap.scenes.scene import Tile
from bayesmap.tiling.graph import reduce_windows
from bayesmap.types import Integers

_MOST_BINS = 1 << 18


@dataclass
class Comparison:
    """The counts from one or more windows."""

    cells: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Pixels by the map's id and the reference's code."""
    points: dict[int, int] = field(default_factory=dict)
    """By row of the reference: the map's id there."""
    on_nodata: int = 0
    overlapping: int = 0
    negative: int = 0
    zeros: int = 0
    """With the two above, the pixels that the reference leaves out, as in `LabelledPixels`."""
    census: Census = field(default_factory=Census)
    pieces: dict[tuple[int, int], Overview] = field(default_factory=dict)

    def add(self, other: Comparison) -> None:
        self.cells.update(other.cells)
        self.points.update(other.points)
        self.on_nodata += other.on_nodata
        self.overlapping += other.overlapping
        self.negative += other.negative
        self.zeros += other.zeros
        self.census.add(other.census)
        self.pieces.update(other.pieces)


@dataclass(frozen=True)
class Comparer:
    """Called with a window, compares the map with the reference there."""

    classes: ClassMap
    reference: Areas
    whole_map: bool
    """Also count each class's area. Without it, only the windows that hold reference are read."""
    lists_points: bool
    subsampler: Subsampler | None

    def run(self, run: RunOptions) -> Comparison:
        windows = self.classes.windows()
        needed = windows if self.whole_map else self.reference.touched(windows)
        return reduce_windows(self, needed, self._merge, run, "Comparing", Comparison())

    def _merge(self, total: Comparison, part: Comparison) -> Comparison:
        """Stops as soon as either side has too many values to be classes."""
        known = len(total.cells)
        total.add(part)
        if len(total.cells) > known:
            self.classes.checked(np.unique([value for value, _ in total.cells]))
            check_class_count(len({code for _, code in total.cells}), self.reference.name)
        return total

    def __call__(self, window: Window) -> Comparison:
        cover = self.reference.cover(window)
        part = Comparison(overlapping=cover.overlapping, negative=cover.negative, zeros=cover.zeros)
        if not (self.whole_map or len(cover.codes)):
            return part
        tile, negative = self.classes.read(window)
        if self.whole_map:
            part.census = self.classes.census(window, tile)
        part.census.negative = negative
        if self.subsampler:
            part.pieces[window.row_off, window.col_off] = self._subsampled(
                window, tile, self.subsampler
            )
        self._compare(part, window, tile, cover)
        return part

    def _compare(self, part: Comparison, window: Window, tile: Tile, cover: LabelledPixels) -> None:
        places = cover.rows * window.width + cover.columns
        kept = slice(None) if tile.valid is None else tile.valid.take(places)
        ids, codes = tile.pixels[0].take(places[kept]), cover.codes[kept]
        part.on_nodata = len(places) - len(ids)
        if ids.dtype not in (np.uint8, np.uint16):
            self.classes.checked(np.unique(ids))
        ids = ids.astype(np.int64)
        part.cells = count_pairs(ids, codes)
        if self.lists_points:
            part.points = dict(zip(cover.features[kept].tolist(), ids.tolist(), strict=True))

    @staticmethod
    def _subsampled(window: Window, tile: Tile, subsampler: Subsampler) -> Overview:
        """Nodata becomes -1, which is no id."""
        labels = subsampler(window, tile.pixels[0], None).labels
        valid = True if tile.valid is None else subsampler(window, tile.valid, None).labels
        return Overview(np.where(valid, labels, np.float64(-1)).astype(np.int64), None)


def count_pairs(first: Integers, second: Integers) -> Counter[tuple[int, int]]:
    """How often each pair of values occurs. Both hold numbers from 0 to under 2³²."""
    if not len(first):
        return Counter()
    width = int(second.max()) + 1
    if (int(first.max()) + 1) * width <= _MOST_BINS:
        counts = np.bincount(first * width + second)
        keys, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        joined = first.astype(np.uint64) * width + second.astype(np.uint64)
        keys, counts = np.unique(joined, return_counts=True)
    pairs = (divmod(key, width) for key in keys.tolist())
    return Counter(dict(zip(pairs, counts.tolist(), strict=True)))
