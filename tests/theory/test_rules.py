import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

from bayesmap import InputError
from bayesmap.legend import Outcome
from bayesmap.theory.decision import Loss
from bayesmap.theory.rules import solve_weights
from support.normal_models import normal_model, numpy_sample, random_classes, scipy_log_densities


def weights_of(spec):
    return np.array(solve_weights(spec).decision.log_weights)


def detector(*classes, level, **keywords):
    return normal_model(*classes, rule="neyman-pearson", target="a", false_alarm=level, **keywords)


def log_threshold(spec):
    logs = weights_of(spec)
    return logsumexp(logs[1:]) - logs[0]


def class_risks(spec, logs, count=100_000):
    risks = []
    for truth, each in enumerate(spec.classes):
        scores = scipy_log_densities(spec, numpy_sample(each, count)) + logs[:, None]
        chosen = (spec.loss_matrix @ np.exp(scores - scores.max(0))).argmin(0)
        risks.append(spec.loss_matrix[chosen, truth].mean())
    return np.array(risks)


def test_other_rules_and_solved_models_are_left_alone():
    plain = normal_model((0, 1), (1, 1))
    solved = normal_model((0, 1), (1, 1), rule="minimax", log_weights=(0.0, -1.0))
    assert solve_weights(plain) is plain
    assert solve_weights(solved) is solved


@pytest.mark.parametrize(("gap", "level"), [(2, 0.01), (1, 1e-12), (300, 0.05), (0.1, 0.9)])
def test_neyman_pearson_with_a_shared_covariance_is_exact(gap, level):
    spec = detector(([gap, 0], np.eye(2)), ([0, 0], np.eye(2)), level=level, priors=[0, 1])
    assert log_threshold(spec) == pytest.approx(gap * stats.norm.isf(level) - gap**2 / 2, rel=1e-9)


def test_neyman_pearson_finds_a_region_far_narrower_than_any_class():
    spec = detector((0.3, 0.01), (0, 1), (2, 4), level=1e-5, priors=[1, 3, 1])
    threshold, others = log_threshold(spec), [stats.norm(0, 1), stats.norm(2, 2)]

    def excess(x):
        behind = 0.75 * others[0].pdf(x) + 0.25 * others[1].pdf(x)
        return stats.norm(0.3, 0.1).logpdf(x) - np.log(behind) - threshold

    peak = optimize.minimize_scalar(lambda x: -excess(x), (0.2, 0.4), tol=1e-12).x
    edges = [optimize.brentq(excess, peak, end) for end in (0, 1)]
    rate = np.dot([0.75, 0.25], [np.diff(each.cdf(edges))[0] for each in others])
    assert rate == pytest.approx(1e-5, rel=1e-3)


@pytest.mark.parametrize(
    ("variance", "gap", "level"),
    [(4, 1, 1e-6), (0.25, 2, 1e-6), (1.2, 3, 1e-12), (0.01, 60, 0.01), (1e-4, 0.5, 1e-9)],
)
def test_sampled_neyman_pearson_holds_small_levels(variance, gap, level):
    """With spherical classes the region is a ball, whose probability is non-central chi-square."""
    spec = detector(([gap, 0, 0], variance * np.eye(3)), (np.zeros(3), np.eye(3)), level=level)
    offset = log_threshold(spec) + 1.5 * np.log(variance) - gap**2 / (2 * (1 - variance))
    ball = stats.ncx2(3, (gap / (1 - variance)) ** 2)
    squared_radius = 2 * offset / (1 - 1 / variance)
    rate = ball.sf(squared_radius) if variance > 1 else ball.cdf(squared_radius)
    assert rate == pytest.approx(level, rel=0.015)


def test_neyman_pearson_weighs_mixtures_and_backgrounds_by_their_priors():
    a, b, c, d, e, f = random_classes(2, 6, 4)
    classes = [(0.3, *a), (0.7, *b)], [(0.5, *c), (0.5, *d)], e, f
    spec = detector(*classes, level=0.02, priors=[5, 3, 1, 0])
    logs, rates = weights_of(spec), []
    for each in spec.classes[1:3]:
        scores = scipy_log_densities(spec, numpy_sample(each, 200_000)) + logs[:, None]
        rates.append(np.mean(scores[0] > logsumexp(scores[1:], 0)))
    assert np.dot(rates, [0.75, 0.25]) == pytest.approx(0.02, abs=0.001)
    assert logs[3] == -np.inf


def test_a_target_that_equals_its_background_is_never_decided():
    same = random_classes(0, 1, 2)[0]
    assert log_threshold(detector(same, same, level=0.1)) > 0
    assert log_threshold(detector(same, same, same, level=0.1)) > 0


def test_minimax_on_a_line_equalises_the_two_risks():
    losses = (Loss("a", 6, "b"),)
    logs = weights_of(normal_model((0, 1), (3, 1), rule="minimax", losses=losses, priors=[1, 0]))
    threshold = 1.5 - (np.log(6) + logs[1] - logs[0]) / 3
    assert stats.norm.sf(threshold) == pytest.approx(6 * stats.norm.cdf(threshold - 3), rel=1e-8)


def test_minimax_equalises_errors_too_rare_for_a_plain_sample():
    logs = weights_of(normal_model(([24, 0], 4 * np.eye(2)), ([0, 0], np.eye(2)), rule="minimax"))
    squared_radius = (logs[1] - logs[0] + np.log(4) + 96) / 0.375
    errors = stats.ncx2(2, 64).sf(squared_radius), stats.ncx2(2, 256).cdf(squared_radius / 4)
    assert errors[0] < 1e-14
    assert errors[0] == pytest.approx(errors[1], rel=0.03, abs=0)


def test_minimax_equalises_many_classes_and_mixtures():
    first, second, *rest = random_classes(3, 6, 3)
    spec = normal_model([(0.4, *first), (0.6, *second)], *rest, rule="minimax")
    assert np.ptp(class_risks(spec, weights_of(spec))) < 0.01


def test_minimax_with_losses_and_an_action_reaches_the_largest_bayes_risk():
    losses = (Loss("a", 5, "b"), Loss("review", 0.35))
    decision = {"losses": losses, "actions": (Outcome(9, "review"),), "rule": "minimax"}
    spec = normal_model(*random_classes(4, 3, 2, spread=1.5), **decision)
    logs = weights_of(spec)
    risks = class_risks(spec, logs)
    # No rule's worst risk is below any Bayes risk, so equality proves that both are optimal.
    assert risks.max() == pytest.approx(np.exp(logs - logsumexp(logs)) @ risks, abs=0.005)


def test_minimax_still_decides_classes_that_are_never_confused():
    far = [([1e4, 0], np.eye(2)), ([0, 1e4], 2 * np.eye(2)), ([1, 1e4 + 4], np.eye(2))]
    spec = normal_model(([0, 0], np.eye(2)), ([1, 0], 2 * np.eye(2)), *far, rule="minimax")
    risks = class_risks(spec, weights_of(spec), 40_000)
    assert risks[2] == 0
    assert risks.max() == pytest.approx(risks[:2].min(), abs=0.012)


def test_minimax_refuses_too_many_classes():
    classes, names = [(index, 1) for index in range(129)], [f"c{index}" for index in range(129)]
    with pytest.raises(InputError, match="up to 128 classes"):
        solve_weights(normal_model(*classes, names=names, rule="minimax"))
