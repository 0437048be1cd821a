"""A few trials of each fault; benchmarks/faults.py makes many."""

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

import bayesmap
from bayesmap import InputError, WorkError
from bayesmap.options import RunOptions
from bayesmap.tiling.mapping import map_windows
from support.faults import FaultTest
from support.jobs import Project, local_cluster
from support.mapped import contents, three_classes


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return FaultTest(tmp_path_factory.mktemp("faults"), "abc", (300, 600))


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("distributed")
    with local_cluster() as client:
        yield client


def test_kills(faults):
    for _ in range(2):
        faults.kill()


def test_a_full_disk(faults):
    faults.fill_disk(0.9)


def test_dropped_connections(faults):
    faults.drop_connections(every=7)


@pytest.mark.parametrize("renames", range(5))
def test_a_kill_between_any_two_renames_is_made_good(tmp_path, monkeypatch, renames):
    """The folder is copied at that moment, as a kill would leave it."""
    project = Project.create(tmp_path / "live", "a", layer="risk")
    bayesmap.run(project.job)
    bayesmap.save_model(three_classes(priors=(9, 1, 1)), project.folder / "model.yaml")
    rename, steps = Path.replace, iter(range(9))

    def replace(source, target):
        if "draft" not in str(target) and next(steps) == renames:
            shutil.copytree(project.folder, tmp_path / "killed")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        bayesmap.run(project.job)
    killed = Project(tmp_path / "killed")
    assert len(bayesmap.run(killed.job).done) == (renames < 4)  # record, layer, sidecar, map, table
    assert killed.outputs() == project.outputs()
    assert not killed.leftovers()


def test_overlapping_runs_do_no_scene_twice(tmp_path):
    names = [f"s{number}" for number in range(24)]
    project = Project.create(tmp_path, names)
    results = [json.loads(run.communicate()[0]) for run in (project.start(), project.start())]
    assert sorted(each["name"] for result in results for each in result["done"]) == sorted(names)
    assert not project.leftovers()
    assert len((project.maps / "job.csv").read_text().splitlines()) == 1 + 3 * len(names)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_run_that_is_stuck_in_a_read(tmp_path, number):
    project = Project.create(tmp_path, "a", config="{name}.yaml")
    os.mkfifo(tmp_path / "a.yaml")  # never written, so the run can end only by the signal
    process = project.start(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    project.wait_for_draft(process)
    process.send_signal(number)
    _, log = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert log.startswith(f"Stopped by {number.name}")
    assert contents(project.maps) == {}


def test_a_cluster_makes_the_same_files_from_scenes_and_from_tiles(tmp_path, cluster, monkeypatch):
    project = Project.create(tmp_path, "abc", (600, 1100), layer="risk", preview="maps/{name}.png")
    bayesmap.run(project.job)
    expected = project.outputs()
    shutil.rmtree(project.maps)
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    address = cluster.scheduler.address
    assert len(bayesmap.run("job.yaml", scheduler=address).done) == 3
    assert project.outputs() == expected
    bayesmap.classify("incoming/a.tif", "model.yaml", "a.tif", scheduler=address)
    assert (tmp_path / "a.tif").read_bytes() == expected["a.tif"]


def test_a_workers_error_reaches_the_caller_as_it_was(tmp_path, cluster):
    def work(number):
        raise WorkError("Cannot read the scene.")

    with pytest.raises(WorkError, match=r"^Cannot read the scene\.$"):
        map_windows(work, range(9), print, RunOptions(scheduler=cluster.scheduler.address))


def test_a_killed_worker(faults, cluster):
    faults.kill_worker(cluster)


def test_a_scheduler_that_is_not_there_is_one_message(monkeypatch):
    monkeypatch.setattr("bayesmap.tiling.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(WorkError, match="Cannot reach the scheduler"):
            map_windows(abs, [1], print, RunOptions(scheduler=address))
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        map_windows(abs, [1], print, RunOptions(scheduler="nonsense://"))


def test_a_cluster_with_no_worker_is_waited_for_only_so_long(monkeypatch):
    with local_cluster(workers=0) as client:
        monkeypatch.setattr("bayesmap.tiling.cluster._CONNECT_SECONDS", 1)
        monkeypatch.setattr("bayesmap.tiling.cluster._WORKER_SECONDS", 1)
        with pytest.raises(WorkError, match="no worker"):
            map_windows(abs, [1], print, RunOptions(scheduler=client.scheduler.address))
