import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import bayesmap
from bayesmap.bands import Band, Inputs
from bayesmap.legend import Outcome
from bayesmap.theory.decision import Loss, Reject
from bayesmap.theory.spec import Projection
from support.normal_models import normal_model, numpy_sample, random_classes, scipy_log_densities

COUNT = 150_000
FIRST, SECOND, *REST = random_classes(7, 4, 3, spread=1.2)
CLASSES = [(0.3, *FIRST), (0.7, *SECOND)], *REST
PRIORS = np.array([0.6, 0.3, 0.1])
LOSSES = {"losses": (Loss("a", 6, "c"), Loss("review", 0.4)), "actions": (Outcome(9, "review"),)}
OUTLIER, AMBIGUOUS = Reject(0.02, Outcome(20, "outlier")), Reject(0.7, Outcome(21, "ambiguous"))
DECISIONS = {
    "min-error": {},
    "min-risk": {"rule": "min-risk", **LOSSES},
    "minimax": {"rule": "minimax", **LOSSES},
    "neyman-pearson": {"rule": "neyman-pearson", "target": "c", "false_alarm": 0.01},
    "rejects": {"outlier": OUTLIER, "ambiguous": AMBIGUOUS},
}


@pytest.fixture(scope="module")
def trials():
    """Each rule's model, and its measured (outcomes, classes) confusion on numpy's own draws."""
    found = {}
    for name, decision in DECISIONS.items():
        model = bayesmap.Model(normal_model(*CLASSES, priors=PRIORS, **decision))
        decided = np.array([model.predict(numpy_sample(each, COUNT)) for each in model.classes])
        found[name] = model, np.array([(decided == value).mean(1) for value in model.legend])
    return found


@pytest.mark.parametrize("name", DECISIONS)
def test_predictions_hold_on_data_drawn_from_the_model(trials, name):
    model, measured = trials[name]
    result, choices = bayesmap.inspect(model), len(model.spec.choices)
    assert_allclose(result.confusion, measured, atol=0.005)
    error = (measured[:3].sum(0) - measured.diagonal()) @ PRIORS
    risk = (model.spec.loss_matrix * measured[:choices]).sum(0) @ PRIORS
    assert result.expected_error == pytest.approx(error, abs=0.002)
    assert result.expected_risk == pytest.approx(risk, abs=0.003)
    assert result.rejected_share == pytest.approx(measured[choices:].sum(0) @ PRIORS, abs=0.002)
    assert 0 < result.standard_errors["expected_error"] < 0.0005
    if name == "neyman-pearson":
        assert_allclose(
            [result.false_alarm_rate, measured[2, :2] @ [2 / 3, 1 / 3]], 0.01, rtol=0.06
        )
        assert result.miss_rate == pytest.approx(1 - measured[2, 2], abs=0.005)
    if name == "min-error":
        assert result.expected_error < result.chernoff_bound <= result.error_bound


def test_each_rule_is_best_at_its_own_promise(trials):
    losses = trials["minimax"][0].spec.loss_matrix
    rules = [name for name in trials if name != "rejects"]
    risks = {name: (losses[: len(trials[name][1])] * trials[name][1]).sum(0) for name in rules}
    assert min(rules, key=lambda name: risks[name].max()) == "minimax"
    assert min(rules, key=lambda name: risks[name] @ PRIORS) == "min-risk"


def test_minimax_beats_the_bayes_rule_of_any_priors(trials):
    model, measured = trials["minimax"]
    losses = model.spec.loss_matrix
    samples = [scipy_log_densities(model.spec, numpy_sample(c, 30_000)) for c in model.classes]
    likelihoods = [softmax(logs, axis=0) for logs in samples]
    for priors in np.random.default_rng(0).dirichlet([2, 2, 2], 30):
        choices = [(losses * priors @ each).argmin(0) for each in likelihoods]
        worst = max(losses[chosen, truth].mean() for truth, chosen in enumerate(choices))
        assert (losses * measured).sum(0).max() <= worst + 0.005


