from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from scipy.stats import chi2, multivariate_normal

import bayesmap
from bayesmap.scenes.stack import Stack
from bayesmap.theory.spec import Calibration
from support.rasters import read_raster, write_raster

MEANS, PRIORS = [[100, 100], [112, 104], [104, 115]], [0.5, 0.3, 0.2]
RISK = """
decision:
  actions: [{id: 9, name: review}]
  losses: [{decide: c0, truth: c1, cost: 1.5}, {decide: review, cost: 0.55}]
  reject: {outlier: 0.001}
"""


def make_model(folder, decision=""):
    rows = (
        f"  - {{name: c{k}, prior: {PRIORS[k]}, mean: {mean}, covariance: [[64, 0], [0, 64]]}}\n"
        for k, mean in enumerate(MEANS)
    )
    (folder / "model.yaml").write_text("classes:\n" + "".join(rows) + decision)
    return bayesmap.load_model(folder / "model.yaml")


def make_pixels(height, width):
    rng = np.random.default_rng(0)
    truth = (np.add.outer(np.arange(height) // 11, np.arange(width) // 17)) % 3
    pixels = np.moveaxis(np.array(MEANS)[truth], -1, 0) + rng.normal(0, 8, (2, height, width))
    pixels[:, 20:30, 5:40], pixels[0, ::7, ::9], pixels[1, 3, 3] = 0, 0, 900
    return pixels.astype(np.uint16)


def expected_posteriors(pixels, sigma, temperature=1, after=1):
    points, valid = np.moveaxis(pixels, 0, -1), pixels.all(0)
    logs = [multivariate_normal(mean, 64).logpdf(points) for mean in MEANS]
    posteriors = softmax((logs + np.log(PRIORS)[:, None, None]) / temperature, axis=0) * valid
    averages = gaussian_filter(posteriors, (0, sigma, sigma), mode="constant") ** (1 / after)
    return averages / np.where(valid, averages.sum(0), np.nan)


@pytest.mark.parametrize(("sigma", "after"), [(0.1, 1), (0.7, 0.5498), (1.5, 0.5), (12, 0.48765)])
def test_matches_scipy_and_nodata_neither_spreads_nor_fills(tmp_path, sigma, after):
    pixels, spec = make_pixels(70, 90), make_model(tmp_path).spec
    model = bayesmap.Model(replace(spec, calibration=Calibration(2.0, 0.5)))
    scene = write_raster(tmp_path / "scene.tif", pixels, nodata=0)
    bayesmap.classify(scene, model, tmp_path / "map.tif", smooth=sigma, layer="posteriors")
    expected = expected_posteriors(pixels, sigma, 2.0, after)
    np.testing.assert_allclose(read_raster(tmp_path / "map.posteriors.tif"), expected, atol=1e-4)
    labels = np.where(pixels.all(0), expected.argmax(0) + 1, 0)
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif").squeeze(), labels)


def test_minimum_risk_is_smoothed_and_outliers_are_not(tmp_path):
    pixels, model = make_pixels(70, 90), make_model(tmp_path, RISK)
    scene = write_raster(tmp_path / "scene.tif", pixels, nodata=0)
    bayesmap.classify(scene, model, tmp_path / "map.tif", smooth=1.5, layer="distance")
    losses = np.array([[0, 1.5, 1], [1, 0, 1], [1, 1, 0], [0.55] * 3])
    risks = np.tensordot(losses, expected_posteriors(pixels, 1.5), 1)
    nearest = ((pixels - np.array(MEANS)[:, :, None, None]) ** 2).sum(1).min(0) / 64
    labels = np.array([1, 2, 3, 9])[risks.argmin(0)]
    labels[nearest > chi2.isf(0.001, 2)] = model.spec.decision.outlier.outcome.id
    labels[~pixels.all(0)] = 0
    assert len(np.unique(labels)) == 6
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif").squeeze(), labels)
    distance = read_raster(tmp_path / "map.distance.tif").squeeze()
    np.testing.assert_allclose(distance[labels > 0] ** 2, nearest[labels > 0], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("sigma", [1.5, 9])
def test_no_seams_for_any_tiling_or_thread_count(tmp_path, monkeypatch, sigma):
    pixels, model, results = make_pixels(131, 150), make_model(tmp_path), []
    layouts = [(None, 1 << 18, 1), (16, 256, 1), (16, 256, 4), (64, 4096, 3), (None, 300, 2)]
    for number, (block, window_pixels, threads) in enumerate(layouts):
        monkeypatch.setattr("bayesmap.tiling.windows._PIXELS", window_pixels)
        scene = write_raster(tmp_path / f"{number}.tif", pixels, nodata=0, block=block)
        options = {"smooth": sigma, "layer": "confidence", "threads": threads, "overwrite": True}
        summary = bayesmap.classify(
            scene, model, tmp_path / "map.tif", preview=tmp_path / "map.png", **options
        )
        rasters = (read_raster(tmp_path / name) for name in ("map.tif", "map.confidence.tif"))
        results.append((summary.classes, *(each.tobytes() for each in rasters)))
    assert all(result == results[0] for result in results)


def test_each_pixel_is_read_once(tmp_path, monkeypatch):
    scene = write_raster(tmp_path / "scene.tif", make_pixels(131, 150), nodata=0, block=32)
    monkeypatch.setattr("bayesmap.tiling.windows._PIXELS", 1024)
    read, areas = Stack.read, []

    def counting(self, window):
        areas[-1] += window.height * window.width
        return read(self, window)

    monkeypatch.setattr(Stack, "read", counting)
    for sigma in (0, 1.5):
        areas.append(0)
        bayesmap.classify(scene, make_model(tmp_path), smooth=sigma, threads=1)
    assert areas[0] == areas[1]
