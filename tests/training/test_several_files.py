"""`--training`, given more than once."""

from pathlib import Path

import geopandas
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

from bayesmap import classify, load_model, run, train
from bayesmap.cli.main import cli
from bayesmap.jobs.file import read_job
from support.labels import BOXES, NAMES, TRUTH, assert_statistics, box_ids, stripes, write_boxes
from support.rasters import UTM, read_raster, write_raster

FILES = ["a.gpkg", "b.gpkg"]
PIXELS = stripes(bands=2)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Two files that share the forest's box between them."""
    monkeypatch.chdir(tmp_path)
    write_boxes("a.gpkg", [BOXES[0], (22, 10, 15, 12)], {"class": NAMES[:2]})
    write_boxes("b.gpkg", [(22, 22, 15, 18), BOXES[2]], {"class": ["Forest", "water"]})
    for name, pixels in {"scene": PIXELS, "B03": PIXELS[0], "B04": PIXELS[1]}.items():
        write_raster(f"{name}.tif", pixels)


@pytest.mark.parametrize("scene", ["scene.tif", "B03.tif B04.tif"])
def test_the_commands_join_classes_by_name(scene):
    flags = f"{scene} --training a.gpkg --training b.gpkg --covariance full"
    for line in (f"train {flags} -o m.yaml", f"classify {flags} -o map.tif"):
        assert CliRunner().invoke(cli, line).exit_code == 0
    assert_statistics(load_model("m.yaml"), PIXELS)
    assert (read_raster("map.tif") == TRUTH + 1).mean() > 0.99


def test_a_list_goes_with_any_scene():
    places = {"x": 500_005.0 + 10 * np.arange(60), "y": 3_999_995.0 - 10 * np.arange(48)}
    array = xr.DataArray(PIXELS, places, ("band", "y", "x"), attrs={"crs": UTM})
    for scene in ("scene.tif", array):
        for labels in (FILES, ["a.gpkg", geopandas.read_file("b.gpkg")]):
            assert_statistics(train(scene, labels, covariance="full"), PIXELS)
    assert classify("scene.tif", training=FILES, covariance="full").classes[1].name == "forest"


def test_label_images_join_by_id():
    halves = [box_ids() * (side == (TRUTH < 2)) for side in (True, False)]
    assert_statistics(train(PIXELS, halves, covariance="full"), PIXELS)


def test_a_list_within_the_list_is_for_one_scene():
    def counts(labels):
        model = train(scenes=["scene.tif"] * 2, training=labels, covariance="full")
        return [each.samples for each in model.classes]

    assert counts(FILES) == [420, 450, 480]
    assert counts([FILES]) == [840, 900, 960]
    assert counts([FILES, "a.gpkg"]) == [840, 630, 480]


@pytest.mark.parametrize("scenes", [None, "scene.tif", ["scene.tif", "copy.tif"]])
def test_a_job_watches_every_file(scenes):
    write_raster("copy.tif", PIXELS)
    training = {"training": FILES, "covariance": "full"}
    job = {"scenes": "scene.tif", "output": "maps/{name}.tif"}
    job |= {"train": training | {"scenes": scenes}} if scenes else training
    assert [len(run(job).done) for _ in range(2)] == [1, 0]
    Path("b.gpkg").unlink()
    write_boxes("b.gpkg", BOXES[2:], {"class": ["lake"]})
    assert len(run(job).done) == 1


def test_one_file_is_the_same_option_however_it_is_given():
    job = {"scenes": "scene.tif", "output": "m.tif", "training": ["a.gpkg", "a.gpkg"]}
    assert read_job(job)[0].keywords == {"training": "a.gpkg", "tune": None}
