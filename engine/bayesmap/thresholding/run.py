"""Split a band, an index or radar decibels at thresholds found from the histogram."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from rasterio.windows import Window

from bayesmap.area import ground_area
from bayesmap.bands import index_bands
from bayesmap.errors import InputError
from bayesmap.keywords import ThresholdKeywords, takes_options
from bayesmap.legend import Legend
from bayesmap.maps.destination import Destination
from bayesmap.maps.overview import Overview
from bayesmap.maps.write import ClassArea, MapTile, Unmapped, write_map
from bayesmap.options import OutputOptions, RunOptions, SceneOptions, ThresholdOptions
from bayesmap.report.display import Displayed
from bayesmap.scenes.memory import loaded_if_small
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.scene import Scene, SceneSource
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.location import PathLike
from bayesmap.thresholding.count import count_levels, count_scene, find_cells
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.mask import Masker
from bayesmap.thresholding.measure import Cutter, Measure
from bayesmap.thresholding.methods import Mode, Split, expected_error
from bayesmap.thresholding.request import Request
from bayesmap.thresholding.splitting import split_scene
from bayesmap.tiling.threads import thread_count
from bayesmap_kernels.histograms.bins import NO_LABEL
from bayesmap_kernels.pixels import kernel_dtype


@dataclass(frozen=True)
class ThresholdSummary(Displayed):
    """Thresholds and modes are in physical units, dark to bright; classes go by their value."""

    method: str
    quantity: str
    """What was thresholded, in words."""
    thresholds: tuple[float, ...]
    other_crossings: tuple[float, ...]
    iterations: int
    modes: tuple[Mode, ...]
    expected_error: float
    classes: tuple[ClassArea, ...]
    unmapped: Unmapped | None
    """Of the clip, if there is one."""
    output: str | None
    seconds: float = field(compare=False)
    notes: tuple[str, ...]
    _masker: Masker = field(repr=False, compare=False)

    def mask(self, pixels: Any) -> Any:
        """The uint8 mask of an array with the scene's bands, or with only those thresholded.

        It is lazy for Dask. An xarray object gives a DataArray, with its other dimensions.
        """
        return self._masker(pixels)


@takes_options(ThresholdOptions, SceneOptions, OutputOptions, RunOptions)
@protects_inputs
def threshold(
    scene: SceneSource, output: PathLike | None = None, **keywords: Unpack[ThresholdKeywords]
) -> ThresholdSummary:
    """Find the thresholds of a band or an index of a scene, and write its mask to `output`.

    The scene may be files, a product, an open dataset, a STAC item or an array. With no `output`,
    an array may have further dimensions, such as time, which share the thresholds.
    """
    started = time.perf_counter()
    options, run = ThresholdOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
    reading, request = _reading(options, keywords), Request.from_options(options)
    outcomes = tuple(sorted(request.outcomes, key=lambda outcome: outcome.id))
    legend = Legend(outcomes, NO_LABEL, np.dtype(np.uint8))
    destination = Destination(output, legend, OutputOptions.from_keywords(keywords))
    with open_scene(scene, reading, flatten=output is None, threads=thread_count(run)) as opened:
        measure = _measure(opened, options, reading)
        quantity = _quantity(measure, options, reading)
        destination.check()
        loaded = loaded_if_small(opened, run)
        found = _Thresholds.of(loaded, measure, request, options.allow_one_mode, run)
        classes = found.map(loaded, destination, quantity, run)
    fill = tuple(value for each in opened.fills for value in each.values)
    unmapped = Unmapped.of(opened.clip_pixels, classes)
    split, cutter = found.split, found.cutter
    return ThresholdSummary(
        method=request.method,
        thresholds=split.thresholds,
        iterations=split.iterations,
        modes=split.modes,
        expected_error=expected_error(split.modes, split.thresholds, split.priors),
        classes=classes,
        unmapped=unmapped,
        other_crossings=split.other_crossings,
        quantity=quantity,
        output=None if output is None else os.fspath(output),
        seconds=time.perf_counter() - started,
        notes=(*opened.notes, *split.notes, *(unmapped.notes if unmapped else ())),
        _masker=Masker(cutter, legend, opened.inputs, opened.nodata, fill, reading),
    )


def _reading(options: ThresholdOptions, keywords: Mapping[str, Any]) -> SceneOptions:
    """The scene's options, with the bands of any index."""
    reading = SceneOptions.from_keywords(keywords)
    if options.index and reading.bands:
        message = "An index chooses its own bands. Leave out --bands, or use --index nd:A,B."
        raise InputError(message, ("bands",))
    return replace(reading, bands=index_bands(options.index)) if options.index else reading


