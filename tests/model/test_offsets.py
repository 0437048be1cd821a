from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp
from scipy.stats import multivariate_t

from bayesmap import MisfitError, Model, classify, run, save_model, train
from bayesmap.model.offsets import fit_shift
from bayesmap.model.packed import Decider
from support.jobs import local_cluster
from support.normal_models import normal_model, random_classes
from support.rasters import read_raster, write_raster

MEANS = np.array([[900, 700, 500, 300], [700, 900, 700, 2600], [1500, 1700, 2100, 2300]])
OFFSETS = np.array([900, 600, -250, 700])


def drawn(shares=(0.4, 0.35, 0.25), spreads=(30, 50, 70), seed=0):
    """float32 (4, 60, 70) pixels, and their ids."""
    random = np.random.default_rng(seed)
    truth = random.choice(3, (60, 70), p=shares)
    pixels = random.normal(MEANS[truth], np.array(spreads)[truth, None])
    return np.moveaxis(pixels, -1, 0).astype(np.float32), (truth + 1).astype(np.uint8)


PIXELS, TRUTH = drawn()
LATER, LATER_TRUTH = drawn((0.1, 0.2, 0.7), seed=1)
MOVED = LATER + OFFSETS[:, None, None].astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return train(PIXELS, TRUTH, covariance="full")


@pytest.mark.parametrize("seed", range(4))
def test_the_shift_is_the_most_likely_one(seed):
    classes, random = random_classes(seed, 3, 3, spread=6), np.random.default_rng(seed)
    if seed % 2:
        classes = [(mean, classes[0][1]) for mean, _ in classes]
    points = np.vstack([random.multivariate_normal(*each, 100) for each in classes])
    points = random.permutation(points) - (offsets := random.normal(0, 20, 3))

    def loss(values):
        logs = np.array(
            [multivariate_t(*each, df=8).logpdf(points + values[:3]) for each in classes]
        )
        return -logsumexp(logs + log_softmax(values[3:])[:, None], axis=0).mean()

    best = minimize(loss, [*offsets, 0, 0, 0])
    unmoved = minimize(lambda shares: loss(np.r_[0, 0, 0, shares]), np.zeros(3))
    shift = fit_shift(Decider(normal_model(*classes)), points.T, 1)
    assert shift.offsets == pytest.approx(best.x[:3], abs=0.02)
    assert shift.gain == pytest.approx(unmoved.fun - best.fun, abs=0.02)


@pytest.mark.parametrize(
    "form",
    [
        *({"covariance": form} for form in ("full", "shared", "diagonal", "spherical")),
        *({"covariance": form, "components": 3} for form in ("full", "shared")),
        *({"covariance": "full", "features": kind} for kind in ("pca:3", "fisher:2", "select:3")),
        {"tune": True},
    ],
    ids=str,
)
def test_every_form_of_model_finds_an_offset(form, tmp_path):
    model = train(PIXELS, TRUTH, **form)
    with pytest.raises(MisfitError, match=r"--adapt-bands"):
        classify(MOVED, model)
    summary = classify(MOVED, model, tmp_path / "map.tif", adapt_bands=True)
    assert (read_raster(tmp_path / "map.tif")[0] == LATER_TRUTH).mean() > 0.999
    assert summary.coverage > 0.98
    if not model.spec.projection:
        assert summary.band_offsets == pytest.approx(-OFFSETS[[*model.spec.inputs.used]], abs=10)


def test_equal_offsets_are_named_through_a_projection():
    model = train(PIXELS, TRUTH, covariance="full", features="pca:2")
    offsets = classify(LATER + 1000, model, adapt_bands=True).band_offsets
    assert offsets == pytest.approx([-1000] * 4, abs=10)


