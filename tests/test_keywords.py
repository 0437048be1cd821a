import inspect
from typing import Unpack

import pytest

from bayesmap import InputError, keywords, options
from bayesmap.keywords import TrainKeywords, takes_options

GROUPS = {
    "Scene": "Scene",
    "Output": "Output",
    "Run": "Run",
    "Report": "Report",
    "Training": "Training",
    "Review": "Review",
    "Classifying": "Classify",
    "Thresholding": "Threshold",
    "Assessing": "Assess",
    "Sampling": "Sample",
}
FUNCTIONS = {
    "Classify": "Classify Training Scene Output Run",
    "Train": "Training Review Scene Run",
    "Threshold": "Threshold Scene Output Run",
    "Assess": "Assess Report Run",
    "Sample": "Sample Run",
    "Inspect": "Report",
    "Bench": "Scene Run",
}
OWN_PARAMETERS = {"Train": {"training"}, "Assess": {"reference"}}


@takes_options(
    options.TrainingOptions, options.ReviewOptions, options.SceneOptions, options.RunOptions
)
def train(scene=None, training=None, **given: Unpack[TrainKeywords]):
    """Estimate a model."""
    return scene, training, given


def test_every_group_has_its_keywords():
    declared = {group.__name__ for group in options.Options.__subclasses__()}
    assert declared == {f"{name}Options" for name in GROUPS.values()}


@pytest.mark.parametrize(("name", "groups"), (GROUPS | FUNCTIONS).items())
def test_the_keywords_are_those_of_the_groups_and_all_take_none(name, groups):
    typed = getattr(keywords, f"{name}Keywords")
    names = {key for each in groups.split() for key in getattr(options, f"{each}Options").names()}
    assert typed.__optional_keys__ == names - OWN_PARAMETERS.get(name, set())
    assert not typed.__required_keys__
    for hint in typed.__annotations__.values():
        assert hint.__forward_arg__.endswith(("| None", "Any"))


def test_known_keywords_reach_the_function_as_given():
    assert train(scene="s", training="t", bands="1,2") == ("s", "t", {"bands": "1,2"})


@pytest.mark.parametrize(("wrong", "right"), [("bnads", "bands"), ("scen", "scene")])
def test_an_unknown_keyword_is_refused(wrong, right):
    with pytest.raises(InputError, match=f"no option '{wrong}'. Did you mean '{right}'"):
        train(scene="s", **{wrong: 1})


def test_help_lists_and_explains_each_keyword():
    parameters = inspect.signature(train).parameters
    assert parameters.keys() == {"scene", "training", *TrainKeywords.__optional_keys__}
    assert train.__doc__.startswith("Estimate a model.\n\nKeyword Args:\n")
    assert all(f"\n    {name} (" in train.__doc__ for name in TrainKeywords.__optional_keys__)
    assert "device (cpu|cuda): Where the kernels run. Default: cpu." in train.__doc__
    assert "See `scale`." in train.__doc__
