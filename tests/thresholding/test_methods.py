from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import (
    Mode,
    best_split,
    expected_error,
    fit_modes,
    iterative,
    minimum_error_split,
    otsu,
)
from support.two_modes import plain_iterative, two_modes


def small_histogram(seed):
    random = np.random.default_rng(seed)
    values = np.sort(random.choice(60, random.integers(6, 15), replace=False)).astype(float)
    return Histogram(values, random.integers(20, 200, values.size), 1.0)


def pieces(histogram, cuts):
    pixels = np.repeat(histogram.values, histogram.counts)
    return np.split(pixels, pixels.searchsorted(cuts, "right"))


@pytest.mark.parametrize("levels", [2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(10))
def test_otsu_equals_brute_force(seed, levels):
    histogram = small_histogram(seed)
    best = min(
        combinations(histogram.values[:-1], levels - 1),
        key=lambda cuts: sum(piece.size * piece.var() for piece in pieces(histogram, cuts)),
    )
    assert otsu(histogram, levels).thresholds == best


@pytest.mark.parametrize("levels", [2, 3, 4])
@pytest.mark.parametrize("seed", range(6))
def test_minimum_error_split_equals_brute_force(seed, levels):
    histogram = small_histogram(seed)

    def cost(cuts):
        parts = pieces(histogram, cuts)
        return sum(each.size * np.log(max(each.var(), 1 / 12) / each.size**2) for each in parts)

    best = min(combinations(histogram.values[:-1], levels - 1), key=cost)
    assert tuple(histogram.values[minimum_error_split(histogram, levels)[1:-1] - 1]) == best


@pytest.mark.parametrize("levels", [2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_iterative_equals_the_plain_loop(seed, levels):
    pixels = np.random.default_rng(seed).integers(0, 40, 300).astype(float)
    found = iterative(Histogram.from_values(pixels), levels).thresholds
    assert found == pytest.approx(plain_iterative(pixels, levels), abs=1e-12)


def test_an_even_start_that_leaves_a_level_empty_still_ends_at_a_fixed_point():
    histogram = Histogram(np.array([0.0, 1, 10, 11, 100]), np.full(5, 50))
    assert iterative(histogram, 3).thresholds == (5.5, 55.25)


def test_sixteen_levels_of_every_16_bit_value_take_memory_linear_in_the_bins():
    histogram = Histogram(np.arange(65536.0), np.full(65536, 2**33))
    assert otsu(histogram, 16).thresholds == pytest.approx(np.arange(1, 16) * 4096 - 1, abs=1)
    assert histogram.pixels == 2**49


def test_em_equals_scikit_learn():
    from sklearn.mixture import GaussianMixture

    pixels = two_modes((100, 100), dark=(100, 12), bright=(150, 20)).ravel()
    histogram = Histogram.from_values(pixels)
    modes, steps = fit_modes(histogram, best_split(histogram.sums, 2))
    peer = GaussianMixture(2, tol=1e-12, max_iter=999, reg_covar=0, means_init=[[90], [160]])
    peer.fit(pixels[:, None])
    expected = np.c_[peer.weights_, peer.means_, np.sqrt(peer.covariances_[:, 0])]
    assert steps > 1
    np.testing.assert_allclose([(m.weight, m.mean, m.std) for m in modes], expected, rtol=2e-4)


def test_expected_error_is_the_two_tails():
    tails = 0.3 * stats.norm.sf(4, 0, 1) + 0.7 * stats.norm.cdf(4, 9, 2)
    assert expected_error([Mode(0.3, 0, 1), Mode(0.7, 9, 2)], [4]) == pytest.approx(tails)
