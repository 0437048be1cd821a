"""What training keeps of the labelled pixels: each class's moments, and a bounded sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.theory.gaussian import Floats
from bayesmap.theory.moments import Moments, total

Indices = NDArray[np.int64]
NO_AREA = -1
"""The area of a point or a table's row, which no polygon ties to others."""
RASTER_AREA = -2
"""The area of a label raster's pixel, which the pixels that it touches will tell."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled points. The last axis of each array runs over them."""

    points: Floats
    codes: Indices
    areas: Indices
    """The polygon of each point, numbered within its scene, or NO_AREA or RASTER_AREA."""
    places: Indices
    """(3, n): scene, row and column. A table is a scene of one column."""

    @classmethod
    def from_rows(cls, points: Floats, codes: Indices, groups: Indices | None = None) -> Sample:
        places = np.zeros((3, len(codes)), np.int64)
        places[1] = np.arange(len(codes))
        return cls(
            points, codes, np.full(len(codes), NO_AREA) if groups is None else groups, places
        )

    @classmethod
    def joined(cls, parts: Sequence[Sample]) -> Sample:
        columns = ([getattr(part, each.name) for part in parts] for each in fields(cls))
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: Any) -> Sample:
        at = np.arange(len(self))[chosen]
        return Sample(*(take(getattr(self, each.name), at) for each in fields(self)))

    def thinned(self, per_class: int) -> Sample:
        """At most so many points of each class. Thinning parts first gives the same points."""
        keys = lottery(*self.places)
        return self[np.concatenate([lowest(keys, each, per_class) for each in by_code(self.codes)])]


def take(values: np.ndarray, at: Indices) -> np.ndarray:
    """`values[..., at]` for positions that are known to be in range: three times faster."""
    return values.take(at, axis=-1, mode="wrap")


def sample_size(classes: int, bands: int) -> int:
    """Points to keep of each class. It never grows with the number of classes."""
    return max(min(max(30_000 // classes, 200), 5000, 2**22 // (classes * bands)), 10)


def lottery(scene: Any, rows: Indices, columns: Indices) -> NDArray[np.uint64]:
    """A distinct, well-mixed number for each place (the finaliser of SplitMix64)."""
    keys = ((scene << 52) + (rows << 26) + columns + 1).view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


def lowest(keys: NDArray[np.uint64], among: Indices, count: int) -> Indices:
    """Those of `among` with the lowest keys, lowest first."""
    if len(among) > count:
        among = among[np.argpartition(take(keys, among), count)[:count]]
    return among[np.argsort(keys[among])]


def by_code(codes: Indices) -> list[Indices]:
    """The positions of each distinct code, in the order of the codes."""
    # numpy sorts 16-bit integers by radix, several times faster.
    narrow = codes.astype(np.min_scalar_type(codes.max()))
    order = np.argsort(narrow, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(take(narrow, order)) != 0) + 1)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The sample's codes are positions in `classes`, and it holds some of each."""

    classes: tuple[Moments, ...]
    sample: Sample
    whole_spread: Floats | None = None
    """The spread of the evidence that this is a part of, in which no band is constant."""

    @classmethod
    def from_sample(cls, sample: Sample, whole_spread: Floats | None = None) -> Evidence:
        classes = (Moments.from_points(sample.points[:, each]) for each in by_code(sample.codes))
        return cls(tuple(classes), sample, whole_spread)

    @property
    def dimensions(self) -> int:
        return len(self.sample.points)

    @cached_property
    def counts(self) -> Floats:
        return np.array([each.count for each in self.classes], np.float64)

    @cached_property
    def overall(self) -> Moments:
        return total(self.classes)

    @cached_property
    def spread(self) -> Floats:
        """Each band's variance over all classes."""
        given = self.whole_spread
        return self.overall.covariance.diagonal() if given is None else given

    @cached_property
    def weights(self) -> Floats:
        """How many labelled pixels each point of the sample stands for."""
        return (self.counts / np.bincount(self.sample.codes))[self.sample.codes]

    def thinned(self, per_class: int) -> Evidence:
        return replace(self, sample=self.sample.thinned(per_class))
