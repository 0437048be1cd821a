import contextlib
import csv
import json
import os
import pickle
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

import bayesmap
from bayesmap import InputError, Model, run, save_model
from bayesmap.cli.main import cli
from bayesmap.jobs import scene as jobs_scene
from bayesmap.jobs.run import STATUSES
from bayesmap.jobs.state import JobState
from bayesmap.storage.publish import Publication
from support.jobs import Project
from support.mapped import contents, drawn_pixels, scipy_map, three_classes, write_scene
from support.rasters import read_raster, write_raster
from support.servers import http_server, s3_server

pytestmark = pytest.mark.filterwarnings("error")
MODEL = three_classes()


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project [1]")


def outcome(project, **keywords):
    """Each scene's status and reason."""
    summary = run(project.job, **keywords)
    reports = (each for status in STATUSES for each in getattr(summary, status))
    return {each.name: f"{each.status}: {each.reason}" for each in reports}


def table(project):
    with (project.maps / "job.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_job_maps_its_scenes_once_and_tabulates_them(project):
    summary = run(project.job)
    maps = {name: scipy_map(MODEL.spec, drawn_pixels(seed=n)) for n, name in enumerate("ab")}
    for name, expected in maps.items():
        assert np.array_equal(read_raster(project.maps / f"{name}.tif")[0], expected)
    rows = [
        (r["scene"], r["class"], int(r["pixels"]), float(r["hectares"])) for r in table(project)
    ]
    assert rows == [
        (name, each.name, (count := (labels == each.id).sum()), count / 100)
        for name, labels in maps.items()
        for each in MODEL.classes
    ]
    plain = json.loads(json.dumps(summary.to_dict()))
    assert [each["scene"] for each in plain["done"]] == [str(project.scene(n)) for n in "ab"]
    assert pickle.loads(pickle.dumps(summary)) == summary
    times = {path: path.stat().st_mtime_ns for path in project.maps.rglob("*")}
    assert outcome(project) == dict.fromkeys("ab", "skipped: up to date")
    assert times == {path: path.stat().st_mtime_ns for path in project.maps.rglob("*")}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-200])


@pytest.mark.parametrize(
    ("change", "redone", "reason"),
    [
        (lambda p: os.utime(p.scene("a"), (1, 1)), "a", "the scene changed"),
        (
            lambda p: save_model(three_classes(priors=(1, 2, 3)), p.folder / "model.yaml"),
            "ab",
            "model",
        ),
        (lambda p: p.write_job(layer="risk", mask="mask.tif", cog=True), "ab", "options changed"),
        (lambda p: os.utime(p.folder / "mask.tif", (1, 1)), "ab", "a file that the options name"),
        (lambda p: (p.maps / "b.tif").unlink(), "b", "b.tif is missing"),
        (lambda p: (p.maps / "b.risk.tif").unlink(), "b", "b.risk.tif is missing"),
        (lambda p: (p.maps / "b.tif.aux.xml").unlink(), "b", "aux.xml is missing"),
        (lambda p: truncate(p.maps / "a.risk.tif"), "a", "not the file that was written"),
        (lambda p: shutil.rmtree(p.maps / ".bayesmap"), "ab", "it is new"),
        (lambda p: [f.write_text("[") for f in p.maps.glob(".bayesmap/*")], "ab", "it is new"),
        (lambda p: save_model(MODEL, p.folder / "model.yaml"), "", ""),
        (lambda p: p.write_job(layer=["RISK"], mask="mask.tif", threads=1, cog=False), "", ""),
        (lambda p: os.utime(p.maps / "a.tif", (1, 1)), "", ""),
        (lambda p: (p.maps / "a.tif.aux.xml").write_text("<PAMDataset/>"), "", ""),
    ],
)
def test_only_a_real_change_redoes_a_scene_and_a_dry_run_says_why(project, change, redone, reason):
    write_raster(project.folder / "mask.tif", np.eye(60, 70, dtype=np.uint8))
    project.write_job(layer="risk", mask="mask.tif")
    run(project.job)
    change(project)
    before, plan = contents(project.folder), run(project.job, dry_run=True)
    assert contents(project.folder) == before
    assert [each.name for each in plan.pending] == list(redone)
    assert all(reason in each.reason for each in plan.pending)
    assert [each.name for each in run(project.job).done] == list(redone)
    assert len(run(project.job).skipped) == 2


