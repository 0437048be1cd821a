import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap import Gaussian, InputError
from support.normal_models import random_classes

MEAN, COVARIANCE = random_classes(1, 1, 4)[0]
NORMAL = Gaussian(MEAN, COVARIANCE)


def test_density_matches_scipy_for_any_shape_of_points():
    points = np.random.default_rng(0).normal(size=(4, 5, 6))
    reference = stats.multivariate_normal(MEAN, COVARIANCE)
    assert_allclose(NORMAL.log_density(points), reference.logpdf(np.moveaxis(points, 0, -1)))
    assert NORMAL.density(points[:, 0, 0]) == pytest.approx(reference.pdf(points[:, 0, 0]))


def test_one_feature_takes_plain_numbers():
    assert Gaussian(1, 4).density(2) == pytest.approx(stats.norm(1, 2).pdf(2))
    assert_allclose(Gaussian(1, 4).mahalanobis([1, 5, -1]), [0, 2, 1])


def test_squared_distances_of_a_sample_are_chi_square():
    points = NORMAL.sample(20_000, seed=3)
    assert stats.kstest(NORMAL.squared_mahalanobis(points), stats.chi2(4).cdf).pvalue > 0.01
    assert_allclose(np.cov(points), COVARIANCE, atol=0.05)
    assert np.array_equal(points, NORMAL.sample(20_000, seed=3))


def test_an_ellipsoid_lies_along_the_eigenvectors_and_holds_its_share():
    ellipsoid = NORMAL.ellipsoid(0.9)
    squared = stats.chi2(4).ppf(0.9)
    assert_allclose(ellipsoid.radii**2, squared * np.linalg.eigvalsh(COVARIANCE)[::-1])
    tips = MEAN[:, None] + ellipsoid.axes * ellipsoid.radii
    assert_allclose(NORMAL.squared_mahalanobis(tips), squared)
    circle = Gaussian([0, 0], np.eye(2)).ellipsoid(1 - np.exp(-2))
    assert circle.volume == pytest.approx(4 * np.pi)


def test_the_joint_density_is_the_marginal_times_the_conditional():
    x = np.array([0.3, -1, 2, 0.5])
    known = NORMAL.marginal([3, 1]).log_density(x[[3, 1]])
    rest = NORMAL.conditional([3, 1], x[[3, 1]]).log_density(x[[0, 2]])
    assert known + rest == pytest.approx(stats.multivariate_normal(MEAN, COVARIANCE).logpdf(x))


def test_linear_maps_whiten_project_and_scale():
    white = NORMAL.transformed(NORMAL.whitening, -NORMAL.whitening @ MEAN)
    assert_allclose(white.covariance, np.eye(4), atol=1e-12)
    assert_allclose(white.mean, 0, atol=1e-12)
    assert NORMAL.transformed([[1, 1, 1, 1]]).covariance[0, 0] == pytest.approx(COVARIANCE.sum())
    assert_allclose(NORMAL.transformed(1e-4, -0.1).mean, MEAN / 1e4 - 0.1)


def test_distances_do_not_depend_on_units():
    units, point = np.array([1e-9, 1, 1e9, 1e3]), np.ones(4)
    scaled = pickle.loads(pickle.dumps(NORMAL.transformed(units)))
    assert scaled.mahalanobis(point * units) == pytest.approx(NORMAL.mahalanobis(point), rel=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NORMAL.density(np.ones((9, 4))), "4 features first"),
        (lambda: NORMAL.marginal([0, 0]), "different whole numbers"),
        (lambda: NORMAL.marginal(4), "from 0 to 3"),
        (lambda: NORMAL.conditional([0, 1], [1]), "one value per"),
        (lambda: NORMAL.transformed(np.ones((2, 3))), "4 columns"),
        (lambda: NORMAL.transformed(np.ones((5, 4))), "independent rows"),
        (lambda: NORMAL.ellipsoid(95), "between 0 and 1"),
        (lambda: NORMAL.sample(-1), "whole number"),
        (lambda: Gaussian([0, 0], [[1, 0], [1]]), "rows of one length"),
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "positive definite"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_scipy_is_not_imported():
    code = (
        "import sys, bayesmap.theory.rules, bayesmap.theory.surfaces; exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
