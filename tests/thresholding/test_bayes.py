import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from skimage import data

from bayesmap.theory.decision import Decision, Loss
from bayesmap.thresholding.bayes import bayes_split, decided, model_of
from bayesmap.thresholding.histogram import Histogram
from bayesmap.thresholding.methods import Mode, Split


def cross(*modes, **decision):
    modes = tuple(Mode(*mode) for mode in modes)
    return decided(Split((), modes, 0), replace(model_of(modes), decision=Decision(**decision)))


@pytest.mark.parametrize("prior", [0.5, 0.1, 0.97])
def test_equal_variances_give_the_closed_form(prior):
    expected = (10 + 30) / 2 + 4**2 / (10 - 30) * math.log((1 - prior) / prior)
    split = cross((prior, 10, 4), (1 - prior, 30, 4))
    assert split.thresholds == pytest.approx([expected], rel=1e-12)
    assert split.other_crossings == ()


@pytest.mark.parametrize(("prior", "miss", "alarm"), [(0.5, 1, 1), (0.3, 6, 1), (0.9, 1, 400)])
def test_binary_channel(prior, miss, alarm):
    losses = Loss("0", miss, "1"), Loss("1", alarm, "0")
    split = cross((prior, 0, 0.4), (1 - prior, 1, 0.4), rule="min-risk", losses=losses)
    expected = 1 / 2 - 0.4**2 * math.log(miss * (1 - prior) / (alarm * prior))
    assert split.thresholds == pytest.approx([expected], rel=1e-12)


def test_a_channel_with_more_levels_cuts_between_each_pair():
    split = cross(*((0.25, level, 0.3) for level in range(4)))
    assert split.thresholds == pytest.approx([0.5, 1.5, 2.5])


def test_unequal_variances_take_the_root_between_the_means_and_report_the_other():
    constant = math.log(0.4 / 1 / (0.6 / 3)) + 6**2 / 18
    outer, inner = sorted(np.roots([1 / 18 - 1 / 2, -6 / 9, constant]))
    split = cross((0.4, 0, 1), (0.6, 6, 3))
    assert split.thresholds == pytest.approx([inner])
    assert split.other_crossings == pytest.approx([outer])


def test_with_no_crossing_one_class_takes_every_value():
    assert cross((0.01, 0, 1), (0.99, 1, 3)).thresholds == (-math.inf,)
    assert cross((0.99, 0, 3), (0.01, 1, 1)).thresholds == (math.inf,)


def test_a_level_that_never_wins_is_left_empty():
    split = cross((0.5, 0, 2), (1e-6, 5, 2), (0.5, 10, 2))
    assert split.thresholds == pytest.approx([5, 5])


@pytest.mark.parametrize(
    ("target", "expected"), [("1", stats.norm.isf(1e-3, 0, 1)), ("0", stats.norm.ppf(1e-3, 6, 3))]
)
def test_false_alarm_rate(target, expected):
    split = cross((0.4, 0, 1), (0.6, 6, 3), rule="neyman-pearson", target=target, false_alarm=1e-3)
    assert split.thresholds == pytest.approx([expected])


def test_false_alarms_of_several_background_levels_add_up():
    modes = (0.2, 0, 2), (0.6, 4, 2), (0.2, 12, 2)
    inner, cut = cross(*modes, rule="neyman-pearson", target="2", false_alarm=0.01).thresholds
    assert stats.norm.sf(cut, [0, 4], 2) @ [0.25, 0.75] == pytest.approx(0.01)
    assert inner == pytest.approx(2 - math.log(3))


def test_minimax_makes_the_two_errors_equal():
    split = cross((0.9, 0, 2), (0.1, 10, 2), rule="minimax")
    assert split.thresholds == pytest.approx([5], abs=1e-6)


def test_a_core_and_its_tails_are_not_taken_for_two_levels():
    split = bayes_split(Histogram.from_values(data.moon().astype(float).ravel(), 1.0))
    assert split.modes[0].mean < split.thresholds[0] < split.modes[1].mean
    assert "do not cross" in split.notes[0]
