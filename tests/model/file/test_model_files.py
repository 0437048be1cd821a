import hashlib
import json
import math
import os
import shutil
from dataclasses import replace
from importlib import resources
from pathlib import Path
from unicodedata import normalize

import jsonschema
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from bayesmap import BayesmapError, InputError, Model, load_model, save_model
from bayesmap.bands import Band
from bayesmap.model.file.layout import ModelFile
from bayesmap.model.load import model_hash
from bayesmap.schema import json_schema
from bayesmap.theory import rules
from support.normal_models import normal_model, random_classes

FORMAT_1 = Path(__file__).parent / "format1"
"""Stored models must open in every later release: add files here, and never change one."""
HAND_WRITTEN = (FORMAT_1 / "hand_written.yaml").read_text()
SCHEMA = json.loads((resources.files("bayesmap") / "schemas/model.schema.json").read_bytes())


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "model.yaml").write_text(text, encoding="utf-8")
        return load_model(tmp_path / "model.yaml")

    return load


def large_model(seed=0):
    return Model(normal_model(*random_classes(seed, 3, 60)))


@pytest.mark.parametrize("name", ["every_key", "with_npz"])
def test_every_key_of_format_1_keeps_its_meaning(name):
    spec = load_model(FORMAT_1 / f"{name}.yaml").spec
    near_infrared, blue, texture = spec.inputs.used_bands
    assert (near_infrared.name, texture) == ("B08", Band("texture"))
    assert blue == Band("B02", "blue", 1e-4, -0.1)
    assert [(each.id, each.name, each.color) for each in spec.outcomes] == [
        (0, "森林", "#1b7837"),
        (300, "no", None),
        (9, "review", "#999999"),
        (70000, "strange", "#000000"),
        (11, "ambiguous", None),
    ]
    assert (spec.label_dtype, spec.nodata) == (np.uint32, 2**32 - 1)
    assert spec.priors.tolist() == [0.75, 0.25]
    assert spec.loss_matrix.tolist() == [[0, 6], [1, 0], [0.3, 0.3]]
    assert [each.level for each in spec.decision.rejects.values()] == [0.001, 0.6]
    assert [each.weight for each in spec.classes[1].components] == [0.6, 0.4]
    assert [each.mean.tolist() for each in spec.gaussians] == [[0.1 + 0.2, 1e-20], [5, 0], [0, 5]]
    assert spec.gaussians[0].covariance.tolist() == [[1, 0.25], [0.25, 2]]
    assert len({id(each.covariance) for each in spec.gaussians}) == 1
    assert spec.projection.matrix.tolist() == [[10, 0, 0], [0, 0.6, 0.8]]
    assert spec.projection.centre.tolist() == [0.1, 0.2, 0.3]
    assert (spec.coverage, spec.classes[0].samples) == (0.97, 120)
    assert (spec.calibration.temperature, spec.calibration.smoothed_temperature) == (1.5, 0.5)


@pytest.mark.parametrize("name", ["every_key", "solved"])
def test_saving_gives_back_the_same_text(name, tmp_path):
    save_model(load_model(FORMAT_1 / f"{name}.yaml"), tmp_path / "again.yaml")
    assert (tmp_path / "again.yaml").read_bytes() == (FORMAT_1 / f"{name}.yaml").read_bytes()


def test_the_shipped_schema_is_current():
    """To renew it, write this document to engine/bayesmap/schemas/model.schema.json."""
    assert json_schema(ModelFile, "bayesmap model") == SCHEMA
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_schema_accepts_models_and_refuses_unknown_keys(path):
    content = yaml.safe_load(path.read_bytes())
    jsonschema.validate(content, SCHEMA)
    content["classes"][0]["piror"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content, SCHEMA)


