"""Counting, binning and masks, for each type of array."""

import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr

from bayesmap import InputError, threshold
from support.two_modes import disc, plain_iterative, plain_otsu, two_modes

METHODS = ["iterative", "otsu", "bayes"]


def assert_agrees(result, pixels, values):
    """The mask and the counts are those of the reported thresholds. NaN values are nodata."""
    levels = sum((values > cut).astype(int) for cut in result.thresholds)
    expected = np.where(np.isfinite(values), levels, 255)
    np.testing.assert_array_equal(result.mask(pixels), expected)
    assert [each.pixels for each in result.classes] == [
        (expected == each.id).sum() for each in result.classes
    ]


@pytest.mark.parametrize(
    ("dtype", "gain", "shift"),
    [("u1", 1, 0), ("i1", 1, -120), ("u2", 200, 0), ("i2", 200, -25_000), (">i2", 9, -900)],
)
def test_small_integers_are_exact(dtype, gain, shift):
    pixels = (two_modes() * gain + shift).astype(dtype)
    assert threshold(pixels).thresholds == pytest.approx(plain_iterative(pixels), rel=1e-12)
    assert threshold(pixels, method="otsu").thresholds == (plain_otsu(pixels),)
    assert_agrees(threshold(pixels), pixels, pixels)


@pytest.mark.parametrize(
    ("dtype", "gain", "shift"),
    [
        ("f4", 1e-4, 0),
        ("f4", 0.01, 290),
        ("f4", 1e30, -1e32),
        ("f8", 1e-60, 0),
        ("f8", 1e-3, 1e9),
        ("i4", 1e6, -1e8),
        ("i8", 1, 2**40),
    ],
)
def test_binned_thresholds_are_within_a_thousandth_of_the_distance(dtype, gain, shift):
    pixels = (two_modes(dark=(60, 15)) * gain + shift).astype(dtype)
    for method, plain in (("iterative", plain_iterative(pixels)[0]), ("otsu", plain_otsu(pixels))):
        result = threshold(pixels, method=method)
        assert abs(result.thresholds[0] - plain) < 90 * gain / 1000
        assert_agrees(result, pixels, pixels)
        assert_agrees(result, pixels, pixels.astype(np.float64))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dtype", "strays"),
    [("u2", [65535] * 5), ("f4", [1e30]), ("f4", [-3.4e38, 3.4e38]), ("f8", [-1.7e308, 1e300])],
)
def test_strays_change_nothing_but_are_in_the_mask(dtype, strays, method):
    clean = two_modes().astype(dtype)
    pixels = clean.copy()
    pixels[0, : len(strays)] = strays
    result = threshold(pixels, method=method)
    assert result.thresholds == pytest.approx(threshold(clean, method=method).thresholds, abs=0.09)
    assert f"{len(strays)} stray" in " ".join(result.notes)
    assert_agrees(result, pixels, pixels)


def test_a_mode_that_the_sample_misses_is_binned_again():
    pixels = np.random.default_rng(0).normal(size=(512, 512)).astype(np.float32)
    pixels[1:9] += 1e5
    result = threshold(pixels)
    assert result.thresholds == pytest.approx(plain_iterative(pixels), abs=100)
    assert result.classes[1].pixels == 8 * 512


@pytest.mark.parametrize("method", METHODS)
def test_gaps_are_left_out(method):
    pixels = two_modes().astype(np.float32)
    pixels[:100] = np.resize([np.nan, np.inf, -np.inf, -9999], (100, 400))
    expected = threshold(pixels[100:], method=method).thresholds
    masked = np.ma.masked_equal(pixels, -9999)
    for array, options in ((pixels, {"nodata": -9999}), (masked, {})):
        result = threshold(array, method=method, **options)
        assert result.thresholds == pytest.approx(expected, abs=0.09)
        assert_agrees(result, array, masked.filled(np.nan))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize("scale", [2.75e-5, -0.5])
def test_thresholds_are_in_physical_units(scale, dtype, method):
    pixels = (two_modes(dark=(60, 15)) * 50).clip(0).astype(dtype)
    values = pixels.astype(np.float64) * scale - 0.2
    result = threshold(pixels, method=method, scale=scale, offset=-0.2)
    expected = threshold(values, method=method).thresholds
    assert result.thresholds == pytest.approx(expected, abs=4.5 * abs(scale))
    assert_agrees(result, pixels, values)


@pytest.mark.parametrize("method", METHODS)
def test_an_index_comes_after_scale_and_offset(method):
    pixels = (1000 + 9 * np.stack([two_modes(seed=1)[:, ::-1], two_modes(), two_modes()])).astype(
        "u2"
    )
    pixels[:, 0, 0] = 1000
    first, _, second = pixels * 0.5 - 500
    with np.errstate(invalid="ignore"):
        values = (second - first) / (second + first)
    result = threshold(pixels, method=method, index="nd:3,1", scale=0.5, offset=-500)
    assert result.thresholds == pytest.approx(threshold(values, method=method).thresholds, abs=5e-4)
    assert_agrees(result, pixels, values)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("dtype", "gain"), [("f4", 1), ("u2", 1e5)])
