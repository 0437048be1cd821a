"""Accuracy and area from a confusion matrix: raw, or weighted by a stratified sample's design.

The weighted estimators are those of Olofsson et al. (2014), in the general form that also holds
when the strata are not the map's classes: every figure is a ratio of two stratified totals.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesmap.accuracy.pairing import Pairing
from bayesmap.accuracy.strata import Strata
from bayesmap.labels.class_column import UNLABELLED
from bayesmap.types import Floats, Integers

Z_95 = 1.96
OFF_THE_MAP = -1
_SAME_AREA = 0.99
"""Strata that total this share of the map's area are taken to cover all of it."""


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Accuracies from a confusion matrix whose rows are the map. NaN stands for 0 / 0."""

    overall: float
    kappa: float
    users: Floats
    producers: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats | Integers) -> Accuracy:
        shares = matrix / matrix.sum()
        mapped, true, right = shares.sum(1), shares.sum(0), shares.diagonal()
        overall, chance = matrix.trace() / matrix.sum(), mapped @ true
        with np.errstate(divide="ignore", invalid="ignore"):
            kappa = (overall - chance) / (1 - chance) if chance < 1 - 1e-15 else np.nan
            return cls(float(overall), float(kappa), right / mapped, right / true)


@dataclass(frozen=True, eq=False)
class Margins:
    """Half-widths of 95% intervals."""

    overall: float
    users: Floats
    producers: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """A stratified sample, in which each entry stands for `counts` identical observations.

    Strata and classes are numbered from 0.
    """

    strata: Integers
    mapped: Integers
    """OFF_THE_MAP where the map has no value, which tells how much of a stratum it covers."""
    true: Integers
    counts: Integers
    weights: Floats
    """The sampling weight of one observation, relative to the others in its stratum."""
    sizes: Floats
    """Each stratum's area, in any unit. Those with no observation are left out."""
    classes: int

    @classmethod
    def from_matrix(cls, counts: Integers, areas: Floats) -> StratifiedSample:
        """The usual design, whose strata are the map's classes with these areas."""
        mapped, true = np.nonzero(counts)
        even = np.ones(len(mapped))
        return cls(mapped, mapped, true, counts[mapped, true], even, areas, len(counts))

    @property
    def unsampled(self) -> NDArray[np.bool_]:
        """The strata that have area but no observation."""
        return (self._per_stratum(self.counts) == 0) & (self.sizes > 0)

    def proportions(self) -> Floats:
        """(classes, classes): the estimated share of the area in each cell of the matrix."""
        matrix = np.zeros((self.classes, self.classes))
        np.add.at(matrix, (self.mapped, self.true), self._totals_on_the_map())
        return matrix / matrix.sum()

    def area_on_the_map(self) -> float:
        return float(self._totals_on_the_map().sum())

    def margins(self) -> Margins:
        right, on_the_map = self.mapped == self.true, self.mapped != OFF_THE_MAP
        rows = [self.mapped == index for index in range(self.classes)]
        columns = [on_the_map & (self.true == index) for index in range(self.classes)]
        return Margins(
            self._margin(right, on_the_map),
            np.array([self._margin(right & row, row) for row in rows]),
            np.array([self._margin(right & column, column) for column in columns]),
            np.array([self._margin(column, on_the_map) for column in columns]),
        )

    def _per_stratum(self, values: Floats | Integers) -> Floats:
        return np.bincount(self.strata, values, len(self.sizes)).astype(float)

    def _areas(self) -> Floats:
        """The area that one observation of each entry stands for."""
        totals = self._per_stratum(self.counts * self.weights)
        return self.sizes[self.strata] * self.weights / totals[self.strata]

    def _totals_on_the_map(self) -> Floats:
        return self.counts * self._areas() * (self.mapped != OFF_THE_MAP)

    def _margin(self, part: NDArray[np.bool_], whole: NDArray[np.bool_]) -> float:
        """The 95% half-width of the ratio (area where `part` holds) / (area where `whole`
        holds).
        """
        if self.counts[whole].sum() < 2:
            return np.nan
        areas = self._areas()
        totals = self.counts * areas
        residuals = part - whole * (totals @ part / (totals @ whole))
        means = self._per_stratum(totals * residuals)[self.strata] / self.sizes[self.strata]
        n = self._per_stratum(self.counts)[self.strata]
        # One observation has no spread of its own. Its distance from the overall mean stands in,
        # which errs on the wide side.
        squares = np.where(n > 1, (residuals - means) ** 2 * n / np.maximum(n - 1, 1), residuals**2)
        return float(Z_95 * np.sqrt(totals * areas @ squares) / (totals @ whole))


