"""Split a band, an index or radar decibels at thresholds found from the histogram."""

from __future__ import annotations

import operator
import os
import time
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Band, index_bands
from bayesmap.errors import EmptyError, InputError
from bayesmap.maps.destination import Destination, check_outputs
from bayesmap.maps.legend import Legend
from bayesmap.maps.overview import Overview
from bayesmap.maps.write import ClassArea, MapTile, write_map
from bayesmap.options import (
    OutputOptions,
    RunOptions,
    SceneOptions,
    ThresholdOptions,
    refuse_unknown,
)
from bayesmap.report.display import Displayed
from bayesmap.scenes.fill import rechecking_fill
from bayesmap.scenes.open import open_scene
from bayesmap.storage.publish import Publication
from bayesmap.thresholding.count import count_scene, find_cells
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.mask import Layout, Masker, as_stack, is_dask
from bayesmap.thresholding.measure import Cutter, Measure
from bayesmap.thresholding.methods import Mode, Split, expected_error
from bayesmap.thresholding.request import Request
from bayesmap.thresholding.sources import ArraySource, DaskSource, FileSource, Source, file_source
from bayesmap.thresholding.splitting import split_scene
from bayesmap_kernels.histograms.bins import NO_LABEL, Valid
from bayesmap_kernels.pixels import kernel_dtype

_GROUPS = (ThresholdOptions, SceneOptions, OutputOptions, RunOptions)
_FOR_FILES = ("mask", "mask_values", "clip", "resolution", "cog", "co")


@dataclass(frozen=True)
class ThresholdSummary(Displayed):
    """Thresholds and modes are in physical units, dark to bright; classes go by their value."""

    method: str
    thresholds: tuple[float, ...]
    iterations: int
    modes: tuple[Mode, ...]
    expected_error: float
    classes: tuple[ClassArea, ...]
    other_crossings: tuple[float, ...]
    quantity: str
    """What was thresholded, in words."""
    output: str | None
    seconds: float = field(compare=False)
    notes: tuple[str, ...]
    _masker: Masker = field(repr=False, compare=False)

    def mask(self, pixels: Any) -> Any:
        """The uint8 mask of an array laid out like the one thresholded; lazy for a Dask array."""
        return self._masker(pixels)

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "quantity": self.quantity,
            "thresholds": list(self.thresholds),
            "other_crossings": list(self.other_crossings),
            "iterations": self.iterations,
            "modes": [asdict(mode) for mode in self.modes],
            "expected_error": self.expected_error,
            "classes": [asdict(area) for area in self.classes],
            "output": self.output,
            "seconds": self.seconds,
            "notes": list(self.notes),
        }


@rechecking_fill
def threshold(
    scene: Any, output: str | os.PathLike[str] | None = None, **keywords: Any
) -> ThresholdSummary:
    """Find the thresholds of a scene or an array and, for a scene, write its mask to `output`.

    The keywords are the options of `bayesmap threshold`. An array with three axes is bands first.
    """
    started = time.perf_counter()
    refuse_unknown(keywords, *_GROUPS)
    job = _Job.from_keywords(keywords, output, started)
    given = scene if isinstance(scene, list | tuple) else [scene]
    is_named = not len(given) or isinstance(given[0], str | os.PathLike)
    return _threshold_scene(scene, job) if is_named else _threshold_array(scene, job)


@dataclass(frozen=True)
class _Job:
    options: ThresholdOptions
    reading: SceneOptions
    writing: OutputOptions
    run: RunOptions
    request: Request
    output: str | os.PathLike[str] | None
    started: float

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any], output: Any, started: float) -> _Job:
        options, reading = (
            ThresholdOptions.from_keywords(keywords),
            SceneOptions.from_keywords(keywords),
        )
        if options.index and reading.bands:
            message = "An index chooses its own bands. Leave out --bands, or use --index nd:A,B."
            raise InputError(message, ("bands",))
        if options.index:
            reading = replace(reading, bands=index_bands(options.index))
        writing, run = OutputOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
        return cls(options, reading, writing, run, Request.from_options(options), output, started)

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.options.config,) if self.options.config else ()

    def measure(self, bands: tuple[Band, ...], dtype: np.dtype, name: str, hint: str) -> Measure:
        if len(bands) != (2 if self.options.index else 1):
            raise InputError(
                f"{name} has {len(bands)} bands{' chosen' * bool(self.reading.bands)}, and a "
                f"threshold takes one. Choose it with --bands, or two with --index.{hint}"
            )
        return Measure(bands, kernel_dtype(dtype), self.options.db)

    def quantity(self, measure: Measure) -> str:
        if self.options.index:
            return self.options.index if ":" in self.options.index else self.options.index.upper()
        number = self.reading.bands and f"band {self.reading.bands[0]}"
        return (measure.bands[0].name or number or "value") + " in dB" * measure.db


