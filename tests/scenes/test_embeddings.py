"""AlphaEarth's int8 files, against the published formula."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from rasterio.transform import Affine

from bayesmap import InputError, assess, classify, load_model, save_model, train
from bayesmap.scenes.open import open_scene
from support.labels import NAMES, TRUTH, assert_statistics, stripes, write_boxes
from support.rasters import read_raster, write_raster

BANDS = ["A00", "A07", "A31", "A63"]
CODES = ((stripes() - 650) / 3).round().clip(-127, 127).astype("int8")
FLOATS = np.sign(CODES) * (CODES / 127.5) ** 2


def table(pixels):
    columns = dict(zip(BANDS, pixels.reshape(4, -1), strict=True))
    return pd.DataFrame(columns | {"class": np.take(NAMES, TRUTH.ravel())})


def labelled(pixels):
    return xr.DataArray(pixels, {"band": BANDS}, ("band", "y", "x"))


def mapped(scene, model, folder):
    classify(scene, model, folder / "map.tif", overwrite=True)
    return read_raster(folder / "map.tif")[0]


@pytest.fixture(scope="module")
def model():
    return train(training=table(FLOATS), covariance="full")


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", CODES, names=BANDS, nodata=-128)


@pytest.mark.parametrize("nodata", [-128, None])
def test_every_code_is_decoded(tmp_path, nodata):
    codes = np.arange(-128, 128).astype("int8").reshape(16, 16)
    heights = write_raster(tmp_path / "dem.tif", np.full((16, 16), 900, "int16"))
    path = write_raster(tmp_path / "a.tif", [codes, codes], names=["A05", "slope"], nodata=nodata)
    with open_scene([path, heights]) as opened:
        pixels, valid = opened.read(opened.grid.window)
    np.testing.assert_array_equal(valid, codes != -128)
    expected = np.sign(codes) * (codes / 127.5) ** 2
    np.testing.assert_allclose(pixels[0][valid], expected[valid], rtol=1e-7)
    assert (pixels[1] == codes).all()
    assert (pixels[2] == 900).all()


def test_a_model_of_floats_fits_every_form_of_the_integers(model, scene, tmp_path):
    unnamed = write_raster(tmp_path / "unnamed.tif", CODES)
    array = labelled(CODES.copy())
    with rasterio.open(scene) as dataset:
        for source in (scene, unnamed, dataset, array, array.chunk(20), array.to_dataset("band")):
            np.testing.assert_array_equal(mapped(source, model, tmp_path), TRUTH + 1)
    np.testing.assert_array_equal(array, CODES)


def test_predict_decodes(model):
    codes, expected = CODES.copy(), model.discriminants(FLOATS)
    codes[1, 0, 0], expected[:, 0, 0] = -128, np.nan
    array = labelled(codes)
    for pixels in (codes, array, array[::-1].chunk(2), array.to_dataset("band")):
        np.testing.assert_allclose(model.discriminants(pixels), expected, rtol=1e-4, atol=1e-3)
    assert model.predict(codes[:, 5, 30]) == 2
    assert not model.predict(codes, nodata=codes[0, 3, 3])[3, 3]


def test_integers_that_xarray_masked_are_decoded(model, tmp_path):
    stored = labelled(CODES.copy()).assign_attrs(_FillValue=-128)
    stored[2, 0, 0] = -128
    masked, expected = xr.decode_cf(stored.to_dataset(name="v")).v, TRUTH + 1
    assert masked.dtype.kind == "f"
    expected[0, 0] = 0
    np.testing.assert_array_equal(mapped(masked, model, tmp_path), expected)
    np.testing.assert_array_equal(model.predict(masked), expected)


@pytest.mark.parametrize("is_bottom_up", [False, True])
def test_a_model_of_the_file_is_one_of_the_floats(scene, tmp_path, is_bottom_up):
    if is_bottom_up:
        upwards = Affine(10, 0, 500_000, 0, 10, 4_000_000 - 480)
        write_raster(scene, CODES[:, ::-1], names=BANDS, nodata=-128, transform=upwards)
    model = train(scene, write_boxes(tmp_path / "a.gpkg"), covariance="full")
    assert_statistics(model, FLOATS.astype("float32"))
    assert assess(model=model, reference=table(FLOATS)).overall_accuracy == 1


def test_a_table_of_the_integers_is_decoded(model):
    decoded = train(training=table(CODES), covariance="full")
    for ours, theirs in zip(decoded.spec.gaussians, model.spec.gaussians, strict=True):
        np.testing.assert_allclose(ours.mean, theirs.mean, rtol=1e-6)
    assert assess(model=model, reference=table(CODES)).overall_accuracy == 1


@pytest.mark.parametrize("features", [None, "pca:3"])
@pytest.mark.parametrize("names", [None, BANDS])
def test_a_model_of_the_integers_is_given_them(scene, tmp_path, names, features):
    config = {"bands": names} if names else None
    raw = train(CODES.astype(float), TRUTH + 1, config=config, covariance="full", features=features)
    save_model(raw, tmp_path / "raw.yaml")
    raw = load_model(tmp_path / "raw.yaml")
    np.testing.assert_array_equal(mapped(scene, raw, tmp_path), TRUTH + 1)
    np.testing.assert_array_equal(raw.predict(labelled(CODES)), TRUTH + 1)
    with pytest.raises(InputError):
        classify(write_raster(tmp_path / "floats.tif", FLOATS, names=BANDS), raw)


def test_a_scale_takes_the_place_of_decoding(tmp_path):
    path = write_raster(tmp_path / "a.tif", CODES, names=BANDS, scales=[0.5] * 4)
    assert_statistics(train(path, write_boxes(tmp_path / "a.gpkg"), covariance="full"), CODES / 2)