def test_a_project_can_move_and_its_scenes_can_be_archived(project, tmp_path):
    run(project.job)
    moved = Project(project.folder.rename(tmp_path / "moved"))
    moved.scene("a").unlink()
    write_scene(moved.scene("c"))
    assert outcome(moved) == {"c": "done: it is new", "b": "skipped: up to date"}
    assert [row["scene"] for row in table(moved)] == list("aaabbbccc")


def test_bad_scenes_stop_no_others_and_only_refusals_are_remembered(project):
    truncate(write_scene(project.scene("cut")))
    write_raster(project.scene("bands"), drawn_pixels()[:2])
    write_raster(project.scene("cloud"), drawn_pixels() * 3)
    write_raster(project.scene("blank"), drawn_pixels() * 0, nodata=0)
    first, second = outcome(project), outcome(project)
    assert {name: text.partition(":")[0] for name, text in first.items()} == {
        **dict.fromkeys("ab", "done"),
        **dict.fromkeys(("cut", "bands", "cloud"), "failed"),
        "blank": "empty",
    }
    assert "does not fit" in first["cloud"] and "draft" not in str(first)
    assert (second["cut"], second["blank"]) == (first["cut"], first["blank"])
    for name in ("bands", "cloud"):
        assert second[name] == first[name].replace("failed:", "skipped: refused earlier:")
    write_scene(project.scene("cloud"))
    assert outcome(project)["cloud"] == "done: the scene changed"


def test_an_unexpected_error_fails_one_scene(project, monkeypatch):
    attempt = jobs_scene.SceneMapper._attempt
    monkeypatch.setattr(
        jobs_scene.SceneMapper,
        "_attempt",
        lambda s, e, *r: attempt(s, e, *r) if e.name == "b" else 1 / 0,
    )
    found = outcome(project)
    assert found["a"].startswith("failed: Unexpected ZeroDivisionError")
    assert found["b"].startswith("done")


@pytest.mark.parametrize("name", ["a.tif", "a.risk.tif", "a.png"])
@pytest.mark.parametrize("mapped_before", [False, True])
def test_a_file_that_bayesmap_did_not_write_is_never_replaced(project, name, mapped_before):
    project.write_job(layer="risk", preview="maps/{name}.png", overwrite=True)
    run(project.job) if mapped_before else project.maps.mkdir()
    foreign = write_scene(project.maps / name)
    before = foreign.read_bytes()
    assert outcome(project)["a"].startswith(f"failed: {foreign} was not written by bayesmap")
    assert outcome(project)["a"].startswith("skipped: refused earlier")
    assert foreign.read_bytes() == before
    foreign.unlink()
    assert outcome(project)["a"].startswith("done")


def test_overwrite_false_keeps_a_map_that_is_out_of_date(project):
    run(project.job)
    project.write_job(overwrite=False, cog=True)
    (project.maps / "b.tif").unlink()
    assert outcome(project) == {
        "a": "skipped: the options changed, but it has a map and overwrite is false",
        "b": "done: the options changed",
    }


def test_a_table_that_bayesmap_did_not_write_is_never_replaced(project):
    project.maps.mkdir()
    (project.maps / "job.csv").write_text("my,own\n")
    with pytest.raises(InputError, match="not a table that bayesmap wrote"):
        run(project.job)
    assert contents(project.maps) == {"job.csv": b"my,own\n"}


