"""How fast this machine is, and where the time of one scene goes."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from bayesmap.bands import Band, Inputs
from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.keywords import BenchKeywords, takes_options
from bayesmap.maps.destination import Destination
from bayesmap.maps.geotiff import CreationOptions, GeoTiffWriter, Profile
from bayesmap.maps.write import MapTile, write_map
from bayesmap.model.load import as_model
from bayesmap.model.model import Model
from bayesmap.options import RunOptions, SceneOptions
from bayesmap.report.display import Displayed
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.raster.file import FileRaster
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import SceneSource
from bayesmap.scenes.stack import Stack
from bayesmap.storage.location import PathLike
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.spec import Component, ModelSpec, Signature
from bayesmap.tiling.threads import thread_count
from bayesmap_kernels import peak
from bayesmap_kernels.discriminants.synthetic import SHAPES, draw_pixels, random_densities
from bayesmap_kernels.lanes.operations import WIDTH

_SCENE_TILES, _TILE, _FIELD = 8, 512, 64
_KERNEL_VALUES = 1 << 20


@dataclass(frozen=True)
class KernelRate:
    """One core, full covariances, 16-bit pixels in no spatial order."""

    bands: int
    classes: int
    pixels_per_second: float
    share_of_peak: float


@dataclass(frozen=True)
class SceneTimes:
    """One pass from file to file. The three stages are seconds summed over the threads."""

    name: str
    pixels: int
    threads: int
    seconds: float
    read: float
    decide: float
    write: float


@dataclass(frozen=True)
class BenchSummary(Displayed):
    lanes: int
    peak_multiply_adds: float | None
    """float32, a second, on one core. Not measured if a scene is given."""
    kernels: tuple[KernelRate, ...]
    scene: SceneTimes
    advice: tuple[str, ...]
    notes: tuple[str, ...]


@takes_options(SceneOptions, RunOptions)
def bench(
    scene: SceneSource | None = None,
    model: Model | PathLike | None = None,
    **keywords: Unpack[BenchKeywords],
) -> BenchSummary:
    """Measure this machine; or, given a scene and a model, time each stage of classifying it."""
    run, reading = RunOptions.from_keywords(keywords), SceneOptions.from_keywords(keywords)
    if run.scheduler:
        raise InputError("bench measures this machine alone. Leave out --scheduler.")
    if (scene is None) != (model is None) or (scene is None and reading.given()):
        raise InputError("Give both a scene and --model, or neither to measure this machine.")
    with tempfile.TemporaryDirectory(prefix="bayesmap-bench-") as folder:
        fastest, rates = measure_kernels() if scene is None else (None, ())
        if scene is None or model is None:
            scene = Path(folder, "synthetic.tif")
            model = _write_scene(scene)
        chosen = as_model(model)
        with open_scene(scene, reading, chosen.spec.inputs) as opened:
            times = _time_stages(opened, chosen, Path(folder, "map.tif"), run)
            advice = () if rates else tuple(_advice(times, opened, chosen))
            return BenchSummary(WIDTH, fastest, rates, times, advice, opened.notes)


def synthetic_model(bands: int, classes: int, form: str = "full") -> tuple[Model, np.ndarray]:
    """A seeded model, and about a million values of pixels drawn from it."""
    densities = random_densities(bands, classes, form)
    covariances = (densities.factors @ densities.factors.mT)[densities.factor_of]
    gaussians = enumerate(map(Gaussian, densities.means, covariances), 1)
    signatures = (Signature(id_, str(id_), (Component(1.0, each),)) for id_, each in gaussians)
    spec = ModelSpec(tuple(signatures), Inputs.from_bands([Band()] * bands))
    return Model(spec), draw_pixels(densities, _KERNEL_VALUES // bands // 64 * 64, np.uint16)


def measure_kernels(rounds: int = 40) -> tuple[float, tuple[KernelRate, ...]]:
    """The peak and `Model.predict` take turns, so that a busy moment does not fall on one."""
    steps, cases = 200_000, [synthetic_model(*shape) for shape in SHAPES]
    works = [partial(peak.spin, steps), *(partial(each.predict, pixels) for each, pixels in cases)]
    seconds = np.min([[peak.best_seconds(work, 2) for work in works] for _ in range(rounds)], 0)
    fastest = peak.spin(steps) / float(seconds[0])
    rates = [
        pixels.shape[1] / float(each) for (_, pixels), each in zip(cases, seconds[1:], strict=True)
    ]
    return fastest, tuple(
        KernelRate(*shape, rate, rate * peak.multiply_adds_per_pixel(*shape) / fastest)
        for shape, rate in zip(SHAPES, rates, strict=True)
    )


def _write_scene(path: Path) -> Model:
    """Square fields of 8 classes in 10 bands, stored as DEFLATE tiles."""
    model, _ = synthetic_model(10, 8)
    fields = [
        each.sample(_FIELD**2, 0).reshape(-1, _FIELD, _FIELD) for each in model.spec.gaussians
    ]
    layout = np.random.default_rng(0).integers(len(fields), size=(_TILE // _FIELD,) * 2)
    tile = np.block([[fields[index] for index in row] for row in layout]).clip(1).astype(np.uint16)
    side = _SCENE_TILES * _TILE
    grid = Grid(side, side, Affine.scale(10, -10), None)
    content = Profile(tile.dtype, 0, ("",) * len(tile))
    with GeoTiffWriter(
        path, grid, content, CreationOptions(options=(("PREDICTOR", "2"),))
    ) as writer:
        for row, column in np.ndindex(_SCENE_TILES, _SCENE_TILES):
            writer.write(Window(column * _TILE, row * _TILE, _TILE, _TILE), tile)
    return model


@dataclass(frozen=True)
class _TimedDestination(Destination):
    laps: dict[str, list[float]] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.laps.setdefault(stage, []).append(time.perf_counter() - began)

    def open_writers(self, *arguments: Any, **keywords: Any) -> dict[str, GeoTiffWriter]:
        writers = super().open_writers(*arguments, **keywords)
        for writer in writers.values():
            writer.write = self.timing("write")(writer.write)  # type: ignore[method-assign]
        return writers


def _time_stages(scene: Stack, model: Model, output: Path, run: RunOptions) -> SceneTimes:
    spec, decider = model.spec, model.decider(scene.bands, run.device)
    destination = _TimedDestination(output, spec.legend)

    def label(window: Window) -> MapTile:
        with destination.timing("read"):
            tile = scene.read(window)
        with destination.timing("decide"):
            return MapTile(decider.decide(tile.pixels, tile.valid).labels)

    # Compiling is no part of a steady run.
    sample = sample_pixels(scene, 1000, thread_count(run))
    decider.decide(sample)
    decider.discriminants(sample)
    began = time.perf_counter()
    write_map(scene, label, destination, run, title="Timing")
    seconds = time.perf_counter() - began
    stages = (sum(destination.laps[stage]) for stage in ("read", "decide", "write"))
    return SceneTimes(scene.name, math.prod(scene.grid.shape), thread_count(run), seconds, *stages)


def _advice(times: SceneTimes, scene: Stack, model: Model) -> Iterator[str]:
    busy = times.read + times.decide + times.write
    if times.seconds < 0.5:
        yield "Start-up takes longer than this scene. Give many scenes to one `bayesmap run`."
        return
    if times.read > 0.4 * busy:
        yield f"Reading is {times.read / busy:.0%} of the work. {_reading_advice(scene)}"
    if times.decide > 0.4 * busy:
        is_shared = len({each.covariance.tobytes() for each in model.spec.gaussians}) == 1
        cheaper = "fewer --components" if is_shared else "--covariance shared"
        yield (
            f"Deciding is {times.decide / busy:.0%} of the work. Train with --features or "
            f"{cheaper}, and check the accuracy that is left; or try --device cuda."
        )
    if times.write > 0.4 * times.seconds:
        yield "The one writer is the limit. Try --co COMPRESS=ZSTD --co ZSTD_LEVEL=1."
    elif busy > 0.8 * times.threads * times.seconds:
        yield f"All {times.threads} threads were busy, so more cores would help."
    else:
        yield "Threads were idle: the scene has too few blocks to share. Store it in tiles."


def _reading_advice(scene: Stack) -> str:
    files = [raster for raster in scene.rasters if isinstance(raster, FileRaster)]
    if not files:
        return "That is the time to compute the array. Persist it, or save it as a GeoTIFF."
    if any(raster.location.is_remote for raster in files):
        return "Over a network, more --threads than cores hide the waiting."
    if any(raster.driver.startswith("JP2") for raster in files):
        return "JPEG 2000 decodes slowly. If you map a scene more than once, convert it to GeoTIFF."
    names = {name for raster in files for name in raster.files}
    stored = sum(Path(name).stat().st_size for name in names if os.path.isfile(name))  # noqa: PTH113
    if stored < 0.9 * math.prod(scene.grid.shape) * len(scene.inputs.bands) * scene.dtype.itemsize:
        return "Most of that is decompression: ZSTD or uncompressed tiles read faster."
    return "The file is hardly compressed, so only a faster disk or fewer bands would help."
