"""Bands with known modes, and plain answers for them."""

import numpy as np


def two_modes(shape=(300, 400), share=0.4, dark=(60, 8), bright=(150, 20), seed=0):
    """Float64 values whose first `share` of the columns is dark."""
    random = np.random.default_rng(seed)
    is_dark = np.arange(shape[-1]) < share * shape[-1]
    return np.where(is_dark, random.normal(*dark, shape), random.normal(*bright, shape))


def disc(size, share):
    """True inside a disc that covers this share of a square."""
    rows, columns = np.indices((size, size)) / size
    return np.pi * ((rows - 0.4) ** 2 + (columns - 0.55) ** 2) < share


def plain_iterative(values, levels=2):
    values = np.asarray(values, np.float64).ravel()
    cuts, before = np.linspace(values.min(), values.max(), levels + 1)[1:-1], None
    while not np.array_equal(cuts, before):
        labels = np.searchsorted(cuts, values)
        means = np.array([values[labels == level].mean() for level in range(levels)])
        cuts, before = (means[:-1] + means[1:]) / 2, cuts
    return cuts


def plain_otsu(values):
    values = np.sort(np.asarray(values, np.float64), axis=None)
    below, sums = np.arange(1, values.size), np.cumsum(values - values.mean())[:-1]
    return values[np.argmax(sums**2 / (below * (values.size - below)))]


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()