def test_names_stay_text_in_the_table(tmp_path):
    project = Project.create(tmp_path, ["=1+1"])
    classes = (replace(MODEL.classes[0], name='@a,"b"'), *MODEL.classes[1:])
    save_model(Model(replace(MODEL.spec, classes=classes)), tmp_path / "model.yaml")
    run(project.job)
    assert (table(project)[0]["scene"], table(project)[0]["class"]) == ("'=1+1", '\'@a,"b"')


@pytest.mark.parametrize(
    "settings",
    [
        {"output": "maps/map.tif"},
        {"preview": "maps/map.png"},
        {"scenes": ["incoming/*.tif", "other/*.tif"]},
        {"output": "incoming/{name}.tif"},
        {"scenes": ["incoming/a.tif", "other/a.risk.tif"], "layer": "risk"},
    ],
    ids=str,
)
def test_two_scenes_with_one_output_are_refused_before_any_work(project, settings):
    for name in ("a", "a.risk"):
        write_scene(project.folder / "other" / f"{name}.tif")
    project.write_job(**settings)
    before = contents(project.folder)
    with pytest.raises(InputError, match=r"job\.yaml, line \d.* would be both"):
        run(project.job)
    assert contents(project.folder) == before


def test_a_pattern_skips_the_jobs_own_outputs_masks_and_sidecars(project):
    for name in "ab":
        write_raster(project.scene(f"{name}_mask"), np.eye(60, 70, dtype=np.uint8))
    project.scene("c").with_suffix(".tif.part").write_text("half")
    paths = {"output": "incoming/{name}_map.tif", "mask": "incoming/{name}_mask.tif"}
    project.write_job(scenes="incoming/*", layer="risk", **paths)
    assert outcome(project) == dict.fromkeys("ab", "done: it is new")
    assert not read_raster(project.scene("a_map"))[0].diagonal().any()
    for name in ("b", "b_mask"):
        project.scene(name).unlink()
    assert outcome(project) == {"a": "skipped: up to date"}


def test_no_match_is_no_failure_but_no_folder_is(project):
    project.write_job(scenes="incoming/*.jp2")
    assert run(project.job).notes == ("No scene matches yet.",)
    assert not project.maps.exists()
    project.write_job(scenes="incomming/*.tif")
    with pytest.raises(InputError, match=r"line 2, scenes: There is no folder .*incomming"):
        run(project.job)
    project.write_job(scenes=["incoming/a.tif", "incoming/z.tif"])
    for _ in range(2):
        assert outcome(project)["z"].startswith("failed")


def test_a_scene_waits_for_its_own_mask(project):
    project.write_job(scenes="incoming/a.tif", mask="{name}.mask.tif")
    assert "a.mask.tif" in outcome(project)["a"]
    write_raster(project.folder / "a.mask.tif", np.eye(60, 70, dtype=np.uint8))
    assert outcome(project)["a"].startswith("done")


def test_band_files_are_one_scene_named_by_their_prefix(project):
    for number, band in zip((2, 3, 10), drawn_pixels(), strict=True):
        write_raster(project.folder / f"north_band{number}.tif", band)
    project.write_job(scenes=[["north_band*.tif"], ["south_band*.tif"]])
    assert outcome(project) == {"north": "done: it is new"}
    made = read_raster(project.maps / "north.tif")[0]
    assert np.array_equal(made, scipy_map(MODEL.spec, drawn_pixels()))


def test_a_scene_is_left_until_it_has_settled(project):
    project.write_job(settle="1h")
    os.utime(project.scene("a"), (time.time() - 3700,) * 2)
    found = outcome(project)
    assert found["a"].startswith("done")
    assert found["b"].startswith("skipped: still arriving")


@pytest.mark.parametrize("change", [lambda path: os.utime(path, (1, 1)), Path.unlink])
def test_a_scene_that_changes_during_its_run_is_not_published(project, monkeypatch, change):
    attempt = jobs_scene.SceneMapper._attempt

    def attempt_and_change(mapper, entry, *rest):
        result = attempt(mapper, entry, *rest)
        change(Path(entry.files[0]))
        return result

    monkeypatch.setattr(jobs_scene.SceneMapper, "_attempt", attempt_and_change)
    assert set(outcome(project).values()) == {
        "skipped: still arriving: its files changed during the run"
    }
    assert contents(project.maps) == {}


