"""The packed constants that the kernels read, in float32 or float64.

A cost is -2 ln of a weighted density. Each comes as an interval: in float32 the interval is a bound
on the rounding error, and in float64 it is the width of a tie.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

# How a component's cost is computed.
QUADRATIC, DIAGONAL, LINEAR = range(3)

# Columns of `Scores.terms`. With q the squared distance, low = q * LOW_SCALE + LOW_SHIFT, and
# likewise high. In the linear form the scales multiply the pixel's norm instead, and q is added.
# A component cannot win once q > best * DROP_SCALE + DROP_SHIFT.
LOW_SCALE, LOW_SHIFT, HIGH_SCALE, HIGH_SHIFT, DROP_SCALE, DROP_SHIFT, CONSTANT, TERMS = range(8)

# How a choice is made.
LEAST_COST, LEAST_RISK, TARGET_FIRST = range(3)

# Entries of `Choices.levels`.
SHARPNESS, RULE_SHARPNESS, OUTLIER, AMBIGUOUS, BLUR, ROUNDING, SLACK, FLOOR, LOOSEST = range(9)


class Stage(NamedTuple):
    """From stored pixels to features: matrix @ ((pixels[rows] - centre) * gain).

    float32 arrays serve pixels that float32 holds exactly; they have no gain and no matrix.
    """

    rows: Any
    centre: Any
    gain: Any
    matrix: Any
    """Flat and empty for none. Row i has min(lead + i, len(rows)) entries."""
    lead: int


class Scores(NamedTuple):
    """The components. A linear form has one more at the end: the part that all of them share."""

    form: int
    features: int
    components: int
    weights: Any
    """Inverse Cholesky factors, as `whitened_norm` walks them; or one row of d a component."""
    starts: Any
    """Where each component's weights begin."""
    offsets: Any
    """d a component: in float32 added after the weights, in float64 the mean, subtracted first."""
    norms: Any
    """What the linear form multiplies features by, to measure a pixel."""
    terms: Any
    """(components, TERMS), flat."""


class Choices(NamedTuple):
    """The rule."""

    rule: int
    target: int
    rule_has_priors: bool
    """The rule weighs classes as the posteriors do."""
    baseline: Any
    """One number: a class's discriminant, plus half its cost with the prior."""
    firsts: Any
    """Class k has the components from firsts[k] up to firsts[k + 1]."""
    prior_costs: Any
    rule_costs: Any
    regrets: Any
    """(choices, classes), flat: the losses less each column's least, scaled to at most 1."""
    losses: Any
    levels: Any
    codes: Any
    """Of each choice, then of outlier, ambiguous and nodata."""


class Layers(NamedTuple):
    """Outputs beside the labels, each (bands, pixels), with no bands where it is not wanted."""

    confidence: Any
    posteriors: Any
    distance: Any
    risk: Any
    discriminants: Any

    @classmethod
    def bands(cls, wanted: Collection[str], classes: int) -> Layers:
        """How many bands each has."""
        sizes = zip(cls._fields, (1, classes, 1, 1, classes), strict=True)
        return cls(*(size * (name in wanted) for name, size in sizes))

    @classmethod
    def allocate(cls, wanted: Collection[str], classes: int, count: int, dtype: type) -> Layers:
        return cls(*(np.empty((size, count), dtype) for size in cls.bands(wanted, classes)))
