import pickle
import subprocess
import sys
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy.special import softmax

from bayesmap import InputError, Model, save_model
from bayesmap.bands import Band, Inputs
from bayesmap.scenes import pixelwise
from support.normal_models import normal_model, random_classes, scipy_log_densities

SPEC = normal_model(*random_classes(0, 4, 3), priors=[1, 2, 3, 4])
MODEL = Model(SPEC)
PIXELS = np.random.default_rng(0).normal(size=(3, 6, 10)) * 2
STORED = np.round(PIXELS * 1000 + 10_000).astype(np.uint16)


def scores(pixels):
    logs = (
        scipy_log_densities(SPEC, pixels.reshape(3, -1)).reshape(4, -1)
        + np.log(SPEC.priors)[:, None]
    )
    return logs.reshape(4, *pixels.shape[1:])


def expected(pixels):
    return scores(pixels).argmax(axis=0) + 1


def with_inputs(bands, used=(0, 1, 2), **settings):
    return Model(replace(SPEC, inputs=Inputs(tuple(bands), used, **settings)))


def test_outputs_match_scipy():
    labels = MODEL.predict(PIXELS)
    assert (labels.dtype, len(np.unique(labels))) == (np.uint8, 4)
    assert np.array_equal(labels, expected(PIXELS))
    assert MODEL.posteriors(PIXELS) == pytest.approx(softmax(scores(PIXELS), axis=0), abs=1e-4)
    assert MODEL.discriminants(PIXELS) == pytest.approx(scores(PIXELS) + 1.5 * np.log(2 * np.pi))


@pytest.mark.parametrize(
    "view",
    [
        lambda pixels: pixels[:, ::2, ::-3],
        lambda pixels: np.asfortranarray(pixels),
        lambda pixels: pixels.astype(">f8"),
        lambda pixels: pixels.reshape(3, 2, 3, 10).swapaxes(1, 3),
        lambda pixels: np.broadcast_to(pixels[:, :1], (3, 4, 10)),
        lambda pixels: pixels[:, 0, 0],
        lambda pixels: pixels.tolist(),
        lambda pixels: list(pixels),
    ],
)
def test_any_layout(view):
    pixels = view(PIXELS)
    assert np.array_equal(MODEL.predict(pixels), expected(np.array(pixels)))


def test_no_pixels():
    assert MODEL.predict(PIXELS[:, :0]).shape == (0, 10)
    assert MODEL.posteriors(PIXELS[:, :0]).shape == (4, 0, 10)


def test_a_one_band_model_takes_a_plain_list():
    assert Model(normal_model((0, 1), (1, 1))).predict([0.4, 0.6, 0.1]).tolist() == [1, 2, 1]


def test_nodata_is_per_band_and_only_in_the_bands_used():
    model = with_inputs([Band()] * 4, used=(3, 0, 1))
    pixels = np.stack([PIXELS[1], PIXELS[2], np.full((6, 10), np.nan), PIXELS[0]])
    pixels[3, 0, :2], pixels[0, 0, 2] = (-9, np.inf), -9
    truth = expected(np.nan_to_num(pixels[[3, 0, 1]], posinf=0))
    truth[0, :2] = 0
    assert np.array_equal(model.predict(pixels, nodata=[None, None, None, -9]), truth)
    for output in (model.posteriors, model.discriminants):
        assert np.argwhere(np.isnan(output(pixels, nodata=-9)[0])).tolist() == [
            [0, 0],
            [0, 1],
            [0, 2],
        ]
    assert np.array_equal(model.predict(PIXELS), expected(PIXELS))


@pytest.mark.filterwarnings("error")
def test_a_masked_array_gives_a_masked_array():
    pixels = np.ma.masked_greater(PIXELS, 3)
    hidden = pixels.mask.any(axis=0)
    for given in (pixels, list(pixels), da.from_array(pixels, (1, 4, 4), asarray=False)):
        (labels,) = da.compute(MODEL.predict(given))
        assert np.array_equal(labels.mask, hidden)
        assert np.array_equal(labels.filled(0), np.where(hidden, 0, expected(PIXELS)))
    assert np.array_equal(MODEL.posteriors(pixels).mask[2], hidden)


def test_a_model_of_scaled_data_refuses_bare_integers():
    model = with_inputs([Band(scale=1e-3, offset=-10)] * 3)
    with pytest.raises(InputError, match=r"scale=0\.001, offset=-10"):
        model.predict(STORED)
    truth = expected(STORED * 1e-3 - 10)
    assert np.array_equal(model.predict(STORED, scale=1e-3, offset=np.full(3, -10)), truth)
    assert np.array_equal(model.predict(STORED * 1e-3 - 10), truth)


def test_a_model_in_stored_units_ignores_a_scale():
    model = with_inputs([Band()] * 3, stored_units=True)
    assert np.array_equal(model.predict(PIXELS, scale=5, offset=3), expected(PIXELS))


