"""Cross-validation folds. Neighbouring pixels are correlated, so they are held out together."""

from __future__ import annotations

import math

import numpy as np

from bayesmap.training.statistics import NO_AREA, RASTER_AREA, Sample, TrainingSet, by_code
from bayesmap.types import Floats, Integers

FOLDS = 5
NEVER = -1
"""The fold of points that are never held out, because their whole class lies in one fold."""

_MIN_REGION_PIXELS = 9


def stratified_folds(sample: Sample) -> Integers:
    """Folds stratified by class. Points are assigned in order of value, so row order is ignored."""
    folds = np.empty(len(sample), np.int64)
    folds[np.lexsort((*sample.points[2::-1], sample.codes))] = np.arange(len(sample)) % FOLDS
    return _keep_single_fold_classes(folds, sample.codes)


def grouped_folds(training: TrainingSet, groups: Integers, count: int = FOLDS) -> Integers:
    """Folds that keep each group together, and spread each class as evenly as they can."""
    codes = training.sample.codes
    shares = np.zeros((groups.max() + 1, len(training.classes)), np.float32)
    np.add.at(shares, (groups, codes), 1 / np.bincount(codes)[codes])
    loads = np.zeros((count, len(training.classes)))
    fold_of_group = np.empty(len(shares), np.int64)
    for group in np.argsort(-shares.max(axis=1), kind="stable"):
        fold_of_group[group] = fold = (loads @ (shares[group] + 1e-6)).argmin()
        loads[fold] += shares[group]
    return _keep_single_fold_classes(fold_of_group[groups], codes)


def area_ids(training: TrainingSet) -> Integers:
    """For each point, the id of its polygon or connected region of a label raster, or NO_AREA."""
    sample = training.sample
    areas = sample.areas.copy()
    if (in_raster := areas == RASTER_AREA).any():
        regions = _regions(sample[in_raster], training.weights[in_raster])
        pixels = np.bincount(regions, training.weights[in_raster])[regions]
        areas[in_raster] = np.where(pixels >= _MIN_REGION_PIXELS, regions, NO_AREA)
    return np.where(areas == NO_AREA, NO_AREA, _group_ids(sample.places[0], areas))


def areas_on_all_dates(training: TrainingSet) -> Integers:
    """As `area_ids`, but with one id for an area that several scenes show.

    Areas of one class are the same if they hold one place, or have one number in their files. The
    second finds a polygon on another grid; if it joins strangers, they are only held out together.
    """
    sample, areas = training.sample, area_ids(training)
    if not np.ptp(sample.places[0]) or not (inside := areas != NO_AREA).any():
        return areas
    own, sample = areas[inside], sample[inside]
    cells = _group_ids(sample.codes, *sample.places[1:] // 3)
    numbers = _group_ids(sample.codes, np.where(sample.areas >= 0, sample.areas, -1 - own))
    ends = np.concatenate([cells, cells.max() + 1 + numbers]) + own.max() + 1
    areas[inside] = _connected(np.tile(own, 2), ends, ends.max() + 1)[own]
    return areas


def intraclass_correlation(training: TrainingSet, groups: Integers) -> tuple[float, float]:
    """The correlation of points in the same group and class, and Kish's effective sample size."""
    sample = training.sample
    cells = _group_ids(groups, sample.codes)
    within, overall = (_pooled_variances(sample.points, each) for each in (cells, sample.codes))
    ratios = np.divide(within, overall, out=np.ones_like(overall), where=overall > 0)
    sizes = np.bincount(cells)
    correlation = float(np.clip(1 - ratios.mean(), 0, 0.7)) if sizes.max() > 1 else 0.0
    return correlation, len(sample) / (1 + (sizes[cells].mean() - 1) * correlation)


def _pooled_variances(points: Floats, cells: Integers) -> Floats:
    sizes = np.bincount(cells)
    squares = [np.square(band - (np.bincount(cells, band) / sizes)[cells]).sum() for band in points]
    return np.array(squares) / max(len(cells) - len(sizes), 1)


def spatial_groups(training: TrainingSet) -> Integers:
    """Each point's group: its training area or, if it has none, a square block of the scene."""
    sample, groups = training.sample, areas_on_all_dates(training)
    for members in by_code(sample.codes):
        areas, sizes = np.unique(groups[members], return_counts=True)
        # An area that is nearly all of its class can only be held out in parts.
        is_raster = sample.areas[members[0]] == RASTER_AREA
        largest = areas[sizes.argmax()]
        if largest != NO_AREA and sizes.max() >= (0.6 if is_raster else 1) * len(members):
            inside = members[groups[members] == largest]
            groups[inside] = groups.max() + 1 + _blocks(sample.places[:, inside], 12)
    if (in_no_area := groups == NO_AREA).any():
        groups[in_no_area] = groups.max() + 1 + _blocks(sample.places[:, in_no_area], 300)
    # A class within a block or two would go unseen, and the search could then lose it.
    for members in by_code(sample.codes):
        if (
            len(members) >= 2 * FOLDS
            and in_no_area[members].all()
            and len(set(groups[members])) < 3
        ):
            ranks = np.argsort(np.lexsort(sample.places[:0:-1, members]))
            groups[members] = groups.max() + 1 + ranks * FOLDS // len(members)
    return _group_ids(groups)


def _blocks(places: Integers, most: int) -> Integers:
    """Each point's block, on whatever date: the smallest squares that give under `most` blocks."""
    _, rows, columns = places
    most = max(min(most, len(rows) // 4), FOLDS)
    side = 6 if len(rows) >= 200 else 2
    while (blocks := _group_ids(rows // side, columns // side)).max() >= most:
        side = math.ceil(side * 1.3)
    return blocks


def _regions(sample: Sample, weights: np.ndarray) -> Integers:
    """Each point's connected region of one class.

    A subsampled class has gaps, so it is joined on a coarser grid whose cells hold several points.
    """
    side = np.where(weights > 1, np.ceil(2 * np.sqrt(weights)), 1).astype(np.int64)
    scenes, rows, columns = sample.places
    layers = _group_ids(scenes, sample.codes)
    cells, cell = np.unique(
        (layers << 44) + (rows // side << 22) + columns // side, return_inverse=True
    )
    starts, ends = np.tile(np.arange(len(cells)), 2), np.concatenate([cells + 1, cells + (1 << 22)])
    found = np.minimum(np.searchsorted(cells, ends), len(cells) - 1)
    touch = cells[found] == ends
    return _connected(starts[touch], found[touch], len(cells))[cell]


def _connected(starts: Integers, ends: Integers, count: int) -> Integers:
    """The connected component of each of `count` nodes, which these links join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
    return connected_components(links, directed=False)[1]


def _group_ids(*keys: Integers) -> Integers:
    """A number from 0 for each distinct combination of the keys."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        numbers = np.unique(numbers * (np.ptp(key) + 1) + key - key.min(), return_inverse=True)[1]
    return numbers


def _keep_single_fold_classes(folds: Integers, codes: Integers) -> Integers:
    for members in by_code(codes):
        if np.ptp(folds[members]) == 0:
            folds[members] = NEVER
    return folds
