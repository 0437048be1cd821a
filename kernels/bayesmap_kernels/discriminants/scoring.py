"""From pixels to costs, and the minimum-error label. Shared by the CPU and the GPU."""

from __future__ import annotations

import math
from typing import Any

from bayesmap_kernels.compiling import inlined
from bayesmap_kernels.discriminants.tables import (
    DIAGONAL,
    DROP_SCALE,
    DROP_SHIFT,
    HIGH_SCALE,
    HIGH_SHIFT,
    LINEAR,
    LOW_SCALE,
    LOW_SHIFT,
    TERMS,
    Scores,
    Stage,
)
from bayesmap_kernels.lanes.operations import (
    bits,
    convert,
    fma,
    full,
    is_double,
    is_finite,
    last_lane,
    load,
    maximum,
    minimum,
    pick,
    sqrt,
    store,
    where,
    zeros_as,
)

HUGE = 1e30
"""No float32 cost above this is trusted, so one that overflowed may be ignored."""
_FARTHEST = 1e100  # deviations; a pixel beyond is drawn in along its ray, or its square overflows


@inlined
def given_valid(valid: Any, start: int, zero: Any) -> Any:
    """The caller's mask, which is empty if every pixel is valid."""
    return load(valid, start, zero) > 0 if len(valid) else zero == 0


@inlined
def stage_pixels(
    pixels: Any, start: int, stage: Stage, bands: int, features: int, x: Any, wide: Any, zero: Any
) -> Any:
    """Fill the bank x with features, using the bank `wide`; return which pixels are finite."""
    finite = zero == 0
    peak = zeros_as(zero, stage.centre)
    for band in range(bands):
        stored = load(pixels[pick(stage.rows, band)], start, zero)
        finite = finite & is_finite(stored)
        centred = convert(stored, peak) - pick(stage.centre, band)
        if is_double(peak):
            wide[band] = centred
            peak = maximum(abs(centred) * (pick(stage.gain, band) / _FARTHEST), peak)
        else:
            x[band] = convert(centred, zero)
    if is_double(peak):
        shrink = 1 / maximum(peak, 1)
        for band in range(bands):
            wide[band] = wide[band] * shrink * pick(stage.gain, band)
        at = 0
        for feature in range(features):
            value = wide[feature]
            if len(stage.matrix):
                value = full(peak, 0)
                for band in range(min(stage.lead + feature, bands)):
                    value = fma(pick(stage.matrix, at), wide[band], value)
                    at += 1
            x[feature] = convert(value, zero)
    return finite


@inlined
def whitened_norm(
    x: Any, features: int, weights: Any, at: int, offsets: Any, row: int, limit: Any, drops: bool
) -> tuple[Any, bool]:
    """|W x + offset|² for triangular W, and whether it was finished.

    The sum only grows, so with `drops` it is given up once every lane is past the limit.
    """
    total = full(limit, 0)
    odd = features & 1
    if odd:
        z = fma(pick(weights, at), x[0], _offset(offsets, row, total))
        total = z * z
        at += 1
    for pair in range(features >> 1):  # two rows share each load of x
        i = odd + 2 * pair
        upper, lower = _offset(offsets, row + i, total), _offset(offsets, row + i + 1, total)
        for j in range(i + 1):
            upper = fma(pick(weights, at + 2 * j), x[j], upper)
            lower = fma(pick(weights, at + 2 * j + 1), x[j], lower)
        at += 2 * i + 3
        lower = fma(pick(weights, at - 1), x[i + 1], lower)
        total = fma(lower, lower, fma(upper, upper, total))
        if drops and i + 2 < features and not bits(~(total > limit)):
            return total, False
    return total, True


@inlined
def _offset(offsets: Any, index: int, like: Any) -> Any:
    return full(like, 0) if is_double(like) else full(like, pick(offsets, index))