@pytest.mark.parametrize(
    ("pixels", "settings", "message"),
    [
        (PIXELS.T, {}, "needs 3 bands but was given 10.*first axis"),
        ("scene.tif", {}, "bayesmap.classify"),
        (PIXELS * 1j, {}, "real numbers"),
        ([[1, 2], [3], [4]], {}, "differ in shape"),
        (PIXELS, {"scale": [1, 2]}, r"one per band \(3\)"),
        (PIXELS, {"scale": 0}, "other than 0"),
        (PIXELS, {"nodata": "zero"}, "nodata cannot be 'zero'"),
        (PIXELS, {"device": "gpu"}, "device cannot be"),
    ],
)
def test_bad_input_is_refused(pixels, settings, message):
    with pytest.raises(InputError, match=message):
        MODEL.predict(pixels, **settings)


@pytest.mark.parametrize("chunks", [-1, (3, 4, 3), (1, 4, 3), ((2, 1), (1, 0, 5), (10,))])
def test_dask_is_lazy_for_any_chunking(chunks):
    computed = []

    def load(block):
        computed.append(block.shape)
        return block

    pixels = da.from_array(PIXELS, chunks).map_blocks(load, meta=PIXELS[:0, :0, :0])
    results = [
        output(pixels, nodata=PIXELS[0, 0, 0]) for output in (MODEL.predict, MODEL.posteriors)
    ]
    assert not computed
    assert results[0].chunks == pixels.chunks[1:]
    for lazy, output in zip(results, (MODEL.predict, MODEL.posteriors), strict=True):
        eager = output(PIXELS, nodata=PIXELS[0, 0, 0])
        assert (lazy.shape, lazy.dtype) == (eager.shape, eager.dtype)
        assert np.array_equal(lazy.compute(), eager, equal_nan=True)


def test_dask_never_loads_a_band_that_is_not_used():
    def load(block, block_id):
        assert block_id[0] != 1
        return block

    pixels = da.from_array(PIXELS[[2, 0, 0, 1]], (1, 4, 4)).map_blocks(load, meta=PIXELS[:0])
    labels = with_inputs([Band()] * 4, used=(2, 3, 0)).predict(pixels)
    assert np.array_equal(labels.compute(), expected(PIXELS))


def test_lazy_predictions_of_different_models_or_settings_stay_apart():
    pixels, other = da.from_array(PIXELS), Model(normal_model(*random_classes(1, 4, 3)))
    lazy = [MODEL.predict(pixels), MODEL.predict(pixels, scale=2), other.predict(pixels)]
    eager = [expected(PIXELS), expected(PIXELS * 2), other.predict(PIXELS)]
    assert np.array_equal(da.compute(*pickle.loads(pickle.dumps(lazy))), eager)


@pytest.mark.parametrize("slab_pixels", [4, 25])
def test_separate_bands_are_stacked_piece_by_piece(monkeypatch, slab_pixels):
    monkeypatch.setattr(pixelwise, "_SLAB_BYTES", slab_pixels * 3 * 8)
    assert np.array_equal(MODEL.predict(PIXELS[:, :, 1:]), expected(PIXELS)[:, 1:])
    pixels = da.from_array(PIXELS, (1, -1, -1))
    assert np.array_equal(MODEL.predict(pixels).compute(), expected(PIXELS))
    assert np.array_equal(MODEL.discriminants(pixels).compute(), MODEL.discriminants(PIXELS))


def test_a_cuda_array_reaches_the_device_untouched(monkeypatch):
    class OnDevice:
        shape, dtype, __cuda_array_interface__ = (4, 5), np.dtype("f4"), None

    class Recorder:
        def __init__(self, spec, bands, device):
            self.spec, self.device = spec, device

        def decide(self, pixels, valid, layers, **settings):
            self.labels = (self.device, pixels, valid, settings)
            return self

    monkeypatch.setattr("bayesmap.model.packed.Decider", Recorder)
    pixels = OnDevice()
    seen = with_inputs([Band()] * 4, used=(3, 0, 1)).predict(pixels, nodata=[1, 2, 3, 4])
    assert seen == ("cuda", pixels, None, {"nodata": (4, 1, 2), "rows": (3, 0, 1)})


def test_a_used_model_pickles_with_its_notes():
    model = Model(SPEC, ["A note."])
    model.predict(PIXELS)
    again = pickle.loads(pickle.dumps(model))
    assert (again, again.notes) == (model, ("A note.",))
    assert np.array_equal(again.predict(PIXELS), expected(PIXELS))


def test_a_notebook_shows_names_as_text():
    model = Model(normal_model((0, 1), (1, 1), names=["<script>", "b"]), ["1 < 2."])
    html = model._repr_html_()
    assert "&lt;script&gt;" in html and "1 &lt; 2." in html and "<script>" not in html
    assert "<script>, b" in repr(model)


def test_loading_a_model_imports_nothing_heavy(tmp_path):
    save_model(MODEL, tmp_path / "model.yaml")
    code = "import sys, bayesmap; bayesmap.load_model('model.yaml'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert not {"numba", "scipy", "rasterio", "dask", "PIL"} & set(loaded.split())
