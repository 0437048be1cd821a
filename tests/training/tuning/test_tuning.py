import json
from dataclasses import replace

import numpy as np
import pytest

from bayesmap import InputError, Model, classify, train
from bayesmap.theory.spec import Calibration
from bayesmap.training.run import fit_model
from bayesmap.training.tuning.calibration import (
    calibration_error,
    fit_temperature,
    tempered_posteriors,
)
from support.labels import BOXES, NAMES, noted, write_boxes, write_scene
from support.rasters import read_raster, write_raster

SIDE = 8
FIELDS = [
    (SIDE * column, SIDE * row, SIDE - 2, SIDE - 2) for row in range(8) for column in range(8)
]
PLAIN = {"tune": True, "covariance": "full", "components": 1, "features": "pca:2", "shrinkage": 0.1}


def fields(centres, noise, seed=0):
    """A scene of 8 × 8 square fields, from each field's mean (64, bands)."""
    pixels = np.asarray(centres, float).T.reshape(-1, 8, 8).repeat(SIDE, 1).repeat(SIDE, 2)
    return (pixels + np.random.default_rng(seed).normal(0, noise, pixels.shape)).astype("float32")


def field_labels(folder, ids, kind):
    if kind == "polygons":
        return write_boxes(folder / "fields.gpkg", FIELDS, {"class": ids})
    image = np.zeros((64, 64), np.uint8)
    for value, (column, row, width, height) in zip(ids, FIELDS, strict=True):
        image[row : row + height, column : column + width] = value
    return write_raster(folder / "fields.tif", image)


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_neighbours_do_not_vouch_for_each_other(tmp_path, kind):
    """Each field has its own spectrum and a random class, which only memory could tell."""
    random = np.random.default_rng(0)
    pixels, ids = fields(random.normal(0, 50, (64, 3)), 1), random.integers(1, 3, 64)
    labels = field_labels(tmp_path, ids, kind)
    summary = fit_model(
        write_scene(tmp_path, pixels), labels, tune=True, covariance="spherical", components=40
    )
    assert np.mean(summary.model.predict(pixels)[::SIDE, ::SIDE].ravel() == ids) > 0.9
    assert summary.tuning.accuracy < 0.65


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_an_area_is_held_out_on_all_its_dates(tmp_path, kind):
    random = np.random.default_rng(0)
    centres, ids = random.normal(0, 50, (64, 3)), random.integers(1, 3, 64)
    dates = [write_raster(tmp_path / f"{at}.tif", fields(centres, 1, at)) for at in range(3)]
    labels = field_labels(tmp_path, ids, kind)
    summary = fit_model(
        scenes=dates, training=labels, tune=True, covariance="spherical", components=40
    )
    decided = summary.model.predict(fields(centres, 1, seed=3))
    assert np.mean(decided[::SIDE, ::SIDE].ravel() == ids) > 0.9
    assert 0.35 < summary.tuning.accuracy < 0.65


