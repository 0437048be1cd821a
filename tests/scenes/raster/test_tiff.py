import numpy as np
import pytest
import tifffile
from rasterio.windows import Window

from bayesmap.errors import WorkError
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.raster import blocks, tiff
from bayesmap.scenes.raster import file as raster
from bayesmap.scenes.raster.tiff import open_tiff
from support.rasters import read_raster, write_raster
from support.scenes import noise, read_all

SHAPE = (150, 300)
LAYOUTS = [{"block": 128}, {"blockysize": 7}, {"blockysize": 150}, {"block": 16, "bigtiff": "yes"}]


def windows():
    random = np.random.default_rng(0)
    yield from (Window(0, 0, 300, 150), Window(100, 130, 50, 9), Window(299, 149, 1, 1))
    for _ in range(5):
        rows, cols = (sorted(random.choice(side + 1, 2, replace=False).tolist()) for side in SHAPE)
        yield Window.from_slices(rows, cols)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("compress", ["none", "deflate", "lzw", "zstd"])
@pytest.mark.parametrize(
    ("dtype", "predictor"),
    [("uint8", 1), ("int16", 2), ("float32", 2), ("float32", 3), ("float64", 3)],
)
def test_equals_gdal(tmp_path, interleave, compress, dtype, predictor):
    pixels = noise((3, *SHAPE), dtype, -100, 100)
    packing = {} if compress == "none" else {"compress": compress, "predictor": predictor}
    for layout in LAYOUTS:
        quick = {"zlevel": 1, "zstd_level": 1}
        path = write_raster(
            tmp_path / "a.tif", pixels, interleave=interleave, **packing | layout | quick
        )
        expected, reader = read_raster(path), open_tiff(str(path), SHAPE, [pixels.dtype] * 3)
        for window in windows():
            out = np.empty((2, window.height, window.width), dtype)
            reader.read([3, 1], window, out)
            assert (out == expected[[2, 0]][..., *window.toslices()]).all()
        reader.close()


@pytest.mark.parametrize(
    "profile",
    [
        {"endianness": "big", "dtype": "uint16"},
        {"nbits": 12, "dtype": "uint16"},
        {"compress": "jpeg", "photometric": "ycbcr"},
        {"compress": "packbits"},
        {"sparse_ok": True, "block": 16},
    ],
)
def test_what_is_not_plain_is_left_to_gdal(tmp_path, monkeypatch, profile):
    monkeypatch.setattr(raster, "DIRECT_FROM_BYTES", 0)
    pixels = noise((3, *SHAPE), profile.get("dtype", "uint8"))
    pixels[:, :16, :16] = 0
    path = write_raster(tmp_path / "a.tif", pixels, **profile)
    assert open_tiff(str(path), SHAPE, [pixels.dtype] * 3) is None
    assert (read_all(path).pixels == read_raster(path)).all()


@pytest.mark.parametrize("direct_from", [0, 1 << 40])
@pytest.mark.parametrize("compress", ["none", "deflate", "lzw", "zstd"])
@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_truncated_and_corrupt_blocks_fail(tmp_path, monkeypatch, direct_from, compress, layout):
    monkeypatch.setattr(raster, "DIRECT_FROM_BYTES", direct_from)
    path = write_raster(
        tmp_path / "a.tif", noise((3, *SHAPE)), compress=compress, nodata=0, **layout
    )
    with tifffile.TiffFile(path) as file:
        start, size = file.pages[0].dataoffsets[-1], file.pages[0].databytecounts[-1]
    whole = path.read_bytes()
    damaged = [whole[: start + 10]]
    if compress != "none":
        damaged.append(whole[:start] + b"\xff" * size + whole[start + size :])
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(WorkError, match=r"a\.tif.*truncated or damaged"):
            read_all(path)


@pytest.mark.parametrize(("interleave", "count"), [("pixel", 1), ("band", 3)])
def test_huge_blocks_are_decoded_and_held_once(tmp_path, monkeypatch, interleave, count):
    monkeypatch.setattr(raster, "DIRECT_FROM_BYTES", 0)
    monkeypatch.setattr(blocks, "CACHE_BYTES", 1000)
    for name in ("_KEPT_BYTES", "_PIECE_BYTES"):
        monkeypatch.setattr(tiff, name, 1000)
    calls, decode = [], tiff.TiffReader._decoded
    monkeypatch.setattr(tiff.TiffReader, "_decoded", lambda *a: calls.append(1) or decode(*a))
    pixels, layout = noise((3, *SHAPE)), {"blockysize": 150, "interleave": interleave}
    path = write_raster(tmp_path / "a.tif", pixels, compress="deflate", predictor=2, **layout)
    with open_scene(path) as scene:
        for window in windows():
            assert (scene.read(window).pixels == pixels[..., *window.toslices()]).all()
        assert (len(calls), blocks.shared_blocks._size) == (count, pixels.nbytes)
    assert blocks.shared_blocks._size == 0


def test_a_stack_of_mixed_types_through_the_direct_reader(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(raster, "DIRECT_FROM_BYTES", 0)
    bands = [noise(SHAPE, "uint8"), noise(SHAPE, "float32") / 7]
    paths = [
        write_raster(tmp_path / f"B{at}.tif", band, compress="deflate", block=128, nodata=nodata)
        for at, (band, nodata) in enumerate(zip(bands, (0, -3.4e38), strict=True))
    ]
    assert (read_all(paths).pixels == np.stack(bands)).all()
    assert not caplog.records
