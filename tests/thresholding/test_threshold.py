import json
import math
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from PIL import Image
from scipy import stats
from skimage import filters

from bayesmap import EmptyError, InputError, threshold
from bayesmap.cli.main import cli
from bayesmap.scenes import memory
from support.rasters import read_raster, write_raster
from support.two_modes import disc, overlap, plain_iterative, two_modes

WATER_AND_LAND = "classes: [{name: water}, {name: land}]\n"


@pytest.fixture
def band():
    pixels = two_modes(dark=(600, 100), bright=(1500, 200)).astype(np.uint16)
    pixels[:20] = 0
    return pixels


@pytest.fixture
def scene(tmp_path, band):
    return write_raster(tmp_path / "scene.tif", band, nodata=0, block=64)


@pytest.fixture
def configured(tmp_path, scene):
    def run(text, **options):
        (tmp_path / "config.yaml").write_text(text)
        return threshold(scene, config=tmp_path / "config.yaml", **options)

    return run


def test_the_theory_on_sentinel_2(data):
    path = data / "sentinel2_bands" / "s2_B08.jp2"
    pixels = read_raster(path)[0]
    assert threshold(path).thresholds == pytest.approx([1312.44], abs=0.005)
    assert int(threshold(pixels).thresholds[0]) == filters.threshold_isodata(pixels)
    assert threshold(pixels, method="otsu").thresholds == (1312,)
    bayes = threshold(pixels, method="bayes")
    assert bayes.thresholds == pytest.approx([517], abs=1)
    assert [mode.mean for mode in bayes.modes] == pytest.approx([333, 1866], abs=2)


def test_ndwi_of_band_files(data):
    paths = [data / "sentinel2_bands" / f"s2_B0{number}.jp2" for number in (8, 4, 3)]
    nir, _, green = (read_raster(path)[0].astype(float) for path in paths)
    values = (green - nir) / (green + nir)
    result = threshold(paths, index="ndwi")
    distance = result.modes[1].mean - result.modes[0].mean
    assert result.thresholds == pytest.approx(plain_iterative(values), abs=distance / 1000)
    assert result.classes[1].pixels == (values > result.thresholds[0]).sum()


def test_a_small_lake_in_real_land_is_found_and_open_sea_is_refused(data):
    pixels = read_raster(data / "sentinel2_bands" / "s2_B08.jp2")[0]
    with pytest.raises(EmptyError, match="one mode"):
        threshold(pixels[100:700, 1650:1930])
    lake = disc(300, 0.01)
    land = np.where(lake, pixels[1600:1900, 1600:1900], pixels[700:1000, 100:400])
    assert overlap(threshold(land, target="below").mask(land) == 1, lake) > 0.8


def test_three_levels_agree_with_scikit_image(data):
    pixels = (
        (read_raster(data / "sentinel2_bands" / "s2_B11.jp2")[0] >> 5).clip(0, 255).astype("u1")
    )
    expected = filters.threshold_multiotsu(pixels, 3)
    assert threshold(pixels, method="otsu", levels=3).thresholds == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("target", ["above", "below"])
def test_the_mask_file(tmp_path, scene, band, target):
    result = threshold(scene, tmp_path / "mask.tif", target=target, scale=1e-4)
    above = band * 1e-4 > result.thresholds[0]
    expected = np.where(band == 0, 255, above if target == "above" else ~above)
    with rasterio.open(tmp_path / "mask.tif") as mask, rasterio.open(scene) as source:
        np.testing.assert_array_equal(mask.read(1), expected)
        assert (mask.dtypes, mask.nodata, mask.transform) == (("uint8",), 255, source.transform)
        assert float(mask.tags()["BAYESMAP_THRESHOLDS"]) == result.thresholds[0]
    assert result.classes[1].pixels == (expected == 1).sum()
    assert result.classes[1].hectares == pytest.approx((expected == 1).sum() / 100, rel=2e-3)
    np.testing.assert_array_equal(result.mask(band), expected)


@pytest.mark.parametrize("blocks", [{"block": 48}, {"blockysize": 1}])
@pytest.mark.parametrize("share", [0.3, 0.002])
def test_a_streamed_file_equals_a_held_one_and_its_array(tmp_path, monkeypatch, blocks, share):
    pixels = np.random.default_rng(0).normal(900 + 500 * disc(700, share), 50).astype(np.uint16)
    path = write_raster(tmp_path / "scene.tif", pixels, **blocks)
    held = threshold(path)
    monkeypatch.setattr(memory, "MAX_BYTES", 0)
    assert threshold(path, threads=3) == held
    assert held.thresholds == threshold(pixels).thresholds


