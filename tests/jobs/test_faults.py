"""A few trials of each fault; benchmarks/faults.py makes many."""

import json
import operator
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bayesmap
from bayesmap import InputError, WorkError
from bayesmap.jobs.processes import with_helpers
from bayesmap.jobs.scene import SceneMapper
from bayesmap.options import RunOptions
from bayesmap.tiling.graph import map_windows
from bayesmap_kernels.compiling import cache_folders, package_stamp
from support.faults import FaultTest
from support.jobs import Project, local_cluster
from support.mapped import contents, three_classes


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return FaultTest(tmp_path_factory.mktemp("faults"), "abc", (260, 300))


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
    names = [f"s{number}" for number in range(12)]
    project = Project.create(tmp_path, names)
    results = [json.loads(run.communicate()[0]) for run in (project.start(), project.start())]
    assert sorted(each["name"] for result in results for each in result["done"]) == sorted(names)
    assert not project.leftovers()
    assert len((project.maps / "job.csv").read_text().splitlines()) == 1 + 3 * len(names)


def test_a_damaged_kernel_cache_and_a_home_that_cannot_be_written(tmp_path):
    project = Project.create(tmp_path, "a")
    bayesmap.run(project.job)
    expected, spare = project.outputs(), tmp_path / f"bayesmap-{os.getuid()}"
    shutil.rmtree(project.maps)
    spare.mkdir(0o700)
    kept = next(path for folder in cache_folders() if (path := folder / package_stamp()).exists())
    cache = shutil.copytree(kept, spare / kept.name)
    counters = "bayesmap_kernels.histograms.counting.*"  # the quickest to compile again
    for path in cache.glob(counters):
        path.write_bytes(path.read_bytes()[:100])
    home = str(project.job / "home")  # not even root can write below a file
    settings = {"HOME": home, "XDG_CACHE_HOME": "", "BAYESMAP_CACHE_DIR": ""}
    _, log = project.start(env=os.environ | settings | {"TMPDIR": str(tmp_path)}).communicate()
    assert "Compiling" in log and project.outputs() == expected
    assert any(path.stat().st_size > 100 for path in cache.glob(counters))


def test_helper_processes_make_the_same_files(tmp_path, monkeypatch):
    project = Project.create(tmp_path, "abcd")
    bayesmap.run(project.job, threads=1)
    expected = project.outputs()
    shutil.rmtree(project.maps)
    monkeypatch.setattr("bayesmap.jobs.run._SCENES_PER_HELPER", 4)
    # Here, and so not in the helper, which takes the first scene.
    here, attempt = [], SceneMapper._attempt
    monkeypatch.setattr(SceneMapper, "_attempt", lambda *given: here.append(1) or attempt(*given))
    assert len(bayesmap.run(project.job, threads=2).done) == 4 > len(here)
    assert project.outputs() == expected


def test_the_work_of_a_dead_helper_is_done_by_its_parent():
    with with_helpers(operator.call, 1) as call:
        helper = call(os.getpid)
        assert helper != os.getpid()
        os.kill(helper, signal.SIGKILL)
        assert call(os.getpid) == os.getpid()


SCRIPT = """
import multiprocessing, operator, os, psutil, sys
from bayesmap.jobs.processes import with_helpers

def main():
    with with_helpers(operator.call, 1) as call:
        assert call(os.getpid) != os.getpid()
        if sys.argv[1] == "killed":
            os.kill(os.getpid(), 9)
    assert not psutil.Process().children()

print("started", flush=True)
if sys.argv[1] == "daemonic":
    process = multiprocessing.get_context("fork").Process(target=main, daemon=True)
    process.start()
    process.join()
else:
    main()
"""


@pytest.mark.parametrize("parent", ["plain", "killed", "daemonic"])
def test_helpers_end_silently_and_do_not_run_the_script_again(tmp_path, parent):
    """A helper that outlived the script would hold its stderr open until the timeout."""
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-Wdefault", tmp_path / "script.py", parent]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.stdout, result.stderr) == ("started\n", "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_run_that_is_stuck_in_a_read(tmp_path, number):
    """One scene is stuck in a helper process, and one in its parent."""
    project = Project.create(tmp_path, "", config="{name}.yaml")
    for name in map(str, range(100)):
        project.scene(name).touch()
        os.mkfifo(tmp_path / f"{name}.yaml")  # never written, so only the signal ends the run
    process = project.start("--threads=2", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    project.wait_for_draft(process, count=2)
    assert psutil.Process(process.pid).children()
    process.send_signal(number)
    _, log = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert log.startswith(f"Stopped by {number.name}")
    assert contents(project.maps) == {}


def test_a_cluster_makes_the_same_files_from_scenes_and_from_tiles(tmp_path, cluster, monkeypatch):
    project = Project.create(
        tmp_path, "abc", (260, 1100), layer="confidence", preview="maps/{name}.png"
    )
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


def test_a_lost_scheduler_fails_only_the_scenes_that_were_left(tmp_path, monkeypatch):
    def one_scene_then_lost(work, entries, consume, *_):
        consume(entries[0], work(entries[0]))
        raise WorkError("The scheduler was lost.")

    pytest.importorskip("distributed")
    monkeypatch.setattr("bayesmap.jobs.run.slot_count", lambda _: 1)
    monkeypatch.setattr("bayesmap.tiling.cluster.map_on_cluster", one_scene_then_lost)
    summary = bayesmap.run(Project.create(tmp_path).job, scheduler="tcp://127.0.0.1:0")
    assert [each.name for each in summary.done] == ["a"] and summary.csv
    assert [(each.name, each.error) for each in summary.failed] == [
        ("b", "The scheduler was lost.")
    ]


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
        monkeypatch.setattr("bayesmap.tiling.cluster._POLL_SECONDS", 0.01)
        monkeypatch.setattr("bayesmap.tiling.cluster._WORKER_SECONDS", 0.02)
        with pytest.raises(WorkError, match="no worker"):
            map_windows(abs, [1], print, RunOptions(scheduler=client.scheduler.address))
