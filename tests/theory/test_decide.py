import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesmap import InputError, decide

CELL_PRIORS, CELL_LOSSES = [0.9, 0.1], [[0, 6], [1, 0]]


def test_cell_screening():
    by_error = decide([0.2, 0.4], CELL_PRIORS)
    by_risk = decide([0.2, 0.4], CELL_PRIORS, CELL_LOSSES)
    assert_allclose(by_error.posteriors, [0.818, 0.182], atol=5e-4)
    assert_allclose(by_risk.risks, [1.091, 0.818], atol=5e-4)
    assert (by_error.action, by_risk.action) == (0, 1)


def test_cell_screening_surfaces():
    p1, p2 = likelihoods = np.random.default_rng(0).random((2, 40, 50))
    assert np.array_equal(decide(likelihoods, CELL_PRIORS).action, 9 * p1 - p2 < 0)
    assert np.array_equal(decide(likelihoods, CELL_PRIORS, CELL_LOSSES).action, 9 * p1 < 6 * p2)


def test_zero_one_loss_is_minimum_error():
    likelihoods = np.random.default_rng(1).random((5, 1000))
    by_risk = decide(likelihoods, losses=1 - np.eye(5)).action
    assert np.array_equal(by_risk, decide(likelihoods).action)


def test_actions_may_outnumber_classes_and_are_never_ambiguous():
    losses = [[0, 1], [1, 0], [0.3, 0.3], [2, 2]]
    verdict = decide([[9, 1, 3, 1], [1, 1, 1, 9]], losses=losses, ambiguous=0.8)
    assert verdict.action.tolist() == [0, 2, -1, 1]
    assert verdict.risks.shape == (4, 4)


def test_ties_tiny_values_logarithms_and_priors_per_observation():
    assert decide([0.5, 0.5]).action == 0
    assert_allclose(decide([1e-320, 3e-320]).posteriors, [0.25, 0.75])
    assert_allclose(decide([-9000, -9000 + np.log(3)], log=True).posteriors, [0.25, 0.75])
    assert decide(np.ones((2, 2)), [[1, 0], [0, 1]]).action.tolist() == [0, 1]
    assert decide(np.ones((2, 0))).action.shape == (0,)


def test_exact_ties_go_to_the_first_action_whatever_the_rounding():
    a, b = np.mgrid[1:40, 1:40]
    assert not decide([a * b, a], [np.ones_like(b), b]).action.any()
    assert not decide([6 * a, 7 * a], [[[7]], [[1]]], CELL_LOSSES).action.any()


def test_neyman_pearson_on_counts_uses_the_textbook_critical_value():
    counts = np.arange(400)
    table = stats.poisson.pmf(counts, [[3], [8]])
    action = decide(table, target=1, false_alarm=0.01).action
    assert counts[action == 1].min() == stats.poisson.isf(0.01, 3) + 1
    assert table[0] @ action <= 0.01


def test_minimax_on_a_grid_equalises_the_errors_whatever_the_priors():
    x = np.linspace(0, 60, 60_001)
    table = stats.expon.pdf(x, scale=[[1], [2]])
    action = decide(table, [0.99, 0.01], rule="minimax").action
    # exp(-T) = 1 - exp(-T / 2) where exp(T / 2) is the golden ratio.
    assert x[action == 1].min() == pytest.approx(2 * np.log((1 + 5**0.5) / 2), abs=0.003)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (([0.2, -1],), {}, "not negative"),
        (([0.2, np.nan],), {}, "finite"),
        ((np.ma.masked_equal([2, 9], 9),), {}, "missing"),
        (([[1, 0], [1, 0]],), {}, r"at \[1\].*log=True"),
        ((0.5,), {}, "one likelihood per class"),
        ((["a", "b"],), {}, "must be numbers"),
        (([1, 2], [1, 2, 3]), {}, "one prior per class"),
        (([1, 2], [0, 0]), {}, "not all 0"),
        (([1, 2], None, [[0, 1, 2]]), {}, "2 columns"),
        (([1, 2], None, CELL_LOSSES), {"rule": "min-error"}, "no losses"),
        (([1, 2],), {"rule": "minmax"}, "Did you mean 'minimax'"),
        (([1, 2],), {"rule": "minimax"}, "whole distribution"),
        ((np.eye(2),), {"target": 1, "false_alarm": 2}, "between 0 and 1"),
        ((np.eye(2),), {"target": 2, "false_alarm": 0.1}, "from 0 to 1"),
        ((np.eye(2), np.ones((2, 2))), {"rule": "minimax"}, "void"),
    ],
)
def test_bad_input_is_explained(arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        decide(*arguments, **keywords)
