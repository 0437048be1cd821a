"""`inspect`: what a model will get wrong, from the model alone."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bayesmap.arrays.display import Displayed
from bayesmap.options import ReportOptions, refuse_unknown
from bayesmap.tasks.models import as_model
from bayesmap.tasks.pages import Page, kernel_rule
from bayesmap.theory import tails
from bayesmap.theory.error_rates import Confusion, Estimate, expected_confusion, false_alarm_rate
from bayesmap.theory.gaussian import Floats
from bayesmap.theory.separability import Separation, separations
from bayesmap.theory.spec import ModelSpec

CONFUSED_FROM = 0.01
_SEED = 1946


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
            "confused": [asdict(mistake) for mistake in self.confused],
            "pairs": [vars(pair) | {"classes": list(pair.classes)} for pair in self.pairs],
            "notes": list(self.notes),
        }


def inspect(model: Any, *, config: Any = None, **keywords: Any) -> Inspection:
    """Predict the error, risk and confusion of a model or a model file.

    `config` is laid over the model first, as in `classify`. `html` names a report to write.
    """
    refuse_unknown(keywords, ReportOptions)
    page = Page.reserve(ReportOptions.from_keywords(keywords), model, config)
    loaded = as_model(model, config)
    spec = loaded.spec
    confusion = expected_confusion(spec, kernel_rule, _SEED)
    figures = _figures(spec, confusion)
    inspection = Inspection(
        spec=spec,
        samples=None if confusion.samples is None else int(confusion.samples.sum()),
        standard_errors={name: figure.error for name, figure in figures.items()},
        confusion=confusion.chances,
        confused=_mistakes(spec, confusion.chances),
        pairs=separations(spec),
        notes=(*loaded.notes, *_never_decided(spec, confusion.chances)),
        **{name: figure.value for name, figure in figures.items()},
    )
    if page:
        from bayesmap.report.inspection import inspection_page

        page.publish(
            inspection_page(
                inspection, page.name_of(model), page.notes(inspection.notes), kernel_rule
            )
        )
    return inspection


def _figures(spec: ModelSpec, confusion: Confusion) -> dict[str, Estimate]:
    outcome = np.arange(len(spec.outcomes))[:, None]
    truth = np.arange(len(spec.classes))
    losses = np.pad(spec.loss_matrix, ((0, len(spec.decision.rejects)), (0, 0)))
    worst = (losses * confusion.chances).sum(0).argmax()
    figures = {
        "expected_error": confusion.mean((outcome != truth) & (outcome < len(truth)), spec.priors),
        "expected_risk": confusion.mean(losses, spec.priors),
        "worst_risk": confusion.mean(losses, 1.0 * (truth == worst)),
        "rejected_share": confusion.mean(outcome >= len(spec.choices), spec.priors),
    }
    if spec.decision.rule == "neyman-pearson":
        target = tails.background(spec)[0]
        figures["false_alarm_rate"] = false_alarm_rate(spec, confusion, kernel_rule, _SEED)
        figures["miss_rate"] = confusion.mean(outcome != target, 1.0 * (truth == target))
    return figures


def _mistakes(spec: ModelSpec, chances: Floats) -> tuple[Mistake, ...]:
    names = [each.name for each in spec.classes]
    mistakes = [
        Mistake(names[truth], names[decided], float(chances[decided, truth]))
        for decided, truth in np.argwhere(chances[: len(names)] >= CONFUSED_FROM)
        if decided != truth
    ]
    return tuple(sorted(mistakes, key=lambda mistake: -mistake.rate))


def _never_decided(spec: ModelSpec, chances: Floats) -> list[str]:
    rows = zip(spec.choices, chances, strict=False)
    names = ", ".join(f"'{choice.name}'" for choice, row in rows if not row.any())
    return [f"On data that follow the model, the rule never chose {names}."] if names else []
