"""The discriminant kernels on one CPU core: float32 first, then float64 where that was unsure."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from bayesmap_kernels.compiling import inlined, kernel, run_on_pixels
from bayesmap_kernels.discriminants.deciding import BANKS, decide_lanes
from bayesmap_kernels.discriminants.packing import Packing, Plan
from bayesmap_kernels.discriminants.scoring import given_valid, label_lanes, stage_pixels
from bayesmap_kernels.discriminants.tables import Choices, Layers, Scores, Stage
from bayesmap_kernels.lanes.operations import WIDTH, bank, bits, zeros, zeros_as
from bayesmap_kernels.pixels import as_lines
from bayesmap_kernels.validity import Markers

_DOUBLE_WIDTH = WIDTH // 2
_ROW_BYTES = WIDTH * 4
_EXACT_VALUES = 1 << 18  # converted to float64 at a time, so that memory stays flat
_PATIENCE = 16
_ALL_VALID = np.empty(0, np.uint8)


def decide(
    packing: Packing,
    pixels: np.ndarray,
    rows: np.ndarray | None = None,
    valid: np.ndarray | None = None,
    priors: np.ndarray | None = None,
    wanted: Collection[str] = (),
    exact: bool = False,
    markers: Markers | None = None,
) -> tuple[np.ndarray, Layers | None, int]:
    """Labels, the wanted layers, and the number of pixels done in float64.

    The n `pixels` are bands first, and `rows` are the bands to use. `valid` is (n,) uint8 and
    `priors` (classes, n) contiguous floats. With `exact`, the work and the layers are float64.
    """
    pixels = as_lines(pixels)
    if markers is not None:
        valid = markers.valid(pixels) if valid is None else markers.valid(pixels) & valid
    count = pixels.shape[1] * pixels.shape[2]
    labels = np.empty(count, packing.rule.codes.dtype)
    layer_dtype = np.float64 if exact else np.float32
    plan = None if exact else packing.fast(pixels.dtype, not wanted and priors is None)
    layers = None
    if plan is None or plan.choices is not None:
        layers = Layers.allocate(wanted, packing.densities.classes, count, layer_dtype)
    if plan is None:
        unsure = np.arange(count)
    else:
        unsure = _run(plan, pixels, rows, valid, priors, labels, layers)
    step = max(_EXACT_VALUES // len(pixels), WIDTH)
    for start in range(0, len(unsure), step):
        some = (
            slice(start, min(start + step, count)) if plan is None else unsure[start : start + step]
        )
        _redo(packing, pixels, rows, valid, priors, wanted, some, labels, layers)
    return labels, layers, len(unsure)


def _redo(
    packing: Packing,
    pixels: np.ndarray,
    rows: np.ndarray | None,
    valid: np.ndarray | None,
    priors: np.ndarray | None,
    wanted: Collection[str],
    some: np.ndarray | slice,
    labels: np.ndarray,
    layers: Layers | None,
) -> None:
    places = (0, some) if pixels.shape[1] == 1 else np.divmod(np.r_[some], pixels.shape[2])
    values = pixels[:, *places].astype(np.float64)[:, None]
    count, classes = values.shape[2], packing.densities.classes
    settled = np.empty(count, labels.dtype)
    fresh = Layers.allocate(wanted, classes, count, np.float64)
    valid = None if valid is None else valid[some]
    priors = None if priors is None else np.ascontiguousarray(priors[:, some], np.float64)
    _run(packing.exact, values, rows, valid, priors, settled, fresh)
    labels[some] = settled
    for name in wanted:
        getattr(layers, name)[:, some] = getattr(fresh, name)


def _run(
    plan: Plan,
    pixels: np.ndarray,
    rows: np.ndarray | None,
    valid: np.ndarray | None,
    priors: np.ndarray | None,
    labels: np.ndarray,
    layers: Layers | None,
) -> np.ndarray:
    """Fill the labels and layers, and return the positions of the unsure pixels."""
    stage, scores, choices = plan.stage, plan.scores, plan.choices
    if rows is not None:
        stage = Stage(rows[stage.rows], *stage[1:])
    dtype = scores.weights.dtype
    banks = 3 if choices is None else 3 + BANKS  # the features, and float64 bands at twice the size
    scratch = np.empty((banks * max(len(stage.rows), plan.class_rows) + 1, _ROW_BYTES), np.uint8)
    unsure = np.empty(len(labels), np.intp)
    variant = (stage.centre.dtype, labels.dtype)
    common = (
        pixels,
        _ALL_VALID if valid is None else valid,
        stage,
        scores,
        scratch,
        labels,
        unsure,
    )
    if choices is None:
        found = run_on_pixels(_label, variant, *common, plan.codes)
    else:
        priors = np.empty((0, 0), dtype) if priors is None else priors
        entry = _decide_single if dtype == np.float32 else _decide_double
        found = run_on_pixels(entry, (variant, priors.dtype), *common, choices, priors, layers)
    return unsure[:found]


@inlined
def _bank(scratch: Any, row: int, like: Any) -> Any:
    """A bank from this row on, moved up to the start of a cache line."""
    return bank(scratch[row][-np.intp(scratch.ctypes.data) & 63 :], like)


@inlined
def _advance(line: int, column: int, width: int, length: int) -> tuple[int, int, int]:
    """The next lanes' place, and how many of these were pixels. The rest get written over."""
    if column + width < length:
        return line, column + width, width
    return line + 1, 0, length - column


