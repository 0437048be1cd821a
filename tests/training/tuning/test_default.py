"""Training tunes unless it is told not to, and takes whatever the textbook estimate takes."""

import numpy as np
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

from bayesmap import classify, fit_model, load_model, run, train
from bayesmap.cli.main import cli
from bayesmap.theory.spec import Calibration
from support.jobs import local_cluster
from support.labels import (
    TRUTH,
    assert_statistics,
    box_ids,
    noted,
    stripes,
    write_boxes,
    write_scene,
)
from support.rasters import read_raster, write_raster

PIXELS = stripes()
OVERLAPPING = PIXELS + np.random.default_rng(0).normal(0, 150, PIXELS.shape).astype("float32")


def clouds(sizes, bands):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    means = 20 * (np.arange(len(sizes)) + random.random((bands, 1)))
    return means[:, labels] + random.normal(size=(bands, len(labels))), labels + 1


def trained_by_command(folder, flags):
    files = [write_scene(folder), "--training", write_boxes(folder / "a.gpkg")]
    line = ["train", *map(str, files), "-o", str(folder / "model.yaml"), *flags.split()]
    result = CliRunner().invoke(cli, line)
    assert result.exit_code == 0, result.output
    return load_model(folder / "model.yaml")


@pytest.mark.parametrize("flags", ["", "--priors equal"])
def test_the_command_tunes(tmp_path, flags):
    model = trained_by_command(tmp_path, flags)
    assert model.spec.calibration != Calibration()
    assert (model.predict(PIXELS) == TRUTH + 1).all()


@pytest.mark.parametrize(
    "flags",
    ["--no-tune", "--covariance full", "--shrinkage auto", "--components 1", "--features select:4"],
)
def test_any_fixed_setting_gives_the_textbook_model(tmp_path, flags):
    model = trained_by_command(tmp_path, flags)
    assert_statistics(model, PIXELS)
    assert (model.spec.held_out_error, model.spec.calibration.temperature) == (None, 1)
    np.testing.assert_allclose(model.priors, 1 / 3)


def test_classify_and_a_job_tune(tmp_path):
    scene, areas = str(write_scene(tmp_path)), str(write_boxes(tmp_path / "a.gpkg"))
    assert noted(classify(scene, training=areas), "Tuning chose")
    output = str(tmp_path / "maps/{name}.tif")
    run({"train": {"scene": scene, "training": areas}, "scenes": scene, "output": output})
    (kept,) = tmp_path.glob("maps/.bayesmap/model-*.yaml")
    assert load_model(kept).spec.calibration != Calibration()
    assert (read_raster(tmp_path / "maps/scene.tif") == TRUTH + 1).all()


def test_labels_in_memory_give_the_model_of_their_file(tmp_path):
    scene, areas = write_scene(tmp_path, OVERLAPPING), write_boxes(tmp_path / "a.gpkg")
    from_array = train(OVERLAPPING, box_ids())
    from_file = train(scene, write_raster(tmp_path / "ids.tif", box_ids()))
    assert from_array.spec.calibration.temperature == from_file.spec.calibration.temperature != 1
    assert np.array_equal(from_array.posteriors(OVERLAPPING), from_file.posteriors(OVERLAPPING))
    assert train(scene, pytest.importorskip("geopandas").read_file(areas)) == train(scene, areas)


def test_threads_and_a_cluster_give_the_same_model(tmp_path):
    scene = write_scene(tmp_path, np.tile(OVERLAPPING, (1, 12, 20)), block=128)
    labels = write_raster(tmp_path / "ids.tif", np.tile(box_ids(), (12, 20)))
    with threadpool_limits(1):
        expected = train(scene, labels, threads=1)
    assert noted(expected, "Tuning chose")
    assert train(scene, labels, threads=3) == expected
    with local_cluster(1) as client:
        assert train(scene, labels, scheduler=client) == expected


@pytest.mark.filterwarnings("error")
class TestOddSamples:
    @pytest.mark.parametrize(
        ("sizes", "bands"),
        [((1, 80, 80), 5), ((1, 1, 50), 3), ((3, 3), 2), ((8, 8), 1), ((10, 10, 10), 40)],
    )
    def test_few_pixels_and_any_number_of_bands(self, sizes, bands):
        samples, labels = clouds(sizes, bands)
        assert np.array_equal(train(samples, labels).predict(samples), labels)

    def test_constant_repeated_and_saturated_bands(self):
        samples, labels = clouds((60, 60, 60), 3)
        samples[2, labels == 2] = 255
        samples = np.vstack([samples, samples[0], np.ones(180), labels])
        assert np.array_equal(train(samples, labels).predict(samples), labels)

    def test_tight_classes_beside_a_broad_one(self):
        random, labels = np.random.default_rng(0), np.repeat([1, 2, 3], 500)
        means, spreads = np.array([[0, 5, 500], [1, 1, 150]])[:, labels - 1]
        samples = random.normal(means, spreads, (4, 1500))
        assert np.mean(train(samples, labels).predict(samples) == labels) > 0.99

    @pytest.mark.parametrize(
        ("sizes", "bands", "reason"),
        [
            ((1, 1, 1), 5, "enough pixels"),
            ((2, 2, 2), 5, "enough pixels"),
            ((10,) * 1000, 2, "long"),
        ],
    )
    def test_the_textbook_model_stands_in_where_tuning_cannot_run(self, sizes, bands, reason):
        samples, labels = clouds(sizes, bands)
        summary = fit_model(samples, labels)
        assert summary.tuning is None and noted(summary, "not tuned") and noted(summary, reason)
        assert summary.model == train(samples, labels, tune=False)


def test_a_very_broad_class_does_not_swamp_the_tight_ones():
    random, sizes = np.random.default_rng(0), (2000, 12, 2000)
    classes = zip((0, 6, 200), (1, 2, 60), sizes, strict=True)
    pixels = np.hstack([random.normal(mean, spread, (6, size)) for mean, spread, size in classes])
    labels = np.repeat([1, 2, 3], sizes)
    assert (train(pixels, labels).predict(pixels)[labels == 2] == 2).mean() > 0.9


def test_one_large_area_does_not_set_the_priors():
    labels = np.zeros_like(TRUTH)
    labels[TRUTH == 0] = 1
    for code in (1, 2):
        row, column = np.argwhere(code == TRUTH).mean(axis=0).astype(int)
        labels[row : row + 4, column : column + 4] = code + 1
    np.testing.assert_allclose(train(OVERLAPPING, labels).priors, 1 / 3)
