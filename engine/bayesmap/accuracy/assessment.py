"""The result of `assess`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bayesmap.accuracy.estimators import Accuracy, Weighting
from bayesmap.accuracy.pairing import Pair
from bayesmap.report.display import Displayed, plain
from bayesmap.types import Floats, Integers

Figures = tuple[float | None, ...]
"""One value for each class; None where it is undefined."""
_NOTED_SHARE = 0.1
"""Below this, rows of few bands may be equal by chance."""


@dataclass(frozen=True)
class Intervals:
    """Half-widths of 95% confidence intervals."""

    overall_accuracy: float | None
    users_accuracy: Figures
    producers_accuracy: Figures
    area_shares: Figures
    areas: Figures


@dataclass(frozen=True, eq=False)
class Assessment(Displayed):
    """A confusion matrix, with the map in rows and the reference in columns, and its figures.

    Actions and rejections have rows too, and always count as errors.
    """

    pairing: tuple[Pair, ...] = field(repr=False)
    matrix: Integers
    """Counts of pixels or points, whatever the estimator."""
    overall_accuracy: float
    kappa: float | None
    users_accuracy: Figures
    producers_accuracy: Figures
    proportions: Floats = field(repr=False)
    """The matrix as shares of the area where weighted, and of the counts otherwise."""
    notes: tuple[str, ...]
    areas: Figures | None = None
    """Hectares of each class on the ground, corrected for the map's errors."""
    intervals: Intervals | None = None
    mapped_shares: Figures | None = None
    mapped_areas: Figures | None = None
    training_share: float | None = None
    """Roughly how much of the reference was trained on. None if the training data are unknown."""

    @classmethod
    def of(cls, pairs: Sequence[Pair], matrix: Integers, notes: Iterable[str]) -> Assessment:
        """An unweighted assessment, from raw counts."""
        return cls(tuple(pairs), matrix, notes=tuple(notes), **_accuracies(matrix, pairs))

    def with_training_share(self, share: float | None) -> Assessment:
        """With a first note, if enough of the reference was trained on to flatter the figures."""
        if share is None or share < _NOTED_SHARE:
            return replace(self, training_share=share)
        part = "The reference" if share > 0.9 else f"About {round(share, 1):.0%} of the reference"
        note = (
            f"{part} is the training data, so these figures are too good. Assess on labels that "
            "the model has not seen."
        )
        return replace(self, training_share=share, notes=(note, *self.notes))

    def with_areas(
        self, mapped: Floats, weighting: Weighting | None, in_hectares: bool
    ) -> Assessment:
        """Adds each class's mapped area and, given a weighting, the area-weighted estimates."""
        unit = 1.0 if in_hectares else math.nan
        shares, areas = _figures(mapped / mapped.sum()), _figures(mapped * unit)
        result = replace(self, mapped_shares=shares, mapped_areas=areas)
        if weighting is None:
            return result
        cells, margins = weighting.sample.proportions(), weighting.sample.margins()
        intervals = Intervals(
            _finite_or_none(margins.overall),
            _figures(margins.users, self.pairing),
            _figures(margins.producers),
            _figures(margins.shares),
            _figures(margins.shares * weighting.area * unit),
        )
        return replace(
            result,
            notes=(*self.notes, *weighting.notes),
            areas=_figures(cells.sum(0) * weighting.area * unit),
            intervals=intervals,
            **_accuracies(cells, self.pairing),
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of both axes of the matrix."""
        return tuple(pair.name for pair in self.pairing)

    @property
    def estimator(self) -> str:
        return "area-weighted" if self.intervals else "raw-counts"

    @property
    def samples(self) -> int:
        return int(self.matrix.sum())

    @property
    def undecided_share(self) -> float:
        """The share that got an action or a rejection."""
        return float(self.proportions[[not pair.is_class for pair in self.pairing]].sum())

    @property
    def decided_accuracy(self) -> float | None:
        """The overall accuracy where the map gives a class."""
        decided = self.proportions[[pair.is_class for pair in self.pairing]].sum()
        return float(self.proportions.trace() / decided) if decided else None

    def to_dict(self) -> dict[str, Any]:
        result = {
            "classes": self.classes,
            "matrix": self.matrix.tolist(),
            "axes": {"rows": "map", "columns": "reference"},
            "estimator": self.estimator,
            "samples": self.samples,
            "overall_accuracy": self.overall_accuracy,
            "kappa": self.kappa,
            "users_accuracy": self.users_accuracy,
            "producers_accuracy": self.producers_accuracy,
            "undecided_share": self.undecided_share,
            "decided_accuracy": self.decided_accuracy,
            "training_share": self.training_share,
            "pairing": [_pair_to_dict(pair) for pair in self.pairing],
        }
        if self.intervals:
            result |= {
                "areas": self.areas,
                "area_shares": self.proportions.sum(0).tolist(),
                "mapped_areas": self.mapped_areas,
                "proportions": self.proportions.tolist(),
                "intervals": self.intervals,
            }
        return plain(result | {"notes": self.notes})


def _pair_to_dict(pair: Pair) -> dict[str, Any]:
    sides = {"map": pair.mapped, "reference": pair.reference}
    named = {key: side and {"id": side.id, "name": side.name} for key, side in sides.items()}
    return named | {"by": pair.by}


def _finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _figures(values: Floats, pairs: Sequence[Pair] = ()) -> Figures:
    """The values, with None for NaN and, given `pairs`, for actions and rejections."""
    return tuple(
        None if pairs and not pairs[at].is_class else _finite_or_none(value)
        for at, value in enumerate(values)
    )


def _accuracies(cells: Floats | Integers, pairs: Sequence[Pair]) -> dict[str, Any]:
    accuracy = Accuracy.from_matrix(cells)
    return {
        "overall_accuracy": accuracy.overall,
        "kappa": _finite_or_none(accuracy.kappa),
        "users_accuracy": _figures(accuracy.users, pairs),
        "producers_accuracy": _figures(accuracy.producers),
        "proportions": cells / cells.sum(),
    }
