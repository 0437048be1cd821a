"""`sample`: stratified random points on a map, for an unbiased assessment."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Unpack

import numpy as np
from rasterio.windows import Window

from bayesmap.accuracy.estimators import allocate
from bayesmap.accuracy.points import Design, check_format, write_points
from bayesmap.errors import EmptyError, InputError
from bayesmap.keywords import SampleKeywords, takes_options
from bayesmap.legend import Outcome
from bayesmap.maps.read import Census, ClassMap, open_class_map
from bayesmap.options import RunOptions, SampleOptions
from bayesmap.report.display import Displayed
from bayesmap.scenes.scene import SceneSource
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.location import PathLike
from bayesmap.storage.publish import Publication, check_destination
from bayesmap.tiling.graph import map_windows
from bayesmap.types import Floats, Integers

Picks = tuple[Window, dict[int, Integers]]
"""A window, and for each id which of its pixels there to take, counted in reading order."""


@dataclass(frozen=True)
class Stratum:
    id: int
    name: str
    pixels: int
    hectares: float | None
    points: int
    weight: float
    """The pixels that each point stands for, on average."""


@dataclass(frozen=True)
class SampleSummary(Displayed):
    output: str
    strata: tuple[Stratum, ...]
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        return sum(stratum.points for stratum in self.strata)

    def to_dict(self) -> dict[str, Any]:
        return {"output": self.output, "count": self.count} | super().to_dict()


@takes_options(SampleOptions, RunOptions)
@protects_inputs
def sample(map: SceneSource, output: PathLike, **keywords: Unpack[SampleKeywords]) -> SampleSummary:
    """Draw `count` pixel centres, at random within each value of a map, and write them as points.

    Each has its `stratum` (the map's id), `weight`, the stratum's area `strat_area` and an empty
    `reference` for the true class. They are shuffled, so any first part is a valid sample too.
    """
    options, run = SampleOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
    if options.count is None:
        raise InputError("Give the number of points with --count.", ("count",))
    check_format(output)
    random = np.random.default_rng(options.seed)
    with open_class_map(map) as classes:
        check_destination(output, options.overwrite)
        windows = classes.windows()
        parts = _gather(partial(_count, classes), windows, run, "Counting")
        total = reduce(Census.add, parts, Census())
        if not total.pixels:
            raise EmptyError(f"Every pixel of {classes.name} is nodata. Check the map.")
        present = [each for each in classes.outcomes(total.pixels) if total.pixels[each.id]]
        strata = _strata(present, total, options, classes.ground is not None)
        picks = _pick(strata, windows, parts, random)
        found = _gather(partial(_locate, classes), picks, run, "Drawing")

    ids, rows, columns, sizes = random.permutation(np.concatenate(found, axis=1), axis=1)
    grid, design = classes.scene.grid, _design(ids.astype(np.int64), sizes, strata)
    xs, ys = grid.to_world(columns + 0.5, rows + 0.5)
    with Publication(options.overwrite) as publication:
        write_points(publication.draft(output), xs, ys, grid.world_crs, design)
    notes = total.notes()
    if len(ids) < options.count:
        notes.append(f"The map has only {len(ids):,} valid pixels; all were taken.")
    return SampleSummary(os.fspath(output), strata, tuple(notes))


def _gather(
    work: Callable[[Any], Any], items: Sequence[Any], run: RunOptions, title: str
) -> list[Any]:
    results: list[Any] = []
    map_windows(work, items, lambda _, result: results.append(result), run, title)
    return results


def _count(classes: ClassMap, window: Window) -> Census:
    tile, negative = classes.read(window)
    return replace(classes.census(window, tile), negative=negative)


def _strata(
    outcomes: Sequence[Outcome], census: Census, options: SampleOptions, has_area: bool
) -> tuple[Stratum, ...]:
    pixels = np.array([census.pixels[each.id] for each in outcomes])
    areas = np.array([census.areas[each.id] for each in outcomes], float)
    if (count := options.count or 0) < np.minimum(pixels, 2).sum():
        raise InputError(
            f"{count} points are too few: each of the map's {len(outcomes)} classes needs two for "
            f"an interval. Give --count {2 * len(outcomes)} or more; 50 a class is usual.",
            ("count",),
        )
    points = allocate(count, pixels, areas, options.min_per_class)
    rows = zip(outcomes, pixels.tolist(), areas.tolist(), points.tolist(), strict=True)
    return tuple(
        Stratum(each.id, each.name, size, area if has_area else None, drawn, size / drawn)
        for each, size, area, drawn in rows
    )


def _pick(
    strata: Sequence[Stratum],
    windows: Sequence[Window],
    parts: Sequence[Census],
    random: np.random.Generator,
) -> list[Picks]:
    wanted: dict[int, dict[int, Integers]] = {}
    for stratum in strata:
        ranks = np.sort(random.choice(stratum.pixels, stratum.points, replace=False))
        starts = np.cumsum([0, *(part.pixels[stratum.id] for part in parts)])
        cuts = ranks.searchsorted(starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            inside = ranks[cuts[index] : cuts[index + 1]] - starts[index]
            wanted.setdefault(index, {})[stratum.id] = inside
    return [(windows[index], wanted[index]) for index in sorted(wanted)]


def _locate(classes: ClassMap, picks: Picks) -> Floats:
    """(4, points): their ids, rows, columns and pixels' areas."""
    window, wanted = picks
    (pixels, valid), areas = classes.scene.read(window), classes.pixel_areas(window)
    found = []
    for value, ranks in wanted.items():
        inside = pixels[0] == value if valid is None else (pixels[0] == value) & valid
        rows, columns = np.divmod(np.flatnonzero(inside)[ranks], window.width)
        place = rows + window.row_off, columns + window.col_off
        found.append([np.full(len(ranks), value), *place, areas[rows, columns]])
    return np.concatenate(found, axis=1)


def _design(ids: Integers, sizes: Floats, strata: Sequence[Stratum]) -> Design:
    """Pixels were drawn with equal chances, so a larger one stands for more ground."""
    weights, areas = np.empty((2, len(ids)))
    for stratum in strata:
        inside = ids == stratum.id
        relative = sizes[inside] / sizes[inside].max()
        weights[inside] = stratum.weight * relative / relative.mean()
        areas[inside] = stratum.hectares or stratum.pixels
    return Design(len(ids), ids, weights, areas)
