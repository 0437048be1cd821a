"""The page of `inspect`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayesmap.report import inspection_tables as tables
from bayesmap.report import markup
from bayesmap.report.model_figures import RuleFor, colours_of, model_sections

if TYPE_CHECKING:
    from bayesmap.tasks.inspect import Inspection

_LIMITS = (
    "These figures assume that pixels follow the model exactly. A real scene has mixed pixels and "
    "cover that was never trained, so expect more error there, and measure it on reference data."
)


def inspection_page(result: Inspection, name: str, notes: Sequence[str], rule_for: RuleFor) -> str:
    spec, colours = result.spec, colours_of(result.spec)
    costs = spec.loss_matrix / (spec.loss_matrix.max() or 1)
    return markup.page(
        "Model report",
        name,
        tables.summary(result),
        markup.cards(tables.headlines(result)),
        markup.bullets(
            "Classes that will be confused" if result.confused else "Confusions",
            tables.mistakes(result),
        ),
        markup.table(tables.classes(result), colours),
        model_sections(spec, rule_for),
        markup.matrix(tables.confusion(result), colours, result.confusion),
        markup.matrix(tables.losses(result), colours, costs) if spec.decision.losses else None,
        markup.table(tables.pairs(result), colours) if result.pairs else None,
        markup.bullets("Notes", [_LIMITS, *notes]),
    )
