"""What training keeps of the labelled pixels: each class's moments, and a bounded sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.types import Floats, Integers

_CHUNK_VALUES = 1 << 18
NO_AREA = -1
"""The area of a point or a table's row, which no polygon ties to others."""
RASTER_AREA = -2
"""The area of a label raster's pixel, which the pixels that it touches will tell."""


@dataclass(frozen=True, eq=False)
class Moments:
    count: int
    mean: Floats
    scatter: Floats
    """The sum of the outer products of deviations from the mean."""

    @classmethod
    def from_points(cls, points: NDArray[np.number]) -> Moments:
        """Of one or more points (d, n), of any type."""
        step = max(1024, _CHUNK_VALUES // len(points))
        if points.shape[1] > step:
            starts = range(0, points.shape[1], step)
            return total([cls.from_points(points[:, start : start + step]) for start in starts])
        # Measured from the first point, a constant band has a scatter of exactly 0.
        first = points[:, :1].astype(np.float64)
        deviations: Floats = np.subtract(points, first, dtype=np.float64)
        shift = deviations.mean(axis=1, keepdims=True)
        deviations -= shift
        return cls(points.shape[1], (first + shift)[:, 0], deviations @ deviations.T)

    def __add__(self, other: Moments) -> Moments:
        """Those of both sets together (Chan, Golub and LeVeque's update)."""
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap) * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Moments(count, mean, self.scatter + other.scatter + between)

    @property
    def covariance(self) -> Floats:
        """The unbiased estimate; 0 for a single point."""
        return self.scatter / max(self.count - 1, 1)

    def scaled(self, scale: Floats, offset: Floats) -> Moments:
        return Moments(
            self.count, self.mean * scale + offset, self.scatter * np.outer(scale, scale)
        )

    def marginal(self, bands: Sequence[int]) -> Moments:
        return Moments(self.count, self.mean[list(bands)], self.scatter[np.ix_(bands, bands)])

    def projected(self, matrix: Floats, centre: Floats) -> Moments:
        return Moments(self.count, matrix @ (self.mean - centre), matrix @ self.scatter @ matrix.T)


def total(parts: Sequence[Moments]) -> Moments:
    return sum(parts[1:], parts[0])


def pooled_freedom(classes: Sequence[Moments]) -> int:
    return sum(each.count - 1 for each in classes)


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled points. The last axis of each array runs over them."""

    points: Floats
    codes: Integers
    areas: Integers
    """The polygon of each point, numbered within its scene, or NO_AREA or RASTER_AREA."""
    places: Integers
    """(3, n): scene, row and column. A table is a scene of one column."""

    @classmethod
    def from_rows(cls, points: Floats, codes: Integers, groups: Integers | None = None) -> Sample:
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
        keys = position_hashes(*self.places)
        return self[np.concatenate([lowest(keys, each, per_class) for each in by_code(self.codes)])]

    def thinned_to(self, total: int) -> Sample:
        """About so many points in all, taken from the largest classes. Each keeps at least ten."""
        sizes = np.bincount(self.codes)
        caps = np.arange(10, int(sizes.max()) + 10, 10)
        return self.thinned(
            int(caps[np.minimum(sizes, caps[:, None]).sum(1) <= total].max(initial=10))
        )


def take(values: np.ndarray, at: Integers) -> np.ndarray:
    """`values[..., at]` for positions that are known to be in range: three times faster."""
    return values.take(at, axis=-1, mode="wrap")


def sample_size(classes: int, bands: int) -> int:
    """Points to keep of each class. It never grows with the number of classes."""
    return max(min(max(30_000 // classes, 200), 5000, 2**22 // (classes * bands)), 10)


def position_hashes(scene: Any, rows: Integers, columns: Integers) -> NDArray[np.uint64]:
    """A distinct, well-mixed number for each place (the finaliser of SplitMix64)."""
    keys = ((scene << 52) + (rows << 26) + columns + 1).view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


def lowest(keys: NDArray[np.uint64], among: Integers, count: int) -> Integers:
    """Those of `among` with the lowest keys, lowest first."""
    if len(among) > count:
        among = among[np.argpartition(take(keys, among), count)[:count]]
    return among[np.argsort(keys[among])]


def by_code(codes: Integers) -> list[Integers]:
    """The positions of each distinct code, in the order of the codes."""
    # numpy sorts 16-bit integers by radix, several times faster.
    narrow = codes.astype(np.min_scalar_type(codes.max()))
    order = np.argsort(narrow, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(take(narrow, order)) != 0) + 1)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The sample's codes are positions in `classes`, and it holds some of each."""

    classes: tuple[Moments, ...]
    sample: Sample
    whole_spread: Floats | None = None
    """The spread of the evidence that this is a part of, in which no band is constant."""

    @classmethod
    def from_sample(cls, sample: Sample, whole_spread: Floats | None = None) -> TrainingSet:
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

    def thinned(self, per_class: int) -> TrainingSet:
        return replace(self, sample=self.sample.thinned(per_class))

    def thinned_to(self, total: int) -> TrainingSet:
        return replace(self, sample=self.sample.thinned_to(total))
