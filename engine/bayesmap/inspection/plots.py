"""Pictures of a model: spectral profiles, and decision regions with density ellipses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesmap.inspection.separability import bhattacharyya_distances, jeffries_matusita
from bayesmap.legend import colored, rgb
from bayesmap.report import html
from bayesmap.report.html import Markup, tag
from bayesmap.report.svg import Axes, padded, shortened
from bayesmap.report.tables import with_id
from bayesmap.theory.densities import Mixture, MixtureDensities, in_feature_space
from bayesmap.theory.gaussian import Gaussian
from bayesmap.theory.line import PointRule
from bayesmap.theory.rules import solve_weights
from bayesmap.theory.spec import Component, ModelSpec
from bayesmap.types import Floats

RuleFor = Callable[[ModelSpec], PointRule]
_FEW_CLASSES = 10
_MAX_LABELS = 40
_MAX_TICKS = 13
_REGION_OPACITY = 0.3
_MAX_COMPARED = 40


def colours_of(spec: ModelSpec) -> dict[str, str]:
    return {each.name: str(each.color) for each in colored(spec.outcomes)}


def model_sections(spec: ModelSpec, rule_for: RuleFor) -> list[Markup]:
    colours = colours_of(spec)
    numbered = len(spec.classes) > _FEW_CLASSES
    key = [(with_id(o.id, o.name) if numbered else o.name, colours[o.name]) for o in spec.outcomes]
    # Actions and rejections have no curve, so their legend entries are as pale as their regions.
    pale = [(name, f"{colour}{round(255 * _REGION_OPACITY):02x}") for name, colour in key]
    shades = key[: len(spec.classes)] + pale[len(spec.classes) :]
    if spec.dimensions == 1:
        caption = "Curves are each class's density times its prior. The shading is the decision."
        picture = _line_regions(spec, rule_for(spec))
        return [html.section("Decision regions", caption, picture, html.legend(shades))]
    spread = "" if numbered else " Shading is one standard deviation either side."
    caption = "Shading is the decision; ellipses hold 50% and 95% of each Gaussian."
    if spec.dimensions > 2:
        caption += f" These are flat views of a model that decides on {spec.dimensions} dimensions."
    return [
        html.section(
            "Feature profiles" if spec.projection else "Spectral profiles",
            f"The mean of each class.{spread}",
            _profiles(spec),
            html.legend(key[: len(spec.classes)]),
        ),
        html.section(
            "Decision regions",
            caption,
            tag("div", _planes(spec, rule_for), class_="panels"),
            html.legend(shades),
        ),
    ]


def _feature_names(spec: ModelSpec) -> list[str]:
    if spec.projection:
        return [f"feature {index + 1}" for index in range(spec.dimensions)]
    return [spec.inputs.bands[at].name or f"band {at + 1}" for at in spec.inputs.used]


def _profiles(spec: ModelSpec) -> Markup:
    classes = [moment_matched(each.components) for each in spec.classes]
    means = np.array([each.mean for each in classes])
    spreads = np.sqrt([each.covariance.diagonal() for each in classes])
    if len(classes) > _FEW_CLASSES:
        spreads[:] = 0
    places = np.arange(spec.dimensions)
    axes = Axes(
        padded(0, places[-1], 0.05), padded((means - spreads).min(), (means + spreads).max())
    )
    bands, lines = [], []
    for each, mean, spread, colour in zip(
        spec.classes, means, spreads, colours_of(spec).values(), strict=False
    ):
        if spread.any():
            outline = axes.points(
                np.r_[places, places[::-1]], np.r_[mean + spread, (mean - spread)[::-1]]
            )
            bands.append(tag("polygon", points=outline, fill=colour, opacity=0.16))
        lines.append(_curve(axes.points(places, mean), colour, each.name, 2))
    step = 1 if spec.dimensions <= _MAX_TICKS else math.ceil(spec.dimensions / 10)
    named = list(enumerate(_feature_names(spec)))[::step]
    ticks = [(place, shortened(name, 110 // len(named))) for place, name in named]
    return axes.draw("Class profiles", ("", "value"), bands, lines, ticks=ticks)


def _curve(points: str, colour: str, name: str, width: float) -> list[Markup]:
    """A line with a faint dark outline, which keeps a white or yellow class visible."""
    shape = {"points": points, "fill": "none", "stroke_linejoin": "round"}
    return [
        tag("polyline", **shape, stroke="#0003", stroke_width=width + 1),
        tag("polyline", tag("title", name), **shape, stroke=colour, stroke_width=width),
    ]


def _extent(spec: ModelSpec, feature: int, deviations: float) -> tuple[float, float]:
    ends = [
        each.mean[feature] + side * deviations * math.sqrt(each.covariance[feature, feature])
        for each in spec.gaussians
        for side in (-1, 1)
    ]
    return padded(min(ends), max(ends))


def _regions(spec: ModelSpec, rule: PointRule, axes: Axes) -> Markup:
    """The decision at every point of the plotting area."""
    columns, rows = 2 * axes.box["width"], 2 * axes.box["height"] if spec.dimensions == 2 else 1
    grid = np.meshgrid(np.linspace(*axes.x_range, columns), np.linspace(*axes.y_range, rows)[::-1])
    chosen = rule(np.reshape(grid, (2, -1))[: spec.dimensions]).reshape(rows, columns)
    colours = np.array([rgb(each.color) for each in colored(spec.outcomes)], np.uint8)
    href = html.png(colours[chosen])
    return tag("image", href=href, **axes.box, preserveAspectRatio="none", opacity=_REGION_OPACITY)


def _line_regions(spec: ModelSpec, rule: PointRule) -> Markup:
    x_range = _extent(spec, 0, 3.5)
    steps = np.linspace(-4, 4, 81)
    curves = []
    for each in spec.classes:
        near = [part.gaussian.mean + steps * part.gaussian.factor[0] for part in each.components]
        xs = np.unique(np.clip(near, *x_range))
        curves.append((xs, each.prior * np.exp(MixtureDensities([each.components])(xs[None])[0])))
    axes = Axes(x_range, (0, 1.06 * max(ys.max() for _, ys in curves)))
    drawn = zip(spec.classes, curves, colours_of(spec).values(), strict=False)
    lines = [_curve(axes.points(*curve), colour, each.name, 2.2) for each, curve, colour in drawn]
    labels = (_feature_names(spec)[0], "prior × density")
    return axes.draw("Densities and decision regions", labels, _regions(spec, rule, axes), lines)


def _planes(spec: ModelSpec, rule_for: RuleFor) -> Iterator[Markup]:
    names = _feature_names(spec)
    if spec.dimensions == 2:
        yield _plane(spec, rule_for, (names[0], names[1]), "", (920, 520))
        return
    first, second = best_two_features(spec)
    pair = projected_model(spec, np.eye(spec.dimensions)[[first, second]])
    caption = f"The two {'features' if spec.projection else 'bands'} that separate best"
    yield _plane(pair, rule_for, (names[first], names[second]), caption)
    fisher = projected_model(spec, discriminant_plane(spec))
    caption = "Fisher's two best combinations of them all"
    yield _plane(fisher, rule_for, ("discriminant 1", "discriminant 2"), caption)


def _plane(
    spec: ModelSpec,
    rule_for: RuleFor,
    labels: tuple[str, str],
    caption: str,
    size: tuple[int, int] = (450, 420),
) -> Markup:
    axes = Axes(_extent(spec, 0, 3), _extent(spec, 1, 3), *size)
    ellipses = [
        _curve(axes.points(*_ellipse(part.gaussian, share)), colour, each.name, width)
        for each, colour in zip(spec.classes, colours_of(spec).values(), strict=False)
        for part in each.components
        for share, width in ((0.5, 1.8), (0.95, 1.0))
    ]
    marks = _class_labels(spec, axes) if len(spec.classes) <= _MAX_LABELS else None
    picture = axes.draw(
        "Decision regions", labels, _regions(spec, rule_for(spec), axes), ellipses, marks
    )
    return tag("figure", picture, tag("figcaption", caption) if caption else None)


def _ellipse(gaussian: Gaussian, share: float) -> Floats:
    ellipse, angles = gaussian.ellipsoid(share), np.linspace(0, 2 * np.pi, 49)
    circle = np.array([np.cos(angles), np.sin(angles)])
    return ellipse.centre[:, None] + ellipse.axes * ellipse.radii @ circle


def _class_labels(spec: ModelSpec, axes: Axes) -> Iterator[Markup]:
    """Each class's name, or id if there are many, at its mean. Overlapping ones are left out."""
    taken: list[tuple[float, float, float]] = []
    for each in spec.classes:
        text = str(each.id) if len(spec.classes) > _FEW_CLASSES else shortened(each.name, 16)
        mean = max(each.components, key=lambda part: part.weight).gaussian.mean
        half = 2 + 3.6 * sum(1 if letter.isascii() else 1.7 for letter in text)
        x = float(np.clip(axes.x(mean[0]), axes.box["x"] + half, axes.width - 16 - half))
        for y in float(axes.y(mean[1])) + np.array([4.0, -9, 17]):
            if not any(abs(x - a) < half + width and abs(y - b) < 12 for a, b, width in taken):
                taken.append((x, y, half))
                yield tag("text", text, x=x, y=y, text_anchor="middle", class_="mark")
                break


