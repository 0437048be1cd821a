"""Undeclared fill is found, and real values that look like it are kept."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import bayesmap
from bayesmap.scenes import fill
from bayesmap.scenes.open import open_scene
from support.rasters import read_raster, write_raster
from support.scenes import noise, read_all

pytestmark = pytest.mark.filterwarnings("error")
EXAMPLE = Path(__file__).parents[2] / "configs/example/scene.tif"
SHAPE = (200, 200)
CORNER = np.add(*np.indices(SHAPE)) < 70


@pytest.fixture
def write(tmp_path):
    return lambda pixels, name="a.tif", **profile: write_raster(tmp_path / name, pixels, **profile)


def terrain(seed=0):
    """Smooth, with a mean of 0 and a deviation of 1."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 6)
    return (field - field.mean()) / field.std()


def filled(bands=3, value=0, **keywords):
    pixels = noise((bands, 40, 40), **keywords)
    outside = np.add(*np.indices((40, 40))) < 12
    pixels[:, outside] = value
    return pixels, outside


@pytest.mark.parametrize(("bands", "value"), [(3, 0), (3, 65535), (1, 0), (2, 65535), (4, 9999)])
def test_undeclared_fill(write, bands, value):
    pixels, outside = filled(bands, value)
    scene = read_all(write(pixels))
    assert (scene.valid == ~outside).all()
    assert "fill" in scene.notes
    assert read_all(write(pixels), nodata="none").valid.all()


@pytest.mark.parametrize("turns", range(4))
def test_a_patch_of_fill_far_from_the_corners_of_a_large_scene(write, tmp_path, monkeypatch, turns):
    monkeypatch.setattr(fill, "_WHOLE_BELOW_PIXELS", 0)
    labels = np.repeat(np.uint8([1, 2]), 160)[:, None].repeat(320, 1)
    pixels = noise((3, 320, 320)) + labels * np.uint16(500)
    np.rot90(pixels, turns, (1, 2))[:, :3, 150:160] = 0
    path = write(pixels, block=64)
    assert (~read_all(path).valid).sum() == 30
    model = bayesmap.train(path, training=write(labels, "labels.tif"))
    assert sum(each.samples for each in model.classes) == labels.size - 30
    assert bayesmap.classify(path, model, tmp_path / "map.tif").nodata == 30
    split = bayesmap.threshold(path, bands="1")
    assert sum(each.pixels for each in split.classes) == labels.size - 30


def test_training_areas_over_fill_that_are_far_from_the_edge(write, monkeypatch):
    monkeypatch.setattr(fill, "_WHOLE_BELOW_PIXELS", 0)
    monkeypatch.setattr("bayesmap.training.run.sample_pixels", lambda scene, *_: noise((3, 50)))
    pixels, labels = noise((3, 320, 320)), np.zeros((320, 320), "uint8")
    pixels[:, :150, 150:160] = 0
    labels[140:150, 140:160], labels[150:160, 140:160] = 1, 2
    model = bayesmap.train(write(pixels, block=64), training=write(labels, "labels.tif"))
    assert [each.samples for each in model.classes] == [100, 200]


def test_fill_is_told_by_the_bands_that_are_not_used_too(write):
    pixels, outside = filled(low=0, high=30)
    pixels[1:, ~outside] += 1
    assert (read_all(write(pixels), bands="1").valid == ~outside).all()
    with open_scene(write(pixels)) as scene:
        assert (scene.select([0]).read(scene.grid.window).valid == ~outside).all()


@pytest.mark.parametrize("tag", [None, 7])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("int16", value) for value in (-9999, -32768, -32767)),
        *(("float32", value) for value in (-999, -32768, 65535, -3.4e38, 9.96921e36)),
        *((dtype, np.finfo("f4").min) for dtype in ("float32", "float64")),
    ],
)
@pytest.mark.parametrize("bands", [1, 4])
def test_sentinels_with_or_without_a_tag(write, bands, dtype, value, tag):
    pixels = np.where(CORNER, value, noise((bands, *SHAPE), dtype)).astype(dtype)
    assert (read_all(write(pixels, nodata=tag)).valid == ~CORNER).all()


