"""`inspect`: what a model will get wrong, from the model alone."""

from __future__ import annotations

from typing import Unpack

import numpy as np

from bayesmap.inspection.error_rates import (
    Confusion,
    Estimate,
    expected_confusion,
    false_alarm_rate,
    kernel_rule,
)
from bayesmap.inspection.result import Inspection, Mistake
from bayesmap.inspection.separability import separations
from bayesmap.keywords import InspectKeywords, takes_options
from bayesmap.model.file.config import ConfigSource
from bayesmap.model.load import as_model
from bayesmap.model.model import Model
from bayesmap.options import ReportOptions
from bayesmap.report.page import Page
from bayesmap.storage.inputs import protects_inputs
from bayesmap.storage.location import PathLike
from bayesmap.theory import tails
from bayesmap.theory.spec import ModelSpec
from bayesmap.types import Floats

CONFUSED_FROM = 0.01
_SEED = 1946


@takes_options(ReportOptions)
@protects_inputs
def inspect(
    model: Model | PathLike,
    *,
    config: ConfigSource | None = None,
    **keywords: Unpack[InspectKeywords],
) -> Inspection:
    """Predict the error, risk and confusion of a model or a model file.

    `config` is laid over the model first, as in `classify`.
    """
    page = Page.reserve(ReportOptions.from_keywords(keywords))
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
        from bayesmap.inspection.report import inspection_page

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