def _measure(scene: Scene, options: ThresholdOptions, reading: SceneOptions) -> Measure:
    if len(scene.bands) != (2 if options.index else 1):
        bands = f"{len(scene.bands)} bands chosen" if reading.bands else f"{len(scene.bands)} bands"
        raise InputError(
            f"{scene.name} has {bands}, and a threshold takes one. Choose it with --bands, or two "
            "with --index."
        )
    return Measure(scene.bands, kernel_dtype(scene.dtype), options.db)


def _quantity(measure: Measure, options: ThresholdOptions, reading: SceneOptions) -> str:
    if options.index:
        return options.index if ":" in options.index else options.index.upper()
    name = measure.bands[0].name or (f"band {reading.bands[0]}" if reading.bands else "value")
    return f"{name} in dB" if measure.db else name


@dataclass(frozen=True)
class _Thresholds:
    """A scene's thresholds, and the histogram that they came from."""

    request: Request
    histogram: Histogram
    split: Split
    cutter: Cutter
    are_between_bins: bool
    """No threshold lies among the pixels of one bin, so the histogram has each level's count."""

    @classmethod
    def of(
        cls, scene: Scene, measure: Measure, request: Request, allow_one_mode: bool, run: RunOptions
    ) -> _Thresholds:
        histogram, binning, notes = count_scene(scene, measure, run)
        cells = partial(find_cells, scene, measure, run)
        settings = request.method, request.levels, allow_one_mode
        split = request.decide(split_scene(histogram, cells, scene.name, *settings), histogram)
        # Decibels would round a bin's edge, and Bayes' threshold keeps all its digits.
        are_between_bins = binning is None or not (measure.db or request.method == "bayes")
        if binning and are_between_bins:
            cuts = tuple(measure.between_bins(cut, histogram, binning) for cut in split.thresholds)
        else:
            cuts = tuple(map(measure.representable, split.thresholds))
        split = replace(split, thresholds=cuts, notes=(*notes, *split.notes))
        return cls(
            request, histogram, split, Cutter(measure, cuts, request.flipped), are_between_bins
        )

    def map(
        self, scene: Scene, destination: Destination, quantity: str, run: RunOptions
    ) -> tuple[ClassArea, ...]:
        """Write the outputs, and give each level's area. With no output, nothing is labelled."""
        preview = destination.options.preview
        if destination.path is None and not preview:
            area = ground_area(scene.grid)
            if area is None or area.nominal:
                return self._areas(scene, area.nominal if area else None, run)
        tags = {
            "BAYESMAP_METHOD": self.request.method,
            "BAYESMAP_QUANTITY": quantity,
            "BAYESMAP_THRESHOLDS": ",".join(map(repr, self.split.thresholds)),
        }
        label = partial(_label, scene, self.cutter, bool(preview))
        draw = partial(self._draw, (scene.name, quantity, self.request.method))
        return write_map(scene, label, replace(destination, tags=tags), run, draw)

    def _areas(self, scene: Scene, metres: float | None, run: RunOptions) -> tuple[ClassArea, ...]:
        """For pixels that each cover so many square metres."""
        if self.are_between_bins:
            ends = pairwise(self.histogram.ends(self.split.thresholds).tolist())
            counts = [int(self.histogram.counts[first:last].sum()) for first, last in ends]
        else:
            counts = count_levels(scene, self.cutter, run, self.histogram.pixels)
        areas = (
            ClassArea(each.id, each.name, count, metres and count * metres / 10_000)
            for each, count in zip(self.request.outcomes, counts, strict=True)
        )
        return tuple(sorted(areas, key=lambda area: area.id))

    def _draw(self, titles: tuple[str, str, str], path: Path, overview: Overview) -> None:
        from bayesmap.thresholding.plot import draw_threshold

        assert overview.pixels is not None
        values, outcomes = overview.pixels[0], self.request.outcomes
        draw_threshold(path, self.histogram, self.split, outcomes, values, overview.labels, titles)


def _label(scene: Scene, cutter: Cutter, keeps_values: bool, window: Window) -> MapTile:
    pixels, valid = scene.read(window, marks_nan=False)
    values = cutter.measure.values(pixels)[None] if keeps_values else None
    return MapTile(cutter.labels(pixels, valid), pixels=values)
