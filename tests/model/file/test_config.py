import numpy as np
import pytest
from scipy.stats import norm

from bayesmap import InputError, Model
from bayesmap.model.file.config import ClassConfig, read_config, read_training_config
from bayesmap.theory.decision import Loss
from support.normal_models import normal_model

NAMES = ["canyon", "forest", "river"]
SPEC = normal_model((0, 1), (1, 1), (5, 1), names=NAMES)


@pytest.fixture
def config(tmp_path):
    def config(text):
        (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        return read_config(tmp_path / "config.yaml")

    return config


def test_classes_keep_their_order_and_boxes(config):
    read = config("classes:\n- {name: River, id: 4, color: navy, boxes: [[0, 1, 8, 9]]}\n- forest")
    river = ClassConfig(4, "River", "#000080", None, ((0, 1, 8, 9),))
    assert read.classes == (river, ClassConfig(name="forest"))
    assert read.find(" river") == read.find(id=4) == river
    assert (read.find("sea"), read.has_priors, read.rule) == (None, False, None)


def test_priors_ids_and_colours_are_laid_over_by_name(config):
    spec = config(
        "classes:\n"
        "- {name: Forest, id: 1, prior: 2, color: '#0F0'}\n"
        "- {name: river, id: 2, prior: 1}\n"
        "- {name: canyon, id: 30, prior: 1}\n"
        "decision: {actions: [review], losses: [{decide: Review, cost: .3}], reject: {outlier: .1}}"
    ).apply(SPEC)
    assert Model(spec).legend == {30: "canyon", 1: "forest", 2: "river", 3: "review", 4: "outlier"}
    assert spec.priors.tolist() == [0.25, 0.5, 0.25]
    assert (spec.classes[1].color, spec.decision.rule) == ("#00ff00", "min-risk")


def test_an_id_names_a_class_that_has_no_name_and_its_losses_follow(config):
    losses = (Loss("1", 6, "2"),)
    unnamed = normal_model((0, 1), (1, 1), names="12", rule="min-risk", losses=losses)
    spec = config("classes: [{id: 2, name: river}]").apply(unnamed)
    assert spec.decision.losses == (Loss("1", 6, "river"),)


def test_a_decision_replaces_the_whole_of_the_models(config):
    risky = config("decision: {losses: [{decide: river, truth: forest, cost: 9}]}").apply(SPEC)
    assert config("classes: [river]").apply(risky).decision == risky.decision
    assert config("decision: {rule: min-error}").apply(risky).decision == SPEC.decision


def test_solved_weights_outlive_only_a_config_that_leaves_them_right(config):
    rule = {"rule": "neyman-pearson", "target": "river", "false_alarm": 0.01}
    solved = Model(normal_model((0, 1), (1, 1), (5, 1), names=NAMES, **rule)).spec
    coloured = config("classes: [{name: river, color: blue}]").apply(solved)
    assert coloured.decision.log_weights == solved.decision.log_weights
    priors = "classes: [{id: 1, prior: 1}, {id: 2, prior: 0}, {id: 3, prior: 1}]"
    canyon, _, river = Model(config(priors).apply(solved)).spec.decision.log_weights
    assert canyon - river == pytest.approx(5 * norm.isf(0.01) - 12.5)


def test_a_model_can_serve_as_a_config(config):
    read = config("classes: [{name: river, color: red, mean: 99, covariance: 1}]")
    assert read.apply(SPEC).gaussians[2].mean == 5
    assert "not used" in read.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classes:\n- {name: river, prior: -1}", r"line 2, classes\[0\].prior"),
        ("classes:\n- forest\n- rivr", r"line 3, classes\[1\]: .*Did you mean 'river'"),
        ("classes:\n- {id: 3, name: rivr}", r"line 2.*Did you mean 'river'"),
        ("classes:\n- {id: 7}", r"line 2.*no class with id 7.*1, 2, 3"),
        ("classes:\n- river\n- {id: 3}", r"line 3.*listed twice"),
        ("classes:\n- {name: river, id: 1}", r"line 2, classes\[0\].id: .*both have id 1"),
        ("classes:\n- {name: canyon, id: 3}", r"line 2, classes\[0\].id: .*both have id 3"),
        ("classes:\n- {name: river, prior: 1}", r"line 1.*'canyon' has no prior"),
        ("classes:\n" + "".join(f"- {{name: {n}, prior: 0}}\n" for n in NAMES), "line 2.*sum to 0"),
        ("classes:\n- {color: red}", r"line 2.*a name or an id"),
        ("classes:\n- name: river\n  boxes:\n  - [1, 2, 0, 4]", r"line 4.*size of 1 or more"),
        ("classes:\n- name: river\n  boxes:\n  - [1, 2, 3]", r"line 4.*4"),
        ("decision:\n  rule: minmax", r"line 2.*Did you mean 'minimax'"),
        ("decision:\n  losses:\n  - {decide: sea, cost: 1}", r"line 3.*no class or action 'sea'"),
        ("decision:\n  losses:\n  - {decide: river}", r"line 3.*'cost' is missing"),
        ("decision:\n  losses:\n  - {decide: river, cost: -1}", r"line 3.*cost"),
        ("decision:\n  losses:" + "\n  - {decide: river, cost: 1}" * 2, r"line 4.*two costs"),
        ("decision:\n  rule: min-error\n  losses: [{decide: river, cost: 1}]", "line 3.*no losses"),
        ("decision:\n  actions:\n  - review", r"line 3.*needs a loss"),
        ("decision:\n  actions: [river]\n  losses: [{decide: river, cost: 1}]", "line 2.*twice"),
        ("decision:\n  rule: neyman-pearson\n  target: river\n  false_alarm: 2", r"line 4"),
        ("decision:\n  rule: neyman-pearson\n  target: river\n  false_alarm: 0", r"line 4"),
        ("decision:\n  rule: neyman-pearson\n  target: sea\n  false_alarm: .1", r"line 3.*'sea'"),
        ("decision:\n  rule: neyman-pearson\n  target: river", r"line 2.*needs a false_alarm"),
        ("decision:\n  target: river", r"line 2.*use neyman-pearson"),
        ("decision:\n  reject:\n    outlier: 1", r"line 3.*below 1"),
        ("decision:\n  reject:\n    outliers: .1", r"line 3.*Did you mean 'outlier'"),
        ("rule: minimax", r"line 1.*under `decision`"),
    ],
)
def test_an_impossible_config_is_refused_by_line(config, text, message):
    with pytest.raises(InputError, match=rf"config\.yaml, {message}"):
        config(text).apply(SPEC)


