"""The tables and the HTML page of `inspect`."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayesmap.inspection.plots import RuleFor, colours_of, model_sections
from bayesmap.names import plural
from bayesmap.report import html
from bayesmap.report.tables import Headline, TextTable, class_phrase, number, percent, small_percent

if TYPE_CHECKING:
    from bayesmap.inspection.result import Inspection

_MAX_PAIRS = 30
_MAX_MISTAKES = 12
_RULES = {
    "min-error": "minimum error",
    "min-risk": "minimum risk",
    "neyman-pearson": "Neyman-Pearson",
    "minimax": "minimax",
}
_CAVEAT = (
    "The expected figures assume that pixels follow the model exactly. A real scene has mixed "
    "pixels and cover that was never trained, so expect more error there, and measure it on "
    "reference data."
)


def summary(result: Inspection) -> str:
    spec = result.spec
    counts = [plural(len(spec.classes), "class", "classes"), plural(len(spec.inputs.used), "band")]
    if spec.projection:
        counts.append(plural(spec.dimensions, "feature"))
    sizes = ", ".join(counts)
    method = "by formula"
    if result.samples:
        method = f"from {result.samples:,} simulated pixels"
    return f"{sizes}; {_RULES[spec.decision.rule]} rule. Figures are {method}."


def headlines(result: Inspection) -> list[Headline]:
    decision = result.spec.decision

    def figure(label: str, name: str, remark: str, is_share: bool = True) -> Headline:
        value, error = getattr(result, name), result.standard_errors[name]
        if error:
            shown = small_percent(error) if is_share else number(error, ".2g")
            remark += f" (standard error {shown})"
        return Headline(label, small_percent(value) if is_share else number(value, ".4g"), remark)

    lines = [figure("Expected error", "expected_error", "of pixels, if the model is true")]
    if result.held_out_error is not None:
        remark = "of labelled pixels, held out in training: the better guide"
        lines.append(Headline("Held-out error", small_percent(result.held_out_error), remark))
    if decision.losses:
        lines.append(figure("Expected risk", "expected_risk", "mean loss per pixel", False))
    if decision.rule == "neyman-pearson":
        taken = f"of the background is taken for {class_phrase(str(decision.target))}"
        lines.append(figure("False alarms", "false_alarm_rate", taken))
        lines.append(
            figure("Misses", "miss_rate", f"of {class_phrase(str(decision.target))} is not found")
        )
    elif decision.losses:
        lines.append(figure("Worst risk", "worst_risk", "under the worst priors", False))
    else:
        lines.append(figure("Worst error", "worst_risk", "in the hardest class"))
    if decision.rejects:
        lines.append(figure("Rejected", "rejected_share", "of pixels get no class"))
    if decision.rule == "min-error":
        remark = f"by Chernoff; {small_percent(result.error_bound)} by Bhattacharyya"
        lines.append(Headline("Upper bound", small_percent(result.chernoff_bound), remark))
    return lines


def mistakes(result: Inspection) -> list[str]:
    """Sentences that name the classes that will be confused."""
    shown = result.confused[:_MAX_MISTAKES]
    lines = [
        f"{percent(m.rate)} of {class_phrase(m.truth)} will be taken for {class_phrase(m.decided)}."
        for m in shown
    ]
    if more := len(result.confused) - len(shown):
        lines.append(f"{more:,} lesser confusions also reach 1%.")
    return lines or ["No class will be taken for another in as much as 1% of its pixels."]


def classes(result: Inspection) -> TextTable:
    spec = result.spec
    risk_form = ",.4f" if spec.loss_matrix.max() >= 0.1 else ".3g"
    columns = {
        "Class": [outcome.name for outcome in spec.outcomes],
        "Id": [str(outcome.id) for outcome in spec.outcomes],
        "Training pixels": [number(each.samples, ",") for each in spec.classes],
        "Prior": [percent(prior) for prior in spec.priors],
        "Share of map": [percent(share) for share in result.shares],
        "Error": [percent(error, digits=2) for error in result.class_errors],
        "Risk": [number(risk, risk_form) for risk in result.class_risks],
    }
    if not any(each.samples for each in spec.classes):
        del columns["Training pixels"]
    if not spec.decision.losses:
        del columns["Risk"]
    padded = (cells + [""] * (len(spec.outcomes) - len(cells)) for cells in columns.values())
    caption = "A class's error is the share of its own pixels that get another class."
    return TextTable("Classes", list(columns), list(zip(*padded, strict=True)), caption)


def confusion(result: Inspection) -> TextTable:
    rows = zip(result.spec.outcomes, result.confusion, strict=True)
    return TextTable(
        "Expected confusion",
        ["Decided \\ True", *(each.name for each in result.spec.classes)],
        [[outcome.name, *(f"{100 * chance:.1f}" for chance in row)] for outcome, row in rows],
        "Per cent of each true class (columns) that gets each decision (rows).",
    )


def losses(result: Inspection) -> TextTable:
    rows = zip(result.spec.choices, result.spec.loss_matrix, strict=True)
    return TextTable(
        "Losses",
        ["Decided \\ True", *(each.name for each in result.spec.classes)],
        [[choice.name, *map(number, row)] for choice, row in rows],
        "The cost of each decision (rows) under each true class (columns).",
    )


def pairs(result: Inspection) -> TextTable:
    closest = heapq.nsmallest(_MAX_PAIRS, result.pairs, key=lambda pair: pair.bhattacharyya)
    rows = [
        [
            *pair.classes,
            pair.surface,
            number(pair.bhattacharyya, ",.2f"),
            number(pair.jeffries_matusita, ".3f"),
            number(pair.transformed_divergence, ".3f"),
            *(percent(b, digits=2) for b in (pair.error_bound, pair.chernoff_bound)),
        ]
        for pair in closest
    ]
    which = "Closest pairs first."
    if len(closest) < len(result.pairs):
        which = f"The {len(closest)} closest of {len(result.pairs):,} pairs."
    return TextTable(
        "Separability",
        ["Class", "Against", "Surface", "B", "JM", "TD", "B bound", "Chernoff bound"],
        rows,
        f"{which} B is the Bhattacharyya distance. Jeffries-Matusita distance (JM) and transformed "
        "divergence (TD) run from 0 to 2; above 1.9 is good. The bounds cap the share of all "
        "pixels that minimum error swaps within the pair.",
        text_columns=3,
    )


def inspection_page(result: Inspection, name: str, notes: Sequence[str], rule_for: RuleFor) -> str:
    spec, colours = result.spec, colours_of(result.spec)
    costs = spec.loss_matrix / (spec.loss_matrix.max() or 1)
    return html.page(
        "Model report",
        name,
        summary(result),
        html.cards(headlines(result)),
        html.bullets(
            "Classes that will be confused" if result.confused else "Confusions", mistakes(result)
        ),
        html.table(classes(result), colours),
        model_sections(spec, rule_for),
        html.matrix(confusion(result), colours, result.confusion),
        html.matrix(losses(result), colours, costs) if spec.decision.losses else None,
        html.table(pairs(result), colours) if result.pairs else None,
        html.bullets("Notes", [_CAVEAT, *notes]),
    )