def test_streamed_floats(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MAX_BYTES", 0)
    pixels = two_modes((700, 700)).astype(np.float32)
    pixels[:300] = np.nan
    result = threshold(write_raster(tmp_path / "scene.tif", pixels), tmp_path / "mask.tif")
    assert result.thresholds == pytest.approx(plain_iterative(pixels[300:]), abs=0.09)
    expected = np.where(np.isnan(pixels), 255, pixels > result.thresholds[0])
    np.testing.assert_array_equal(read_raster(tmp_path / "mask.tif")[0], expected)


def test_undeclared_fill_is_not_a_mode(tmp_path, scene, band):
    result = threshold(write_raster(tmp_path / "bare.tif", band))
    assert result.thresholds == threshold(scene).thresholds
    assert "fill" in result.notes[0]


def test_a_refusal_writes_nothing(tmp_path):
    noise = write_raster(tmp_path / "noise.tif", two_modes(share=0).astype(np.uint8))
    with pytest.raises(EmptyError, match="noise has one mode"):
        threshold(noise, tmp_path / "mask.tif", preview=tmp_path / "mask.png")
    assert list(tmp_path.iterdir()) == [noise]


def weighted_densities(result, priors):
    at = result.thresholds[0]
    return [
        p * stats.norm.pdf(at, m.mean, m.std) for p, m in zip(priors, result.modes, strict=True)
    ]


def test_the_fitted_weights_are_the_default_priors(configured):
    result = configured(WATER_AND_LAND)
    assert math.isclose(*weighted_densities(result, [mode.weight for mode in result.modes]))
    assert (result.method, [each.name for each in result.classes]) == ("bayes", ["water", "land"])


def test_priors_and_losses(configured):
    result = configured(
        "classes: [{name: water, prior: 0.1}, {name: land, prior: 0.9}]\n"
        "decision: {losses: [{decide: land, truth: water, cost: 6}]}",
        target="below",
    )
    assert math.isclose(*weighted_densities(result, [6 * 0.1, 0.9]))
    assert [each.name for each in result.classes] == ["land", "water"]


def test_false_alarm_rate(configured, band):
    rule = "decision: {rule: neyman-pearson, target: water, false_alarm: 0.02}"
    result = configured(WATER_AND_LAND + rule)
    assert (band[20:, 160:] <= result.thresholds[0]).mean() == pytest.approx(0.02, abs=0.002)


@pytest.mark.parametrize(("priors", "empty"), [((1e-30, 1), 0), ((1, 0), 1)])
def test_no_crossing_gives_one_class_and_says_so(configured, priors, empty):
    result = configured("classes: [{{name: a, prior: {}}}, {{name: b, prior: {}}}]".format(*priors))
    assert result.classes[empty].pixels == 0
    assert "never cross" in result.notes[0]
    assert math.isfinite(result.thresholds[0])


def test_a_config_of_names_goes_with_any_method(configured):
    result = configured("classes: [{id: 7, name: water}, {id: 3, name: land}]", method="otsu")
    assert [(each.id, each.name) for each in result.classes] == [(0, "water"), (1, "land")]
    assert "ids are not used" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            WATER_AND_LAND + "decision: {rule: minimax}",
            {"method": "otsu"},
            "only to --method bayes",
        ),
        (WATER_AND_LAND, {"levels": 3}, "lists 2 classes"),
        ("classes: [{name: water}]", {}, "lists 1 class"),
        (WATER_AND_LAND + "decision: {reject: {outlier: 0.01}}", {}, "Remove 'reject'"),
        (WATER_AND_LAND + "decision: {losses: [{decide: lnd, cost: 2}]}", {}, "mean 'land'"),
        (
            "classes: [{name: a}, {name: b}, {name: c}]\n"
            "decision: {rule: neyman-pearson, target: b, false_alarm: 0.1}",
            {},
            "first or last",
        ),
    ],
)
def test_refused_configs(configured, text, options, message):
    with pytest.raises(InputError, match=rf"config\.yaml.*{message}"):
        configured(text, **options)


def test_previews_show_names_as_text(tmp_path, configured):
    names = r"classes: [{name: '$\bad{$', color: '#102030'}, {name: _陸}]"
    configured(names, preview=tmp_path / "scene.png")
    with Image.open(tmp_path / "scene.png") as picture:
        assert (np.asarray(picture)[..., :3] == (16, 32, 48)).all(axis=2).mean() > 0.05
    threshold(disc(40, 0.3), preview=tmp_path / "array.png")
    with Image.open(tmp_path / "array.png") as picture:
        assert picture.info["Software"].startswith("bayesmap")


def test_command(tmp_path, scene):
    arguments = ["threshold", str(scene), "-o", str(tmp_path / "mask.tif"), "--method", "bayes"]
    found = json.loads(CliRunner().invoke(cli, [*arguments, "--json"]).stdout)
    assert found["thresholds"] == list(threshold(scene, method="bayes").thresholds)
    assert {"method", "iterations", "expected_error", "notes"} <= set(found)
    assert set(found["modes"][0]) == {"weight", "mean", "std"}
    assert set(found["classes"][0]) == {"id", "name", "pixels", "hectares"}
    assert CliRunner().invoke(cli, arguments).exit_code == 2
    shown = CliRunner().invoke(cli, [*arguments, "--overwrite"]).stdout
    assert f"{found['thresholds'][0]:.6g}" in shown


def test_a_run_imports_nothing_heavy(tmp_path, scene):
    threshold(scene, method="bayes")  # compiling would import scipy
    code = (
        "import bayesmap as b, sys; b.threshold(*sys.argv[1:], method='bayes'); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, scene, tmp_path / "mask.tif"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy.linalg", "scipy.stats", "matplotlib", "dask.array", "pyogrio"} & set(loaded)


def test_values_too_large_to_bin_are_refused():
    values = np.random.default_rng(0).normal([[10], [20]], 1, (2, 500)) * 1e150
    with pytest.raises(InputError, match="too large to be binned"):
        threshold(values)
    assert threshold(values, scale=1e-150).thresholds[0] == pytest.approx(15, abs=0.2)