@inlined
def _note_unsure(lanes: int, start: int, count: int, unsure: Any, found: int) -> int:
    if lanes:
        for lane in range(count):
            if lanes >> lane & 1:
                unsure[found] = start + lane
                found += 1
    return found


@kernel
def _label(
    pixels: Any,
    mask: Any,
    stage: Stage,
    scores: Scores,
    scratch: Any,
    labels: Any,
    unsure: Any,
    codes: Any,
) -> int:
    zero = zeros(scores.weights, WIDTH)
    bands, form, features = len(stage.rows), scores.form, scores.features
    x, wide = _bank(scratch, 0, zero), _bank(scratch, bands, zeros_as(zero, stage.centre))
    found = favourite = idle = 0
    line = column = start = 0
    while start < len(labels):
        valid = given_valid(mask, start, zero)
        if bits(valid):
            valid = valid & stage_pixels(
                pixels[:, line], column, stage, bands, features, x, wide, zero
            )
        # Neighbours mostly share a class, and with the winner known the others drop out early.
        # Where none has for a while, the tests for it are made only now and then.
        drops = idle < _PATIENCE or idle % _PATIENCE == 0
        lanes, favourite, dropped = label_lanes(
            scores, form, features, codes, x, valid, favourite, drops, labels, start, zero
        )
        idle = 0 if dropped else idle + 1
        line, column, count = _advance(line, column, WIDTH, pixels.shape[2])
        found = _note_unsure(lanes, start, count, unsure, found)
        start += count
    return found


def _decider(width: int) -> Any:
    def decide_all(
        pixels: Any,
        mask: Any,
        stage: Stage,
        scores: Scores,
        scratch: Any,
        labels: Any,
        unsure: Any,
        choices: Choices,
        priors: Any,
        layers: Layers,
    ) -> int:
        zero = zeros(scores.weights, width)
        bands, form, features = len(stage.rows), scores.form, scores.features
        rows = len(scratch) // (3 + BANKS)
        x, wide = _bank(scratch, 0, zero), _bank(scratch, rows, zeros_as(zero, stage.centre))
        banks = (
            _bank(scratch, 3 * rows, zero),
            _bank(scratch, 4 * rows, zero),
            _bank(scratch, 5 * rows, zero),
            _bank(scratch, 6 * rows, zero),
            _bank(scratch, 7 * rows, zero),
            _bank(scratch, 8 * rows, zero),
            _bank(scratch, 9 * rows, zero),
        )
        found = line = column = start = 0
        while start < len(labels):
            valid = given_valid(mask, start, zero)
            valid = valid & stage_pixels(
                pixels[:, line], column, stage, bands, features, x, wide, zero
            )
            lanes = decide_lanes(
                scores, form, features, choices, x, banks, valid, priors, labels, layers, start
            )
            line, column, count = _advance(line, column, width, pixels.shape[2])
            found = _note_unsure(lanes, start, count, unsure, found)
            start += count
        return found

    return kernel(decide_all)


_decide_single, _decide_double = _decider(WIDTH), _decider(_DOUBLE_WIDTH)