@pytest.mark.parametrize(
    ("rule", "options", "on_cluster"),
    [
        ({"rule": "minimax"}, {}, False),
        ({"reject": {"outlier": 0.001}}, {"adapt_priors": True, "smooth": 1}, False),
        ({"rule": "min-error"}, {"adapt_priors": True}, True),
    ],
)
def test_adapting_is_giving_the_reported_offsets(model, rule, options, on_cluster, tmp_path):
    scene = write_raster(tmp_path / "s.tif", MOVED * 2)
    options = options | {"config": {"decision": rule}, "scale": 0.5, "layer": "distance"}
    with local_cluster() if on_cluster else nullcontext() as client:
        where = {"scheduler": client}
        adapted = classify(scene, model, tmp_path / "a.tif", adapt_bands=True, **options | where)
    given = classify(scene, model, tmp_path / "b.tif", offset=adapted.band_offsets, **options)
    assert adapted.priors == given.priors
    for name in ("tif", "distance.tif"):
        assert np.array_equal(*(read_raster(tmp_path / f"{each}.{name}") for each in "ab"))


def test_a_job_adapts_each_scene(model, tmp_path):
    save_model(model, tmp_path / "m.yaml")
    for name, pixels in (("s1", MOVED), ("s2", LATER)):
        write_raster(tmp_path / f"{name}.tif", pixels)
    job = tmp_path / "job.yaml"
    job.write_text('{model: m.yaml, scenes: "s?.tif", output: "o/{name}.tif", adapt_bands: true}')
    moved, plain = run(job).done
    assert "were adapted" in moved.notes[0]
    assert "left alone" in plain.notes[0]
    assert moved.classes == plain.classes


@pytest.mark.parametrize("shares", [(0.4, 0.35, 0.25), (0, 0.5, 0.5), *np.eye(3)], ids=str)
@pytest.mark.parametrize("spreads", [(30, 50, 70), (5, 5, 5)])
def test_a_scene_that_fits_is_left_alone(model, shares, spreads):
    assert classify(drawn(shares, spreads, seed=2)[0], model, adapt_bands=True).band_offsets is None


def test_an_even_field_of_a_broad_class_is_not_moved_onto_a_narrow_one():
    model = train(*drawn(spreads=(20, 20, 400), shares=(0.4, 0.4, 0.2)), covariance="full")
    summary = classify(drawn((0, 0, 1), (10, 10, 10))[0], model, adapt_bands=True)
    assert summary.classes[2].pixels == summary.pixels
    assert "one class" in summary.notes[0]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_an_offset_that_a_broad_class_hides_is_refused(is_recorded):
    pixels, truth = drawn(spreads=(20, 20, 900))
    model = train(pixels, truth, covariance="full")
    if not is_recorded:
        model = Model(replace(model.spec, coverage=None, likelihood=None))
    assert not classify(pixels, model).notes
    with pytest.raises(MisfitError, match=r"offsets -(99\d|100\d).*--adapt-bands"):
        classify(pixels + 1000, model)
    assert classify(pixels + 1000, model, allow_misfit=True).coverage > 0.9


@pytest.mark.parametrize("junk", [0, 9000, 1e300])
def test_fill_and_cloud_do_not_pull_the_offsets(model, junk):
    pixels = np.where(np.arange(70) < 20, junk, LATER - OFFSETS[:, None, None])
    summary = classify(pixels, model, adapt_bands=True, nodata="none")
    assert summary.band_offsets == pytest.approx(OFFSETS, abs=10)


def test_a_scene_that_fits_costs_no_em(model, monkeypatch):
    monkeypatch.setattr("bayesmap.model.diagnosis.fit_shift", None)
    assert not classify(LATER, model).notes


@pytest.mark.parametrize(("form", "least"), [({"covariance": "full"}, 0.8), ({"tune": True}, 0.88)])
def test_other_real_dates_are_mended_and_cloud_is_not(data, tmp_path, form, least):
    folder, output = data / "slovenia", tmp_path / "map.tif"
    model = train(folder / "scene4.tif", training=folder / "lulc.tif", **form)
    truth = read_raster(folder / "lulc.tif")
    for name in ("scene2.tif", "scene3.tif"):
        classify(folder / name, model, output, adapt_bands=True, overwrite=True)
        assert (read_raster(output) == truth)[truth > 0].mean() > least
    with pytest.raises(MisfitError, match="cloud"):
        classify(folder / "scene0.tif", model, adapt_bands=True)
