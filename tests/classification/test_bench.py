import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import bayesmap
from bayesmap.classification import bench
from bayesmap.cli.main import cli
from bayesmap.scenes.open import open_scene
from support.rasters import write_raster

EXAMPLE = Path(__file__).parents[2] / "configs" / "example"


def test_the_machine_report(monkeypatch):
    monkeypatch.setattr(bench, "_SCENE_TILES", 1)
    monkeypatch.setattr(bench.measure_kernels, "__defaults__", (1,))
    report = json.loads(CliRunner().invoke(cli, ["bench", "--json"]).stdout)
    assert [(each["bands"], each["classes"]) for each in report["kernels"]][1] == (10, 8)
    share = report["kernels"][1]["pixels_per_second"] * 520 / report["peak_multiply_adds"]
    assert report["kernels"][1]["share_of_peak"] == pytest.approx(share)
    assert report["scene"]["pixels"] == 512 * 512
    assert "share of peak" in CliRunner().invoke(cli, ["bench"]).stdout


def test_a_users_scene_is_split_into_stages(tmp_path):
    model = bayesmap.train(EXAMPLE / "scene.tif", training=EXAMPLE / "training.geojson")
    summary = bayesmap.bench(EXAMPLE / "scene.tif", model, threads=1)
    times = summary.scene
    assert min(times.read, times.decide, times.write) > 0
    assert times.read + times.decide + times.write < times.seconds
    assert summary.advice and not summary.kernels
    with pytest.raises(bayesmap.InputError, match="both a scene and --model"):
        bayesmap.bench(EXAMPLE / "scene.tif")


@pytest.mark.parametrize(
    ("stages", "expected"),
    [((7, 1, 0.1), "JPEG 2000"), ((1, 7, 0.1), "--covariance shared"), ((1, 1, 3), "one writer")],
)
def test_the_advice_follows_the_largest_stage(stages, expected, tmp_path):
    scene = open_scene(
        write_raster(tmp_path / "a.jp2", np.ones((9, 9), "u1"), driver="JP2OpenJPEG")
    )
    times = bench.SceneTimes("a", 10**8, 2, 4.1, *stages)
    assert expected in next(bench._advice(times, scene, bench.synthetic_model(3, 4)[0]))