def test_zero_among_decibels(write):
    decibels = np.random.default_rng(0).normal(-9, 6, (2, *SHAPE)).astype("float32")
    assert (read_all(write(np.where(CORNER, 0, decibels))).valid == ~CORNER).all()


def test_a_border_blurred_by_lossy_compression(write):
    pixels = np.stack([120 + 30 * terrain(seed) for seed in range(3)]).astype("uint8")
    scene = read_all(write(pixels * ~CORNER, compress="jpeg", block=64))
    assert scene.valid[~CORNER].all() and scene.valid[CORNER].mean() < 0.3


def test_each_file_has_its_own_fill_and_an_added_layer_keeps_its_zeros(write):
    pixels, heights = noise((4, *SHAPE)) * ~CORNER, noise(SHAPE) * ~CORNER[::-1]
    assert (read_all([write(pixels), write(heights, "dem.tif")]).valid == ~CORNER).all()


@pytest.mark.parametrize("value", [0, -9999])
def test_a_layer_stacked_with_the_imagery_hides_no_fill(write, value):
    heights = noise((1, *SHAPE), "int16") * ~CORNER[::-1]
    stack = np.concatenate([np.where(CORNER, value, noise((4, *SHAPE), "int16")), heights])
    assert (read_all(write(stack.astype("int16"))).valid == ~CORNER).all()


def test_a_sentinel_in_one_band_is_missing(write):
    pixels = noise((4, *SHAPE), "int16")
    pixels[2, CORNER] = -32768
    assert (read_all(write(pixels)).valid == ~CORNER).all()


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_hole_in_one_band_that_the_sample_misses(write, monkeypatch, dtype):
    monkeypatch.setattr(fill, "_WHOLE_BELOW_PIXELS", 0)
    pixels = noise((640, 640), dtype)
    pixels[290:310, 290:310] = 0
    assert (~read_all(write(pixels)).valid).sum() == 400


def test_saturated_ground_in_a_stretched_scene_is_data(write):
    stretched = np.clip(read_raster(EXAMPLE)[:3] / 2000 * 255, 0, 255).astype("uint8")
    assert (stretched == 255).all(axis=0).sum() > 1000
    assert read_all(write(stretched)).valid.all()


def test_a_clip_inside_the_fill_or_beside_it_changes_nothing(write):
    path = write(noise((1, *SHAPE)) * ~CORNER)
    for side in (20, 37, 100):
        clip = (500_000, 4_000_000 - 10 * side, 500_000 + 10 * side, 4_000_000)
        assert (read_all(path, clip=clip).valid == ~CORNER[:side, :side]).all()


def clipped(bands, mean):
    grain = np.random.default_rng(1).normal(0, 2, (bands, *SHAPE))
    return np.clip(mean + 60 * terrain() + grain, 0, 255).astype("uint8")


@pytest.mark.parametrize(
    "pixels",
    [
        *(clipped(bands, mean) for bands in (1, 3) for mean in (50, 200)),
        np.random.default_rng(0).exponential(np.where(CORNER, 1, 40)).astype("uint8"),
        (~CORNER).astype("uint8"),
        (~CORNER).astype("uint8") * 255,
        np.digitize(terrain(), [-1, 0, 1]).astype("uint8"),
    ],
    ids=["shadow", "snow", "shadow-3", "snow-3", "radar", "mask", "mask-255", "classes"],
)
def test_what_is_not_fill(write, pixels):
    assert np.isin(pixels, (0, 255)).mean() > 0.02
    assert read_all(write(pixels)).valid.all()


def test_a_picture_has_no_fill(write):
    assert read_all(write(filled()[0], crs=None, transform=None)).valid.all()
