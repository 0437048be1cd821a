"""The result of `inspect`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesmap.inspection.separability import Separation
from bayesmap.report.display import Displayed, plain
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats


@dataclass(frozen=True)
class Mistake:
    """The share of one class's pixels that will be given to another."""

    truth: str
    decided: str
    rate: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Inspection(Displayed):
    """A model's performance on data that follow it exactly.

    Only a wrong class is an error. Actions are priced by their losses, and rejections are free.
    """

    spec: ModelSpec = field(repr=False)
    samples: int | None
    """The points drawn, or None where a formula gave the figures."""
    expected_error: float
    expected_risk: float
    worst_risk: float
    """The risk under the worst priors: the largest of the classes' own risks."""
    rejected_share: float
    false_alarm_rate: float | None = None
    miss_rate: float | None = None
    standard_errors: dict[str, float]
    confusion: Floats = field(repr=False)
    """(outcomes, classes): the chance of each outcome under each true class."""
    confused: tuple[Mistake, ...]
    pairs: tuple[Separation, ...] = field(repr=False)
    notes: tuple[str, ...]

    @property
    def held_out_error(self) -> float | None:
        """The share of labelled pixels that tuning got wrong when it held them out."""
        return self.spec.held_out_error

    @property
    def error_bound(self) -> float:
        """The union of the pairs' Bhattacharyya bounds, which holds for minimum error."""
        return min(1.0, float(sum(pair.error_bound for pair in self.pairs)))

    @property
    def chernoff_bound(self) -> float:
        return min(1.0, float(sum(pair.chernoff_bound for pair in self.pairs)))

    @property
    def shares(self) -> Floats:
        """The share of all pixels that gets each outcome."""
        return self.confusion @ self.spec.priors

    @property
    def class_risks(self) -> Floats:
        return (self.spec.loss_matrix * self.confusion[: len(self.spec.choices)]).sum(0)

    @property
    def class_errors(self) -> Floats:
        count = len(self.spec.classes)
        return (self.confusion[:count] * (1 - np.eye(count))).sum(0)

    def to_dict(self) -> dict[str, Any]:
        classes = zip(self.spec.classes, self.class_errors, self.class_risks, strict=True)
        outcomes = zip(self.spec.outcomes, self.shares.tolist(), strict=True)
        return {
            "rule": self.spec.decision.rule,
            "method": "formula" if self.samples is None else "sampling",
            "samples": self.samples,
            "expected_error": self.expected_error,
            "held_out_error": self.held_out_error,
            "expected_risk": self.expected_risk,
            "worst_risk": self.worst_risk,
            "rejected_share": self.rejected_share,
            "false_alarm_rate": self.false_alarm_rate,
            "miss_rate": self.miss_rate,
            "standard_errors": self.standard_errors,
            "error_bound": self.error_bound,
            "chernoff_bound": self.chernoff_bound,
            "classes": [
                {"id": c.id, "name": c.name, "prior": c.prior, "error": float(e), "risk": float(r)}
                for c, e, r in classes
            ],
            "outcomes": [{"id": o.id, "name": o.name, "share": share} for o, share in outcomes],
            "confusion": self.confusion.tolist(),
            "confused": plain(self.confused),
            "pairs": plain(self.pairs),
            "notes": list(self.notes),
        }