@dataclass(frozen=True)
class _Found:
    """The thresholds, and what they were found from."""

    job: _Job
    name: str
    histogram: Histogram
    split: Split
    cutter: Cutter
    parts_bins: bool
    """No threshold lies among the pixels of one bin, so the histogram has each level's count."""
    notes: tuple[str, ...]

    @classmethod
    def in_source(cls, source: Source, measure: Measure, name: str, job: _Job) -> _Found:
        request = job.request
        histogram, binning, notes = count_scene(source, measure, job.run.device)
        cells = partial(find_cells, source, measure)
        settings = request.method, request.levels, job.options.allow_one_mode
        split = request.decide(split_scene(histogram, cells, name, *settings), histogram)
        # Decibels would round a bin's edge, and Bayes' threshold keeps all its digits.
        parts_bins = binning is None or not (measure.db or request.method == "bayes")
        if binning and parts_bins:
            cuts = tuple(measure.between_bins(cut, histogram, binning) for cut in split.thresholds)
        else:
            cuts = tuple(map(measure.representable, split.thresholds))
        cutter = Cutter(measure, cuts, request.flipped)
        return cls(job, name, histogram, split, cutter, parts_bins, (*notes, *split.notes))

    def draw(self, path: Path, values: np.ndarray, labels: np.ndarray) -> None:
        from bayesmap.thresholding.plot import draw_threshold

        titles = self.name, self.job.quantity(self.cutter.measure), self.job.request.method
        outcomes = self.job.request.outcomes
        split = replace(self.split, thresholds=self.cutter.thresholds)
        draw_threshold(path, self.histogram, split, outcomes, values, labels, titles)

    def summary(
        self, classes: tuple[ClassArea, ...], layout: Layout, notes: tuple[str, ...] = ()
    ) -> ThresholdSummary:
        job, split, cutter = self.job, self.split, self.cutter
        return ThresholdSummary(
            job.request.method,
            cutter.thresholds,
            split.iterations,
            split.modes,
            expected_error(split.modes, cutter.thresholds, split.priors),
            tuple(sorted(classes, key=lambda area: area.id)),
            split.other_crossings,
            job.quantity(cutter.measure),
            None if job.output is None else os.fspath(job.output),
            time.perf_counter() - job.started,
            (*notes, *self.notes),
            Masker(layout, cutter.measure, cutter.thresholds, cutter.flipped),
        )


def _threshold_scene(paths: Any, job: _Job) -> ThresholdSummary:
    outcomes = tuple(sorted(job.request.outcomes, key=lambda outcome: outcome.id))
    legend = Legend(outcomes, NO_LABEL, np.dtype(np.uint8))
    with open_scene(paths, job.reading) as scene:
        measure = job.measure(scene.bands, scene.dtype, scene.name, "")
        destination = Destination(
            job.output, legend, job.writing, inputs=(*job.inputs, *scene.files)
        )
        destination.check()
        source = file_source(scene, job.run)
        found = _Found.in_source(source, measure, scene.name, job)
        tags = {
            "BAYESMAP_METHOD": job.request.method,
            "BAYESMAP_QUANTITY": job.quantity(measure),
            "BAYESMAP_THRESHOLDS": ",".join(map(repr, found.cutter.thresholds)),
        }

        def draw(path: Path, overview: Overview) -> None:
            assert overview.pixels is not None
            found.draw(path, overview.pixels[0], overview.labels)

        label = partial(_label, source, found.cutter, bool(job.writing.preview))
        classes = write_map(scene, label, replace(destination, tags=tags), job.run, draw)
        layout = Layout(tuple(range(len(scene.bands))), scene.bands, scene.nodata)
        return found.summary(classes, layout, scene.notes)


def _label(
    source: FileSource | ArraySource, cutter: Cutter, shown: bool, window: Window
) -> MapTile:
    pixels, valid = source.read(window)
    values = cutter.measure.values(pixels)[None] if shown else None
    return MapTile(cutter.labels(pixels, valid), pixels=values)


def _threshold_array(array: Any, job: _Job) -> ThresholdSummary:
    _refuse_file_options(job)
    stack = as_stack(array)
    if not stack.size:
        raise EmptyError("The array is empty: it has no pixels.")
    layout = Layout.of(array, len(stack), job.reading)
    measure = job.measure(layout.bands, stack.dtype, "The array", " Bands go on the first axis.")
    pixels = layout.select(stack)
    source = (DaskSource if is_dask(stack) else ArraySource)(pixels, layout, job.run)
    found = _Found.in_source(source, measure, "The array", job)
    if job.writing.preview:
        step = max(max(pixels.shape) // 720, 1)
        small = pixels[:, ::step, ::step]
        tile = layout.tile(small.compute() if is_dask(small) else small)
        with Publication(job.writing.overwrite, job.inputs) as publication:
            draft = publication.draft(job.writing.preview)
            found.draw(draft, measure.values(*tile), found.cutter.labels(*tile))
    counts = zip(job.request.outcomes, _level_counts(source, found), strict=True)
    return found.summary(tuple(ClassArea(o.id, o.name, n, None) for o, n in counts), layout)


def _refuse_file_options(job: _Job) -> None:
    if job.output is not None:
        raise InputError("An array has no grid to write. Use the result's mask(array) instead.")
    for name in _FOR_FILES:
        if getattr(job.reading, name, None) or getattr(job.writing, name, None):
            raise InputError(f"{name} applies to files, not to arrays. Leave it out.", (name,))
    if job.writing.preview:
        check_outputs(None, (), job.writing, job.inputs)


def _level_counts(source: Source, found: _Found) -> list[int]:
    histogram, cutter = found.histogram, found.cutter
    if found.parts_bins:
        above = [
            int(histogram.counts[end:].sum()) for end in histogram.ends(cutter.thresholds)[1:-1]
        ]
    else:
        above = source.merged(partial(_count_above, cutter), operator.add).tolist()
    return list(map(operator.sub, [histogram.pixels, *above], [*above, 0]))


def _count_above(cutter: Cutter, _corner: tuple[int, int], pixels: np.ndarray, valid: Valid) -> Any:
    return cutter.count_above(pixels, valid)