def allocate(count: int, pixels: Integers, areas: Floats, floor: int) -> Integers:
    """Points per stratum: in proportion to area, but at least `floor` and at most its pixels."""
    count = min(count, int(pixels.sum()))
    floor = min(floor, count // len(pixels))
    low, high = 0.0, float((pixels / areas).max())
    for _ in range(100):
        middle = (low + high) / 2
        wanted = np.minimum(np.maximum(areas * middle, floor), pixels)
        low, high = (middle, high) if wanted.sum() < count else (low, middle)
    wanted = np.minimum(np.maximum(areas * high, floor), pixels)
    given = np.floor(wanted + 1e-9).astype(np.int64)
    given[np.argsort(given - wanted, kind="stable")[: count - given.sum()]] += 1
    return given


@dataclass(frozen=True)
class Weighting:
    """A stratified sample and the area that it represents, for area-weighted estimates."""

    sample: StratifiedSample
    area: float
    """The area of the map that the sample represents."""
    notes: tuple[str, ...]

    @classmethod
    def by_map_classes(cls, matrix: Integers, mapped: Floats, pairing: Pairing) -> Weighting:
        sample = StratifiedSample.from_matrix(matrix, mapped)
        return cls._without_unsampled_strata(
            sample, [pair.name for pair in pairing.pairs], mapped.sum()
        )

    @classmethod
    def by_design(
        cls,
        strata: Strata,
        codes: Integers,
        ids: Mapping[int, int],
        pairing: Pairing,
        map_area: float,
    ) -> Weighting:
        """Weights points by the strata they were drawn from, which may be another map's classes.

        `codes` are the points' labels, and `ids` has the map's value for each point that is on the
        map. An unlabelled point's area goes to the other points of its stratum.
        """
        used = np.flatnonzero(codes != UNLABELLED).tolist()
        sample = StratifiedSample(
            strata.members[used],
            np.array([pairing.rows[ids[row]] if row in ids else OFF_THE_MAP for row in used]),
            np.array([pairing.columns[code] for code in codes[used]]),
            np.ones(len(used), np.int64),
            strata.weights[used],
            strata.sizes,
            len(pairing.pairs),
        )
        if not strata.are_areas or sample.sizes.sum() > _SAME_AREA * map_area:
            return cls._without_unsampled_strata(sample, strata.names, map_area)
        covered = sample.sizes[sample.unsampled].sum() + sample.area_on_the_map()
        note = f"The points come from {covered / map_area:.1%} of the map, and describe only it."
        return cls._without_unsampled_strata(sample, strata.names, covered, note)

    @classmethod
    def _without_unsampled_strata(
        cls, sample: StratifiedSample, strata: Sequence[str], area: float, *notes: str
    ) -> Weighting:
        missed = sample.unsampled
        share = sample.sizes[missed].sum() / sample.sizes.sum()
        if names := ", ".join(name for name, out in zip(strata, missed, strict=True) if out):
            notes += (
                f"These strata have no reference, so the figures omit their {100 * share:.3g}% "
                f"of the map: {names}.",
            )
        return cls(sample, area * (1 - share), notes)
