"""The pixels that polygons cover: those whose centre is inside, by GDAL's rule on the boundary.

Scan lines are crossed with all edges at once. rasterio's `rasterize` converts each shape in Python,
and leaves one value in a pixel, which hides overlaps.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from bayesmap.types import Integers


def single_parts(geometries: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Each polygon, line and point with finite coordinates, and the geometry that it came from."""
    parts, owners = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, within = shapely.get_parts(parts, return_index=True)
        owners = owners[within]
    usable = np.isfinite(shapely.bounds(parts)).all(axis=1)
    return parts[usable], owners[usable]


def polygon_runs(polygons: NDArray[Any], window: Window) -> tuple[Integers, Integers, Integers]:
    """Runs of covered pixels: the start in the flattened window, the length, and the polygon."""
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    edge = np.flatnonzero(ring[:-1] == ring[1:])
    # Ordered by row, an edge that two polygons share gives both the same crossings.
    rises = points[edge, 1] > points[edge + 1, 1]
    top, bottom = points[edge + rises], points[edge + ~rises]
    first, stop = (
        np.clip(np.ceil(end[:, 1] - 0.5), window.row_off, window.row_off + window.height)
        for end in (top, bottom)
    )
    rows, crossing = spread(first.astype(np.int64), (stop - first).astype(np.int64))
    (x0, y0), (x1, y1) = top[crossing].T, bottom[crossing].T
    x = np.floor((rows + 0.5 - y0) * (x1 - x0) / (y1 - y0) + x0 + 0.5)
    columns = np.clip(x - window.col_off, 0, window.width).astype(np.int64)
    rows -= int(window.row_off)
    owner = polygon_of_ring[ring[edge[crossing]]]
    order = np.argsort((owner * int(window.height) + rows) * int(window.width + 1) + columns)
    enter, leave = order[::2], order[1::2]
    starts = rows[enter] * int(window.width) + columns[enter]
    return starts, columns[leave] - columns[enter], owner[enter]


def spread(starts: Integers, lengths: Integers) -> tuple[Integers, Integers]:
    """Every value of every run, and the run that it is in."""
    run = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(run)) + (starts - (np.cumsum(lengths) - lengths))[run], run


def resolve_overlaps(
    starts: Integers, lengths: Integers, codes: Integers
) -> tuple[Integers, Integers, int]:
    """Each pixel whose runs agree on the code, one of those runs, and the count of other pixels.

    It works on the stretches between the runs' ends, so deep overlaps cost nothing more.
    """
    count = len(starts)
    cuts, at = np.unique(np.concatenate([starts, starts + lengths]), return_inverse=True)
    depth, total, squares = sums = np.zeros((3, len(cuts)), np.int64)
    for power, running in enumerate(sums):
        np.add.at(running, at, np.concatenate([codes**power, -(codes**power)]))
        running.cumsum(out=running)
    # Of the runs begun so far, the one that ends last covers a stretch if any does.
    latest = np.zeros(len(cuts), np.int64)
    np.maximum.at(latest, at[:count], at[count:] * count + np.arange(count))
    run = np.maximum.accumulate(latest) % max(count, 1)
    agreed = (total == depth * codes[run]) & (squares == depth * codes[run] ** 2)
    sizes = np.diff(cuts, append=cuts[-1:]) * (depth > 0)
    pixels, stretch = spread(cuts, sizes * agreed)
    return pixels, run[stretch], int(sizes[~agreed].sum())


def polygon_mask(geometries: NDArray[Any], window: Window) -> NDArray[np.bool_]:
    """Where any polygon covers the window. The geometries are in the grid's columns and rows."""
    starts, lengths, _ = polygon_runs(single_parts(geometries)[0], window)
    depth = np.zeros(int(window.height * window.width) + 1, np.int32)
    np.add.at(depth, starts, 1)
    np.add.at(depth, starts + lengths, -1)
    return (np.cumsum(depth[:-1], dtype=np.int32) > 0).reshape(int(window.height), -1)
