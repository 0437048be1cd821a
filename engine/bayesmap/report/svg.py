"""Plot axes, drawn as SVG so that the browser's fonts can show names in any script."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmap.report.html import Markup, tag
from bayesmap.types import Floats

Ticks = Sequence[tuple[float, str]]
_LEFT, _TOP, _RIGHT, _BOTTOM = 68, 8, 14, 44


def padded(low: float, high: float, share: float = 0.04) -> tuple[float, float]:
    margin = share * (high - low) or abs(low) * 1e-9 or 1
    return float(low - margin), float(high + margin)


def round_ticks(low: float, high: float, count: int = 6) -> Ticks:
    rough = (high - low) / count
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    places = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(place * step, f"{place * step:,.10g}") for place in places]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass(frozen=True)
class Axes:
    """Maps data coordinates to the pixels of a plot."""

    x_range: tuple[float, float]
    y_range: tuple[float, float]
    width: int = 920
    height: int = 380

    @property
    def box(self) -> dict[str, int]:
        """The plotting area, as attributes."""
        size = {"width": self.width - _LEFT - _RIGHT, "height": self.height - _TOP - _BOTTOM}
        return {"x": _LEFT, "y": _TOP, **size}

    def x(self, values: ArrayLike) -> Floats:
        return np.interp(np.asarray(values), self.x_range, (_LEFT, self.width - _RIGHT))

    def y(self, values: ArrayLike) -> Floats:
        return np.interp(np.asarray(values), self.y_range, (self.height - _BOTTOM, _TOP))

    def points(self, xs: ArrayLike, ys: ArrayLike) -> str:
        pairs = zip(self.x(xs), self.y(ys), strict=True)
        return " ".join(itertools.starmap("{:.1f},{:.1f}".format, pairs))

    def draw(self, title: str, labels: tuple[str, str], *content: Any, ticks: Ticks = ()) -> Markup:
        """The finished plot. `labels` name the x and y axes; `ticks` replace the x axis's own."""
        bottom, middle = self.height - _BOTTOM, _TOP + self.box["height"] // 2
        grid_lines, texts = [], []
        for value, text in ticks or round_ticks(*self.x_range):
            grid_lines.append(f"M{self.x(value):.1f},{_TOP}V{bottom}")
            texts.append(tag("text", text, x=self.x(value), y=bottom + 17, text_anchor="middle"))
        for value, text in round_ticks(*self.y_range):
            grid_lines.append(f"M{_LEFT},{self.y(value):.1f}H{self.width - _RIGHT}")
            texts.append(tag("text", text, x=_LEFT - 6, y=self.y(value) + 4, text_anchor="end"))
        x_label, y_label = (shortened(label, 48) for label in labels)
        centre = _LEFT + self.box["width"] // 2
        texts.append(tag("text", x_label, x=centre, y=self.height - 6, text_anchor="middle"))
        turn = f"translate(12,{middle}) rotate(-90)"
        texts.append(tag("text", y_label, transform=turn, text_anchor="middle"))
        return tag(
            "svg",
            tag("path", d="".join(grid_lines), stroke="#e8ebef"),
            content,
            tag("rect", **self.box, fill="none", stroke="#9aa5b1"),
            texts,
            viewBox=f"0 0 {self.width} {self.height}",
            role="img",
            aria_label=title,
        )