def test_posteriors_match_scipy_under_every_rule(trials):
    for model, _ in trials.values():
        points = numpy_sample(model.classes[0], 2000)
        expected = softmax(
            scipy_log_densities(model.spec, points) + np.log(PRIORS)[:, None], axis=0
        )
        assert_allclose(model.posteriors(points), expected, atol=1e-4)


@pytest.mark.parametrize("gap", [0.5, 3, 30])
def test_two_classes_with_one_covariance_err_by_the_formula(gap):
    mean, covariance = random_classes(0, 1, 5)[0]
    other = mean + np.linalg.cholesky(covariance)[:, 2] * gap
    result = bayesmap.inspect(normal_model((mean, covariance), (other, covariance)))
    assert result.expected_error == pytest.approx(stats.norm.cdf(-gap / 2), rel=1e-9, abs=0)
    assert result.pairs[0].bhattacharyya == pytest.approx(gap**2 / 8)
    assert (result.samples, result.standard_errors["expected_error"]) == (None, 0)


def test_a_channel_with_many_levels_errs_by_the_formula():
    result = bayesmap.inspect(normal_model(*((level, 0.09) for level in range(8))))
    assert result.expected_error == pytest.approx(2 * 7 / 8 * stats.norm.sf(0.5 / 0.3), rel=1e-9)
    assert all(abs(ord(each.truth) - ord(each.decided)) == 1 for each in result.confused)
    assert len(result.confused) == 14


def test_one_feature_with_unequal_variances_has_two_thresholds():
    edge = np.sqrt(np.log(9) * 9 / 8)
    error = stats.norm.sf(edge) + stats.norm.cdf(edge / 3) - 0.5
    assert bayesmap.inspect(normal_model((0, 1), (0, 9))).expected_error == pytest.approx(error)


@pytest.mark.parametrize("bands", [1, 4])
def test_the_outlier_level_is_the_share_rejected_in_feature_space(bands):
    spec = replace(
        normal_model(*random_classes(1, 1, bands), outlier=OUTLIER),
        inputs=Inputs.from_bands([Band()] * 6),
        projection=Projection(np.eye(bands, 6), np.zeros(6), "pca"),
    )
    assert bayesmap.inspect(spec).rejected_share == pytest.approx(0.02, abs=4e-4)


@pytest.mark.parametrize(
    ("classes", "level"),
    [
        (CLASSES, 1e-7),
        ([([0, 0], np.eye(2)), ([90, 0], 0.1 * np.eye(2))], 0.01),
        ([(0, 1), (3, 2), (0.3, 0.01)], 1e-4),
    ],
)
def test_the_kernel_holds_small_levels_and_those_of_far_classes(classes, level):
    decision = {"rule": "neyman-pearson", "target": "abc"[len(classes) - 1], "false_alarm": level}
    result = bayesmap.inspect(normal_model(*classes, **decision))
    assert result.false_alarm_rate == pytest.approx(level, rel=0.02)


@pytest.mark.parametrize("bands", [1, 2])
@pytest.mark.parametrize("others", [0, 1])
def test_a_copy_of_the_target_in_the_background_does_not_break_the_level(bands, others):
    classes = [(np.full(bands, mean), np.eye(bands)) for mean in [0, 0] + [60] * others]
    spec = normal_model(*classes, rule="neyman-pearson", target="a", false_alarm=0.1)
    assert bayesmap.inspect(bayesmap.Model(spec)).false_alarm_rate <= 0.1


def test_the_result_is_repeatable_plain_json_and_names_what_is_never_decided():
    spec = normal_model(*random_classes(2, 3, 2), priors=[1, 1, 0])
    result = bayesmap.inspect(spec)
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert plain == bayesmap.inspect(spec).to_dict() == pickle.loads(pickle.dumps(result)).to_dict()
    assert {"bhattacharyya", "jeffries_matusita", "error_bound", "surface"} < set(plain["pairs"][0])
    assert "never chose 'c'" in plain["notes"][0]
