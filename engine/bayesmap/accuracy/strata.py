"""The strata of a sample and their sizes, from whatever remains of its design."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmap.accuracy.points import Design
from bayesmap.errors import InputError
from bayesmap.legend import Outcome
from bayesmap.maps.read import Census
from bayesmap.names import fold
from bayesmap.types import Floats, Integers

_SLACK = 1.01
"""Totals that differ by less than this factor describe the same ground."""


@dataclass(frozen=True, eq=False)
class Strata:
    members: Integers
    """The stratum of each point, numbered from 0."""
    weights: Floats
    """Of each point, relative to the others in its stratum."""
    sizes: Floats
    names: list[str]
    are_areas: bool = True
    """Whether the sizes are in the units of the map's area, and not only relative."""


def find_strata(
    design: Design, ids: Mapping[int, int], census: Census, outcomes: Sequence[Outcome]
) -> Strata | None:
    """None if a lone column proves to be no design. `ids` has the map's value under each point.

    Sizes come from the recorded areas; or else from the map, if the points were drawn from it;
    or else from the weights.
    """
    mapped = np.array([ids.get(row, -1) for row in range(design.count)])
    if design.areas is not None:
        return _from_areas(design, design.areas, mapped, census)
    given = mapped if design.strata is None else design.strata
    values, members = np.unique(given, return_inverse=True)
    names, weights = list(map(_text, values)), design.weights
    known = {fold(key): each.id for each in outcomes for key in (each.name, str(each.id))}
    classes = np.array([known.get(fold(name), -1) for name in names])
    agrees = (classes >= 0).all() and (classes[members] == mapped)[mapped >= 0].all()
    if agrees and (weights is None or _divide(weights, classes[members], census)):
        others = sorted(set(census.areas) - set(classes.tolist()))
        sizes = np.array([census.areas[value] for value in [*classes.tolist(), *others]], float)
        even = np.ones(design.count) if weights is None else weights
        return Strata(members, even, sizes, [*names, *map(str, others)])
    if weights is None:
        if (classes < 0).any():
            return None
        raise InputError(
            "The points' strata are not this map's classes, and nothing gives their sizes. Restore "
            "the column strat_area or weight, or delete the column stratum for raw counts."
        )
    fills_map = 1 / _SLACK < weights.sum() / census.pixels.total() < _SLACK
    if design.strata is None and not (design.is_ours or fills_map):
        return None
    sizes = np.bincount(members, weights).astype(float)
    return Strata(members, weights, sizes, names, are_areas=False)


def _divide(weights: Floats, classes: Integers, census: Census) -> bool:
    """Whether each point's weight is its class's pixels over a whole number of points."""
    drawn = np.array([census.pixels[value] for value in classes.tolist()]) / weights
    totals = np.bincount(np.unique(classes, return_inverse=True)[1], 1 / np.maximum(drawn, 1))
    return bool(np.allclose(drawn, drawn.round(), rtol=1e-3) and (totals < _SLACK).all())


def _from_areas(design: Design, areas: Floats, mapped: Integers, census: Census) -> Strata:
    """Merged files have a stratum for each part, told apart by its area.

    Strata of equal area are told apart by the map, or counted by their weights, as long as all
    of them then fit in the map. If they do not, the same ground was sampled again.
    """
    room = _SLACK * census.areas.total()
    given = mapped if design.strata is None else design.strata
    firsts, members = _groups(given, areas)
    if design.strata is None and (areas[firsts].sum() > room or (mapped < 0).any()):
        firsts, members = _groups(areas)
    sizes, names = areas[firsts], list(map(_text, given[firsts]))
    if design.weights is None:
        return Strata(members, np.ones(design.count), sizes, names)
    pixel = census.areas.total() / census.pixels.total()
    repeated = sizes * np.maximum(np.round(np.bincount(members, design.weights) * pixel / sizes), 1)
    return Strata(members, design.weights, repeated if repeated.sum() <= room else sizes, names)


def _groups(*columns: NDArray[Any]) -> tuple[Integers, Integers]:
    """The first row of each combination of values, and the combination of each row."""
    codes = np.column_stack([np.unique(each, return_inverse=True)[1] for each in columns])
    _, firsts, members = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    return firsts, members.ravel()


def _text(value: Any) -> str:
    return f"{value:.0f}" if isinstance(value, float) else str(value)
