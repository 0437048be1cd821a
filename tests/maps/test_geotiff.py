import numpy as np
import pytest
import rasterio

from bayesmap import InputError, WorkError
from bayesmap.grid import Grid
from bayesmap.maps.creation_options import check_creation_options, parse_creation_options
from bayesmap.maps.geotiff import CreationOptions, GeoTiffWriter, Profile
from bayesmap.tiling.windows import plan_windows
from support.mapped import disk_full_at
from support.rasters import TEN_METRES, read_raster

GRID = Grid(1100, 1300, TEN_METRES, rasterio.CRS.from_epsg(32633))
LABELS = np.random.default_rng(0).integers(1, 9, GRID.shape, np.uint8)
CONTENT = Profile(LABELS.dtype, 0, ("class",))
PLAIN = CreationOptions()


def write(path, block=(512, 512), storage=PLAIN):
    with GeoTiffWriter(path, GRID, CONTENT, storage) as writer:
        for window in plan_windows(GRID.shape, block, 200):
            writer.write(window, LABELS[window.toslices()])
    return path


@pytest.mark.parametrize("block", [(1, 1300), (37, 1300), (240, 240), (1100, 1300)])
def test_no_tile_is_written_twice_whatever_the_windows(tmp_path, block):
    with rasterio.Env(GDAL_CACHEMAX=1):  # a partial tile would be flushed, and appended again
        path = write(tmp_path / "map.tif", block)
    assert np.array_equal(read_raster(path)[0], LABELS)
    assert path.stat().st_size == write(tmp_path / "aligned.tif").stat().st_size


def test_wide_layers_get_short_tiles_so_that_a_row_of_them_stays_small(tmp_path):
    content = Profile(np.dtype("float32"), np.nan, tuple("abcdefgh"))
    grid = Grid(600, 10980, TEN_METRES, GRID.crs)
    with GeoTiffWriter(tmp_path / "layer.tif", grid, content, PLAIN, 16) as writer:
        height = writer._tile_shape[0]
    assert height * 10980 * 32 <= 24 << 20


@pytest.mark.parametrize(
    "storage", [PLAIN, CreationOptions(threads=4), CreationOptions(cog=True)], ids=str
)
def test_a_full_disk_is_noticed_wherever_it_strikes(tmp_path, storage, capfd):
    size = write(tmp_path / "whole.tif", storage=storage).stat().st_size
    for limit in (0, 100, size // 3, size - 30_000, size - 1):
        with (
            pytest.raises(WorkError, match=r"Cannot write .*map\.tif: File too large"),
            disk_full_at(limit),
        ):
            write(tmp_path / f"{limit}map.tif", storage=storage)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("moment", (0, 3, 4))
def test_a_disk_that_is_full_for_a_moment_leaves_no_hole(tmp_path, moment):
    with (
        pytest.raises(WorkError),
        GeoTiffWriter(tmp_path / "m.tif", GRID, CONTENT, PLAIN) as writer,
    ):
        for number, window in enumerate(plan_windows(GRID.shape, (512, 512), 1)):
            with disk_full_at(1 if number in (moment, moment - 1) else 1 << 40):
                writer.write(window, LABELS[window.toslices()])


@pytest.mark.parametrize(
    ("cog", "pair", "reason"),
    [
        (False, "COMPRES=LZW", "COMPRES"),
        (False, "COMPRESS=ZTSD", "ZTSD"),
        (False, "COMPRESS=JPEG", "exactly"),
        (False, "NBITS=2", "clipped|exactly"),
        (False, "BLOCKXSIZE=100", "16"),
        (False, "PREDICTOR=3", "predictor"),
        (False, "sparse_ok=true", "missing tile"),
        (False, "NODATA=3", "NODATA"),
        (True, "TILED=YES", "TILED"),
        (True, "TARGET_SRS=EPSG:4326", "grid"),
    ],
)
def test_a_creation_option_that_is_wrong_or_lossy_is_refused(cog, pair, reason):
    with pytest.raises(InputError, match=f"(?i)cannot be used: .*({reason})"):
        check_creation_options(parse_creation_options(cog, (pair,)), LABELS.dtype, tuple(range(9)))


@pytest.mark.parametrize(
    ("cog", "pairs", "expected"),
    [
        (False, (), {"compress": "deflate", "tiled": True}),
        (False, ("compress=zstd", "ZSTD_LEVEL=3"), {"compress": "zstd"}),
        (False, ("COMPRESS=NONE", "TILED=NO"), {"compress": None, "tiled": False}),
        (False, ("BLOCKXSIZE=256", "BLOCKYSIZE=128"), {"blockxsize": 256, "blockysize": 128}),
        (False, ("NBITS=4", "ZLEVEL=9"), {"compress": "deflate"}),
        (True, ("COMPRESS=LZW", "BLOCKSIZE=256"), {"compress": "lzw", "blockxsize": 256}),
    ],
)
def test_creation_options_are_applied(tmp_path, cog, pairs, expected):
    storage = parse_creation_options(cog, pairs)
    check_creation_options(storage, LABELS.dtype, tuple(range(9)))
    with rasterio.open(write(tmp_path / "map.tif", storage=storage)) as raster:
        assert {key: raster.profile.get(key) for key in expected} == expected
        assert np.array_equal(raster.read(1), LABELS)


def test_a_map_that_could_pass_4_gb_is_a_bigtiff(tmp_path):
    huge = Grid(70_000, 70_000, TEN_METRES, GRID.crs)
    with GeoTiffWriter(tmp_path / "huge.tif", huge, CONTENT, PLAIN):
        pass
    headers = [p.read_bytes()[:3] for p in (tmp_path / "huge.tif", write(tmp_path / "small.tif"))]
    assert headers == [b"II+", b"II*"]
