"""Pictures of a scene and its map."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from bayesmap.legend import Legend, Outcome, colored, rgb
from bayesmap.maps.overview import PANEL, Overview
from bayesmap.version import __version__

_MARGIN, _LINE, _SWATCH = 24, 26, 16
_PAPER, _BLANK, _INK, _FAINT = (255, 255, 255), (240, 241, 243), (31, 35, 40), (101, 109, 118)
_MOST_ENTRIES, _LONGEST_NAME = 60, 32


def palette(outcomes: Sequence[Outcome]) -> list[str]:
    """The colour that each outcome has in a map."""
    return [str(each.color) for each in colored(outcomes)]


def stretch(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(1 or 3, h, w) values of any range as an (h, w, 3) picture, between percentiles."""
    picture = np.full((*valid.shape, 3), _BLANK, np.uint8)
    valid = valid & np.isfinite(pixels).all(axis=0)
    if valid.any():
        values = pixels[:, valid].astype(np.float64) / 2  # differences of the extremes stay finite
        some = np.sort(values[:, :: values.shape[1] // 50_000 + 1])
        low, high = (some[:, [int(share * (some.shape[1] - 1))]] for share in (0.01, 0.99))
        shares = (values.clip(low, high) - low) / np.where(high > low, high - low, 1)
        picture[valid] = (255 * shares.astype(np.float32) ** 0.7).T
    return picture


def paint(labels: np.ndarray, outcomes: Sequence[Outcome]) -> np.ndarray:
    """(h, w) ids as an (h, w, 3) picture. A value that is no outcome is left blank."""
    by_id = sorted(colored(outcomes), key=lambda outcome: outcome.id)
    ids = np.array([each.id for each in by_id])
    colors = np.array([*(rgb(each.color) for each in by_id), _BLANK], np.uint8)
    places = np.searchsorted(ids, labels).clip(max=len(ids) - 1)
    return colors[np.where(ids[places] == labels, places, len(ids))]


def draw_preview(
    path: Path,
    panels: Sequence[tuple[str, np.ndarray]],
    outcomes: Sequence[Outcome],
    counts: Sequence[int],
) -> None:
    """Titled (h, w, 3) pictures side by side, above a legend that gives each outcome's share."""
    height, width = panels[0][1].shape[:2]
    zoom = PANEL / max(height, width)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    pitch = max(size[0], PANEL // 2) + _MARGIN
    page_width = len(panels) * pitch + _MARGIN
    entries = _legend_entries(outcomes, counts)
    widest = max(_font().getlength(f"{name}  {share}") for _, name, share in entries)
    column = int(widest) + _SWATCH + 8 + _MARGIN
    columns = max((page_width - _MARGIN) // column, 1)
    legend_top = _MARGIN + _LINE + size[1] + _MARGIN * 3 // 4
    page_height = legend_top + -(-len(entries) // columns) * _LINE + _MARGIN // 2
    page = Image.new("RGB", (page_width, page_height), _PAPER)
    pen = ImageDraw.Draw(page)
    for number, (title, picture) in enumerate(panels):
        left = _MARGIN + number * pitch
        pen.text((left, _MARGIN - 2), _fitted(title, pitch - _MARGIN), _INK, _font())
        resized = Image.fromarray(picture).resize(size, Image.Resampling.NEAREST)
        page.paste(resized, (left, _MARGIN + _LINE))
    for number, entry in enumerate(entries):
        row, place = divmod(number, columns)
        _draw_entry(pen, _MARGIN + place * column, legend_top + row * _LINE, *entry)
    about = PngImagePlugin.PngInfo()
    about.add_text("Software", f"bayesmap {__version__}")
    page.save(path, "PNG", pnginfo=about, compress_level=1)


def is_bayesmap_picture(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return str(image.info.get("Software")).startswith("bayesmap")
    except (OSError, Image.DecompressionBombError):
        return False


def _legend_entries(
    outcomes: Sequence[Outcome], counts: Sequence[int]
) -> list[tuple[str | None, str, str]]:
    """Colour, name and share; of the commonest outcomes, if there are too many."""
    shown = sorted(sorted(range(len(outcomes)), key=lambda n: -counts[n])[:_MOST_ENTRIES])
    total, outcomes = sum(counts) or 1, colored(outcomes)
    entries = [
        (
            outcomes[n].color,
            _fitted(outcomes[n].name, 9 * _LONGEST_NAME),
            f"{counts[n] / total:.1%}",
        )
        for n in shown
    ]
    if hidden := len(outcomes) - len(shown):
        entries.append((None, f"and {hidden} rarer", ""))
    return entries


def _draw_entry(
    pen: ImageDraw.ImageDraw, left: int, top: int, color: str | None, name: str, share: str
) -> None:
    if color:
        pen.rounded_rectangle((left, top, left + _SWATCH, top + _SWATCH), 3, rgb(color), _FAINT)
    start, middle = left + _SWATCH + 8, top + _SWATCH // 2
    pen.text((start, middle), name, _INK, _font(), "lm")
    pen.text((start + _font().getlength(f"{name}  "), middle), share, _FAINT, _font(), "lm")


def _fitted(text: str, width: int) -> str:
    text = " ".join(text.split())[:200]
    while _font().getlength(text) > width:
        text = text[:-2] + "…"
    return text


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, without importing it: Pillow's own font has no accented letters."""
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 15)


def draw_scene_and_map(
    path: Path, overview: Overview, name: str, legend: Legend, counts: Sequence[int]
) -> None:

    panels = [("Classes", paint(overview.labels, legend.outcomes))]
    if overview.pixels is not None:
        panels.insert(0, (name, stretch(overview.pixels, overview.labels != legend.nodata)))
    draw_preview(path, panels, legend.outcomes, counts)