class TestPriors:
    """One field in eight is of a rare class, which overlaps the common one."""

    IDS = np.where(np.arange(64) % 9 == 0, 2, 1)
    PIXELS = fields(np.eye(2)[IDS - 1], 1)

    def test_the_sizes_of_drawn_areas_do_not_cost_a_class(self, tmp_path):
        large = [(SIDE * at + SIDE, SIDE * at, SIDE, SIDE) for at in range(7)]
        large += [(SIDE * at, SIDE * at + SIDE, SIDE, SIDE) for at in range(3)]
        small = [(SIDE * at, SIDE * at, 3, 3) for at in range(8)]
        areas = write_boxes(tmp_path / "a.gpkg", large + small, {"class": [1] * 10 + [2] * 8})
        summary = fit_model(write_scene(tmp_path, self.PIXELS), areas)
        assert (summary.tuning.priors, summary.model.priors.tolist()) == ("equal", [0.5, 0.5])
        is_rare = fields(self.IDS[:, None], 0)[0] == 2
        assert np.mean(summary.model.predict(self.PIXELS)[is_rare] == 2) > 0.6

    def test_labels_from_wall_to_wall_show_the_true_shares(self, tmp_path):
        labels = write_raster(tmp_path / "ids.tif", fields(self.IDS[:, None], 0).astype("uint8"))
        summary = fit_model(write_scene(tmp_path, self.PIXELS), labels)
        assert summary.tuning.priors == "training"
        np.testing.assert_allclose(summary.model.priors, [7 / 8, 1 / 8])


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_the_mislabelled_area_and_no_other_is_named(tmp_path, kind):
    ids = np.arange(64) % 3 + 1
    scene = write_scene(tmp_path, fields(20 * np.eye(3)[ids - 1], 3))
    ids[10] = 3
    summary = fit_model(scene, field_labels(tmp_path, ids, kind), **PLAIN)
    (suspect,) = summary.tuning.mislabelled
    assert (suspect.labelled, suspect.looks_like) == ("3", "2")
    assert suspect.feature == (11 if kind == "polygons" else None)
    assert (suspect.row // SIDE, suspect.column // SIDE) == (1, 2)
    assert noted(summary, "may be mislabelled")
    assert json.loads(json.dumps(summary.to_dict()))["tuning"]["mislabelled"][0]["share"] > 0.9


def test_tuning_finds_the_modes_that_one_gaussian_misses_and_is_repeatable():
    random = np.random.default_rng(0)
    modes = random.integers(0, 6, 900)
    samples = np.stack([5 * modes, 0 * modes]) + random.normal(size=(2, 900))
    model = train(samples, modes % 2, tune=True, covariance="shared")
    assert np.mean(model.predict(samples) == modes % 2) > 0.97
    assert model == train(samples, modes % 2, tune=True, covariance="shared")


def test_given_settings_are_kept_and_the_posteriors_are_calibrated():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 6000)
    # Near copies of one band, taken as independent, count its evidence six times.
    samples = labels + random.normal(size=6000) + random.normal(0, 0.05, (6, 6000))
    settings = {"covariance": "diagonal", "components": 1, "shrinkage": 0, "priors": "equal"}
    settings["features"] = "select:6"
    plain, tuned = (train(samples, labels, tune=tune, **settings) for tune in (False, True))
    assert [len(each.components) for each in tuned.classes] == [1, 1]
    assert all(np.count_nonzero(each.covariance) == 6 for each in tuned.spec.gaussians)
    assert tuned.spec.calibration.temperature > 1
    untempered = Model(replace(tuned.spec, calibration=Calibration()))
    assert np.array_equal(tuned.discriminants(samples), untempered.discriminants(samples))
    errors = [
        calibration_error(model.posteriors(samples).max(axis=0), model.predict(samples) == labels)
        for model in (plain, tuned)
    ]
    assert errors[1] < 0.03 < 0.15 < errors[0]


def test_smoothed_confidence_has_its_own_temperature(tmp_path):
    ids = (np.arange(64) // 4 + np.arange(64) // 32) % 2 + 1
    scene = write_scene(tmp_path, fields(np.eye(2)[ids - 1], 1.5))
    model = train(scene, field_labels(tmp_path, ids, "polygons"), **PLAIN)
    assert model.spec.calibration.smoothed_temperature < 0.4
    classify(scene, model, tmp_path / "map.tif", smooth=1.5, layer="confidence")
    right = read_raster(tmp_path / "map.tif") == fields(ids[:, None], 0)
    confidence = read_raster(tmp_path / "map.confidence.tif")
    assert calibration_error(confidence.ravel(), right.ravel()) < 0.04


def test_the_temperature_of_known_odds_is_recovered():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (3, 20_000))
    truth = (tempered_posteriors(scores).cumsum(axis=0) < random.random(20_000)).sum(axis=0)
    assert fit_temperature(4 * scores, truth, np.ones(20_000))[0] == pytest.approx(4, rel=0.05)


def test_a_class_of_one_pixel_is_kept_but_not_scored():
    labels = np.r_[np.arange(200) % 2, 2]
    samples = 9 * labels + np.random.default_rng(0).normal(size=(2, 201))
    assert fit_model(samples, labels, **PLAIN).tuning.class_accuracies == {
        "0": 1,
        "1": 1,
        "2": None,
    }
    with pytest.raises(InputError, match="Tuning failed: it needs two or more classes"):
        train(samples[:, -3:], labels[-3:], tune=True)


def test_a_class_of_one_area_is_said_to_be_flattered(tmp_path):
    boxes, names = (*BOXES, (0, 40, 9, 6)), {"class": [*NAMES, "crops"]}
    model = train(write_scene(tmp_path), write_boxes(tmp_path / "a.gpkg", boxes, names), **PLAIN)
    assert noted(model, "one training area: forest, water.")


def test_a_class_with_no_prior_is_neither_scored_nor_doubted(tmp_path):
    config = tmp_path / "config.yaml"
    priors = [{"name": name, "prior": at} for at, name in enumerate(NAMES)]
    config.write_text(json.dumps({"classes": priors}))
    areas = write_boxes(tmp_path / "a.gpkg")
    tuning = fit_model(write_scene(tmp_path), areas, config=config, **PLAIN).tuning
    assert (tuning.accuracy, tuning.class_accuracies["crops"], tuning.mislabelled) == (1, None, ())
