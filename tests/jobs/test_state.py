"""A job's state is checked before it is used, and outlasts upgrades."""

import json
import os
import shutil
from itertools import permutations
from pathlib import Path

import pytest
import rasterio.shutil
from click.testing import CliRunner

from bayesmap import run
from bayesmap.cli.main import cli
from bayesmap.jobs.state import digest
from support.jobs import Project
from support.mapped import contents
from support.rasters import write_raster
from support.scenes import noise


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path / "job")
    run(project.job)
    return project


def released(folder, name):
    """Never edit or renew those folders: a hash that changes makes users map everything again."""
    project = Project(shutil.copytree(Path(__file__).parent / name, folder / "job"))
    for path in project.folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return project


def training_job(folder, where, **tune):
    """It trains once under `train`, or on each scene under `training`."""
    project = released(folder, "format2")
    shutil.rmtree(project.maps)
    write_training_job(project, where, **tune)
    return project


def write_training_job(project, where, **tune):
    keys = {"training": "labels.tif", **tune}
    keys = {"train": {"scene": "a.tif", **keys}} if where == "train" else keys
    project.write_job(model=None, scenes="a.tif", **keys)


def digest_with(tune):
    """The digest of options as it was before tuning was the default."""
    return lambda keys: digest({"training": keys["training"], **tune} if keys else {})


def done(project):
    summary = run(project.job)
    assert not summary.failed
    return [each.name for each in summary.done]


def record_of(project, name):
    records = project.maps.glob(".bayesmap/*.json")
    return next(path for path in records if json.loads(path.read_text())["scene"] == name)


@pytest.mark.parametrize("name", ["format1_trained", "format2"])
def test_a_finished_job_stays_finished_with_its_kept_model(tmp_path, name):
    project = released(tmp_path, name)
    before = contents(project.maps)
    assert done(project) == [] and contents(project.maps) == before
    os.utime(project.folder / "a.TFW", (4e9, 4e9))
    assert done(project) == ["a"]
    assert json.loads(record_of(project, "a").read_text())["format"] == 2
    assert done(project) == []


@pytest.mark.parametrize("name", ["format1_trained", "format2"])
def test_a_job_that_said_not_to_tune_stays_finished_until_it_asks_to(tmp_path, name):
    """`tune: false` was the default when those jobs ran, and left no trace in their state."""
    project = released(tmp_path, name)
    before, text = contents(project.maps), project.job.read_text()
    project.job.write_text(text.replace("labels.tif", "labels.tif, tune: false"))
    assert done(project) == [] and contents(project.maps) == before
    project.job.write_text(text.replace("labels.tif", "labels.tif, tune: true"))
    assert done(project) == ["a"]


@pytest.mark.parametrize(
    ("tune", "recorded"),
    [({}, {}), ({"tune": False}, {}), ({"tune": True}, {"tune": True})],
)
@pytest.mark.parametrize("where", ["train", "training"])
def test_what_was_made_before_tuning_was_the_default_is_kept(
    tmp_path, monkeypatch, where, tune, recorded
):
    project = training_job(tmp_path, where, **tune)
    with monkeypatch.context() as patch:
        for module in ("model", "plan"):
            patch.setattr(f"bayesmap.jobs.{module}.options_digest", digest_with(recorded))
        assert done(project) == ["a"]
    before = contents(project.maps)
    assert done(project) == [] and contents(project.maps) == before


@pytest.mark.parametrize("where", ["train", "training"])
def test_turning_tuning_off_or_on_maps_again(tmp_path, where):
    for number, order in enumerate(permutations([{}, {"tune": False}])):
        project = training_job(tmp_path / str(number), where, **order[0])
        assert done(project) == ["a"] and done(project) == []
        write_training_job(project, where, **order[1])
        assert done(project) == ["a"]


@pytest.mark.parametrize("name", ["format1_trained", "format2"])
def test_a_kept_model_that_was_cut_short_is_trained_again(tmp_path, name):
    project = released(tmp_path, name)
    kept = next(project.maps.glob(".bayesmap/model-*.yaml"))
    kept.write_text(kept.read_text().rpartition("- id:")[0])
    (project.maps / "a.tif").unlink()
    assert len(run(project.job).done[0].classes) == 3


def test_a_record_of_format_1_is_checked_by_its_form(tmp_path):
    project = released(tmp_path, "format1_trained")
    record = record_of(project, "a")
    record.write_text(record.read_text().replace('"hectares"', '"hectaras"', 1))
    assert done(project) == ["a"]


@pytest.mark.parametrize(
    "change",
    [
        ('"pixels": ', '"pixels": 1'),
        ('"hash"', '"hush"'),
        ('"format": 2', '"format": 1'),
        ('"format": 2', '"format": 3'),
    ],
)
def test_a_damaged_record_costs_its_scene(project, change):
    before, record = project.outputs(), record_of(project, "a")
    record.write_text(record.read_text().replace(*change, 1))
    assert done(project) == ["a"] and project.outputs() == before


def test_a_damaged_legend_is_made_again(project):
    os.truncate(project.maps / "a.tif.aux.xml", 100)
    assert done(project) == ["a"]


@pytest.mark.parametrize("name", ["a.TFW", "a.Wld", "a.tif.AUX.XML", "a_RPC.TXT"])
def test_a_sidecar_counts_in_any_letter_case(project, name):
    project.write_job(scenes="incoming/?.tif")
    project.scene("a").with_name(name).write_text("<PAMDataset/>" if "XML" in name else "")
    assert done(project) == ["a"]


def test_the_table_keeps_the_rows_of_every_map_that_stays(project):
    table = project.maps / "job.csv"
    rows = table.read_text()
    write_raster(project.scene("a"), noise((5, 9, 9)))
    table.unlink()
    assert len(run(project.job).failed) == 1 and table.read_text() == rows
    project.scene("b").unlink()
    record_of(project, "b").write_text("")
    run(project.job)
    assert table.read_text() == rows
    (project.maps / "a.tif").unlink()
    run(project.job)
    assert {row[0] for row in table.read_text().splitlines()[1:]} == {"b"}


@pytest.mark.parametrize("use", ["mask", "labels", "source"])
def test_a_map_that_the_job_reads_is_not_replaced(project, use):
    rasterio.shutil.copy(project.maps / "a.tif", project.folder / "v.vrt", driver="VRT")
    training = {"scene": "incoming/a.tif", "training": "maps/a.tif", "tune": False}
    settings = {
        "mask": {"mask": "maps/a.tif", "mask_values": [1]},
        "labels": {"model": None, "train": training},
        "source": {"scenes": ["incoming/*.tif", "v.vrt"], "smooth": 1},
    }
    project.write_job(**settings[use])
    before = (project.maps / "a.tif").read_bytes()
    errors = {each.name: each.error for each in run(project.job).failed}
    assert "one of the inputs" in errors["a"] and (project.maps / "a.tif").read_bytes() == before


def test_a_quiet_job_is_quiet(project):
    project.write_job(quiet=True, smooth=1)
    result = CliRunner().invoke(cli, ["run", str(project.job)])
    assert (result.exit_code, result.output) == (0, "") and done(project) == []
