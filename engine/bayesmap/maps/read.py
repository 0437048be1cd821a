"""An existing class map, ours or another program's, read window by window."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from bayesmap.area import GroundArea, ground_area
from bayesmap.errors import InputError
from bayesmap.legend import (
    LEGEND_TAG,
    NOT_CLASSES_TAG,
    TRAINING_TAG,
    Outcome,
    check_class_count,
    check_id,
    colored,
)
from bayesmap.maps.class_names import class_key, names_no_class
from bayesmap.maps.legend import read_legend
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.scene import Scene, SceneSource, Tile
from bayesmap.tiling.windows import plan_windows
from bayesmap.types import is_instance
from bayesmap_kernels.histograms.counting import count_values

_WORKING_BYTES = 64
"""What a labelled pixel costs while it is compared: its row, column, code and id, as int64."""


@dataclass
class Census:
    """The pixels of each id, and their area: hectares, or pixels where that is unknown."""

    pixels: Counter[int] = field(default_factory=Counter)
    areas: Counter[Any] = field(default_factory=Counter)
    negative: int = 0
    """Pixels that were taken as nodata for a negative id."""

    def notes(self) -> list[str]:
        note = f"Took {self.negative:,} pixel(s) of the map with a negative id as nodata."
        return [note] if self.negative else []

    def add(self, other: Census) -> Census:
        self.pixels.update(other.pixels)
        self.areas.update(other.areas)
        self.negative += other.negative
        return self


@dataclass(frozen=True)
class ClassMap:
    """An open map: its pixels, its legend and the area of its pixels."""

    name: str
    scene: Scene
    ground: GroundArea | None
    legend: tuple[Outcome, ...]
    not_classes: frozenset[int]
    """The ids of actions and rejections."""
    nodata: float | None
    trained_on: tuple[str, ...] = ()
    """The sketches of the labels that its model was trained on."""

    def windows(self) -> list[Window]:
        return plan_windows(self.scene.grid.shape, self.scene.block_shape, _WORKING_BYTES)

    def read(self, window: Window) -> tuple[Tile, int]:
        """The ids, of which negative ones are not valid, and the number of those."""
        tile = self.scene.read(window)
        if tile.pixels.dtype.kind == "u":
            return tile, 0
        valid = True if tile.valid is None else tile.valid
        negative = (tile.pixels[0] < 0) & valid
        count = int(np.count_nonzero(negative))
        return (Tile(tile.pixels, ~negative & valid) if count else tile), count

    def has_zero(self, name: str | None = None) -> bool:
        """Whether 0, or this name, is one of the classes. Without a legend, the pixels tell."""
        if classes := [each for each in self.legend if each.id not in self.not_classes]:
            return any(each.id == 0 or class_key(each.name) == class_key(name) for each in classes)
        if self.nodata == 0 or 0 in self.not_classes:
            return False
        tiles = map(self.scene.read, self.windows())
        return any(np.any(ids[0] == 0, where=True if ok is None else ok) for ids, ok in tiles)

    def pixel_areas(self, window: Window) -> NDArray[np.float64]:
        """(h, w): each pixel's hectares, or 1 where those are unknown."""
        area = self.ground(window) / 10_000 if self.ground else 1.0
        return np.broadcast_to(area, (window.height, window.width))

    def census(self, window: Window, tile: Tile) -> Census:
        labels, valid = tile.pixels[0], slice(None) if tile.valid is None else tile.valid
        if labels.dtype in (np.uint8, np.uint16):
            counts = count_values(labels, tile.valid)
            ids, counts = np.flatnonzero(counts), counts[counts > 0]
        else:
            ids, counts = np.unique(labels[valid], return_counts=True)
        keys = self.checked(ids)
        sizes = self.pixel_areas(window)
        if any(sizes.strides):
            areas = np.bincount(ids.searchsorted(labels[valid].ravel()), sizes[valid].ravel())
        else:
            areas = counts * sizes[0, 0]
        by_id = [Counter(dict(zip(keys, v.tolist(), strict=True))) for v in (counts, areas)]
        return Census(by_id[0], by_id[1])

    def checked(self, ids: NDArray[Any]) -> list[int]:
        """The map's distinct values as ints. Values that cannot be class ids are refused."""
        check_class_count(len(ids) // 2, self.name)
        for value in ids.tolist():
            check_id(value, self.name)
        return ids.astype(np.int64).tolist()

    def outcomes(self, found: Iterable[int]) -> tuple[Outcome, ...]:
        """The legend, then any other ids that were found, each with a colour."""
        others = sorted(set(found) - {each.id for each in self.legend})
        check_class_count(len(others), self.name)
        return colored([*self.legend, *(Outcome(value, str(value)) for value in others)])


@contextmanager
def open_class_map(source: SceneSource) -> Iterator[ClassMap]:
    """A map in a file, a dataset or an array."""
    if is_instance(source, "bayesmap.model.model", "Model"):
        raise InputError("A Model is not a map. Give it as model=, or give its map.")
    # A class along the edge is no fill, so only what the file declares is nodata.
    with open_scene(source, is_imagery=False) as scene:
        raster = scene.channels[0].placement.raster
        if len(scene.bands) != 1:
            raise InputError(
                f"{raster.name} has {len(scene.bands)} bands, but a class map has one. "
                "Give the output of `classify`, not the scene."
            )
        others = frozenset(map(int, re.findall(r"\d{1,10}", raster.tags.get(NOT_CLASSES_TAG, ""))))
        nodata = scene.channels[0].nodata
        legend = tuple(each for each in read_legend(raster, source) if each.id != nodata)
        if LEGEND_TAG not in raster.tags:
            others |= {each.id for each in legend if names_no_class(each.name)}
        trained_on = tuple(raster.tags.get(TRAINING_TAG, "").split())
        yield ClassMap(
            raster.name, scene, ground_area(scene.grid), legend, others, nodata, trained_on
        )
