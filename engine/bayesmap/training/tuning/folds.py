"""Which points are held out together, so that neighbours do not vouch for each other."""

from __future__ import annotations

import math

import numpy as np

from bayesmap.training.statistics import NO_AREA, RASTER_AREA, Sample, TrainingSet, by_code
from bayesmap.types import Floats, Integers

FOLDS = 5
NEVER = -1
"""The fold of a point whose class would have nothing left without it."""

_LEAST_REGION = 9


def stratified_folds(sample: Sample) -> Integers:
    """Each class dealt out in the order of its values, so where the points came from is moot."""
    folds = np.empty(len(sample), np.int64)
    folds[np.lexsort((*sample.points[2::-1], sample.codes))] = np.arange(len(sample)) % FOLDS
    return _spare_lone_classes(folds, sample.codes)


def grouped_folds(evidence: TrainingSet, groups: Integers, count: int = FOLDS) -> Integers:
    """Whole groups, with each class spread over the folds."""
    codes = evidence.sample.codes
    shares = np.zeros((groups.max() + 1, len(evidence.classes)), np.float32)
    np.add.at(shares, (groups, codes), 1 / np.bincount(codes)[codes])
    loads = np.zeros((count, len(evidence.classes)))
    fold_of_group = np.empty(len(shares), np.int64)
    for group in np.argsort(-shares.max(axis=1), kind="stable"):
        fold_of_group[group] = fold = (loads @ (shares[group] + 1e-6)).argmin()
        loads[fold] += shares[group]
    return _spare_lone_classes(fold_of_group[groups], codes)


def whole_areas(evidence: TrainingSet) -> Integers:
    """A number for each polygon and each connected region of a label raster; else NO_AREA."""
    sample = evidence.sample
    areas = sample.areas.copy()
    if (in_raster := areas == RASTER_AREA).any():
        regions = _regions(sample[in_raster], evidence.weights[in_raster])
        pixels = np.bincount(regions, evidence.weights[in_raster])[regions]
        areas[in_raster] = np.where(pixels >= _LEAST_REGION, regions, NO_AREA)
    return np.where(areas == NO_AREA, NO_AREA, _number(sample.places[0], areas))


def intraclass_correlation(evidence: TrainingSet, groups: Integers) -> tuple[float, float]:
    """How alike the points of a group are, and how many independent samples all are worth.

    These are the intraclass correlation within the classes, and Kish's effective sample size.
    """
    sample = evidence.sample
    cells = _number(groups, sample.codes)
    within, overall = (_pooled_variances(sample.points, each) for each in (cells, sample.codes))
    ratios = np.divide(within, overall, out=np.ones_like(overall), where=overall > 0)
    sizes = np.bincount(cells)
    correlation = float(np.clip(1 - ratios.mean(), 0, 0.7)) if sizes.max() > 1 else 0.0
    return correlation, len(sample) / (1 + (sizes[cells].mean() - 1) * correlation)


def _pooled_variances(points: Floats, cells: Integers) -> Floats:
    sizes = np.bincount(cells)
    squares = [np.square(band - (np.bincount(cells, band) / sizes)[cells]).sum() for band in points]
    return np.array(squares) / max(len(cells) - len(sizes), 1)


def spatial_groups(evidence: TrainingSet) -> Integers:
    """A number for each whole area, and for each block of the points that are in no area."""
    sample, groups = evidence.sample, whole_areas(evidence)
    for members in by_code(sample.codes):
        areas, sizes = np.unique(groups[members], return_counts=True)
        # An area that is nearly all of its class can only be held out in parts.
        is_raster = sample.areas[members[0]] == RASTER_AREA
        largest = areas[sizes.argmax()]
        if largest != NO_AREA and sizes.max() >= (0.6 if is_raster else 1) * len(members):
            inside = members[groups[members] == largest]
            groups[inside] = groups.max() + 1 + _blocks(sample.places[:, inside], 12)
    if (loose := groups == NO_AREA).any():
        groups[loose] = groups.max() + 1 + _blocks(sample.places[:, loose], 300)
    return _number(groups)


def _blocks(places: Integers, most: int) -> Integers:
    """The block of each place, for the smallest squares that leave at most so many blocks."""
    scenes, rows, columns = places
    most = max(min(most, len(rows) // 4), FOLDS, len(np.unique(scenes)))
    side = 6 if len(rows) >= 200 else 2
    while (blocks := _number(scenes, rows // side, columns // side)).max() >= most:
        side = math.ceil(side * 1.3)
    return blocks


def _regions(sample: Sample, weights: np.ndarray) -> Integers:
    """Connected regions of one class. Where it was thinned, in cells that hold several points."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    side = np.where(weights > 1, np.ceil(2 * np.sqrt(weights)), 1).astype(np.int64)
    scenes, rows, columns = sample.places
    layers = _number(scenes, sample.codes)
    cells, cell = np.unique(
        (layers << 44) + (rows // side << 22) + columns // side, return_inverse=True
    )
    starts, ends = np.tile(np.arange(len(cells)), 2), np.concatenate([cells + 1, cells + (1 << 22)])
    found = np.minimum(np.searchsorted(cells, ends), len(cells) - 1)
    touch = cells[found] == ends
    links = coo_array((np.ones(touch.sum()), (starts[touch], found[touch])), (len(cells),) * 2)
    return connected_components(links, directed=False)[1][cell]


def _number(*keys: Integers) -> Integers:
    """A number from 0 for each distinct combination of the keys."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        numbers = np.unique(numbers * (np.ptp(key) + 1) + key - key.min(), return_inverse=True)[1]
    return numbers


def _spare_lone_classes(folds: Integers, codes: Integers) -> Integers:
    for members in by_code(codes):
        if np.ptp(folds[members]) == 0:
            folds[members] = NEVER
    return folds
