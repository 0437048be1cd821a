"""An existing class map, ours or another program's, read window by window."""

from __future__ import annotations

import os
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
from bayesmap.errors import InputError, redact
from bayesmap.legend import Outcome, check_class_count, check_id, colored
from bayesmap.maps.legend import NOT_CLASSES_TAG, read_legend
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.scene import Tile
from bayesmap.scenes.stack import Scene
from bayesmap.storage.gdal import open_dataset
from bayesmap.tiling.windows import plan_windows
from bayesmap_kernels.histograms.counting import count_values

_WORKING_BYTES = 64
"""What a labelled pixel costs while it is compared: its row, column, code and id, as int64."""


@dataclass
class Census:
    """The pixels of each id, and their area: hectares, or pixels where that is unknown."""

    pixels: Counter[int] = field(default_factory=Counter)
    areas: Counter[Any] = field(default_factory=Counter)

    def add(self, other: Census) -> None:
        self.pixels.update(other.pixels)
        self.areas.update(other.areas)


@dataclass(frozen=True)
class ClassMap:
    name: str
    scene: Scene
    ground: GroundArea | None
    legend: tuple[Outcome, ...]
    not_classes: frozenset[int]
    """The ids of actions and rejections."""

    def windows(self) -> list[Window]:
        return plan_windows(self.scene.grid.shape, self.scene.block_shape, _WORKING_BYTES)

    def pixel_areas(self, window: Window) -> NDArray[np.float64]:
        """(h, w), in the units of a census."""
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
        return Census(*(Counter(dict(zip(keys, v.tolist(), strict=True))) for v in (counts, areas)))

    def checked(self, ids: NDArray[Any]) -> list[int]:
        """Distinct values of the map, if they are class ids."""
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
def open_class_map(path: str | os.PathLike[str]) -> Iterator[ClassMap]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A {type(path).__name__} is not a map. Give its file; or give model=.")
    name = redact(os.fspath(path))
    # A class along the edge is no fill, so only what the file declares is nodata.
    with open_scene(path, finds_fill=False) as scene:
        if len(scene.bands) != 1:
            raise InputError(
                f"{name} has {len(scene.bands)} bands, but a class map has one. "
                "Give the output of `classify`, not the scene."
            )
        with open_dataset(path) as dataset:
            others = re.findall(r"\d{1,10}", dataset.tags().get(NOT_CLASSES_TAG, ""))
        ground, legend = ground_area(scene.grid), read_legend(path)
        yield ClassMap(name, scene, ground, legend, frozenset(map(int, others)))