def test_a_hand_written_model_needs_only_names_means_and_covariances(load):
    spec = load(
        "classes: [{name: a, mean: 0, covariance: 4}, {name: b, mean: [1], covariance: [4]}]"
    ).spec
    assert [(each.id, each.prior) for each in spec.classes] == [(1, 0.5), (2, 0.5)]
    assert spec.gaussians[1].covariance.tolist() == [[4]]
    assert spec.decision.rule == "min-error"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("prior: 0.34", "Prior : 34e-2"),
        ("prior: 0.34", "prior: '0.34'"),
        ('color: "#1b7837"', "colour: 1B7837"),
        ("name: river", "name: ' river '"),
        ("truth: river", "truth: RIVER"),
        ("  rule: min-risk", "  rule: Min Risk"),
        ("  rule: min-risk", ""),
        ("id: 2, ", ""),
        ("id: 9,", "id: 9.0,"),
        ("outlier: 0.001", "outlier: {level: 1e-3, id: 10}"),
        ("format: 1\n", "\ufeff# A title\n\n"),
    ],
)
def test_other_spellings_give_the_same_model(load, old, new):
    assert old in HAND_WRITTEN
    assert load(HAND_WRITTEN.replace(old, new)) == load(HAND_WRITTEN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prior: 0.34", "piror: 0.34", r"line 4, classes\[0\].piror: .*Did you mean 'prior'"),
        ("prior: 0.34", "prior: -0.34", r"line 4, classes\[0\].prior: .*from 0"),
        ("prior: 0.34", "prior: 0,34", r"line 4.*decimal point"),
        ("    prior: 0.33", "    prior: 0,33", r"line 8.*decimal point"),
        ("prior: 0.34", "prior:0.34", r"line 4.*space after the colon"),
        ("prior: 0.34, ", "", r"line 4.*all classes or none"),
        ("weight: 0.4, ", "", r"line 11.*all components or none"),
        ('"#1b7837"', "grean", r"line 4.*colour"),
        ("id: 2", "id: 1", r"line 5, classes\[1\].id"),
        ("id: 2", "id: 4294967295", r"line 5.*0 to 4294967294"),
        ("id: 2", "id: 2.5", r"line 5.*whole number"),
        ("id: 9", "id: 2", r"line 14.*'river' and 'review' both have id 2"),
        ("name: river", "name: forest", r"line 5, classes\[1\].name"),
        ("[30, 60, 110]", "[30, 60]", r"line 5.*2 rows of 2"),
        ("[30, 60, 110]", "[30, nan, 110]", r"line 5.*'nan'"),
        ("[5, 30, 9]", "[5, 30]", r"line 5, classes\[1\].covariance: .*differ in length"),
        ("[5, 30, 9]", "[6, 30, 9]", r"line 5.*not symmetric"),
        ("[40, 60, 30]", "[40, 6, 30]", r"line 11, .*components\[1\].covariance: .*definite"),
        ("mean: [30, 60, 110], ", "", r"line 5.*no mean"),
        ("[30, 60, 110]", "'means[0]'", r"line 5.*No `statistics` file"),
        ("[red, green, blue]", "[red, green]", r"line 2, bands: .*2 bands.*3 values"),
        ("blue]", "blue]\nused: [1, 2, 4]", r"line 3, used: .*1 to 3"),
        ("blue]", "blue]\nused: [red, gren, blue]", r"line 3.*Did you mean 'green'"),
        ("format: 1", "novelty: 1\nformat: 2", r"line 2, format: .*Upgrade bayesmap"),
        ("truth: river", "truth: rivr", r"line 16, decision.losses\[0\].truth: .*'river'"),
    ],
)
def test_mistakes_are_refused_by_line(load, old, new, message):
    assert old in HAND_WRITTEN
    with pytest.raises(InputError, match=message):
        load(HAND_WRITTEN.replace(old, new))


@pytest.mark.parametrize("text", ["", "# nothing\n", "[1, 2]", "words", "classes: []", "format: 1"])
def test_a_file_that_holds_no_model_is_refused(load, text):
    with pytest.raises(InputError, match=r"model\.yaml, line 1"):
        load(text)


@pytest.mark.parametrize(
    ("entry", "count", "message"),
    [
        ("mean: 0", 1001, "limit is 1,000"),
        (f"mean: {[0] * 513}", 1, "limit is 512"),
        (f"components: [{'{mean: 0},' * 100}]", 41, "4,100 Gaussians; the limit is 4,096"),
    ],
    ids=["classes", "bands", "components"],
)
def test_limits(load, entry, count, message):
    classes = "".join(f"- {{id: {index}, {entry}}}\n" for index in range(count))
    with pytest.raises(InputError, match=message):
        load(f"covariance: 1\nclasses:\n{classes}")


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 10_000),
    st.sampled_from([None, True, -1, 0, 1e308, "x", "", [], {}, [[]], [None], [1, [2]], {"a": 1}]),
)
def test_any_wrong_value_gives_a_model_or_a_message(tmp_path_factory, place, wrong):
    content = yaml.safe_load((FORMAT_1 / "every_key.yaml").read_bytes())
    everywhere = list(places(content))
    holder, key = everywhere[place % len(everywhere)]
    holder[key] = wrong
    path = tmp_path_factory.getbasetemp() / "wrong.yaml"
    path.write_text(yaml.safe_dump(content))
    try:
        assert load_model(path).priors.sum() == pytest.approx(1)
    except InputError as error:
        assert "wrong.yaml, line " in str(error)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 1000),
    st.sampled_from([1e-150, 1e-7, 1, 1e100]),
    st.text(min_size=1).filter(lambda name: name == normalize("NFC", name.strip()) != "b")
    | st.sampled_from(["null", "True", "007", "1e3", "#x", "a: b", "<<", "~", "*a", "1_000"]),
)
def test_any_model_reloads_exactly(tmp_path_factory, seed, unit, name):
    classes = [(mean * unit, matrix * unit**2) for mean, matrix in random_classes(seed, 2, 3)]
    model = Model(normal_model(*classes, priors=[seed + 1, 7], names=[name, "b"]))
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    save_model(model, path)
    again = load_model(path)
    assert again.classes[0].name == name
    assert again.priors.tolist() == model.priors.tolist()
    assert np.array_equal(again.spec.gaussians[1].covariance, model.spec.gaussians[1].covariance)
    assert model_hash(again) == model_hash(model)


