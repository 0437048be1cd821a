"""Every rule, mixtures, rejection and layers. Shared by the CPU and the GPU.

In float64 this is the routine that defines the labels. In float32 it also says which lanes
rounding could have changed.
"""

from __future__ import annotations

import math
from typing import Any

from bayesmap_kernels.compiling import inlined
from bayesmap_kernels.discriminants.scoring import (
    HUGE,
    cost_interval,
    pixel_norm,
    rank,
    start_ranking,
)
from bayesmap_kernels.discriminants.tables import (
    AMBIGUOUS,
    BLUR,
    CONSTANT,
    FLOOR,
    LEAST_COST,
    LEAST_RISK,
    LINEAR,
    LOOSEST,
    OUTLIER,
    QUADRATIC,
    ROUNDING,
    RULE_SHARPNESS,
    SHARPNESS,
    SLACK,
    TARGET_FIRST,
    TERMS,
    Choices,
    Layers,
    Scores,
)
from bayesmap_kernels.lanes.elementary import exp, log
from bayesmap_kernels.lanes.operations import (
    bits,
    convert,
    fma,
    full,
    is_double,
    load,
    maximum,
    minimum,
    pick,
    sqrt,
    store,
    where,
    zeros_as,
)

BANKS = 7
"""Scratch banks that `decide_lanes` takes beside the features."""
_DISTANCE_TOLERANCE = 1e-3  # of 1 + the distance
_NEGLIGIBLE = 60  # e^-60 of the largest density, which the FLOOR level covers
_GROWTH = 1.3  # e^t - 1 <= 1.3 t up to t = 1/2
_LARGEST_FLOAT32 = 3.4e38


@inlined
def _weigh(
    costs: Any, errors: Any, first: int, last: int, sharpness: Any, levels: Any, out: Any
) -> tuple[Any, Any, Any, Any]:
    """Turn costs ± errors into shares ± doubts, relative to the largest share.

    Returns the least cost, the sums of the shares and of the doubts, and the largest error of any
    cost that matters. The doubts hold only where that error × sharpness is under 1/2.
    """
    shares, doubts = out
    least = costs[first]
    for k in range(first + 1, last):
        least = minimum(costs[k], least)
    total = doubt = worst = full(least, 0)
    for k in range(first, last):
        power, error = (least - costs[k]) * sharpness, errors[k] * sharpness
        worst = maximum(where(power + error > -_NEGLIGIBLE, errors[k], 0), worst)
        relative = minimum(fma(error, _GROWTH, pick(levels, SLACK)), pick(levels, LOOSEST))
        if not is_double(power):  # keeps products with the share clear of slow subnormals
            power = where(power > -_NEGLIGIBLE, power, -math.inf)
        shares[k] = exp(power)
        doubts[k] = fma(shares[k], relative, pick(levels, FLOOR))
        total, doubt = total + shares[k], doubt + doubts[k]
    return least, total, doubt, worst


@inlined
def _class_costs(
    scores: Scores, form: int, features: int, choices: Choices, x: Any, banks: Any, measures: bool
) -> tuple[Any, Any, Any, Any]:
    """Fill the banks with each class's cost and error.

    Returns the interval of the squared distance to the nearest component, the part of every cost
    that the linear form leaves out (both only with `measures`), and where nothing overflowed.
    """
    spare, costs, errors, _, _, shares, doubts = banks
    zero = full(x[0], 0)
    norm = pixel_norm(x, scores.norms, features, zero) if form == LINEAR else zero
    near_low = near_high = full(zero, math.inf)
    overflow = common = zero
    for k in range(len(choices.firsts) - 1):
        first = pick(choices.firsts, k)
        count = pick(choices.firsts, k + 1) - first
        for part in range(count):
            low, high, _finished = cost_interval(
                scores, form, features, first + part, x, spare, norm, zero, False
            )
            costs[k + part], errors[k + part] = (low + high) * 0.5, (high - low) * 0.5
            overflow = overflow + errors[k + part]
            if measures:
                constant = pick(scores.terms, (first + part) * TERMS + CONSTANT)
                near_low = minimum(low - constant, near_low)
                near_high = minimum(high - constant, near_high)
        if count > 1:
            least, total, doubt, worst = _weigh(
                costs, errors, k, k + count, 0.5, choices.levels, (shares, doubts)
            )
            costs[k] = fma(log(total), -2, least)
            errors[k] = where(worst < 1, 2 * doubt / (total - doubt), worst + 2 * doubt)
    if measures and form == LINEAR:
        low, high, _finished = cost_interval(
            scores, QUADRATIC, features, scores.components, x, spare, norm, zero, False
        )
        near_low, near_high, common = near_low + low, near_high + high, (low + high) * 0.5
    return near_low, near_high, common, overflow < HUGE


