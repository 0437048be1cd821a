"""The page of `assess`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayesmap.report import assessment_tables as tables
from bayesmap.report import markup
from bayesmap.report.markup import Markup, tag
from bayesmap.report.preview import paint
from bayesmap.report.tables import percent, spoken

if TYPE_CHECKING:
    from bayesmap.tasks.assessment import Assessment, Figures

_METHOD = (
    "Accuracy, areas and intervals follow Olofsson et al. (2014), Good practices for estimating "
    "area and assessing accuracy of land change. They take the reference labels to be right."
)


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
    counts = result.matrix[:, tables.class_columns(result)]
    shades = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    areas = tables.areas(result)
    return markup.page(
        "Accuracy report",
        name,
        f"Compared with {reference or 'reference data'}. {tables.summary(result)}",
        markup.cards(tables.headlines(result)),
        None if labels is None else _map(result, labels, colours),
        _accuracies(result, colours),
        areas and markup.table(areas, colours),
        markup.matrix(tables.matrix(result), colours, shades),
        model_sections,
        _pairing(result),
        markup.bullets("Notes", [*[_METHOD] * bool(result.intervals), *notes]),
    )


def _pairing(result: Assessment) -> Markup:
    listing = tables.pairing(result)
    ways = {pair.by for pair in result.pairing if pair.is_class}
    if len(ways) == 1:
        text = f"Map and reference have the same classes, which were paired by {ways.pop()}."
        return markup.section(listing.title, text)
    return markup.table(listing, {})


def _map(result: Assessment, labels: NDArray[np.int64], colours: dict[str, str]) -> Markup:
    outcomes = [pair.mapped for pair in result.pairing if pair.mapped]
    picture = tag("img", src=markup.png(paint(labels, outcomes)), alt="The class map", class_="map")
    shares = zip(result.classes, result.mapped_shares or (), strict=True)
    key = [(f"{spoken(name)} · {percent(share)}", colours[name]) for name, share in shares if share]
    caption = "With each class's share of the mapped area."
    return markup.section("Map", caption, tag("div", picture, markup.legend(key), class_="atlas"))


def _accuracies(result: Assessment, colours: dict[str, str]) -> Markup:
    listing, intervals = tables.accuracies(result), result.intervals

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
        for at, (name, *texts) in zip(tables.class_columns(result), listing.rows, strict=True)
    ]
    return markup.table(replace(listing, rows=rows), colours)