def test_a_scene_that_another_run_holds_is_left_to_it(project):
    with Publication() as other:
        other.draft(project.maps / "a.tif")
        assert outcome(project) == {
            "b": "done: it is new",
            "a": "skipped: another run is mapping it",
        }


def test_a_scene_whose_holder_lets_go_is_mapped_in_the_same_run(project, monkeypatch):
    """As when a worker's connection closes a moment before its lock does."""
    attempt = jobs_scene.SceneMapper._attempt
    with contextlib.ExitStack() as holder:
        holder.enter_context(Publication()).draft(project.maps / "a.tif")
        monkeypatch.setattr(
            jobs_scene.SceneMapper, "_attempt", lambda *given: holder.close() or attempt(*given)
        )
        assert outcome(project, threads=1) == dict.fromkeys("ab", "done: it is new")


def test_a_quiet_run_with_nothing_to_do_gives_cron_nothing_to_mail(project):
    project.write_job(scenes="incoming/*.jp2")
    result = CliRunner().invoke(cli, ["run", str(project.job), "--quiet"])
    assert (result.exit_code, result.output) == (0, "")


def test_a_threshold_job_calls_one_mode_empty(project):
    random = np.random.default_rng(0)
    write_raster(
        project.scene("a"), random.normal(np.repeat([50, 150], 35), 9, (60, 70)).astype("u1")
    )
    write_raster(project.scene("b"), random.normal(100, 9, (60, 70)).astype("u1"))
    project.write_job(model=None, threshold={"method": "otsu"}, preview="maps/{name}.png")
    assert [text.partition(":")[0] for text in outcome(project).values()] == ["done", "empty"]
    assert read_raster(project.maps / "a.tif")[0].mean(axis=0).tolist() == [0] * 35 + [1] * 35
    project.write_job(model=None, threshold={"target": "below"}, preview="maps/{name}.png")
    assert outcome(project)["a"] == "done: the options changed"


def test_a_job_trains_once_on_several_scenes(project, monkeypatch):
    labels = [project.folder / f"{name}.labels.tif" for name in "ab"]
    for seed, path in enumerate(labels):
        write_raster(path, MODEL.predict(drawn_pixels(seed=seed)))
    section = {"scenes": "incoming/[ab].tif", "training": "{name}.labels.tif", "tune": False}
    project.write_job(model=None, train=section, bands="1,3")
    assert len(run(project.job, dry_run=True).pending) == 2 and not project.maps.exists()
    run(project.job)
    scenes = [project.scene(name) for name in "ab"]
    model = bayesmap.train(scenes=scenes, training=labels, bands="1,3", tune=False)
    expected = scipy_map(model.spec, drawn_pixels()[[0, 2]])
    assert np.array_equal(read_raster(project.maps / "a.tif")[0], expected)
    write_scene(project.scene("c"))
    with monkeypatch.context() as patch:
        patch.delattr("bayesmap.training.run.train")
        assert [each.name for each in run(project.job).done] == ["c"]
    write_raster(labels[1], MODEL.predict(drawn_pixels(seed=1)) * np.tri(60, 70, dtype="u1"))
    assert set(outcome(project).values()) == {"done: the model changed"}


def test_each_scene_may_have_its_own_model(project):
    for name, priors in (("a", (9, 1, 1)), ("b", (1, 1, 9))):
        save_model(three_classes(priors=priors), project.folder / f"{name}.yaml")
    project.write_job(model="{name}.yaml")
    run(project.job)
    expected = scipy_map(three_classes(priors=(1, 1, 9)).spec, drawn_pixels(seed=1))
    assert np.array_equal(read_raster(project.maps / "b.tif")[0], expected)
    save_model(MODEL, project.folder / "a.yaml")
    assert [each.name for each in run(project.job).done] == ["a"]


