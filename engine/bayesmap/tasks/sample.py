"""`sample`: stratified random points on a map, for an unbiased assessment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.arrays.display import Displayed
from bayesmap.errors import InputError
from bayesmap.files.points import Design, check_format, write_points
from bayesmap.files.publishing import PathLike, Publication, check_destination
from bayesmap.options import RunOptions, SampleOptions, refuse_unknown
from bayesmap.tasks.class_maps import Census, ClassMap, open_class_map
from bayesmap.theory.accuracy import Integers, allocate
from bayesmap.theory.decision import Outcome
from bayesmap.tiling.mapping import map_windows

Order = tuple[Window, dict[int, Integers]]
"""A window, and for each id which of its pixels there to take, counted in reading order."""


@dataclass(frozen=True)
class Stratum:
    id: int
    name: str
    pixels: int
    hectares: float | None
    points: int
    weight: float
    """The pixels that each point stands for."""


@dataclass(frozen=True)
class SampleSummary(Displayed):
    output: str
    strata: tuple[Stratum, ...]
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        return sum(stratum.points for stratum in self.strata)

    def to_dict(self) -> dict[str, Any]:
        strata = [asdict(stratum) for stratum in self.strata]
        return {
            "output": self.output,
            "count": self.count,
            "strata": strata,
            "notes": list(self.notes),
        }


def sample(map: PathLike, output: PathLike, **keywords: Any) -> SampleSummary:
    """Draw `count` pixel centres, at random within each value of a map, and write them as points.

    Each has its `stratum` (the map's id), `weight`, the stratum's `share` of the area, and an empty
    `reference` for the true class. They are shuffled, so any first part is a valid sample too.
    """
    refuse_unknown(keywords, SampleOptions, RunOptions)
    options, run = SampleOptions.from_keywords(keywords), RunOptions.from_keywords(keywords)
    if options.count is None:
        raise InputError("Give the number of points with --count.", ("count",))
    check_format(output)
    random = np.random.default_rng(options.seed)
    with open_class_map(map) as classes:
        check_destination(output, options.overwrite, classes.scene.files)
        windows, total = classes.windows(), Census()
        parts: list[Census] = []
        work = partial(_count, classes)
        map_windows(
            work, windows, lambda _, part: parts.append(part), run, "Counting", ordered=True
        )
        for part in parts:
            total.add(part)
        if not total.pixels:
            raise classes.nothing_mapped()
        present = [each for each in classes.outcomes(total.pixels) if total.pixels[each.id]]
        strata = _strata(present, total, options, classes.ground is not None)
        found: list[Integers] = []
        orders, work = _orders(strata, windows, parts, random), partial(_locate, classes)
        map_windows(work, orders, lambda _, part: found.append(part), run, "Drawing", ordered=True)
        with Publication(options.overwrite, classes.scene.files) as publication:
            ids, rows, columns = random.permutation(np.concatenate(found, axis=1), axis=1)
            grid = classes.scene.grid
            xs, ys = grid.to_world(columns + 0.5, rows + 0.5)
            design = _design(ids, strata, total)
            write_points(publication.draft(output), xs, ys, grid.world_crs, design)
    drawn = len(ids)
    notes = [f"The map has only {drawn:,} valid pixels; all were taken."] * (drawn < options.count)
    return SampleSummary(os.fspath(output), strata, tuple(notes))


def _count(classes: ClassMap, window: Window) -> Census:
    return classes.census(window, classes.scene.read(window))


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
        Stratum(each.id, each.name, size, area / 10_000 if has_area else None, drawn, size / drawn)
        for each, size, area, drawn in rows
    )


def _orders(
    strata: Sequence[Stratum],
    windows: Sequence[Window],
    parts: Sequence[Census],
    random: np.random.Generator,
) -> list[Order]:
    wanted: dict[int, dict[int, Integers]] = {}
    for stratum in strata:
        ranks = np.sort(random.choice(stratum.pixels, stratum.points, replace=False))
        starts = np.cumsum([0, *(part.pixels[stratum.id] for part in parts)])
        cuts = ranks.searchsorted(starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            inside = ranks[cuts[index] : cuts[index + 1]] - starts[index]
            wanted.setdefault(index, {})[stratum.id] = inside
    return [(windows[index], wanted[index]) for index in sorted(wanted)]


def _locate(classes: ClassMap, order: Order) -> Integers:
    """(3, points): their ids, rows and columns."""
    window, wanted = order
    pixels, valid = classes.scene.read(window)
    found = []
    for value, ranks in wanted.items():
        inside = pixels[0] == value if valid is None else (pixels[0] == value) & valid
        rows, columns = np.divmod(np.flatnonzero(inside)[ranks], window.width)
        found.append([np.full(len(ranks), value), rows + window.row_off, columns + window.col_off])
    return np.concatenate(found, axis=1)


def _design(ids: Integers, strata: Sequence[Stratum], census: Census) -> Design:
    weights, total = {each.id: each.weight for each in strata}, census.areas.total()
    values = np.array([(weights[value], census.areas[value] / total) for value in ids.tolist()])
    return Design(ids, *values.T.copy())
