from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap import InputError, Model
from bayesmap.bands import Band, Inputs
from bayesmap.theory.decision import Loss
from bayesmap.theory.spec import Calibration, Projection
from bayesmap.theory.surfaces import surface
from support.normal_models import normal_model, random_classes, scipy_log_densities


def test_the_quadric_is_the_difference_of_the_discriminants_over_the_bands():
    random = np.random.default_rng(0)
    matrix, centre, points = random.random((2, 5)), random.random(5), random.random((5, 50))
    spec = replace(
        normal_model(*random_classes(0, 3, 2), priors=[1, 2, 5]),
        inputs=Inputs.from_bands([Band()] * 5),
        projection=Projection(matrix, centre, "pca"),
    )
    logs = scipy_log_densities(spec, matrix @ (points - centre[:, None]))
    quadratic, linear, constant = quadric = surface(spec, "c", 1)
    assert_allclose(quadric(points), logs[2] - logs[0] + np.log(5))
    x = points[:, 0]
    assert x @ quadratic @ x + linear @ x + constant == pytest.approx(quadric(x))


@pytest.mark.parametrize(
    "decision",
    [
        {"rule": "min-risk", "losses": (Loss("a", 6, "b"), Loss("b", 0.5, "b"))},
        {"rule": "minimax", "losses": (Loss("a", 6, "b"),)},
        {"rule": "neyman-pearson", "target": "b", "false_alarm": 0.01},
    ],
)
def test_the_surface_by_rule_parts_the_map(decision):
    spec = normal_model((0, 1), (2, 3), priors=[9, 1], **decision)
    model = Model(replace(spec, calibration=Calibration(1.2)))
    points = np.linspace(-9, 9, 999)[None]
    assert np.array_equal(
        model.surface("a", "b", by_rule=True)(points) > 0, model.predict(points) == 1
    )


def test_a_mistake_that_costs_nothing_has_no_surface():
    spec = normal_model((0, 1), (2, 3), rule="min-risk", losses=(Loss("a", 0, "b"),))
    with pytest.raises(InputError, match="no surface"):
        surface(spec, "a", "b", by_rule=True)


def test_spherical_classes_part_at_right_angles_nearer_the_rarer_class():
    spec = normal_model(([0, 0], 2 * np.eye(2)), ([3, 4], 2 * np.eye(2)), priors=[9, 1])
    quadratic, linear, constant = surface(spec, "a", "b")
    assert not quadratic.any()
    assert_allclose(linear, [-1.5, -2])
    assert constant / np.linalg.norm(linear) == pytest.approx(2.5 + 2 / 5 * np.log(9))


@pytest.mark.parametrize(
    ("mean", "variances", "priors", "kind"),
    [
        ([1, 2], [1, 1], [1, 1], "hyperplane"),
        ([1, 2], [2, 3], [1, 1], "ellipsoid"),
        ([3, 0], [1, 4], [1, 1], "paraboloid"),
        ([3, 0], [0.5, 4], [1, 1], "hyperboloid"),
        ([0, 0], [0.5, 2], [1, 1], "pair of planes"),
        ([0, 1], [1, 4], [1, 1], "pair of planes"),
        ([0, 0, 1], [1, 2, 3], [1, 1], "cylinder"),
        ([0, 0, 0], [0.25, 2, 2], [1, 1], "cone"),
        ([0, 0], [2, 2], [1, 9], "none"),
        ([0, 0], [1, 1], [1, 1], "none"),
        ([1, 2], [2, 3], [0, 1], "none"),
    ],
)
def test_the_kind_survives_any_rotation_and_units(mean, variances, priors, kind):
    size = len(mean)
    frame = np.random.default_rng(1).normal(size=(size, size)) * np.logspace(-4, 4, size)[:, None]
    classes = (np.zeros(size), frame @ frame.T), (frame @ mean, frame * variances @ frame.T)
    spec = normal_model(*classes, priors=priors)
    assert surface(spec, "a", "b").kind == surface(spec, "b", "a").kind == kind


@pytest.mark.parametrize(("name", "message"), [("x", "no class"), ("a", "twice"), ("b", "mixture")])
def test_bad_pairs_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        surface(normal_model((0, 1), [(1, 2, 1), (1, 4, 1)]), "a", name)
