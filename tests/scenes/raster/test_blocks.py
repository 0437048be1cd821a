"""Each block is decoded once in a pass, and few are for a sample or a search for fill."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rasterio.transform import Affine

import bayesmap
from bayesmap.options import SceneOptions
from bayesmap.scenes import fill, sampling
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.raster import blocks
from bayesmap.scenes.raster import file as raster
from bayesmap.scenes.sampling import sample_pixels
from bayesmap.tiling import windows
from bayesmap.tiling.windows import plan_windows
from support.rasters import read_raster, write_raster
from support.scenes import noise


@pytest.fixture
def decoded(monkeypatch):
    """How often each block is decoded, with every scene treated as a large one."""
    counts, decode = [], raster.FileRaster._decode

    def counting(self, indexes, window, out):
        under = windows.blocks_under(window, self.block_shape, self.grid.shape)
        counts.extend([(self.name, block.row_off, block.col_off) for block, _ in under])
        decode(self, indexes, window, out)

    monkeypatch.setattr(raster.FileRaster, "_decode", counting)
    monkeypatch.setattr(raster, "_SMALL_BLOCK_BYTES", 0)
    monkeypatch.setattr(fill, "_WHOLE_BELOW_PIXELS", 0)
    monkeypatch.setattr(sampling, "WHOLE_BELOW_VALUES", 0)
    return counts


def one_pass(scene, bytes_per_pixel=400):
    pixels = np.empty((len(scene.bands), *scene.grid.shape), scene.dtype)

    def read(window):
        pixels[..., *window.toslices()] = scene.read(window).pixels

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(read, plan_windows(scene.grid.shape, scene.block_shape, bytes_per_pixel)))
    return pixels


def test_band_files_whose_blocks_do_not_line_up(tmp_path, decoded):
    fine, coarse = noise((1400, 1400)), noise((700, 700), seed=1)
    twenty = Affine(20, 0, 500_000, 0, -20, 4_000_000)
    paths = [
        write_raster(tmp_path / "B04.tif", fine, block=256, nodata=0),
        write_raster(tmp_path / "B05.tif", coarse, block=160, nodata=0, transform=twenty),
    ]
    with open_scene(paths) as scene:
        assert scene.block_shape == (256, 256)
        assert (one_pass(scene) == [fine, np.kron(coarse, np.ones((2, 2)))]).all()
        assert not blocks.shared_blocks._entries
    assert set(Counter(decoded).values()) == {1}


def test_a_single_strip_is_decoded_once_for_the_sample_and_the_pass(tmp_path, decoded):
    pixels = noise((2100, 700), "uint8")
    path = write_raster(tmp_path / "a.tif", pixels, blockysize=2100, compress="lzw", nodata=0)
    with open_scene(path) as scene:
        sample_pixels(scene, 1000)
        assert (one_pass(scene) == pixels).all()
    assert len(decoded) == 1


def test_jpeg_2000_blocks_of_the_sample_serve_the_pass(tmp_path, decoded):
    pixels = (np.add(*np.indices((1100, 1100))) // 9 + 1).astype("uint8")
    jpeg = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100, "nodata": 0}
    path = write_raster(tmp_path / "a.jp2", pixels, blockxsize=256, blockysize=256, **jpeg)
    with open_scene(path) as scene:
        sample_pixels(scene, 1000, threads=2)
        assert (one_pass(scene) == pixels).all()
    assert set(Counter(decoded).values()) == {1}


def test_a_clip_decodes_only_its_blocks(tmp_path, decoded):
    pixels = noise((640, 640))
    path = write_raster(tmp_path / "a.tif", pixels, block=64, nodata=0)
    with open_scene(
        path, SceneOptions(clip=(501_000, 3_997_000, 503_000, 3_999_300), nodata=0)
    ) as scene:
        assert scene.block_origin == (6, 36)
        assert (one_pass(scene, 4000) == pixels[70:300, 100:300]).all()
    expected = [(row, col) for row in range(64, 300, 64) for col in range(64, 300, 64)]
    assert sorted(block[1:] for block in decoded) == expected


@pytest.mark.parametrize("smooth", [None, 1.5])
def test_a_clipped_map_needs_no_row_of_blocks_in_the_cache(tmp_path, decoded, monkeypatch, smooth):
    pixels = noise((3, 384, 1280))
    model = bayesmap.train(pixels, training=(pixels[0] > 120) + 1)
    path = write_raster(tmp_path / "a.tif", pixels, block=128, nodata=0)
    options = {
        "clip": (501_250, 3_996_000, 513_000, 3_998_750),
        "smooth": smooth,
        "threads": 1,
        "nodata": 0,
    }
    bayesmap.classify(path, model, tmp_path / "plain.tif", **options)
    decoded.clear()
    monkeypatch.setattr("bayesmap.model.fit_check.sample_pixels", lambda *_: pixels[:, 0])
    monkeypatch.setattr(blocks, "CACHE_BYTES", 3 * pixels[:, :128, :128].nbytes)
    monkeypatch.setattr(windows, "_GROUP_BYTES", 1 << 17)
    monkeypatch.setattr(windows, "_BLOCK_BYTES", 1 << 17)  # as if a block had to be cut
    bayesmap.classify(path, model, tmp_path / "cut.tif", preview=tmp_path / "a.png", **options)
    assert set(Counter(decoded).values()) == {1}
    assert (read_raster(tmp_path / "cut.tif") == read_raster(tmp_path / "plain.tif")).all()


def test_the_cache_is_bounded_and_emptied_on_closing(tmp_path, decoded, monkeypatch):
    monkeypatch.setattr(blocks, "CACHE_BYTES", 20 * 64 * 64 * 2)
    pixels = noise((640, 640))
    path = write_raster(tmp_path / "a.tif", pixels, block=64, nodata=0)
    with open_scene(path, SceneOptions(resolution=40)) as scene:
        assert (one_pass(scene) == pixels[2::4, 2::4]).all()
        assert blocks.shared_blocks._size <= blocks.CACHE_BYTES
    assert blocks.shared_blocks._size == 0


@pytest.mark.parametrize("side", [2560, 5120])
def test_looking_for_fill_costs_few_blocks(tmp_path, decoded, side):
    open_scene(write_raster(tmp_path / "a.tif", noise((side, side), "uint8"), block=256)).close()
    assert len(decoded) <= 20  # 6 places and 4 corners, each 512 pixels wide


def test_a_sample_is_spread_repeatable_and_from_few_blocks(tmp_path, decoded):
    places = np.indices((2560, 2560), "uint16") + 1
    with open_scene(
        write_raster(tmp_path / "a.tif", places, block=256), SceneOptions(nodata=0)
    ) as scene:
        sample = sample_pixels(scene, 2000)
        assert len(decoded) <= 24  # 12 places, each 512 pixels wide
        assert (sample == sample_pixels(scene, 2000, threads=3)).all()
    assert np.unique(sample, axis=1).shape == (2, 2000)
    assert (np.histogram2d(*sample, 2, [(0, 2560)] * 2)[0] >= 150).all()


@pytest.mark.parametrize("direct_from", [0, 1 << 40])
def test_a_sample_finds_the_only_valid_pixel(tmp_path, decoded, monkeypatch, direct_from):
    monkeypatch.setattr(raster, "DIRECT_FROM_BYTES", direct_from)
    pixels = np.zeros((2000, 2000), "uint8")
    pixels[1100, 1100] = 7
    path = write_raster(tmp_path / "a.tif", pixels, block=256, nodata=0, compress="deflate")
    with open_scene(path) as scene:
        assert sample_pixels(scene, 100).tolist() == [[7]]
