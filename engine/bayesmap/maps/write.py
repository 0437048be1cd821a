"""Label each window of a scene, count pixels and hectares, write, and publish."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from bayesmap.area import GroundArea, ground_area
from bayesmap.legend import Legend
from bayesmap.maps.destination import LABELS, Destination
from bayesmap.maps.overview import Overview, Subsampler
from bayesmap.options import RunOptions
from bayesmap.report.tables import hectares, percent
from bayesmap.scenes.scene import Scene, no_valid_pixel
from bayesmap.storage.publish import Publication
from bayesmap.tiling.graph import map_windows
from bayesmap.tiling.threads import thread_count
from bayesmap.tiling.windows import plan_windows
from bayesmap_kernels.histograms.counting import count_each, count_values

_FEW_OUTCOMES = 64


@dataclass(frozen=True)
class MapTile:
    """The ids and layers of one window. `pixels` may be a reused buffer; the rest may not."""

    labels: np.ndarray
    layers: Mapping[str, np.ndarray] = field(default_factory=dict)
    pixels: np.ndarray | None = None
    """(bands, h, w), for the preview."""
    window: Window | None = None
    """Their place in the map, if it is not the window that was read, as after smoothing."""


@dataclass(frozen=True)
class WindowLimits:
    """Limits on the windows, beyond following the scene's blocks."""

    scratch_bytes: int = 0
    """Working memory for each pixel, apart from its bands and its results."""
    least_rows: int = 0
    is_shifted: bool = False
    """Whether each `MapTile` gives its own window."""


@dataclass(frozen=True)
class ClassArea:
    """How much of a map has one value. Hectares are None where ground area is unknown."""

    id: int
    name: str
    pixels: int
    hectares: float | None


@dataclass(frozen=True)
class Unmapped:
    """The part of a clip that is beyond the scene, or where the scene has no valid pixel."""

    share: float
    hectares: float | None

    @classmethod
    def of(cls, clip_pixels: float | None, classes: Sequence[ClassArea]) -> Unmapped | None:
        """None without a clip. Unmapped pixels count for the mean area of the mapped ones."""
        if clip_pixels is None:
            return None
        mapped = sum(area.pixels for area in classes)
        missing = max(round(clip_pixels - mapped), 0)
        known = [area.hectares for area in classes if area.hectares is not None]
        return cls(missing / (mapped + missing), sum(known) * missing / mapped if known else None)

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.share:
            return ()
        area = "" if self.hectares is None else f" ({hectares(self.hectares)} ha)"
        cause = "it is beyond the scene, nodata or masked"
        return (f"{percent(self.share)} of the clip{area} is not mapped: {cause}.",)


def write_map(
    scene: Scene,
    label: Callable[[Window], MapTile],
    destination: Destination,
    run: RunOptions,
    draw: Callable[[Path, Overview], None] | None = None,
    title: str = "Mapping",
    limits: WindowLimits | None = None,
) -> tuple[ClassArea, ...]:
    """Publish the map that `label` makes, with its layers and preview, or nothing if this raises.

    `label` runs in parallel and must pickle. `draw(path, overview)` replaces the usual preview.
    """
    destination.check()
    grid, legend, preview = scene.grid, destination.legend, destination.options.preview
    windows, whole_rows = _plan(scene, destination, limits or WindowLimits())
    work = _WindowTask(
        label,
        legend,
        ground_area(grid),
        Subsampler.for_scene(scene) if preview else None,
        keeps_rasters=destination.path is not None,
    )
    totals = np.zeros((2, len(legend.outcomes)))
    pieces: dict[tuple[int, int], Overview] = {}

    def consume(_: Window, done: _Finished | None) -> None:
        if done is None:
            return
        for name, writer in writers.items():
            writer.write(done.window, done.rasters[name])
        totals[:] += done.totals
        if done.overview:
            pieces[done.window.row_off, done.window.col_off] = done.overview

    with Publication(destination.options.overwrite) as publication:
        with contextlib.ExitStack() as files:
            threads = thread_count(run)
            writers = destination.open_writers(files, publication, grid, whole_rows, threads)
            picture = publication.draft(preview) if preview else None
            # In order, so that the file's bytes and the sums do not depend on the threads.
            map_windows(work, windows, consume, run, title)
            if not totals[0].any():
                raise no_valid_pixel(scene)
        counts = [int(count) for count in totals[0]]
        if picture and draw:
            draw(picture, Overview.from_pieces(pieces))
        elif picture:
            from bayesmap.maps.preview import draw_scene_and_map

            draw_scene_and_map(picture, Overview.from_pieces(pieces), scene.name, legend, counts)
    return tuple(
        ClassArea(each.id, each.name, count, float(metres) / 10_000 if work.area else None)
        for each, count, metres in zip(legend.outcomes, counts, totals[1], strict=True)
    )


def _plan(scene: Scene, destination: Destination, limits: WindowLimits) -> tuple[list[Window], int]:
    """The windows, and a number of rows at whose multiples their results begin and end."""
    held = len(scene.bands) * scene.dtype.itemsize + destination.bytes_per_pixel
    rows, columns = scene.block_shape
    rows *= max(-(-limits.least_rows // rows), 1)
    held += limits.scratch_bytes
    windows = plan_windows(scene.grid.shape, (rows, columns), held, scene.block_origin)
    return windows, 1 if limits.is_shifted else math.gcd(*(window.row_off for window in windows))


@dataclass(frozen=True)
class _Finished:
    window: Window
    rasters: dict[str, np.ndarray]
    totals: np.ndarray
    overview: Overview | None


@dataclass(frozen=True)
class _WindowTask:
    """Labels a window, counts its classes and shrinks it for the preview, in parallel."""

    label: Callable[[Window], MapTile]
    legend: Legend
    area: GroundArea | None
    subsampler: Subsampler | None
    keeps_rasters: bool

    def __call__(self, window: Window) -> _Finished | None:
        made = self.label(window)
        if not made.labels.size:
            return None
        window = made.window or window
        return _Finished(
            window,
            {LABELS: made.labels, **made.layers} if self.keeps_rasters else {},
            count_outcomes(made.labels, self.legend, self.area(window) if self.area else 0.0),
            self.subsampler(window, made.labels, made.pixels) if self.subsampler else None,
        )


def count_outcomes(labels: np.ndarray, legend: Legend, metres: float | np.ndarray) -> np.ndarray:
    """(2, outcomes): the pixels and the square metres of each, given the area of each pixel."""
    places = np.array([each.id for each in legend.outcomes])
    if np.ndim(metres) == 0 and len(places) <= _FEW_OUTCOMES:
        return count_each(labels, places) * np.array([[1], [metres]])
    if labels.itemsize > 2:  # too many possible values to count each
        known = np.sort(np.append(places, legend.nodata))
        labels, places = known.searchsorted(labels).astype(np.uint16), known.searchsorted(places)
    counts = count_values(labels)
    if np.ndim(metres) == 0:
        return np.stack([counts[places], counts[places] * metres])
    weights = np.broadcast_to(metres, labels.shape).ravel()
    return np.stack([counts[places], np.bincount(labels.ravel(), weights, len(counts))[places]])