@inlined
def _add_priors(prior_costs: Any, priors: Any, start: int, levels: Any, banks: Any) -> Any:
    """Fill the banks of weighted costs.

    Returns where float32 could hold the pixel's priors, and where any of them is positive.
    """
    _, costs, errors, weighted, weighted_errors, _, _ = banks
    zero = full(costs[0], 0)
    held, possible = zero == 0, (zero == 0) & (len(priors) == 0)
    for k in range(len(prior_costs)):
        extra = full(zero, pick(prior_costs, k))
        if len(priors):
            prior = load(priors[k], start, zero)
            extra = where(prior > 0, log(convert(prior, zero)) * -2, math.inf)
            held = held & (prior < HUGE) & ((prior > 1 / HUGE) | (prior == 0))
            possible = possible | (prior > 0)
        size = where(extra < math.inf, abs(extra) + 1, 0)
        weighted[k] = costs[k] + extra
        weighted_errors[k] = fma(size, pick(levels, ROUNDING), errors[k])
    return held, possible


@inlined
def _expected(table: Any, choice: int, classes: int, values: Any) -> Any:
    total = full(values[0], 0)
    for k in range(classes):
        total = fma(pick(table, choice * classes + k), values[k], total)
    return total


@inlined
def _choose(choices: Choices, banks: Any, total: Any, doubt: Any) -> tuple[Any, Any]:
    """The position of the rule's choice, and where it is sure."""
    _, _, _, costs, errors, shares, doubts = banks
    classes, floor = len(choices.prior_costs), pick(choices.levels, FLOOR)
    zero = full(total, 0)
    ranking = start_ranking(zero, zero)
    if choices.rule == LEAST_RISK:
        for choice in range(len(choices.codes) - 3):
            if pick(choices.regrets, choice * classes) >= 0:  # a repeated row is marked with -1
                risk = _expected(choices.regrets, choice, classes, shares)
                error = _expected(choices.regrets, choice, classes, doubts) + floor
                ranking = rank(ranking, risk - error, risk + error, choice)
    else:
        for k in range(classes):
            if k != choices.target:
                ranking = rank(ranking, costs[k] - errors[k], costs[k] + errors[k], k)
    _, leader_high, rest, chosen = ranking
    sure = leader_high < rest
    if choices.rule == TARGET_FIRST:
        lead = fma(shares[choices.target], 2, 0 - total)
        chosen = where(lead > (doubt if choices.target else 0 - doubt), choices.target, chosen)
        sure = (lead > doubt) | (sure & (lead + doubt < 0))
    return chosen, sure


@inlined
def _confidence(classes: int, banks: Any, total: Any, doubt: Any) -> tuple[Any, Any]:
    """Turn the shares into posteriors; return the largest, and a bound on the error of each."""
    _, _, _, _, _, shares, doubts = banks
    inverse = 1 / total
    blur = full(total, 0)
    for k in range(classes):
        shares[k] = shares[k] * inverse
        blur = fma(doubts[k], 1 - shares[k], blur)
    return inverse, blur / maximum(total - doubt, 0)