def moment_matched(mixture: Mixture) -> Gaussian:
    """The one Gaussian with a mixture's mean and covariance."""
    if len(mixture) == 1:
        return mixture[0].gaussian
    mean = np.sum([part.weight * part.gaussian.mean for part in mixture], axis=0)
    covariance = np.zeros((len(mean), len(mean)))
    for part in mixture:
        gap = part.gaussian.mean - mean
        covariance += part.weight * (part.gaussian.covariance + np.outer(gap, gap))
    return Gaussian(mean, covariance)


def _moments(spec: ModelSpec) -> tuple[Floats, Floats]:
    likeliest = np.argsort(-spec.priors, kind="stable")[:_MAX_COMPARED]
    classes = [moment_matched(spec.classes[index].components) for index in likeliest]
    return np.array([c.mean for c in classes]), np.array([c.covariance for c in classes])


def best_two_features(spec: ModelSpec) -> list[int]:
    """The feature that separates the classes best, and its best partner."""
    means, covariances = _moments(spec)

    def separation(features: list[int]) -> float:
        kept = covariances[:, features][:, :, features]
        return jeffries_matusita(bhattacharyya_distances(means[:, features], kept)).sum()

    first = max(range(spec.dimensions), key=lambda feature: separation([feature]))
    others = (feature for feature in range(spec.dimensions) if feature != first)
    return sorted([first, max(others, key=lambda feature: separation([first, feature]))])


def discriminant_plane(spec: ModelSpec) -> Floats:
    """(2, d): Fisher's first two directions, in units of the spread within a class."""
    means, covariances = _moments(spec)
    whitening = Gaussian(means[0], covariances.mean(0)).whitening
    return np.linalg.svd((means - means.mean(0)) @ whitening.T)[2][:2] @ whitening


def projected_model(spec: ModelSpec, matrix: Floats) -> ModelSpec:
    """The same classes and rule if only the features `matrix @ x` were known."""
    classes = [
        replace(
            each,
            components=tuple(
                Component(part.weight, part.gaussian.transformed(matrix))
                for part in each.components
            ),
        )
        for each in spec.classes
    ]
    view = in_feature_space(spec, classes)
    return solve_weights(replace(view, decision=replace(view.decision, log_weights=None)))
