"""What `assess` says, on the terminal and on its page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesmap.report.tables import UNKNOWN, Headline, Listing, hectares, number, percent, with_id

if TYPE_CHECKING:
    from bayesmap.files.labels import Label
    from bayesmap.tasks.assessment import Assessment
    from bayesmap.theory.decision import Outcome


def summary(result: Assessment) -> str:
    if result.intervals:
        return "Figures are area-weighted estimates from a stratified sample, with 95% intervals."
    return "Figures are raw counts: they describe the reference data, and are not weighted by area."


def headlines(result: Assessment) -> list[Headline]:
    margin = result.intervals.overall_accuracy if result.intervals else None
    whole = "the area" if result.intervals else "the samples"
    lines = [
        Headline(
            "Overall accuracy",
            percent(result.overall_accuracy, margin),
            f"of {whole} mapped correctly",
        ),
        Headline("Kappa", number(result.kappa, ".3f"), "agreement beyond chance"),
        Headline("Reference", f"{result.samples:,}", "points or pixels compared"),
    ]
    if result.undecided_share:
        remark = (
            f"got an action or a rejection; the rest is {percent(result.decided_accuracy)} right"
        )
        lines.append(Headline("Undecided", percent(result.undecided_share), remark))
    return lines


def class_columns(result: Assessment) -> list[int]:
    """Nothing is truly an action or a rejection, so their columns are not shown."""
    return [index for index, pair in enumerate(result.pairing) if pair.is_class]


def matrix(result: Assessment) -> Listing:
    columns = class_columns(result)
    counts = result.matrix[:, columns]
    named = zip([*result.classes, "Total"], [*counts, counts.sum(0)], strict=True)
    return Listing(
        "Confusion matrix",
        ["Map \\ Reference", *(result.classes[column] for column in columns), "Total"],
        [[name, *(f"{count:,}" for count in (*row, row.sum()))] for name, row in named],
        "Counts of reference samples. Rows are the map and columns the reference.",
    )


def accuracies(result: Assessment) -> Listing:
    intervals = result.intervals
    rows = [
        [
            result.classes[at],
            percent(result.users_accuracy[at], intervals.users_accuracy[at] if intervals else None),
            percent(
                result.producers_accuracy[at],
                intervals.producers_accuracy[at] if intervals else None,
            ),
        ]
        for at in class_columns(result)
    ]
    return Listing(
        "Accuracy by class",
        ["Class", "User's accuracy", "Producer's accuracy"],
        rows,
        "User's accuracy is how often the map is right where it shows the class. Producer's "
        "accuracy is how much of the class the map finds.",
    )


def areas(result: Assessment) -> Listing | None:
    if not (result.intervals and result.areas and result.mapped_areas and result.mapped_shares):
        return None
    shares, in_hectares = result.proportions.sum(0), result.areas[0] is not None
    rows = []
    for at, pair in enumerate(result.pairing):
        mapped = [hectares(result.mapped_areas[at]), percent(result.mapped_shares[at])]
        true = [
            hectares(result.areas[at], result.intervals.areas[at]),
            percent(shares[at], result.intervals.area_shares[at]),
        ]
        cells = [*mapped, *(true if pair.is_class else [UNKNOWN] * 2)]
        rows.append([pair.name, *(cells if in_hectares else cells[1::2])])
    headings = ["Mapped (ha)", "Mapped share", "Estimated (ha)", "Estimated share"]
    return Listing(
        "Areas",
        ["Class", *(headings if in_hectares else headings[1::2])],
        rows,
        "Estimated areas correct the mapped ones for the errors that the reference found.",
    )


def pairing(result: Assessment) -> Listing:
    def described(side: Outcome | Label | None) -> str:
        return with_id(side.id, side.name) if side else UNKNOWN

    pairs = (pair for pair in result.pairing if pair.is_class)
    rows = [
        [described(pair.mapped), described(pair.reference), pair.by or UNKNOWN] for pair in pairs
    ]
    caption = "Which class of the reference was taken for each class of the map."
    return Listing("Pairing", ["Map", "Reference", "Paired by"], rows, caption, text=3)
