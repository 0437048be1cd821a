import json
import os
import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

import bayesmap
from bayesmap.cli.console import announce_compiling
from bayesmap.cli.main import COMMANDS, cli
from bayesmap_kernels import compiling
from support.jobs import Project
from support.mapped import drawn_pixels
from support.rasters import write_raster

CLASSIFY = "classify incoming/a.tif --model model.yaml -o map.tif"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project.create(tmp_path)
    bayesmap.classify(project.scene("a"), "model.yaml")  # so that no command has to compile
    return project


def invoke(line):
    return CliRunner().invoke(cli, line.split())


def modules_after(line, **settings):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*filter(sys.modules.get, sys.modules)))"
    )
    command = [sys.executable, "-c", f"{script}; from bayesmap.cli.main import main; main()"]
    output = subprocess.check_output([*command, *line.split()], text=True, **settings)
    return set(output.splitlines()[-1].split())


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_imports_nothing_heavy(name):
    assert not modules_after(f"{name} --help") & {"numpy", "rasterio", "numba", "dask", "rich"}


def test_classify_imports_only_what_it_uses(project):
    heavy = "scipy.linalg scipy.special matplotlib pyogrio shapely pyproj dask.array distributed"
    assert not modules_after(CLASSIFY) & {*heavy.split(), "boto3", "PIL", "rich"}


def test_the_version():
    assert invoke("--version").stdout == f"bayesmap {bayesmap.__version__}\n"


def test_classify_prints_a_table_or_json_or_nothing(project):
    result = invoke(f"{CLASSIFY} --json --layer risk --layer distance --co TILED=NO --co ZLEVEL=2")
    plain = json.loads(result.stdout)
    assert {"output", "seconds", "pixels", "nodata", "coverage", "classes", "notes"} <= set(plain)
    assert list(plain["layers"]) == ["risk", "distance"]
    river = plain["classes"][1]
    table = invoke(f"{CLASSIFY} --overwrite").stdout
    assert re.search(rf"2 +river +{river['pixels']:,} +{river['hectares']:.2f}", table)
    assert invoke("classify incoming/a.tif --model model.yaml -o other.tif --quiet").output == ""


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("clasify", 2, "Did you mean 'classify'"),
        ("classify incoming/a.tif --model model.yaml", 2, "--output"),
        (f"{CLASSIFY} --threads 0", 2, "--threads cannot be '0'"),
        (f"{CLASSIFY} --bands 1 --bands 2", 2, "more than once"),
        (f"{CLASSIFY} --model other.yaml", 2, "more than once"),
        (f"{CLASSIFY} --overwrit", 2, "--overwrite"),
        (f"{CLASSIFY} --scale 5", 2, "does not fit"),
        ("classify missing.tif --model model.yaml -o map.tif", 2, "missing.tif"),
        ("classify incoming/a.tif --model model.yaml -o job.yaml/map.tif", 1, "Cannot write"),
        ("run missing.yaml --json", 2, "missing.yaml"),
    ],
)
def test_an_error_is_one_line_on_stderr(project, line, status, message):
    result = invoke(line)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_even_a_bug_has_no_traceback_and_no_secret(project, monkeypatch):
    def broken(*_, **__):
        raise KeyError("https://me:secret@host/scene.tif")

    monkeypatch.setattr("bayesmap.classify", broken)
    result = invoke(CLASSIFY)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: Unexpected KeyError: 'https://host/scene.tif'")


@pytest.mark.parametrize(("quiet", "lines"), [(None, 1), (True, 0)])
def test_compiling_is_announced_once(quiet, lines):
    @click.command()
    def command():
        announce_compiling(quiet)
        for listener in compiling.on_compile * 3:
            listener()

    assert CliRunner().invoke(command).stderr.count("Compiling") == lines
    assert not compiling.on_compile


def test_run_logs_a_line_a_scene_and_fails_once_for_a_refusal(project):
    write_raster(project.scene("c\nd"), drawn_pixels()[:2])
    first = invoke("run job.yaml --json")
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
    statuses = [re.match(rf"{stamp} (\w+) ", line)[1] for line in first.stderr.splitlines()]
    assert (first.exit_code, sorted(statuses)) == (1, ["done", "done", "failed"])
    (failed,) = json.loads(first.stdout)["failed"]
    assert failed["scene"] == str(project.scene("c\nd")) and "3 bands" in failed["error"]
    second = invoke("run job.yaml")
    assert second.exit_code == 0
    assert second.stdout.startswith("0 done, 3 skipped, 0 empty, 0 failed")
    assert invoke("run job.yaml --quiet").output == ""


def test_a_job_needs_no_home_folder(project):
    """A file stands for the read-only folder, because root may write to any."""
    cache = next(folder for folder in compiling.cache_folders() if folder.is_dir())
    homeless = {"HOME": str(project.job), "BAYESMAP_CACHE_DIR": str(cache)}
    project.write_job(preview="maps/{name}.png")
    process = project.start("--quiet", env=os.environ | homeless)
    result, log = process.communicate()
    assert (process.returncode, log, len(json.loads(result)["done"])) == (0, "", 2)
