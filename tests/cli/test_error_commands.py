"""`inspect`, `sample` and `assess` from the command line, on the models in configs/."""

import doctest
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import bayesmap
from bayesmap.cli.main import cli
from support.class_maps import write_class_map

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def in_a_copy_of_configs(tmp_path, monkeypatch):
    for pattern in ("channel.*", "forest-river-canyon.*"):
        for path in (ROOT / "configs").glob(pattern):
            shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(cli, shlex.split(line))
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize("name", ["channel.yaml", "forest-river-canyon.yaml"])
def test_the_commands_at_the_top_of_a_config_run(name):
    commands = re.findall(r"^#   bayesmap (.+)$", Path(name).read_text("utf-8"), re.MULTILINE)
    assert all(run(command).stdout for command in commands)
    assert Path(name).with_suffix(".html").stat().st_size > 5000


def test_the_channel_switches_at_its_threshold_and_errs_by_the_formula():
    threshold = 0.5 - 0.09 * np.log(3 * 0.4 / (1 * 0.6))
    assert f"{threshold:.4f}" in Path("channel.yaml").read_text("utf-8")
    beside = threshold + np.array([[-1e-9, 1e-9]])
    assert bayesmap.load_model("channel.yaml").predict(beside).tolist() == [0, 1]
    errors = stats.norm.sf(threshold / 0.3), stats.norm.cdf((threshold - 1) / 0.3)
    result = json.loads(run("inspect channel.yaml --json").stdout)
    assert result["method"] == "formula"
    assert result["expected_error"] == pytest.approx(np.dot([0.6, 0.4], errors), rel=1e-10)
    assert result["expected_risk"] == pytest.approx(np.dot([0.6, 3 * 0.4], errors), rel=1e-10)


def test_equal_priors_and_losses_put_the_threshold_half_way():
    Path("even.yaml").write_text(
        "classes: [{name: zero, prior: 1}, {name: one, prior: 1}]\ndecision: {rule: min-error}"
    )
    model = bayesmap.load_model("channel.yaml", "even.yaml")
    assert model.predict([[0.5 - 1e-9, 0.5 + 1e-9]]).tolist() == [0, 1]
    result = json.loads(run("inspect channel.yaml --config even.yaml --json").stdout)
    assert result["expected_error"] == pytest.approx(stats.norm.sf(0.5 / 0.3))


def test_forest_river_canyon_trains_on_64_samples_a_class():
    name = "forest-river-canyon"
    model = bayesmap.train(training=f"{name}.csv", config=f"{name}.yaml")
    assert [each.samples for each in model.classes] == [64] * 3
    assert_allclose(model.priors, [0.34, 0.33, 0.33])
    assert bayesmap.assess(model=model, reference=f"{name}.csv").overall_accuracy > 0.95
    assert "of canyon will be taken for forest" in run(f"inspect {name}.yaml").stdout


def test_points_go_through_a_spreadsheet_and_back():
    ids = np.repeat(np.array([1, 2], "uint8"), [900, 100]).reshape(20, 50)
    write_class_map("map.tif", ids, {1: "[bold]forest", 2: "河"})
    drawn = json.loads(run("sample map.tif --count 40 -o points.csv --json").stdout)
    assert [each["weight"] for each in drawn["strata"]] == [45, 5]
    header, *rows = Path("points.csv").read_text().splitlines()
    labelled = "\r\n".join([header, *(f"{row}河" for row in rows)])
    Path("points.csv").write_text(labelled.replace(",", ";").replace(".", ","), "utf-8-sig")

    result = json.loads(run("assess map.tif --reference points.csv --json").stdout)
    assert (result["classes"], result["matrix"]) == (["[bold]forest", "河"], [[0, 20], [0, 20]])
    assert_allclose([result["overall_accuracy"], *result["areas"]], [0.1, 0, 10])
    text = run("assess map.tif --reference points.csv").stdout
    assert all(part in text for part in ("area-weighted", "Map \\ Reference", "1 [bold]forest"))
    assert "exists" in run("sample map.tif --count 40 -o points.csv", status=2).stderr


def test_the_examples_in_the_manual_give_what_it_says():
    results = doctest.testfile(str(ROOT / "docs/decisions.md"), False, encoding="utf-8")
    assert (results.failed, results.attempted > 10) == (0, True)
