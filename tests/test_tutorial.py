import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.rasters import read_raster

ROOT = Path(__file__).parents[1]


def words(line, number=float):
    parts = (word.replace(",", "").rstrip("%") for word in line.split())
    return [number(part) if re.fullmatch(r"\d+(\.\d+)?", part) else part for part in parts]


def about(text):
    """Tuning works in float32, whose rounding depends on the processor."""
    return pytest.approx(float(text), rel=0.02)


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    script, shown = (
        "".join(re.findall(rf"^```{kind}\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
        for kind in ("sh", "text")
    )
    shutil.copytree(ROOT / "configs/example", tmp_path / "configs/example")
    search = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": search},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    printed = list(map(words, (done.stdout + done.stderr).splitlines()))
    assert [line for line in shown.splitlines() if words(line, about) not in printed] == []
    (by_job,) = (tmp_path / "tutorial/maps").glob("*.tif")
    assert (read_raster(by_job) == read_raster(tmp_path / "tutorial/map.tif")).all()
