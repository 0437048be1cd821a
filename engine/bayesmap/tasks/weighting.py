"""The sample design behind area-weighted figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmap.files.labels import UNLABELLED
from bayesmap.files.points import Design
from bayesmap.tasks.pairing import Pairing
from bayesmap.theory.accuracy import OFF_THE_MAP, Integers, StratifiedSample
from bayesmap.theory.gaussian import Floats

_SAME_AREA = 0.99
"""Two grids of the same ground agree on its area this well."""


@dataclass(frozen=True)
class Weighting:
    sample: StratifiedSample
    area: float
    """How much of the map the sample speaks for."""
    notes: tuple[str, ...]

    @classmethod
    def by_map_classes(cls, matrix: Integers, mapped: Floats, pairing: Pairing) -> Weighting:
        sample = StratifiedSample.from_matrix(matrix, mapped)
        return cls._of(sample, [pair.name for pair in pairing.pairs], mapped.sum())

    @classmethod
    def by_design(
        cls,
        design: Design,
        codes: Integers,
        ids: Mapping[int, int],
        pairing: Pairing,
        map_area: float,
    ) -> Weighting:
        """The points in the strata that they were drawn from, which may be another map's classes.

        `codes` are their labels, and `ids` has the map's value for each that is on it. An
        unlabelled point leaves its area to the others in its stratum.
        """
        values, firsts, strata = np.unique(design.strata, return_index=True, return_inverse=True)
        used = np.flatnonzero(codes != UNLABELLED).tolist()
        sizes = (
            np.bincount(strata, design.weights) if design.areas is None else design.areas[firsts]
        )
        sample = StratifiedSample(
            strata[used],
            np.array([pairing.rows[ids[row]] if row in ids else OFF_THE_MAP for row in used]),
            np.array([pairing.columns[code] for code in codes[used]]),
            np.ones(len(used), np.int64),
            design.weights[used],
            sizes.astype(np.float64),
            len(pairing.pairs),
        )
        names = [f"{value:.0f}" if isinstance(value, float) else str(value) for value in values]
        if design.areas is None or sample.sizes.sum() > _SAME_AREA * map_area:
            return cls._of(sample, names, map_area)
        covered = sample.sizes[sample.unsampled].sum() + sample.area_on_the_map()
        note = f"The points come from {covered / map_area:.1%} of the map, and describe only it."
        return cls._of(sample, names, covered, note)

    @classmethod
    def _of(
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