@inlined
def pixel_norm(x: Any, norms: Any, features: int, zero: Any) -> Any:
    """The size of a pixel, to which the linear form's rounding error is proportional."""
    total = zero
    for j in range(features):
        scaled = x[j] * pick(norms, j)
        total = fma(scaled, scaled, total)
    return sqrt(total)


@inlined
def cost_interval(
    scores: Scores,
    form: int,
    features: int,
    component: int,
    x: Any,
    spare: Any,
    norm: Any,
    best: Any,
    drops: bool,
) -> tuple[Any, Any, bool]:
    """Bounds on one component's cost, and False if `drops` and it is above `best` in all lanes."""
    weights, offsets, terms = scores.weights, scores.offsets, scores.terms
    at, row, term = pick(scores.starts, component), component * features, component * TERMS
    low_shift, high_shift = pick(terms, term + LOW_SHIFT), pick(terms, term + HIGH_SHIFT)
    low_scale, high_scale = pick(terms, term + LOW_SCALE), pick(terms, term + HIGH_SCALE)
    total = full(best, 0)
    if form == LINEAR:
        for j in range(features):
            total = fma(pick(weights, at + j), x[j], total)
        low = fma(norm, low_scale, total + low_shift)
        return low, fma(norm, high_scale, total + high_shift), True
    if is_double(best):  # subtracting first loses nothing, however far the class is from others
        for j in range(features):
            spare[j] = x[j] - pick(offsets, row + j)
        x = spare
    finished = True
    if form == DIAGONAL:
        for j in range(features):
            z = fma(pick(weights, at + j), x[j], _offset(offsets, row + j, total))
            total = fma(z, z, total)
    else:
        limit = fma(best, pick(terms, term + DROP_SCALE), pick(terms, term + DROP_SHIFT))
        total, finished = whitened_norm(x, features, weights, at, offsets, row, limit, drops)
    return fma(total, low_scale, low_shift), fma(total, high_scale, high_shift), finished


@inlined
def start_ranking(zero: Any, tag: Any) -> tuple[Any, Any, Any, Any]:
    """The leader's low and high ends, the lowest low end of the rest, and the leader's tag."""
    return full(zero, math.inf), full(zero, math.inf), full(zero, HUGE), tag


@inlined
def rank(ranking: Any, low: Any, high: Any, tag: Any) -> tuple[Any, Any, Any, Any]:
    """Enter an interval. It leads only where it is wholly lower, so ties go to the first."""
    leader_low, leader_high, rest, leader = ranking
    wins = high < leader_low
    return (
        where(wins, low, leader_low),
        where(wins, high, leader_high),
        minimum(where(wins, leader_low, low), rest),
        where(wins, tag, leader),
    )


@inlined
def label_lanes(
    scores: Scores,
    form: int,
    features: int,
    codes: Any,
    x: Any,
    valid: Any,
    first: int,
    drops: bool,
    labels: Any,
    start: int,
    zero: Any,
) -> tuple[int, int, bool]:
    """Store the code of the least costly component, trying `first` before the others.

    Returns the bits of the lanes that are unsure, the winner of the last lane, and whether any
    component was dropped early.
    """
    norm = pixel_norm(x, scores.norms, features, zero) if form == LINEAR else zero
    ranking = start_ranking(zero, zeros_as(zero, codes))
    favourite, dropped = first, False
    for turn in range(scores.components if bits(valid) else 0):
        component = first if turn == 0 else turn - (turn <= first)
        low, high, finished = cost_interval(
            scores, form, features, component, x, x, norm, ranking[1], drops
        )
        dropped |= not finished
        if finished:
            favourite = component if last_lane(high < ranking[0]) else favourite
            ranking = rank(ranking, low, high, pick(codes, component))
    _, leader_high, rest, code = ranking
    store(labels, start, where(valid, code, pick(codes, scores.components)))
    return bits(valid & ~(leader_high < rest)), favourite, dropped