def test_stored_weights_are_used_without_solving(monkeypatch):
    monkeypatch.delattr(rules, "solve_weights")
    spec = load_model(FORMAT_1 / "solved.yaml").spec
    assert spec.inputs.stored_units
    background, target, absent = spec.decision.log_weights
    assert background - target == pytest.approx(norm.isf(0.01) - 0.5)
    assert absent == -math.inf


@pytest.mark.parametrize(
    ("old", "new", "log_ratio"),
    [
        ("false_alarm: 0.01", "false_alarm: 0.2", norm.isf(0.2) - 0.5),
        ("mean: [1.0]", "mean: [2.0]", 2 * norm.isf(0.01) - 2),
        ("log_weights: [0.0,", "log_weights: [5.0,", norm.isf(0.01) - 0.5),
    ],
)
def test_weights_are_solved_again_after_an_edit(load, old, new, log_ratio):
    text = (FORMAT_1 / "solved.yaml").read_text()
    assert old in text
    background, target, _ = load(text.replace(old, new)).spec.decision.log_weights
    assert background - target == pytest.approx(log_ratio)


def test_large_statistics_go_beside_the_yaml(tmp_path):
    model = large_model()
    save_model(model, tmp_path / "model.yaml")
    (arrays,) = tmp_path.glob("*.npz")
    content = yaml.safe_load((tmp_path / "model.yaml").read_text())
    digest = hashlib.sha256(arrays.read_bytes()).hexdigest()
    assert content["statistics"] == {"file": arrays.name, "sha256": digest}
    assert load_model(tmp_path / "model.yaml") == model

    del content["classes"][0]
    content["classes"].reverse()
    (tmp_path / "edited.yaml").write_text(yaml.safe_dump(content))
    edited = load_model(tmp_path / "edited.yaml")
    assert np.array_equal(edited.spec.gaussians[0].mean, model.spec.gaussians[2].mean)

    arrays.write_bytes(arrays.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model.yaml")
    arrays.unlink()
    with pytest.raises(InputError, match="Keep the two in one folder"):
        load_model(tmp_path / "model.yaml")


def test_pickles_in_the_statistics_are_not_run(tmp_path, load):
    np.savez(tmp_path / "s.npz", means=np.array([{}], object))
    digest = hashlib.sha256((tmp_path / "s.npz").read_bytes()).hexdigest()
    with pytest.raises(InputError, match="plain arrays"):
        load(f"{HAND_WRITTEN}statistics: {{file: s.npz, sha256: {digest}}}")


def test_replaced_statistics_are_removed_unless_a_copy_needs_them(tmp_path):
    path = tmp_path / "model.yaml"
    (tmp_path / "huge.yaml").write_bytes(bytes(5 << 20))
    for seed in (0, 1, 1):
        save_model(large_model(seed), path)
        assert len(list(tmp_path.glob("model*"))) == 2
    shutil.copy(path, tmp_path / "earlier.yaml")
    save_model(large_model(2), path)
    assert load_model(tmp_path / "earlier.yaml") == large_model(1)
    assert load_model(path) == large_model(2)


def test_the_model_is_whole_at_every_step_of_a_save(tmp_path, monkeypatch):
    path, seen, rename = tmp_path / "model.yaml", [], os.replace
    save_model(large_model(0), path)

    def watched(source, destination):
        rename(source, destination)
        seen.append(load_model(path))

    monkeypatch.setattr(os, "replace", watched)
    save_model(large_model(1), path)
    assert seen == [large_model(0), large_model(1)]


def test_saving_refuses_what_it_should_not_replace(tmp_path):
    path = tmp_path / "model.yaml"
    path.write_text("precious")
    with pytest.raises(BayesmapError, match="exists"):
        save_model(large_model(), path, overwrite=False)
    with pytest.raises(BayesmapError, match=r"save_model\(model, path\)"):
        save_model(path, large_model())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]


def test_the_hash_follows_what_changes_a_map(load):
    spec = load(HAND_WRITTEN).spec
    edits = [("0.001", "0.002"), ("cost: 6", "cost: 7"), ("id: 9", "id: 8"), ("[40, 80", "[41, 80")]
    models = [load(HAND_WRITTEN.replace(*edit)) for edit in edits]
    models += [Model(spec), Model(replace(spec, inputs=replace(spec.inputs, stored_units=True)))]
    assert len(set(map(model_hash, models))) == len(models)