@inlined
def _store_layers(
    choices: Choices, layers: Layers, start: int, valid: Any, banks: Any, found: Any
) -> None:
    _, costs, _, _, _, posteriors, _ = banks
    chosen, confidence, nearest, common = found
    classes = len(choices.prior_costs)
    if len(layers.confidence):
        store(layers.confidence[0], start, where(valid, confidence, math.nan))
    for k in range(len(layers.posteriors)):
        store(layers.posteriors[k], start, where(valid, posteriors[k], math.nan))
    if len(layers.distance):
        distance = minimum(sqrt(maximum(nearest, 0)), _LARGEST_FLOAT32)
        store(layers.distance[0], start, where(valid, distance, math.nan))
    if len(layers.risk):
        risk = full(chosen, 0)
        for choice in range(len(choices.codes) - 3):
            if bits(chosen == choice):
                expected = _expected(choices.losses, choice, classes, posteriors)
                risk = where(chosen == choice, expected, risk)
        store(layers.risk[0], start, where(valid, minimum(risk, _LARGEST_FLOAT32), math.nan))
    for k in range(len(layers.discriminants)):
        cost = costs[k] + common + pick(choices.prior_costs, k)
        discriminant = fma(cost, -0.5, pick(choices.baseline, 0))
        store(layers.discriminants[k], start, where(valid, discriminant, math.nan))


@inlined
def decide_lanes(
    scores: Scores,
    form: int,
    features: int,
    choices: Choices,
    x: Any,
    banks: Any,
    valid: Any,
    priors: Any,
    labels: Any,
    layers: Layers,
    start: int,
) -> int:
    """Store the labels and layers of the staged pixels; return the bits of the unsure lanes."""
    levels, codes, classes = choices.levels, choices.codes, len(choices.prior_costs)
    cut, floor, slack = pick(levels, OUTLIER), pick(levels, AMBIGUOUS), pick(levels, SLACK)
    shows_posteriors = len(layers.confidence) + len(layers.posteriors) + len(layers.risk) > 0
    needs_posteriors = shows_posteriors or floor > 0
    measures = cut > 0 or len(layers.distance) + len(layers.discriminants) > 0
    near_low, near_high, common, sound = _class_costs(
        scores, form, features, choices, x, banks, measures
    )

    # One turn serves the rule and the posteriors, unless the rule has weights of its own.
    total = doubt = chosen = full(common, 0)
    sure = sound
    for turn in range(2 if needs_posteriors and not choices.rule_has_priors else 1):
        prior_costs = choices.prior_costs if turn else choices.rule_costs
        sharpness = pick(levels, SHARPNESS if turn else RULE_SHARPNESS)
        held, possible = _add_priors(prior_costs, priors, start, levels, banks)
        sound, valid = sound & held, valid & possible
        if choices.rule != LEAST_COST or needs_posteriors:
            _, total, doubt, worst = _weigh(
                banks[3], banks[4], 0, classes, sharpness, levels, (banks[5], banks[6])
            )
            sound = sound & (worst * sharpness < 0.5)
        if turn == 0:
            chosen, sure = _choose(choices, banks, total, doubt)

    actions = len(codes) - 3
    code = zeros_as(total, codes)
    for choice in range(actions):
        code = where(chosen == choice, pick(codes, choice), code)
    confidence, nearest = total, (near_low + near_high) * 0.5
    if needs_posteriors:
        confidence, blur = _confidence(classes, banks, total, doubt)
        if shows_posteriors:
            sound = sound & (blur < pick(levels, BLUR))
        if floor > 0:
            is_class = chosen < classes
            code = where(is_class & (confidence < floor), pick(codes, actions + 1), code)
            sure = sure & (~is_class | (abs(confidence - floor) > blur + slack))
    if cut > 0:
        code = where(nearest > cut, pick(codes, actions), code)
        outside, inside = near_low - cut > cut * slack, cut - near_high > cut * slack
        sure = (outside & sure if len(layers.risk) else outside) | (inside & sure)
    if len(layers.distance):
        least = sqrt(maximum(near_low, 0))
        sound = sound & (sqrt(near_high) - least < (least + 1) * _DISTANCE_TOLERANCE)

    store(labels, start, where(valid, code, pick(codes, actions + 2)))
    _store_layers(choices, layers, start, valid, banks, (chosen, confidence, nearest, common))
    return bits(valid & ~(sure & sound))
