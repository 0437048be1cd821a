from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2

from bayesmap import MisfitError, Model, classify, train
from bayesmap.legend import Outcome
from bayesmap.model.coverage import likelihood, usual_likelihood
from bayesmap.model.load import model_hash
from bayesmap.model.packed import Decider
from bayesmap.theory.decision import Reject
from support.mapped import COVARIANCES, MEANS, drawn_pixels, scipy_joint, three_classes
from support.rasters import write_raster

MODEL = Model(replace(three_classes().spec, coverage=0.99))
PIXELS = drawn_pixels()


def test_coverage_is_the_share_inside_some_ellipsoid(tmp_path):
    pixels = PIXELS + np.linspace(0, 900, 70).astype(np.uint16)
    offsets = pixels[None] - MEANS[..., None, None]
    squares = np.einsum("kihw,kij,kjhw->khw", offsets, np.linalg.inv(COVARIANCES), offsets)
    expected = (squares.min(axis=0) <= chi2.ppf(0.9999, 3)).mean()
    summary = classify(write_raster(tmp_path / "s.tif", pixels), MODEL, allow_misfit=True)
    assert 0.3 < summary.coverage == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (PIXELS + 1000, "--scale 1 --offset -1000"),
        (PIXELS.astype(np.float32) / 10000, "--scale 10000 --offset 0"),
        (PIXELS * 23, "the units probably differ"),
        (PIXELS * 3, "cloud, haze or snow"),
        (PIXELS[[1, 0, 2]] // 3 * 2, "another season"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_misfit_is_refused_before_writing_with_its_likely_cause(tmp_path, pixels, cause):
    scene = write_raster(tmp_path / "s.tif", pixels)
    with pytest.raises(MisfitError, match=f"99.0% in its training scene.*{cause}.*--allow-misfit"):
        classify(scene, MODEL, tmp_path / "out" / "map.tif")
    assert not (tmp_path / "out").exists()
    assert cause in classify(scene, MODEL, allow_misfit=True).notes[-1]


def test_swapped_red_and_blue_are_recognised(tmp_path):
    model = Model(replace(MODEL.spec, classes=MODEL.classes[1:2]))
    scene = write_raster(tmp_path / "s.tif", drawn_pixels(shares=(0, 1, 0))[::-1])
    with pytest.raises(MisfitError, match="--bands 3,2,1"):
        classify(scene, model)


@pytest.mark.parametrize(
    ("trained", "columns", "fits"),
    [(0.99, 15, True), (0.99, 13, False), (None, 1, True), (None, 0, False)],
)
def test_the_limit_is_a_fifth_of_the_training_coverage_or_one_percent(
    tmp_path, trained, columns, fits
):
    pixels = np.where(np.arange(70) < columns, PIXELS, PIXELS[::-1] * [[[3]], [[0]], [[1]]])
    scene, model = (
        write_raster(tmp_path / "s.tif", pixels.astype(np.uint16)),
        Model(replace(MODEL.spec, coverage=trained)),
    )
    assert bool(classify(scene, model, allow_misfit=True).notes) != fits


def test_a_model_that_rejects_outliers_maps_a_misfit_as_such(tmp_path):
    model = three_classes(outlier=Reject(0.001, Outcome(9, "outlier")))
    summary = classify(write_raster(tmp_path / "s.tif", PIXELS * 3), model)
    assert summary.classes[-1].pixels == summary.pixels


def test_a_real_cloudy_scene_is_refused_and_a_clear_one_is_not(data):
    folder = data / "slovenia"
    model = train(folder / "scene3.tif", training=folder / "lulc.tif", covariance="full")
    assert classify(folder / "scene3.tif", model).coverage == pytest.approx(
        model.spec.coverage, abs=0.01
    )
    with pytest.raises(MisfitError, match="cloud"):
        classify(folder / "scene0.tif", model)


@pytest.mark.parametrize(
    ("trained", "columns", "fits"), [(0.99, 38, True), (0.99, 32, False), (None, 32, False)]
)
def test_a_scene_that_is_mostly_cloud_is_refused(trained, columns, fits):
    pixels = np.where(np.arange(70) < columns, PIXELS, PIXELS * 3)
    notes = classify(pixels, Model(replace(MODEL.spec, coverage=trained)), allow_misfit=True).notes
    assert any("--mask" in note for note in notes) != fits


def test_a_cloudy_training_scene_passes():
    pixels = np.where(np.arange(70) < 25, PIXELS, PIXELS * 3)
    labels = np.where(np.arange(70) < 25, MODEL.predict(PIXELS), 0)
    assert not classify(pixels, train(pixels, labels, covariance="full")).notes


def test_the_likelihood_is_a_median_that_ignores_the_priors():
    pixels = PIXELS[:, :9, :11]
    expected = np.median(scipy_joint(MODEL.spec, pixels, 1).max(axis=0)) + 1.5 * np.log(2 * np.pi)
    decider = Decider(three_classes(priors=(1, 20, 3)).spec)
    assert likelihood(decider, pixels.reshape(3, -1)) == pytest.approx(expected, abs=1e-3)
    assert usual_likelihood(decider) == pytest.approx(expected, abs=0.75)


def test_training_records_the_likelihood_and_it_changes_the_hash():
    model = train(PIXELS, MODEL.predict(PIXELS), covariance="full")
    assert model.spec.likelihood == pytest.approx(usual_likelihood(Decider(MODEL.spec)), abs=1)
    assert model_hash(model) != model_hash(Model(replace(model.spec, likelihood=None)))
