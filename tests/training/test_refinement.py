import numpy as np
import pytest
from scipy.special import softmax

from bayesmap.training.covariance import CovarianceSettings
from bayesmap.training.recipes import single_gaussians, split_classes
from bayesmap.training.refinement import _Loss, refine
from bayesmap.training.statistics import Sample, TrainingSet

FORMS = ["full", "shared", "diagonal", "spherical"]
PRIORS = np.array([0.5, 0.3, 0.2])


def skewed_sample():
    """Three overlapping classes that no Gaussian fits, in the shares of the priors."""
    random, codes = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 180, 120])
    points = random.exponential(1 + codes / 2, (3, len(codes))) + np.eye(3)[:, codes]
    return Sample.from_rows((np.eye(3) + random.normal(0, 0.3, (3, 3))) @ points, codes)


def em_fit(sample, form, components):
    training, shape = TrainingSet.from_sample(sample), CovarianceSettings(form)
    return split_classes(training, single_gaussians(training, shape), shape, components)


def log_loss(mixtures, sample):
    """At the best temperature, which calibration finds afterwards, and bounded for outliers."""
    scores = mixtures.log_densities(sample.points) + np.log(PRIORS)[:, None]
    posteriors = softmax(scores / np.geomspace(0.25, 4, 50)[:, None, None], axis=1)
    return -np.log(posteriors[:, sample.codes, np.arange(len(sample))] + 0.01).mean(axis=1).max()


@pytest.mark.parametrize("components", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_the_gradient_is_that_of_finite_differences(form, components):
    sample = skewed_sample()
    loss = _Loss(em_fit(sample, form, components), form, sample, PRIORS, 0.01)
    change = np.random.default_rng(1).normal(0, 0.2, loss.size)
    step = 0.005  # the loss is computed in float32
    slopes = [
        (loss(change + move)[0] - loss(change - move)[0]) / (2 * step)
        for move in step * np.eye(loss.size)
    ]
    assert np.abs(slopes).max() > 0.01
    np.testing.assert_allclose(loss(change)[1], slopes, atol=5e-5)


@pytest.mark.parametrize("components", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_it_keeps_the_form_and_lowers_the_log_loss(form, components):
    sample = skewed_sample()
    start = em_fit(sample, form, components)
    refined = refine(start, form, sample, PRIORS, tie=1)
    assert log_loss(refined, sample) < log_loss(start, sample)
    np.testing.assert_allclose(np.bincount(refined.owners, refined.weights), 1)
    matrices = refined.covariances
    assert len(matrices) == (1 if form in ("shared", "spherical") else 3 * components)
    assert (np.linalg.eigvalsh(matrices) > 0).all()
    assert np.array_equal(matrices, matrices * np.eye(3)) == (form in ("diagonal", "spherical"))
    assert (np.ptp(matrices[0].diagonal()) == 0) == (form == "spherical")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_a_step_that_overflows_is_turned_back(form):
    sample = skewed_sample()
    loss = _Loss(em_fit(sample, form, 2), form, sample, PRIORS, 0.01)
    value, gradient = loss(np.full(loss.size, 1e3))
    assert loss(np.zeros(loss.size))[0] < value < np.inf and (gradient > 0).all()
