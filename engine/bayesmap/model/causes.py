"""The likely cause of a misfit, found by undoing the usual mistakes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from bayesmap.bands import Band
from bayesmap.model.coverage import coverage, in_model_units
from bayesmap.model.packed import Decider
from bayesmap.model.prediction import UnitsCheck, band_means

_MOST_BANDS_TO_SWAP = 13
_USUAL_UNITS = (
    *((1, offset) for offset in (0, -1000, 1000)),  # Sentinel-2 gained an offset in 2022
    *((1e-4, offset) for offset in (0, -0.1, 0.1)),
    *((1e4, offset) for offset in (0, -1000, 1000)),
    (2.75e-5, -0.2),  # Landsat Collection 2
    (1 / 255, 0),
    (255, 0),
)


def likely_cause(decider: Decider, sample: np.ndarray, positions: Sequence[int]) -> str:
    """Why few (bands, n) pixels resemble a class. `positions` are the bands' in the scene."""
    spec = decider.spec
    sample = np.ascontiguousarray(sample[:, :: sample.shape[1] // 1000 + 1])
    remedies = _remedies(decider, sample, positions)
    covered, advice = max(remedies, key=lambda remedy: remedy[0], default=(0, ""))
    # Much more than is needed to pass, so that a remedy is not named by chance.
    if covered >= 0.7 * (spec.coverage or 0.7):
        return f"{advice}, {covered:.1%} do."
    typical, means = np.median(in_model_units(decider, sample), axis=1), band_means(spec)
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
        plain, values = Decider(spec), in_model_units(decider, sample)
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
