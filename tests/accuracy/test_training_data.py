"""`assess` knows the labels that a model was trained on, and `inspect` its held-out error."""

import geopandas
import numpy as np
import pandas as pd
import pytest

from bayesmap import assess, classify, fit_model, inspect, load_model, save_model, train
from bayesmap.labels.marks import marks_of, sketches, trained_share
from support.labels import BOXES, NAMES, TRUTH, box_ids, noted, stripes, write_boxes, write_scene
from support.rasters import write_raster

SAME = "The reference is the training data"
OTHER_BOXES = [(column, 43, 9, 4) for column, *_ in BOXES]


def map_of(labels, folder, **reading):
    scene = write_scene(folder)
    save_model(train(scene, labels, covariance="full"), folder / "model.yaml")
    assert str(folder) not in (folder / "model.yaml").read_text()
    classify(scene, folder / "model.yaml", folder / "map.tif", **reading)
    return folder / "map.tif"


@pytest.mark.parametrize("reading", [{}, {"resolution": 20}])
def test_areas_are_known_converted_and_in_part(tmp_path, reading):
    areas = write_boxes(tmp_path / "a.gpkg")
    map, frame = map_of(areas, tmp_path, **reading), geopandas.read_file(areas)
    frame.to_crs(4326).to_file(tmp_path / "b.geojson")
    for reference in (areas, tmp_path / "b.geojson", frame[1:]):
        assert noted(assess(map, reference), SAME)
    others = geopandas.read_file(write_boxes(tmp_path / "c.gpkg", OTHER_BOXES))
    result = assess(map, others)
    assert (result.to_dict()["training_share"], noted(result, "training data")) == (0, False)
    assert noted(assess(map, pd.concat([frame, others])), "About 50% of the reference")


@pytest.mark.parametrize("padding", [0, 2100])
def test_a_label_raster_is_known_under_another_name(tmp_path, padding):
    def write(name, ids):
        return write_raster(tmp_path / name, np.pad(ids, (0, padding)), compress="deflate")

    map = map_of(write("a.tif", box_ids()), tmp_path)
    assert noted(assess(map, write("b.tif", box_ids())), SAME)
    assert assess(map, write("c.tif", (TRUTH + 1) * (box_ids() == 0))).training_share == 0


def test_a_model_knows_the_rows_of_its_table(tmp_path):
    rows = pd.DataFrame(stripes().reshape(4, -1).T.round(), columns=list("abcd"))
    rows = rows.assign(label=np.take(NAMES, TRUTH.ravel())).sample(frac=1, random_state=0)
    rows[:2000].to_csv(tmp_path / "train.csv", index=False)
    save_model(train(training=tmp_path / "train.csv", covariance="full"), tmp_path / "m.yaml")
    model = load_model(tmp_path / "m.yaml")
    for part, share in ((rows[:2000], 1), (rows[500:0:-1], 1), (rows[2000:], 0)):
        part.to_csv(tmp_path / "test.csv", index=False)
        result = assess(model=model, reference=tmp_path / "test.csv")
        assert (result.training_share, noted(result, SAME)) == (share, bool(share))


def test_another_map_has_no_known_training_data():
    assert assess(TRUTH + 1, box_ids()).training_share is None


def test_a_sketch_estimates_the_overlap():
    def numbers(*span):
        return marks_of(str(each).encode() for each in range(*span))

    sketched = sketches([numbers(10_000)])
    assert trained_share(numbers(6_000, 16_000), sketched) == pytest.approx(0.4, abs=0.15)
    assert trained_share(numbers(10), ["edited", ""]) == 0


def test_inspect_gives_the_held_out_error_beside_the_expected(tmp_path):
    labels = np.arange(400) % 2
    samples = labels + np.random.default_rng(0).normal(size=(2, 400))
    tuned = fit_model(samples, labels, tune=True)
    error = inspect(tuned.model, html=tmp_path / "a.html").to_dict()["held_out_error"]
    assert error == 1 - tuned.tuning.accuracy == pytest.approx(0.24, abs=0.05)  # Φ(-√2 / 2)
    assert "Held-out error" in (tmp_path / "a.html").read_text()
    plain = inspect(train(samples, labels, covariance="full"), html=tmp_path / "b.html")
    assert plain.held_out_error is None
    assert "if the model is true" in (tmp_path / "b.html").read_text()
