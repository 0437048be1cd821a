"""The fit check: adapt the bands if asked, then refuse a scene that the model does not describe."""

from __future__ import annotations

from typing import NamedTuple

from bayesmap.errors import MisfitError
from bayesmap.model.causes import likely_cause
from bayesmap.model.coverage import SAMPLE_PIXELS, cloud_share
from bayesmap.model.diagnosis import Diagnosis
from bayesmap.model.offsets import Shift
from bayesmap.model.packed import Decider
from bayesmap.model.prediction import UnitsCheck
from bayesmap.names import listing
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import no_valid_pixel
from bayesmap.scenes.stack import Stack

_MANY_PLACES = 64


class Fit(NamedTuple):
    decider: Decider
    coverage: float
    offsets: tuple[float, ...] | None
    """What the decider adds to each band, if they were adapted."""


def check_fit(
    decider: Decider, scene: Stack, threads: int, allow_misfit: bool, adapt_bands: bool
) -> tuple[Fit, list[str]]:
    """The fit and the notes on it. A misfit is refused unless the map will show it as such."""
    spec, units = decider.spec, UnitsCheck.of(decider.spec, scene.bands, scene.nodata)
    # A few places may all be cloud or one class, so more are read to refuse or to adapt.
    for places in (_MANY_PLACES,) if adapt_bands else (None, _MANY_PLACES):
        if not (sample := sample_pixels(scene, SAMPLE_PIXELS, threads, places)).size:
            raise no_valid_pixel(scene)
        # A dark or broad class can hold every pixel of a scene in other units.
        is_off = units.size_if_off(list(sample)) is not None
        found = Diagnosis(decider, sample, adapt_bands)
        found, offsets, notes = _adapt(found) if adapt_bands and not is_off else (found, None, [])
        fit = Fit(found.decider, found.coverage, offsets)
        is_unlike = not found.is_covered or found.is_cloudy
        if not (is_off or is_unlike or (offsets is None and found.is_shifted)):
            return fit, notes
    # One even field of a broad class looks shifted too, so a shift that is not trusted only warns.
    is_doubtful = not (is_off or is_unlike) and found.why_not_adapt is not None
    verb = "may" if is_doubtful else "does"
    finding = f"The model {verb} not fit {scene.name}: {_finding(found, scene, is_off)}"
    if allow_misfit or is_doubtful or (spec.decision.outlier and is_unlike and not is_off):
        return fit, [*notes, finding]
    raise MisfitError(f"{finding} --allow-misfit classifies it anyway.")


def _adapt(found: Diagnosis) -> tuple[Diagnosis, tuple[float, ...] | None, list[str]]:
    if (reason := found.why_not_adapt) or found.shift is None:
        return found, None, [f"The bands were left alone: {reason}."]
    note = (
        f"The bands were adapted to the scene by {_offsets(found.shift)}, which changes "
        f"{found.relabelled:.0%} of the labels."
    )
    if found.is_cloudy:
        note += " Before that it was as bright as cloud: check that it is clear."
    return found.adapted, tuple(found.shift.offsets.tolist()), [note]


def _finding(found: Diagnosis, scene: Stack, is_off: bool) -> str:
    """What is wrong, and what to do about it."""
    decider, sample, usual = found.decider, found.sample, found.decider.spec.coverage
    against = "" if usual is None else f", against {usual:.1%} in its training scene"
    finding = f"{found.coverage:.1%} of the pixels resemble a class{against}."
    if is_off or not found.is_covered:
        if found.is_covered:
            finding = "its values are a hundred times off the model's."
        finding += f" {likely_cause(decider, sample, scene.inputs.used)}"
    elif found.is_cloudy:
        share = cloud_share(decider, sample)
        finding += f" {share:.0%} are bright and unlike any, as cloud, haze or snow is: see --mask."
    elif found.shift:
        finding = f"it is far more likely with {_offsets(found.shift)}, which changes "
        finding += f"{found.relabelled:.0%} of the labels."
        if reason := found.why_not_adapt:
            return f"{finding} Check --offset: --adapt-bands will not apply them, as {reason}."
        return f"{finding} Check --offset, or fit them with --adapt-bands."
    if not is_off and found.shift and not found.why_not_adapt:
        covered = found.adapted.coverage
        opening = (
            "Cloud can be made to fit too, but if it is clear: with" if found.is_cloudy else "With"
        )
        finding += (
            f" {opening} --adapt-bands, which adds {_offsets(found.shift)}, {covered:.1%} fit."
        )
    return finding


def _offsets(shift: Shift) -> str:
    return f"the offsets {listing([f'{value:+.4g}' for value in shift.offsets], 16)}"