def test_a_dict_gives_what_the_file_gives(config):
    written = config(
        "classes: [{name: river, id: 9, boxes: [[0, 1, 8, 9]]}, forest]\n"
        "decision: {losses: [{decide: river, cost: 0.5}]}"
    )
    river = {"Name": np.str_("river"), "id": np.uint8(9), "boxes": np.array([[0, 1, 8, 9]])}
    losses = ({"decide": "river", "cost": np.float32(0.5)},)
    given = read_config({"classes": (river, "forest"), "decision": {"losses": losses}})
    assert (given.classes, given.decision) == (written.classes, written.decision)


def endless():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"classes": [{"piror": 1}]}, r"classes\[0\].piror: .*Did you mean 'prior'"),
        ({"classes": [{"id": 1, "prior": np.nan}]}, r"classes\[0\].prior: .*nan"),
        ({"classes": ["forest", "rivr"]}, r"classes\[1\]: .*Did you mean 'river'"),
        ({"classes": [{"id": 1, "colour": 5}]}, r"classes\[0\].colour: .*CSS"),
        ({"classes": [object()]}, r"classes\[0\]: .*object"),
        ({"classes": ["x" * 10_001]}, ".*10,000 characters"),
        ({"classes": endless()}, ".*limit of 16"),
        ({"covariance": np.zeros((400, 400))}, "covariance: .*150,000"),
        ({"used": range(10**9)}, "used.*150,000"),
        ({1: 2}, "1: There is no key"),
    ],
)
def test_a_fault_in_a_dict_is_refused_by_key(content, message):
    with pytest.raises(InputError, match=f"^config, {message}"):
        read_config(content).apply(SPEC)


def test_priors_replace_the_configs_and_nothing_else():
    base = {"classes": [{"name": "river", "id": 9, "color": "navy", "prior": 1}]}
    config = read_training_config(base, {np.int64(9): 2, "Forest": 1, 1: np.float32(1)})
    spec = config.apply(SPEC)
    assert config.has_priors and spec.priors.tolist() == [0.25, 0.25, 0.5]
    assert (spec.classes[2].id, spec.classes[2].color) == (9, "#000080")
    alone = read_training_config(None, {"river": 2, "forest": 1, "canyon": 1})
    assert alone.classes == () and alone.apply(SPEC).priors.tolist() == [0.25, 0.25, 0.5]
    assert read_training_config(None, "equal") is None
    assert read_training_config(base, "equal").classes[0].prior == 1


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({}, "priors: There are none"),
        ({"river": -1}, "priors, river: prior cannot be -1. Give a number from 0"),
        ({"rivr": 1}, "priors: .*Did you mean 'river'"),
        ({7: 1}, "priors: .*no class with id 7"),
        ({"river": 1}, "priors: .*'canyon' has no prior"),
        ({"river": 1, 3: 1}, "priors: .*listed twice"),
    ],
)
def test_impossible_priors_are_refused(priors, message):
    with pytest.raises(InputError, match=f"^{message}"):
        read_training_config(None, priors).apply(SPEC)