def test_decibels(dtype, gain, method):
    power = (gain * 10 ** (two_modes(dark=(-22, 2.5), bright=(-12, 2)) / 10)).astype(dtype)
    power[0] = 0
    values = 10 * np.log10(np.where(power > 0, power.astype(np.float64), np.nan))
    result = threshold(power, method=method, db=True)
    assert result.thresholds == pytest.approx(threshold(values, method=method).thresholds, abs=0.01)
    assert "no decibels" in result.notes[0]
    assert_agrees(result, power, values)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("means", [(-22, -10), (-6, 9), (30, 42)])
def test_decibels_of_decibels_are_refused(means, dtype):
    with pytest.raises(InputError, match="in decibels already"):
        threshold(two_modes(dark=(means[0], 2), bright=(means[1], 2)).astype(dtype), db=True)


def test_power_a_little_below_zero_is_not_taken_for_decibels():
    power = two_modes(dark=(0.002, 0.002), bright=(0.1, 0.02))
    assert -26 < threshold(power, db=True).thresholds[0] < -11


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_levels(dtype, method):
    means = np.repeat([30, 90, 150, 210], 5000)
    pixels = np.random.default_rng(0).normal(means, 9).clip(0, 255).astype(dtype)
    result = threshold(pixels, method=method, levels=4)
    assert result.thresholds == pytest.approx([60, 120, 180], abs=3)
    assert [mode.mean for mode in result.modes] == pytest.approx([30, 90, 150, 210], abs=1)
    assert_agrees(result, pixels, pixels)


def test_target_below_makes_the_dark_side_one():
    pixels = two_modes()
    result = threshold(pixels, target="below")
    np.testing.assert_array_equal(result.mask(pixels), pixels <= result.thresholds[0])
    assert (result.classes[1].name, result.classes[1].pixels) == (
        "target",
        result.mask(pixels).sum(),
    )


def small_target():
    return np.random.default_rng(0).normal(size=(400, 400)) + 9 * disc(400, 0.002)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("make", [lambda: two_modes().astype("u2"), two_modes, small_target])
def test_dask_equals_numpy(make, method):
    pixels = np.ma.masked_less(make(), -3)
    lazy = da.from_array(pixels, (171, 150), asarray=False)
    result = threshold(lazy, method=method)
    assert result == threshold(pixels, method=method)
    assert isinstance(result.mask(lazy), da.Array)
    np.testing.assert_array_equal(result.mask(lazy), result.mask(pixels))


def test_threads_and_strides_change_nothing():
    pixels = np.tile(two_modes().astype(np.uint8), (7, 6))
    assert threshold(pixels, threads=1) == threshold(pixels.T, threads=3)


def test_xarray_supplies_names_nodata_and_scale():
    pixels = np.stack([two_modes(), two_modes(seed=1)[:, ::-1]]).astype(np.uint16)
    pixels[:, :9] = 0
    attributes = {"_FillValue": 0, "scale_factor": 0.5, "add_offset": 7.0}
    array = xr.DataArray(pixels, {"band": ["nir", "green"]}, ("band", "y", "x"), attrs=attributes)
    expected = threshold(pixels, index="nd:2,1", nodata=0, scale=0.5, offset=7)
    result = threshold(array.transpose("y", "x", "band"), index="ndwi")
    assert (result.thresholds, result.classes) == (expected.thresholds, expected.classes)


@pytest.mark.parametrize("pixels", [[0.0, 1.0] * 50, [False, True] * 50, [0, 0, 1, 1]])
def test_two_values(pixels):
    assert threshold(pixels).thresholds == (0.5,)
    for method in METHODS:
        assert threshold(pixels, method=method).mask(pixels).ravel().tolist() == pixels


def test_a_summary_pickles():
    result = threshold(two_modes())
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (np.zeros((3, 9, 9)), {}, "3 bands.*--bands.*--index"),
        (np.zeros((3, 9, 9)), {"bands": "1,2"}, "2 bands chosen"),
        (np.zeros((3, 9, 9)), {"index": "ndwi"}, "no band called 'green'"),
        (np.zeros((3, 9, 9)), {"index": "ndiw"}, "Did you mean"),
        (np.zeros((3, 9, 9)), {"index": "nd:1"}, "needs two bands"),
        (np.zeros((3, 9, 9)), {"index": "nd:1,2", "db": True}, "not both"),
        (np.zeros((3, 9, 9)), {"index": "nd:1,2", "bands": 1}, "its own bands"),
        (np.zeros((2, 2, 9, 9)), {"bands": 1, "output": "mask.tif"}, "Select one date"),
        (np.zeros(9, complex), {}, "real numbers"),
        ([[1, 2], [3]], {}, "differ in shape"),
        (None, {}, "real numbers"),
        (np.zeros(9), {"levels": 3, "target": "below"}, "Leave out --target"),
        (np.zeros(9), {"resolution": 2}, "needs a scene on a map grid"),
        (np.zeros(9), {"metod": "otsu"}, "Did you mean 'method'"),
    ],
)
def test_refusals(pixels, options, message):
    with pytest.raises(InputError, match=message):
        threshold(pixels, **options)
