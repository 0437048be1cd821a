"""The discriminant kernels' GPU shells. A thread takes a few pixels through the shared maths.

Sizes are fixed when compiling, so that loops unroll and the features stay in registers.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.cuda import jit  # by name: the simulator swaps `cuda` while another thread launches

from bayesmap_kernels.compiling import announce_compiling, inlined
from bayesmap_kernels.discriminants.deciding import decide_lanes
from bayesmap_kernels.discriminants.packing import Plan
from bayesmap_kernels.discriminants.scoring import given_valid, label_lanes, stage_pixels
from bayesmap_kernels.lanes.operations import bank, zeros, zeros_as
from bayesmap_kernels.validity import holds_data

ALL, LISTED = 0, 1
"""Whether a kernel takes every pixel from `begin` to `end`, or those listed as unsure."""


class Shape(NamedTuple):
    """What a kernel is compiled for, beside the types of its arguments."""

    form: int
    bands: int
    features: int
    class_rows: int
    """0 for the minimum-error kernel."""
    lane_type: type
    stage_type: type

    @classmethod
    def from_plan(cls, plan: Plan) -> Shape:
        stage, scores = plan.stage, plan.scores
        types = (scores.weights.dtype.type, stage.centre.dtype.type)
        return cls(scores.form, len(stage.rows), scores.features, plan.class_rows, *types)

    @property
    def width(self) -> int:
        """Pixels a thread. A multiprocessor does four multiply-adds in the time of one load."""
        if self.lane_type is np.float64:
            return 1
        return 2 if self.class_rows or self.stage_type is np.float64 else 4


@cache
def kernel_for(shape: Shape, pixels_taken: int = ALL) -> Any:
    """`unsure[0]` counts the pixels that the float32 kernel lists after it, from `begin`."""
    announce_compiling()
    form, bands, features, class_rows, lane_type, stage_type = shape
    width = shape.width
    feature_values, band_values = features * width, bands * width
    class_values = max(class_rows, 1) * width
    lists, listed = lane_type is np.float32, pixels_taken == LISTED

    def decide_pixels(  # type: ignore[no-untyped-def]
        pixels, mask, markers, priors, labels, layers, stage, scores, rule, unsure, begin, end
    ):
        zero = zeros(scores.weights, width)
        x = bank(cuda.local.array(feature_values, lane_type), zero)
        wide = bank(cuda.local.array(band_values, stage_type), zeros_as(zero, stage.centre))
        turns = unsure[0] if listed else (end - begin + width - 1) // width
        for turn in range(cuda.grid(1), turns, cuda.gridsize(1)):
            start = begin + (unsure[turn + 1] if listed else turn * width)
            valid = given_valid(mask, start, zero)
            if len(markers.rows):
                valid = valid & holds_data(pixels, markers, start, zero)
            valid = valid & stage_pixels(pixels, start, stage, bands, features, x, wide, zero)
            lanes = decide_staged(scores, rule, x, valid, priors, labels, layers, start, zero)
            if lists and lanes:
                for lane in range(min(width, end - start)):
                    if lanes >> lane & 1:
                        unsure[cuda.atomic.add(unsure, 0, 1) + 1] = start + lane - begin

    def label(scores, codes, x, valid, priors, labels, layers, start, zero):  # type: ignore[no-untyped-def]
        return label_lanes(scores, form, features, codes, x, valid, 0, False, labels, start, zero)[
            0
        ]

    def decide(scores, choices, x, valid, priors, labels, layers, start, zero):  # type: ignore[no-untyped-def]
        banks = (
            bank(cuda.local.array(feature_values, lane_type), zero),
            bank(cuda.local.array(class_values, lane_type), zero),
            bank(cuda.local.array(class_values, lane_type), zero),
            bank(cuda.local.array(class_values, lane_type), zero),
            bank(cuda.local.array(class_values, lane_type), zero),
            bank(cuda.local.array(class_values, lane_type), zero),
            bank(cuda.local.array(class_values, lane_type), zero),
        )
        return decide_lanes(
            scores, form, features, choices, x, banks, valid, priors, labels, layers, start
        )

    decide_staged = inlined(decide if class_rows else label)
    return jit(decide_pixels)


@jit
def clear_list(unsure: Any) -> None:
    if cuda.grid(1) == 0:
        unsure[0] = 0
