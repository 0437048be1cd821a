"""The tables and the HTML page of `assess`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayesmap.maps.preview import paint
from bayesmap.report import html
from bayesmap.report.html import Markup, tag
from bayesmap.report.tables import (
    UNKNOWN,
    Headline,
    TextTable,
    class_phrase,
    hectares,
    number,
    percent,
    with_id,
)

if TYPE_CHECKING:
    from bayesmap.accuracy.assessment import Assessment, Figures
    from bayesmap.labels.class_column import Label
    from bayesmap.legend import Outcome

_METHOD = (
    "Accuracy, areas and intervals follow Olofsson et al. (2014), Good practices for estimating "
    "area and assessing accuracy of land change. They take the reference labels to be right."
)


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
    """The matrix columns to show: reference labels are never actions or rejections."""
    return [index for index, pair in enumerate(result.pairing) if pair.is_class]


def matrix(result: Assessment) -> TextTable:
    columns = class_columns(result)
    counts = result.matrix[:, columns]
    named = zip([*result.classes, "Total"], [*counts, counts.sum(0)], strict=True)
    return TextTable(
        "Confusion matrix",
        ["Map \\ Reference", *(result.classes[column] for column in columns), "Total"],
        [[name, *(f"{count:,}" for count in (*row, row.sum()))] for name, row in named],
        "Counts of reference samples. Rows are the map and columns the reference.",
    )


def accuracies(result: Assessment) -> TextTable:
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
    return TextTable(
        "Accuracy by class",
        ["Class", "User's accuracy", "Producer's accuracy"],
        rows,
        "User's accuracy is how often the map is right where it shows the class. Producer's "
        "accuracy is how much of the class the map finds.",
    )


def areas(result: Assessment) -> TextTable | None:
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
    return TextTable(
        "Areas",
        ["Class", *(headings if in_hectares else headings[1::2])],
        rows,
        "Estimated areas correct the mapped ones for the errors that the reference found.",
    )


def pairing(result: Assessment) -> TextTable:
    def described(side: Outcome | Label | None) -> str:
        return with_id(side.id, side.name) if side else UNKNOWN

    pairs = (pair for pair in result.pairing if pair.is_class)
    rows = [
        [described(pair.mapped), described(pair.reference), pair.by or UNKNOWN] for pair in pairs
    ]
    caption = "Which class of the reference was taken for each class of the map."
    return TextTable("Pairing", ["Map", "Reference", "Paired by"], rows, caption, text_columns=3)


def assessment_page(
    result: Assessment,
    name: str,
    reference: str,
    notes: Sequence[str],
    labels: NDArray[np.int64] | None,
    model_sections: Sequence[Markup],
) -> str:
    """`labels` is a small copy of the map, if a map was assessed."""
    colours = {p.name: p.mapped.color for p in result.pairing if p.mapped and p.mapped.color}
    counts = result.matrix[:, class_columns(result)]
    shades = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    area_table = areas(result)
    if result.intervals:
        notes = [_METHOD, *notes]
    return html.page(
        "Accuracy report",
        name,
        f"Compared with {reference or 'reference data'}. {summary(result)}",
        html.cards(headlines(result)),
        None if labels is None else _map(result, labels, colours),
        _accuracy_section(result, colours),
        area_table and html.table(area_table, colours),
        html.matrix(matrix(result), colours, shades),
        model_sections,
        _pairing_section(result),
        html.bullets("Notes", notes),
    )


def _pairing_section(result: Assessment) -> Markup:
    contents = pairing(result)
    ways = {pair.by for pair in result.pairing if pair.is_class}
    if len(ways) == 1:
        text = f"Map and reference have the same classes, which were paired by {ways.pop()}."
        return html.section(contents.title, text)
    return html.table(contents, {})


def _map(result: Assessment, labels: NDArray[np.int64], colours: dict[str, str]) -> Markup:
    outcomes = [pair.mapped for pair in result.pairing if pair.mapped]
    picture = tag("img", src=html.png(paint(labels, outcomes)), alt="The class map", class_="map")
    shares = zip(result.classes, result.mapped_shares or (), strict=True)
    key = [
        (f"{class_phrase(name)} · {percent(share)}", colours[name])
        for name, share in shares
        if share
    ]
    caption = "With each class's share of the mapped area."
    return html.section("Map", caption, tag("div", picture, html.legend(key), class_="atlas"))


def _accuracy_section(result: Assessment, colours: dict[str, str]) -> Markup:
    contents, intervals = accuracies(result), result.intervals

    def bar(text: str, values: Figures, margins: Figures, at: int) -> Markup:
        value, margin = values[at] or 0, (margins[at] or 0) if margins else 0
        low, high = max(value - margin, 0), min(value + margin, 1)
        whisker = tag("u", style=f"left:{low:.1%};width:{high - low:.1%}") if margin else None
        track = tag("span", tag("b", style=f"width:{value:.1%}"), whisker, class_="bar")
        return Markup(tag("span", text) + track)

    margins = (intervals.users_accuracy, intervals.producers_accuracy) if intervals else ((), ())
    columns = list(zip((result.users_accuracy, result.producers_accuracy), margins, strict=True))
    rows = [
        [name, *(bar(text, *column, at) for text, column in zip(texts, columns, strict=True))]
        for at, (name, *texts) in zip(class_columns(result), contents.rows, strict=True)
    ]
    return html.table(replace(contents, rows=rows), colours)
