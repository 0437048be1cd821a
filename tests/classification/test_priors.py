import numpy as np
import pytest
from rasterio.transform import Affine
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from bayesmap import InputError, Model, classify
from bayesmap.legend import Outcome
from bayesmap.theory.decision import Reject
from support.mapped import NAMES, drawn_pixels, scipy_joint, scipy_map, three_classes, write_scene
from support.normal_models import normal_model
from support.rasters import read_raster, write_raster

MODEL = three_classes(priors=(0.5, 0.2, 0.3))
PRIORS = np.random.default_rng(1).integers(0, 4, (3, 60, 70)).astype(np.uint8) ** 3


def mapped(tmp_path, priors, **profile):
    path = write_raster(tmp_path / "priors.tif", priors, **profile)
    classify(write_scene(tmp_path / "scene.tif"), MODEL, tmp_path / "map.tif", prior_map=path)
    return read_raster(tmp_path / "map.tif")[0]


def expected(priors):
    filled = np.where(priors.any(axis=0), priors, MODEL.priors[:, None, None])
    return scipy_map(MODEL.spec, drawn_pixels(), filled)


@pytest.mark.parametrize("nodata", [None, 0])
def test_a_prior_of_zero_rules_a_class_out(tmp_path, nodata):
    assert np.array_equal(mapped(tmp_path, PRIORS, nodata=nodata), expected(PRIORS))


def test_the_fourth_class_of_a_byte_prior_map_is_not_taken_for_alpha(tmp_path):
    ids = np.random.default_rng(0).integers(1, 5, (20, 20))
    certain = (ids == np.arange(1, 5)[:, None, None]).astype(np.uint8)
    path = write_raster(tmp_path / "priors.tif", certain, photometric="RGB", alpha="YES")
    model = Model(normal_model(*[(mean, 1) for mean in range(4)]))
    scene = write_raster(tmp_path / "scene.tif", np.ones(ids.shape, np.float32))
    classify(scene, model, tmp_path / "map.tif", prior_map=path)
    assert np.array_equal(read_raster(tmp_path / "map.tif")[0], ids)


def test_bands_are_matched_by_name_and_scaled(tmp_path):
    priors = PRIORS[[2, 0, 1]] * np.array([2, 1, 4], np.uint8)[:, None, None]
    made = mapped(tmp_path, priors, names=("Canyon", "forest", "river"), scales=(0.5, 1, 0.25))
    assert np.array_equal(made, expected(PRIORS))


def test_a_coarse_partial_map_leaves_the_models_priors_elsewhere(tmp_path):
    coarse = PRIORS[:, :6, :4].astype(np.float32)
    coarse[:, 0, 0] = np.nan
    made = mapped(tmp_path, coarse, transform=Affine(100, 0, 500_000, 0, -100, 4_000_000))
    fine = np.zeros(PRIORS.shape)
    fine[:, :, :40] = np.nan_to_num(coarse).repeat(10, 1).repeat(10, 2)
    assert np.array_equal(made, expected(fine))


@pytest.mark.parametrize(
    ("priors", "profile", "message"),
    [
        (PRIORS[:2], {}, "2 bands.*forest, river, canyon"),
        (PRIORS, {"names": ("river", "forest", "other")}, "Band 1 .* named 'river'"),
        (PRIORS.astype(np.float32) - 1, {}, "negative"),
        (
            PRIORS,
            {"transform": Affine(10, 0, 600_000, 0, -10, 4_000_000)},
            "over the scene|overlap",
        ),
    ],
    ids=["count", "names", "negative", "elsewhere"],
)
def test_a_wrong_prior_map_is_refused(tmp_path, priors, profile, message):
    with pytest.raises(InputError, match=message):
        mapped(tmp_path, priors, **profile)
    assert not (tmp_path / "map.tif").exists()


def test_adapted_priors_are_the_most_likely_and_make_the_map(tmp_path):
    pixels = drawn_pixels((120, 120), shares=(0.05, 0.15, 0.8))
    scene = write_raster(tmp_path / "scene.tif", pixels)
    summary = classify(scene, MODEL, tmp_path / "map.tif", adapt_priors=True)
    densities = scipy_joint(MODEL.spec, pixels, 1).reshape(3, -1)
    best = minimize(lambda z: -logsumexp(densities, 0, softmax(z)[:, None]).mean(), np.zeros(3))
    priors = np.array([summary.priors[name] for name in NAMES])
    assert priors == pytest.approx(softmax(best.x), abs=1e-3)
    assert priors == pytest.approx([0.05, 0.15, 0.8], abs=0.02)
    made = read_raster(tmp_path / "map.tif")[0]
    assert np.array_equal(made, scipy_map(MODEL.spec, pixels, priors[:, None, None]))


def test_adapting_ignores_outliers_and_keeps_absent_and_excluded_classes_apart(tmp_path):
    pixels = drawn_pixels(shares=(1, 0, 0))
    pixels[:, :30] *= 3
    model = three_classes(priors=(1, 0, 1), outlier=Reject(1e-4, Outcome(9, "outlier")))
    priors = classify(write_raster(tmp_path / "s.tif", pixels), model, adapt_priors=True).priors
    assert priors["river"] == 0 < priors["canyon"] < 0.02


@pytest.mark.parametrize("option", [{"prior_map": "p.tif"}, {"adapt_priors": True}, {"smooth": 1}])
@pytest.mark.parametrize(
    "rule", [{"rule": "minimax"}, {"rule": "neyman-pearson", "target": "river", "false_alarm": 0.1}]
)
def test_rules_with_a_guarantee_refuse_other_priors(rule, option):
    model = three_classes(**rule, log_weights=(0, 0, 0))
    with pytest.raises(InputError, match=f"void the guarantee of the {rule['rule']}"):
        classify("scene.tif", model, **option)


def test_two_sources_of_priors_are_refused():
    with pytest.raises(InputError, match="Choose one"):
        classify("scene.tif", MODEL, prior_map="p.tif", adapt_priors=True)
