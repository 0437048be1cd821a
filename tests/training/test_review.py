"""The doubtful areas that `--review` writes."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

from bayesmap import InputError, run, train
from bayesmap.cli.main import cli
from support.labels import (
    NAMES,
    noted,
    on_ground,
    rectangle,
    stripes,
    under,
    write_boxes,
    write_scene,
)
from support.rasters import UTM, write_raster

BOXES = [(column, row, 12, 5) for column in (4, 24, 44) for row in range(1, 48, 8)]
RIGHT = [name for name in NAMES for _ in range(6)]
WRONG = [*RIGHT[:8], "water", *RIGHT[9:]]
SHAPE = on_ground(rectangle(*BOXES[8]))


def reviewed(scene, labels, folder):
    train(scene, labels, tune=True, review=folder / "review.gpkg")
    return geopandas.read_file(folder / "review.gpkg")


def test_a_feature_keeps_its_fid_attributes_and_shape(tmp_path):
    columns = {"fid": range(100, 118), "class": WRONG, "Share": range(18), "plot": range(18)}
    areas = write_boxes(tmp_path / "a.gpkg", BOXES, columns)
    good = write_boxes(tmp_path / "b.gpkg", [(0, 0, 3, 9)], {"class": ["crops"]})
    layer = reviewed(write_scene(tmp_path), [good, areas], tmp_path)
    assert layer.crs == UTM
    assert shapely.equals_exact(layer.geometry[0], SHAPE, 1e-6)
    said = {"labelled": "water", "looks_like": "forest", "share": 1, "source": str(areas)}
    own = {"source_fid": 108, "class": "water", "Share_": 8, "plot": 8}
    assert layer.drop(columns="geometry").to_dict("records") == [said | own]


def test_a_region_of_a_label_raster_is_outlined(tmp_path):
    ids = np.zeros((48, 60), "uint8")
    for (column, row, width, height), name in zip(BOXES, WRONG, strict=True):
        ids[row : row + height, column : column + width] = NAMES.index(name) + 1
    layer = reviewed(write_scene(tmp_path), write_raster(tmp_path / "ids.tif", ids), tmp_path)
    assert (list(layer.labelled), list(layer.looks_like)) == (["3"], ["2"])
    assert layer.geometry[0].equals(SHAPE)
    assert layer.source_fid.isna().all()


def test_a_group_of_a_table_keeps_its_name(tmp_path):
    parts = (
        pd.DataFrame(under(stripes(), box).T).assign(label=name, polygon=f"p{at}")
        for at, (box, name) in enumerate(zip(BOXES, WRONG, strict=True))
    )
    layer = reviewed(None, pd.concat(parts), tmp_path)
    assert (list(layer["polygon"]), list(layer.geometry)) == (["p8"], [None])


def test_the_layer_is_empty_without_doubts_and_is_not_replaced_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scene(tmp_path), write_boxes("a.gpkg", BOXES, {"class": RIGHT})
    line = "train scene.tif --training a.gpkg --tune --review r.gpkg -o "
    assert CliRunner().invoke(cli, line + "m.yaml").exit_code == 0
    layer = geopandas.read_file("r.gpkg")
    assert layer.empty
    assert {"source_fid", "labelled", "looks_like", "share"} <= set(layer.columns)
    assert CliRunner().invoke(cli, line + "n.yaml").exit_code == 2
    assert CliRunner().invoke(cli, line + "n.yaml --overwrite").exit_code == 0


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("r.gpkg", {"covariance": "full"}, "does not tune"),
        ("r.shp", {"tune": True}, "should end in .gpkg"),
        ("a.gpkg", {"tune": True, "overwrite": True}, "one of the inputs"),
    ],
)
def test_a_review_is_refused_before_the_scene_is_opened(tmp_path, name, keywords, message):
    with pytest.raises(InputError, match=message):
        train("missing.tif", write_boxes(tmp_path / "a.gpkg"), review=tmp_path / name, **keywords)


def test_a_job_writes_a_review_when_it_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scene(tmp_path), write_boxes("a.gpkg", BOXES, {"class": WRONG})
    section = {"scene": "scene.tif", "training": "a.gpkg", "tune": True, "review": "r.gpkg"}
    run({"train": section, "scenes": "scene.tif", "output": "maps/{name}.tif"})
    assert list(geopandas.read_file("r.gpkg").source_fid) == [9]


def test_a_class_of_one_area_is_named_without_tuning(tmp_path):
    areas = write_boxes(tmp_path / "a.gpkg", BOXES[:13], {"class": RIGHT[:13]})
    model = train(write_scene(tmp_path), areas, covariance="full")
    assert noted(model, "one training area: water.")
