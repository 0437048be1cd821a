"""The fit check: whether a model describes a scene, and if not, why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from bayesmap.bands import Band, band_units
from bayesmap.errors import MisfitError
from bayesmap.model.packed import Decider
from bayesmap.model.prediction import UnitsCheck, band_means
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.scenes.scene import no_valid_pixel
from bayesmap.scenes.stack import Stack
from bayesmap.theory.gaussian import chi_square_cut
from bayesmap.theory.spec import ModelSpec

SAMPLE_PIXELS = 10_000
_PLACES_BEFORE_REFUSING = 64
_MOST_BANDS_TO_SWAP = 13
_TAIL = 1e-4
_SHARE_OF_TRAINING = 0.2
"""Clear scenes of the same season kept 78% or more; those that gave useless maps, 10% or less."""
_LEAST_IF_UNKNOWN = 0.01
_USUAL_UNITS = (
    *((1, offset) for offset in (0, -1000, 1000)),  # Sentinel-2 gained an offset in 2022
    *((1e-4, offset) for offset in (0, -0.1, 0.1)),
    *((1e4, offset) for offset in (0, -1000, 1000)),
    (2.75e-5, -0.2),  # Landsat Collection 2
    (1 / 255, 0),
    (255, 0),
)


def coverage(decider: Decider, sample: np.ndarray) -> float:
    """The share of (bands, n) valid pixels that lie inside some class's 99.99% ellipsoid."""
    distances = decider.distances(sample)
    return float(np.mean(distances <= chi_square_cut(_TAIL, decider.spec.dimensions) ** 0.5))


def check_fit(
    decider: Decider, scene: Stack, threads: int, allow_misfit: bool
) -> tuple[float, list[str]]:
    """The coverage and any note on it. A misfit is refused unless the map will show it as such."""
    spec, units = decider.spec, UnitsCheck.of(decider.spec, scene.bands, scene.nodata)
    # A few places may all be cloudy by chance, so more are read before a refusal.
    for places in (None, _PLACES_BEFORE_REFUSING):
        if not (sample := sample_pixels(scene, SAMPLE_PIXELS, threads, places)).size:
            raise no_valid_pixel(scene)
        # A dark or broad class can hold every pixel of a scene in other units.
        covered, is_off = coverage(decider, sample), units.size_if_off(list(sample)) is not None
        if covered >= _least_coverage(spec) and not is_off:
            return covered, []
    usual = "" if spec.coverage is None else f", against {spec.coverage:.1%} in its training scene"
    finding = f"{covered:.1%} of the pixels resemble a class{usual}"
    if covered >= _least_coverage(spec):
        finding = "its values are a hundred times off the model's"
    cause = _likely_cause(decider, sample, scene.inputs.used)
    finding = f"The model does not fit {scene.name}: {finding}. {cause}"
    if allow_misfit or (spec.decision.outlier and not is_off):
        return covered, [finding]
    raise MisfitError(f"{finding} --allow-misfit classifies it anyway.")


def _least_coverage(spec: ModelSpec) -> float:
    return _LEAST_IF_UNKNOWN if spec.coverage is None else _SHARE_OF_TRAINING * spec.coverage


def _likely_cause(decider: Decider, sample: np.ndarray, positions: Sequence[int]) -> str:
    spec = decider.spec
    sample = np.ascontiguousarray(sample[:, :: sample.shape[1] // 1000 + 1])
    remedies = _remedies(decider, sample, positions)
    covered, advice = max(remedies, key=lambda remedy: remedy[0], default=(0, ""))
    # Much more than is needed to pass, so that a remedy is not named by chance.
    if covered >= 0.7 * (spec.coverage or 0.7):
        return f"{advice}, {covered:.1%} do."
    scales, offsets = band_units(decider.bands or [Band()])
    typical, means = np.median(sample, axis=1) * scales + offsets, band_means(spec)
    seen, expected = np.abs(typical).mean(), np.abs(means).mean()
    sizes = f"Its values are about {seen:.4g} and the model's about {expected:.4g}"
    if not expected / 10 <= seen <= expected * 10:
        if spec.inputs.stored_units:
            return f"{sizes}. Imported signatures need the units that their own scene stored."
        return f"{sizes}, so the units probably differ: see --scale and --offset."
    if np.mean(typical > means.max(axis=0)) >= 0.75:
        return f"{sizes}. It is brighter than every class, as cloud, haze or snow is: see --mask."
    return (
        "It may be from another season, place, sensor or processing level, or be cloudy: check "
        "--bands, or train on a scene like it."
    )


def _remedies(
    decider: Decider, sample: np.ndarray, positions: Sequence[int]
) -> Iterator[tuple[float, str]]:
    """The coverage after undoing each usual mistake."""
    spec, count = decider.spec, len(sample)
    if not spec.inputs.stored_units:
        trained = {(band.scale, band.offset) for band in spec.inputs.used_bands}
        for scale, offset in (*trained, *_USUAL_UNITS) if len(trained) == 1 else _USUAL_UNITS:
            bands = (Band(scale=scale, offset=offset),) * count
            scaled = UnitsCheck.of(spec, (Band(scale=scale),) * count, (None,) * count)
            if scaled.size_if_off(list(sample)) is not None:
                continue
            rescaled = Decider(spec, bands)
            advice = f"The units probably differ: with --scale {scale:g} --offset {offset:g}"
            yield coverage(rescaled, sample), advice
    if count > 1:
        scales, offsets = band_units(decider.bands or [Band()])[..., None]
        plain, values = Decider(spec), sample * scales + offsets
        order = _best_order(plain, values)
        numbers = ",".join(str(positions[at] + 1) for at in order)
        yield (
            coverage(plain, values[order]),
            f"The bands seem to be in another order: with --bands {numbers}",
        )


def _best_order(decider: Decider, values: np.ndarray) -> list[int]:
    """The order of the bands that brings (bands, n) values nearest to the classes."""
    values, given = values[:, :: values.shape[1] // 200 + 1], list(range(len(values)))

    def distance(order: list[int]) -> float:
        return float(np.log1p(decider.distances(values[order])).mean())

    ranks = np.argsort(np.argsort(band_means(decider.spec).mean(axis=0)))
    starts = [given, given[::-1], np.argsort(values.mean(axis=1))[ranks].tolist()]
    if len(given) > _MOST_BANDS_TO_SWAP:
        return min(starts, key=distance)
    for at, best in enumerate(starts):
        for _ in given:
            swapped = (_swapped(best, *pair) for pair in combinations(given, 2))
            if (best := min([best, *swapped], key=distance)) == starts[at]:
                break
            starts[at] = best
    return min(starts, key=distance)


def _swapped(order: list[int], first: int, second: int) -> list[int]:
    order = list(order)
    order[first], order[second] = order[second], order[first]
    return order
