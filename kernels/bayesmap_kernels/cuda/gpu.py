"""`cpu.decide`, on a GPU: for host arrays, and for arrays that are already there."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from bayesmap_kernels.cuda.discriminants import ALL, LISTED, Shape, clear_list, kernel_for
from bayesmap_kernels.cuda.foreign import allocate_like, as_table, as_vector
from bayesmap_kernels.cuda.launching import (
    CHANNEL_BYTES,
    Channel,
    channel,
    empty,
    launch,
    map_chunks,
    to_device,
)
from bayesmap_kernels.discriminants.packing import Packing, Plan
from bayesmap_kernels.discriminants.tables import Layers
from bayesmap_kernels.pixels import flatten
from bayesmap_kernels.validity import Markers

_LISTED_AT_ONCE = CHANNEL_BYTES // 4 - 256


class Arrays(NamedTuple):
    """What the kernels read and write for some pixels. Optional ones are empty."""

    pixels: Any
    valid: Any
    markers: Markers
    priors: Any
    labels: Any
    layers: Layers


def decide(
    packing: Packing,
    pixels: np.ndarray,
    rows: np.ndarray | None = None,
    valid: np.ndarray | None = None,
    priors: np.ndarray | None = None,
    wanted: Collection[str] = (),
    exact: bool = False,
    markers: Markers | None = None,
) -> tuple[np.ndarray, Layers, int]:
    """Stream host pixels through the device. See `cpu.decide`."""
    pixels = flatten(pixels)
    count, dtype = pixels.shape[1], np.float64 if exact else np.float32
    plan = None if exact else packing.fast(pixels.dtype, not wanted and priors is None)
    labels = np.empty(count, packing.rule.codes.dtype)
    layers = Layers.allocate(wanted, packing.densities.classes, count, dtype)
    if markers is not None:  # only the used rows are sent
        markers = markers._replace(rows=np.arange(len(markers.rows)))
    resident = _resident_markers(markers, pixels.dtype)
    valid = np.empty(0, np.uint8) if valid is None else valid
    priors = np.empty((0, count), np.float32) if priors is None else priors

    def work(taken: Channel, some: slice) -> int:
        used = pixels[:, some] if rows is None else pixels[rows, some]
        sent_pixels, sent_valid, sent_priors = taken.send(used, valid[some], priors[:, some])
        redone = np.zeros(1, np.int32)
        outputs = (labels[some], *(layer[:, some] for layer in layers), redone)
        with taken.receiving(*outputs) as (found, *shown, counter):
            arrays = Arrays(sent_pixels, sent_valid, resident, sent_priors, found, Layers(*shown))
            unsure = taken.scratch(used.shape[1] + 1, np.int32)
            _launch_both(packing, plan, None, arrays, unsure, 0, used.shape[1], taken.stream)
            counter.copy_to_device(unsure[:1], stream=taken.stream)
        return int(redone[0]) if plan else used.shape[1]

    pixel_bytes = sum(len(each) * each.itemsize for each in (pixels, priors, *layers))
    return labels, layers, sum(map_chunks(work, count, pixel_bytes + labels.itemsize + 5))


def decide_resident(
    packing: Packing,
    pixels: Any,
    rows: np.ndarray | None = None,
    wanted: Collection[str] = (),
    exact: bool = False,
    markers: Markers | None = None,
) -> tuple[Any, dict[str, Any]]:
    """Labels and layers of the pixels' own kind and shape. Only constants cross the bus."""
    shape, dtype = tuple(pixels.shape[1:]), np.float64 if exact else np.float32
    labels = allocate_like(pixels, shape, packing.rule.codes.dtype)
    sizes = Layers.bands(wanted, packing.densities.classes)._asdict()
    shown = {name: allocate_like(pixels, (sizes[name], *shape), dtype) for name in wanted}
    if math.prod(shape):
        nothing = empty(2, np.dtype(dtype))
        layers = Layers(*(as_table(shown[name]) if name in shown else nothing for name in sizes))
        _fill(packing, as_table(pixels), as_vector(labels), layers, rows, exact, markers)
    return labels, shown


def _fill(
    packing: Packing,
    pixels: Any,
    labels: Any,
    layers: Layers,
    rows: np.ndarray | None,
    exact: bool,
    markers: Markers | None,
) -> None:
    plan = None if exact else packing.fast(pixels.dtype, not any(map(len, layers)))
    no_mask, no_priors = empty(1, np.dtype(np.uint8)), empty(2, np.dtype(np.float32))
    resident = _resident_markers(markers, pixels.dtype)
    arrays = Arrays(pixels, no_mask, resident, no_priors, labels, layers)
    order, count = None if rows is None else tuple(rows), pixels.shape[1]
    cuda.synchronize()  # PyTorch does not say which stream is still writing the pixels
    with channel() as taken:
        unsure = taken.scratch(_LISTED_AT_ONCE + 1, np.int32)
        for begin in range(0, count, _LISTED_AT_ONCE):
            end = min(begin + _LISTED_AT_ONCE, count)
            _launch_both(packing, plan, order, arrays, unsure, begin, end, taken.stream)
        taken.stream.synchronize()


def _launch_both(
    packing: Packing,
    plan: Plan | None,
    rows: tuple[int, ...] | None,
    arrays: Arrays,
    unsure: Any,
    begin: int,
    end: int,
    stream: Any,
) -> None:
    """float32, then float64 on what it listed. The host does not wait in between."""
    launch(clear_list, 1, stream, unsure)
    steps = [(plan, ALL), (packing.exact, LISTED)] if plan else [(packing.exact, ALL)]
    for step, taken in steps:
        shape, tables = _resident_plan(step, rows)
        threads = (end - begin) // (shape.width if taken == ALL else 64)
        launch(kernel_for(shape, taken), threads, stream, *arrays, *tables, unsure, begin, end)


@lru_cache(maxsize=8)
def _resident_plan(plan: Plan, rows: tuple[int, ...] | None) -> tuple[Shape, tuple[Any, ...]]:
    stage = plan.stage
    if rows is not None:
        stage = stage._replace(rows=np.array(rows, np.intp)[stage.rows])
    rule = cuda.to_device(plan.codes) if plan.choices is None else to_device(plan.choices)
    return Shape.from_plan(plan), (to_device(stage), to_device(plan.scores), rule)


def _resident_markers(markers: Markers | None, dtype: np.dtype) -> Markers:
    if markers is None:
        return Markers(*(empty(1, np.dtype(each)) for each in (np.intp, dtype, np.uint8)))
    return to_device(markers)
