"""From a scene's histogram to its thresholds: outliers, the check for two modes, small targets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from bayesmap.errors import EmptyError
from bayesmap.names import plural
from bayesmap.thresholding.bimodality import (
    SMALL_SHARE,
    Valley,
    find_narrow_valley,
    find_shoulder,
    find_small_mode,
    find_valley,
)
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import MAX_STEPS, Split, iterative, modes_of, otsu
from bayesmap.thresholding.small_targets import Bimodality, Cells, Limits, search_cells

FindCells = Callable[[Limits], Cells]
"""Reads the scene for its cells of highest variance, with values clipped to the limits."""

_MIN_TARGET_SHARE = 0.003
_MIN_PIXELS_TO_TEST = 32
_SPECKLE_NOTE = (
    "A second mode shows only where neighbouring pixels are averaged. Noise or speckle puts many "
    "pixels on the wrong side of any threshold, so filter or multilook the band first."
)


def split_scene(
    scene: Histogram,
    find_cells: FindCells,
    name: str,
    method: str = "iterative",
    levels: int = 2,
    allow_one_mode: bool = False,
) -> Split:
    """The thresholds of a scene, which messages call `name`."""
    _refuse_too_few_values(scene, name, levels)
    kept = scene.without_strays()
    kept = kept if len(kept) >= levels else scene
    bimodality = _look_for_modes(kept, scene, find_cells)
    if not (bimodality.two_modes or allow_one_mode):
        low, high = kept.span(kept.pixels // 20)
        raise EmptyError(
            f"{name} has one mode (90% of its values lie from {low:.6g} to {high:.6g}) and no part "
            "of it has two, so a threshold would only cut that mode in half. Try another band or "
            "--index, or pass --allow-one-mode."
        )
    split = _apply_method(kept, method, levels)
    # If Otsu or the iteration already cuts off a small share, a few cells do not override it.
    keep_split = method != "bayes" and bimodality.parts is not None
    keep_split = keep_split and kept.smaller_share(split.thresholds[0]) <= SMALL_SHARE
    if bimodality.target is not None and levels == 2 and not keep_split:
        kept = kept if bimodality.parts is None else _spanning(scene, kept, bimodality.parts)
        split = _adjust_for_target(split, kept, bimodality.target, method, bimodality.in_noise)
    notes = [_SPECKLE_NOTE] if bimodality.in_noise else list(split.notes)
    if strays := scene.pixels - kept.pixels:
        notes.append(
            f"{plural(strays, 'stray pixel')} outside {kept.values[0]:.6g} to "
            f"{kept.values[-1]:.6g} took no part in choosing the threshold."
        )
    if not bimodality.two_modes:
        notes.append("The histogram has one mode, so the threshold parts no distinct classes.")
    return replace(split, notes=tuple(notes)) if notes else split


def _refuse_too_few_values(scene: Histogram, name: str, levels: int) -> None:
    if len(scene) == 0:
        raise EmptyError(
            f"{name} is empty: every pixel is nodata, masked or not a finite number. "
            "Check --nodata, --mask and --clip."
        )
    if len(scene) == 1:
        raise EmptyError(
            f"{name} is constant: every valid pixel is {scene.values[0]:.6g}, so there is nothing "
            "to split. Choose another band."
        )
    if len(scene) < levels:
        raise EmptyError(
            f"{name} has {len(scene)} distinct values, too few for {levels} levels. Lower --levels."
        )


def _look_for_modes(kept: Histogram, scene: Histogram, find_cells: FindCells) -> Bimodality:
    """Tests for a second mode, cheapest first. Only the last test reads the scene again."""
    if kept.pixels < _MIN_PIXELS_TO_TEST:
        return Bimodality(True)
    main = find_valley(kept, SMALL_SHARE) or find_narrow_valley(kept, SMALL_SHARE)
    if main and main.depth < 0.5:
        return Bimodality(True)
    # A small mode outweighs a dip between large ones only if its valley is clearly deeper.
    depth = 0.8 * (main.depth if main else 1)
    valley = find_valley(kept, _MIN_TARGET_SHARE, depth) or find_small_mode(
        kept, _MIN_TARGET_SHARE, depth
    )
    if valley := valley or main or find_shoulder(kept):
        return Bimodality(True, valley.place if _is_beside_small_mode(valley, kept) else None)
    low, high = kept.span(kept.max_strays)
    limits = (2 * low - high, 2 * high - low) if low < high else kept.span(0)
    return search_cells(find_cells(limits), scene, limits)


def _is_beside_small_mode(valley: Valley, histogram: Histogram) -> bool:
    return 0 < histogram.smaller_share(valley.place) < SMALL_SHARE


def _apply_method(histogram: Histogram, method: str, levels: int) -> Split:
    if method == "bayes":
        from bayesmap.thresholding.bayes import bayes_split

        return bayes_split(histogram, levels)
    return (otsu if method == "otsu" else iterative)(histogram, levels)


def _adjust_for_target(
    split: Split, histogram: Histogram, valley: float, method: str, in_noise: bool
) -> Split:
    """The split if it isolates the small target beyond `valley`, or else one that does."""
    share, above = histogram.smaller_share(valley), histogram.share_above(valley)
    # Where noise swamps a target, Bayes' rule rightly gives up much of it.
    leeway = 0.75 if in_noise and method == "bayes" else 0.25

    def finds_target(threshold: float) -> bool:
        return abs(histogram.share_above(threshold) - above) <= share * leeway

    def at(threshold: float) -> Split:
        return Split((threshold,), modes_of(histogram.moments(histogram.ends([threshold]))), 1)

    if finds_target(split.thresholds[0]):
        return split
    ends = histogram.ends([valley])
    if method == "bayes":
        from bayesmap.thresholding.bayes import fit_from_split

        split, where = fit_from_split(histogram, ends), "where their Gaussians cross"
        # Each side lacks its own tail, which matters where the modes overlap.
        if in_noise and finds_target(
            (fit := fit_from_split(histogram, ends, MAX_STEPS)).thresholds[0]
        ):
            split = fit
    else:
        dark, bright = modes_of(histogram.moments(ends))
        split, where = at((dark.mean + bright.mean) / 2), "midway between their means"
    if not finds_target(split.thresholds[0]):
        # Bayes' modes are kept for a config's rule, which needs their spreads to be above 0.
        modes = split.modes if method == "bayes" else at(valley).modes
        split, where = Split((valley,), modes, 1), "in the valley between them"
    note = (
        f"A {'bright' if above < 0.5 else 'dark'} mode of {share:.1%} of the pixels stands apart "
        f"from the rest. The {method} method alone would miss it, so the threshold is {where}."
    )
    return replace(split, notes=(note,))


def _spanning(scene: Histogram, *spans: Histogram) -> Histogram:
    """The scene's bins over the range of `spans`, which restores a target dropped as outliers."""
    low, high = min(each.values[0] for each in spans), max(each.values[-1] for each in spans)
    return scene[int(scene.values.searchsorted(low)) : scene.ends([high])[1]]
