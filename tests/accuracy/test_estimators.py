import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from bayesmap.accuracy.estimators import Accuracy, StratifiedSample, allocate

COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
HECTARES = np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 0.09


def test_the_worked_example_of_olofsson_2014():
    sample = StratifiedSample.from_matrix(COUNTS, HECTARES)
    shares, margins, total = sample.proportions(), sample.margins(), HECTARES.sum()
    accuracy = Accuracy.from_matrix(shares)
    assert_allclose([accuracy.overall, margins.overall], [0.9465, 0.0185], atol=5e-5)
    assert Accuracy.from_matrix(COUNTS).overall == pytest.approx(0.917, abs=5e-4)
    assert_allclose(shares.sum(0) * total, [21_157.8, 11_686.2, 285_769.9, 581_386.2], atol=0.05)
    assert_allclose(margins.shares * total, [6_157.6, 3_755.8, 15_509.8, 16_281.7], atol=0.05)
    assert_allclose(accuracy.users, [0.880, 0.733, 0.927, 0.963], atol=5e-4)
    assert_allclose(accuracy.producers, [0.749, 0.847, 0.935, 0.962], atol=5e-4)
    binomial = accuracy.users * (1 - accuracy.users) / (COUNTS.sum(1) - 1)
    assert_allclose(margins.users, 1.96 * np.sqrt(binomial))


def test_raw_figures_match_scikit_learn():
    mapped, true = np.random.default_rng(0).integers(0, 4, (2, 500))
    accuracy = Accuracy.from_matrix(metrics.confusion_matrix(mapped, true))
    assert accuracy.kappa == pytest.approx(metrics.cohen_kappa_score(mapped, true))
    assert_allclose(accuracy.users, metrics.precision_score(true, mapped, average=None))
    assert_allclose(accuracy.producers, metrics.recall_score(true, mapped, average=None))


def test_intervals_match_the_spread_of_repeated_samples_when_strata_are_not_the_classes():
    random = np.random.default_rng(1)
    cells = random.dirichlet([9, 2, 2, 6], 3)
    strata, cell = np.divmod(np.arange(12), 4)
    estimates, margins = [], []
    for _ in range(600):
        counts = random.multinomial([60, 90, 150], cells).ravel()
        sizes = np.array([5.0, 1, 3])
        sample = StratifiedSample(strata, *np.divmod(cell, 2), counts, 1.0 + cell, sizes, 2)
        accuracy, margin = Accuracy.from_matrix(sample.proportions()), sample.margins()
        estimates.append([accuracy.overall, *accuracy.users, *accuracy.producers])
        margins.append([margin.overall, *margin.users, *margin.producers])
    assert_allclose(np.mean(margins, 0), 1.96 * np.std(estimates, 0), rtol=0.1)


def test_a_stratum_with_one_observation_still_widens_the_interval():
    sample = StratifiedSample.from_matrix(np.array([[50, 0], [1, 0]]), np.array([9.0, 1]))
    assert sample.margins().overall > 0.15
    assert np.isnan(sample.margins().users[1])


@pytest.mark.parametrize(
    ("count", "expected"),
    [(1000, [3, 50, 316, 631]), (40, [3, 10, 10, 17]), (10**7, [3, 1000, 100_000, 200_000])],
)
def test_allocation_is_proportional_above_a_floor(count, expected):
    pixels = np.array([3, 1000, 100_000, 200_000])
    assert allocate(count, pixels, pixels * 0.09, 50).tolist() == expected
