"""Collect the moments of labelled pixels, and a sample of them, window by window."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Inputs, band_units
from bayesmap.errors import InputError
from bayesmap.labels.areas import Shapes
from bayesmap.labels.class_column import negative_note
from bayesmap.labels.marks import Marks
from bayesmap.labels.raster import LabelRaster
from bayesmap.labels.source import Areas, LabelledPixels
from bayesmap.legend import check_class_count
from bayesmap.options import RunOptions
from bayesmap.scenes.stack import Stack
from bayesmap.tiling.graph import map_windows
from bayesmap.tiling.windows import plan_windows
from bayesmap.training.statistics import NO_AREA, RASTER_AREA, Sample, by_code, take
from bayesmap.training.tally import Batch, Tally
from bayesmap.training.zeros import is_own_class
from bayesmap.types import Integers

_WORKING_BYTES = 16
"""For each pixel of a window, on average: the row, column and code of those with a label."""
_ZERO_WINDOWS, _ZEROS_EACH = 6, 400


@dataclass(frozen=True)
class _WindowTally:
    """The labelled pixels of one window."""

    overlapping: int
    negative: int
    zeros: int
    """With the two above, the pixels that the labels leave out, as in `LabelledPixels`."""
    batch: Batch | None = None
    invalid: dict[int, int] = field(default_factory=dict)
    """Labelled pixels with no valid value, by code."""
    features: Integers = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass(frozen=True)
class LabelledScene:
    """A scene and labels on it. `number` tells its pixels from other sources'."""

    scene: Stack
    areas: Areas
    number: int = 0

    def numbered(self, number: int) -> LabelledScene:
        return replace(self, number=number)

    @property
    def name(self) -> str:
        return self.areas.name

    @property
    def inputs(self) -> Inputs:
        return self.scene.inputs

    @property
    def marks(self) -> Marks:
        return self.areas.marks()

    @property
    def windows(self) -> list[Window]:
        size = len(self.scene.bands) * self.scene.dtype.itemsize + _WORKING_BYTES
        return plan_windows(self.scene.grid.shape, self.scene.block_shape, size)

    def gather(self, tally: Tally, run: RunOptions) -> None:
        for label in self.areas.classes:
            tally.position(label)
        invalid: Counter[int] = Counter()
        codes: set[int] = set()
        examples: dict[int, Window] = {}
        overlaps: list[int] = []
        negatives: list[int] = []
        zeros: Counter[Window] = Counter()
        seen = np.zeros(len(self.areas.codes) if isinstance(self.areas, Shapes) else 0, bool)

        def consume(window: Window, reading: _WindowTally) -> None:
            if reading.batch:
                codes.update(reading.batch.moments)
                tally.add(
                    reading.batch, {code: self.areas.label(code) for code in reading.batch.moments}
                )
            invalid.update(reading.invalid)
            examples.update(dict.fromkeys(reading.invalid, window))
            check_class_count(len(invalid), self.areas.name)
            overlaps.append(reading.overlapping)
            negatives.append(reading.negative)
            zeros[window] = reading.zeros
            seen[reading.features] = True

        map_windows(self._read, self.areas.touched(self.windows), consume, run, "Training")
        unseen = (self.areas.on_grid & ~seen).sum() if isinstance(self.areas, Shapes) else 0
        skips = {
            "labelled pixel(s) that are nodata or masked": invalid.total(),
            "pixel(s) where different classes overlap": sum(overlaps),
            "feature(s) that hold no pixel centre of their own": unseen,
        }
        tally.notes += [*self.scene.notes, *self.areas.notes]
        tally.notes += [f"Skipped {count:,} {what}." for what, count in skips.items() if count]
        tally.remedy = self.areas.remedy
        if any(negatives):
            tally.notes.append(negative_note(sum(negatives), "pixel", self.name))
        if isinstance(self.areas, LabelRaster):
            self.areas.check_background(codes)
            if self.areas.zero_is_guessed and zeros.total():
                self._check_zeros(self.areas, zeros, tally)
        for code in sorted({*range(len(self.areas.classes)), *invalid}):
            if tally.has_pixels(label := self.areas.label(code)):
                continue
            if code in invalid:
                self._explain_invalid(tally, code, examples[code])
            else:
                tally.explain_empty(label, self._why_uncovered(code, any(overlaps)))

    def _check_zeros(self, labels: LabelRaster, zeros: Counter[Window], tally: Tally) -> None:
        """Refuse to leave 0 out if it is too scarce for a background, and like no other class."""
        if (share := labels.zero_share()) >= 0.5:
            return
        windows, ends = list(zeros), np.cumsum(list(zeros.values()))
        ranks = (np.arange(_ZERO_WINDOWS) + 0.5) / _ZERO_WINDOWS * ends[-1]
        parts = []
        for at, draws in Counter(ends.searchsorted(ranks).tolist()).items():
            window = windows[at]
            rows, columns = labels.zeros(window)
            picks = np.unique(np.linspace(0, len(rows) - 1, draws * _ZEROS_EACH).astype(int))
            places = rows[picks] + int(window.row_off), columns[picks] + int(window.col_off)
            pixels, valid = read_pixels(self.scene, *places, window)
            parts.append(pixels[:, valid])
        scale, offset = band_units(self.scene.bands)[..., None]
        if is_own_class(np.concatenate(parts, axis=1) * scale + offset, tally.moments):
            raise InputError(
                f"0 covers {share:.0%} of {self.name} and looks like none of the other classes, "
                "so it may be a class or may mean unlabelled. Give --label-nodata none if it is a "
                "class, or --label-nodata 0 if not.",
                ("label_nodata",),
            )
        tally.notes.append(
            f"Took the {zeros.total():,} pixel(s) of 0 in {self.name} as unlabelled."
        )

    def _read(self, window: Window) -> _WindowTally:
        cover = self.areas.cover(window)
        left_out = cover.overlapping, cover.negative, cover.zeros
        if not len(cover.codes):
            return _WindowTally(*left_out)
        rows, columns = cover.rows + int(window.row_off), cover.columns + int(window.col_off)
        pixels, valid = read_pixels(self.scene, rows, columns, window)
        places = np.stack([np.full(len(rows), self.number), rows, columns])
        stored = Sample(pixels, cover.codes, areas_of(self.areas, cover), places)
        codes, counts = np.unique(cover.codes[~valid], return_counts=True)
        stored = stored[valid] if len(codes) else stored
        batch = Batch.of(stored, self.scene.bands, len(self.areas.classes)) if valid.any() else None
        features = cover.features if isinstance(self.areas, Shapes) else cover.features[:0]
        features = features[np.diff(features, prepend=-1) != 0]
        invalid = dict(zip(codes.tolist(), counts.tolist(), strict=True))
        return _WindowTally(*left_out, batch, invalid, np.unique(features))

    def _explain_invalid(self, tally: Tally, code: int, window: Window) -> None:
        cover, label = self.areas.cover(window), self.areas.label(code)
        rows = cover.rows[cover.codes == code] + int(window.row_off)
        columns = cover.columns[cover.codes == code] + int(window.col_off)
        singles = (self.scene.select([at]) for at in range(len(self.scene.bands)))
        shares = np.array([read_pixels(each, rows, columns, window)[1].mean() for each in singles])
        if shares.any():
            tally.explain_by_band(label, self.inputs, int(shares.argmin()))
        else:
            tally.explain_empty(
                label,
                "all of its pixels are nodata, fill, cloud or masked in every band. Move its "
                "areas, or see --nodata, --mask, --clip and --keep-clouds.",
            )

    def _why_uncovered(self, code: int, has_overlaps: bool) -> str:
        if not isinstance(self.areas, Shapes):
            return "its pixels lie outside the scene. Check any --clip, or delete the class."
        own = self.areas.codes == code
        if not self.areas.has_shape[own].any():
            return "it has no polygon or point. Draw lines as polygons, or delete the class."
        if not self.areas.on_grid[own].any():
            return (
                f"its areas are outside the scene. Check the CRS of {self.areas.name} and any "
                "--clip, or delete the class."
            )
        covered = " or lie under other classes' areas" if has_overlaps else ""
        return f"its areas hold no pixel centre{covered}. Redraw them larger, or use points."

    def surroundings(self, rows: Integers, columns: Integers, radius: int) -> np.ndarray:
        """The pixels around these, in physical units: (bands, n, side²), NaN where invalid."""
        down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
        rows, columns = (rows[:, None] + down).ravel(), (columns[:, None] + across).ravel()
        height, width = self.scene.grid.shape
        inside = np.flatnonzero((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))
        patches = np.full((len(self.scene.bands), len(rows)), np.nan, np.float32)
        scale, offset = band_units(self.scene.bands)[..., None].astype(np.float32)
        step = self.windows[0]
        for at in by_code(rows[inside] // step.height * width + columns[inside] // step.width):
            near = rows[inside[at]], columns[inside[at]]
            window = Window.from_slices(*((each.min(), each.max() + 1) for each in near))
            pixels, valid = read_pixels(self.scene, *near, window)
            patches[:, inside[at][valid]] = pixels[:, valid] * scale + offset
        return patches.reshape(len(patches), -1, len(down))


def areas_of(areas: Areas, cover: LabelledPixels) -> Integers:
    """For each labelled pixel, the number of its polygon, or NO_AREA or RASTER_AREA."""
    if not isinstance(areas, Shapes):
        return np.full(len(cover.codes), RASTER_AREA)
    return np.where(areas.is_point[cover.features], NO_AREA, cover.features)


def read_pixels(
    scene: Stack, rows: Integers, columns: Integers, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Some pixels of a window, as stored (bands, n), and which are valid."""
    pixels, valid = np.empty((len(scene.bands), len(rows)), scene.dtype), np.ones(len(rows), bool)
    for at, blocks in _by_block(scene, rows, columns):
        # Whole blocks, because the scene keeps a partly read block until the rest is asked for.
        part = blocks.intersection(window)
        tile = scene.read(part)
        cells = (rows[at] - int(part.row_off)) * int(part.width) + columns[at] - int(part.col_off)
        pixels[:, at] = take(tile.pixels.reshape(len(pixels), -1), cells)
        if tile.valid is not None:
            valid[at] = take(tile.valid.ravel(), cells)
    return pixels, valid


def _by_block(scene: Stack, rows: Integers, columns: Integers) -> Iterator[tuple[Any, Window]]:
    """Groups of pixels, each with the blocks to read for it. No block without a pixel is read."""
    (height, width), (top, left) = scene.block_shape, scene.block_origin
    down, across = (rows + top) // height, (columns + left) // width
    tall, wide = np.ptp(down) + 1, np.ptp(across) + 1
    blocks = (down - down.min()) * wide + across - across.min()
    if np.bincount(blocks, minlength=tall * wide).all():
        corner = across.min() * width - left, down.min() * height - top
        yield slice(None), Window(*corner, wide * width, tall * height)
        return
    for at in by_code(blocks):
        yield at, Window(across[at[0]] * width - left, down[at[0]] * height - top, width, height)