def test_a_remote_scene_goes_by_its_etag_and_its_secret_goes_nowhere(project, caplog):
    caplog.set_level("INFO", "bayesmap")
    with http_server(project.folder / "incoming") as server:
        project.write_job(scenes=[f"{server.url}/{name}.tif?key=secret" for name in "az"])
        first = run(project.job).to_dict()
        os.utime(project.scene("a"), (1, 1))
        project.write_job(scenes=f"{server.url}/a.tif?key=renewed")
        assert outcome(project) == {"a": "skipped: up to date"}
        write_scene(project.scene("a"), seed=5)
        assert outcome(project) == {"a": "done: the scene changed"}
        project.write_job(scenes=f"{server.url}/a.tif")
        assert outcome(project) == {"a": "skipped: up to date"}
        Path(f"{project.scene('a')}.aux.xml").write_text("<PAMDataset/>")
        assert outcome(project) == {"a": "done: the scene changed"}
    assert (len(first["done"]), len(first["failed"])) == (1, 1)
    assert "key=" not in f"{first}{caplog.text}{contents(project.maps)}"


def test_a_pattern_matches_the_keys_in_a_bucket(project, monkeypatch):
    pytest.importorskip("moto")
    with s3_server(monkeypatch) as s3:
        s3.create_bucket(Bucket="scenes")
        project.write_job(scenes="s3://scenes/in/*.tif")
        assert outcome(project) == {}
        for key in ("in/a.tif", "in/old/b.tif", "in/c.tif.part", "in/.d.tif"):
            s3.put_object(Bucket="scenes", Key=key, Body=project.scene("a").read_bytes())
        assert outcome(project) == {"a": "done: it is new"}
        project.write_job(scenes="s3://scenes/in/**/*.tif")
        assert outcome(project) == {"b": "done: it is new", "a": "skipped: up to date"}
        project.write_job(scenes="s3://missing/*.tif")
        with pytest.raises(InputError, match="line 2"):
            run(project.job)
    made = read_raster(project.maps / "b.tif")[0]
    assert np.array_equal(made, scipy_map(MODEL.spec, drawn_pixels()))


def test_state_in_format_1_spares_its_scenes_in_every_release(tmp_path):
    """Never edit or renew that folder: a hash that changes makes users map everything again."""
    project = Project(shutil.copytree(Path(__file__).parent / "format1", tmp_path / "job"))
    for path in project.folder.rglob("*.tif"):
        os.utime(path, (1e9, 1e9))
    rows = table(project)
    (project.maps / "job.csv").unlink()
    state = contents(project.maps / ".bayesmap")
    project.scene("refused").unlink()  # each release looks at those again
    found = outcome(project)
    assert found["done"] == "skipped: up to date" and found["empty"].startswith("empty: ")
    assert (table(project), contents(project.maps / ".bayesmap")) == (rows, state)
    assert len(list(JobState(project.maps).records())) == 3


def test_state_from_a_later_version_is_refused(project):
    run(project.job)
    next(project.maps.glob(".bayesmap/*.json")).write_text('{"format": 3}')
    with pytest.raises(InputError, match="format 3, from a later bayesmap"):
        run(project.job)


def test_a_run_leaves_no_file_open(project):
    truncate(write_scene(project.scene("cut")))
    write_raster(project.scene("cloud"), drawn_pixels() * 3)
    run(project.job, threads=2)
    assert not [f for f in psutil.Process().open_files() if str(project.folder) in f.path]


def test_the_example_job_runs_twice(tmp_path):
    configs = Path(__file__).parents[2] / "configs"
    shutil.copytree(configs, tmp_path / "configs", ignore=shutil.ignore_patterns("out"))
    (done,) = run(tmp_path / "configs/example.yaml").done
    assert all(area["pixels"] > 5000 for area in done.classes)
    assert (tmp_path / "configs/out/scene.png").exists()
    assert len(run(tmp_path / "configs/example.yaml").skipped) == 1
