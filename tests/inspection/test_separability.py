import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.inspection.separability import bhattacharyya_distances, separations
from support.normal_models import normal_model, random_classes, scipy_log_densities

STEP = 0.05
PLANE = np.mgrid[-14:14:STEP, -14:14:STEP].reshape(2, -1)


def integral(values):
    return values.sum(-1) * STEP**2


def test_every_figure_matches_its_integral():
    spec = normal_model(*random_classes(5, 2, 2), priors=[1, 4])
    a, b = scipy_log_densities(spec, PLANE)
    (pair,) = separations(spec)
    overlap = integral(np.exp((a + b) / 2))
    powers = np.linspace(0, 1, 101)
    chernoff = min(0.2**s * 0.8 ** (1 - s) * integral(np.exp(s * a + (1 - s) * b)) for s in powers)
    divergence = integral((np.exp(a) - np.exp(b)) * (a - b))
    assert pair.bhattacharyya == pytest.approx(-np.log(overlap))
    assert pair.jeffries_matusita == pytest.approx(integral((np.exp(a / 2) - np.exp(b / 2)) ** 2))
    assert pair.transformed_divergence == pytest.approx(2 * (1 - np.exp(-divergence / 8)))
    assert pair.error_bound == pytest.approx(0.4 * overlap)
    assert pair.chernoff_bound == pytest.approx(chernoff, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_bounds_hold_for_mixtures(seed):
    a, b, c, d, e = random_classes(seed, 5, 2, spread=2.5)
    spec = normal_model([(1, *a), (2, *b)], c, [(3, *d), (1, *e)], priors=[1, 2, 3])
    joint = dict(
        zip("abc", np.exp(scipy_log_densities(spec, PLANE)) * spec.priors[:, None], strict=True)
    )
    for pair in separations(spec):
        error = integral(np.minimum(*(joint[name] for name in pair.classes)))
        assert error <= pair.chernoff_bound <= pair.error_bound
        assert (pair.surface, pair.transformed_divergence) == ("mixture", None)


def test_the_stacked_form_agrees_pair_by_pair():
    classes = random_classes(1, 5, 6)
    means, covariances = map(np.array, zip(*classes, strict=True))
    expected = [pair.bhattacharyya for pair in separations(normal_model(*classes))]
    assert_allclose(bhattacharyya_distances(means[None], covariances[None])[0], expected)


def test_identical_and_absent_classes():
    first, second, _ = separations(normal_model((0, 1), (0, 1), (5, 1), priors=[1, 1, 0]))
    assert (first.jeffries_matusita, first.error_bound) == (0, 0.5)
    assert (second.error_bound, second.chernoff_bound) == (0, 0)
