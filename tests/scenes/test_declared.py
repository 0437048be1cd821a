"""What a file declares about its bands, its length and its place is honoured."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.transform import Affine

import bayesmap
from bayesmap.errors import MisfitError, WorkError
from support.rasters import read_raster, write_raster
from support.scenes import noise, read_all

SHAPE = (40, 40)
LABELS = np.repeat(np.uint8([1, 2]), 20)[:, None].repeat(40, 1)
PIXELS = noise((3, *SHAPE)) + LABELS * np.uint16([900, 300, 100])[:, None, None]


def named(path, pixels, names, **profile):
    with rasterio.open(write_raster(path, pixels, **profile), "r+") as dataset:
        dataset.descriptions = names
    return path


def test_bad_bands_of_an_envi_header_are_left_out_unless_named(tmp_path):
    path = write_raster(tmp_path / "a.bsq", PIXELS, driver="ENVI")
    with path.with_suffix(".hdr").open("a") as header:
        header.write("bbl = {1, 0,\n 1.0}\n")
    assert (read_all(path).pixels == PIXELS[::2]).all()
    assert (read_all(path, bands="1-3").pixels == PIXELS).all()


@pytest.mark.parametrize(("dtype", "missing"), [("uint16", 0), ("float32", np.nan)])
def test_a_band_with_no_valid_pixel_is_left_out(tmp_path, dtype, missing):
    pixels = PIXELS.astype(dtype)
    pixels[1] = missing
    path = write_raster(tmp_path / "a.tif", pixels, nodata=missing)
    model = bayesmap.train(path, training=LABELS, tune=False)
    assert bayesmap.classify(path, model).nodata == 0


@pytest.mark.parametrize(
    ("name", "clear", "cloud"), [("SCL", 4, 9), ("QA_PIXEL", 21824, 22280), ("Fmask", 64, 66)]
)
def test_a_quality_band_masks_clouds_and_is_no_feature(tmp_path, name, clear, cloud):
    quality = np.where(LABELS == 1, cloud, clear).astype("uint16")
    path = named(tmp_path / "a.tif", np.stack([*PIXELS, quality]), ("a", "b", "c", name))
    scene = read_all(path)
    assert len(scene.bands) == 3 and (scene.valid == (LABELS == 2)).all()
    assert read_all(path, keep_clouds=True).valid.all()
    assert (read_all(path, bands=name).pixels == quality).all()


@pytest.mark.parametrize("is_grey", [True, False])
def test_only_a_grey_palette_replaces_the_stored_values(tmp_path, is_grey):
    stored = noise(SHAPE, "uint8")
    with rasterio.open(path := write_raster(tmp_path / "a.tif", stored), "r+") as dataset:
        dataset.write_colormap(1, {v: (255 - v, 255 - v, (255 - v) * is_grey) for v in range(256)})
    assert (read_all(path).pixels == (255 - stored if is_grey else stored)).all()


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        ("ENVI", "a.img"),
        ("EHdr", "a.bil"),
        ("RRASTER", "a.grd"),
        ("PCIDSK", "a.pix"),
        ("netCDF", "a.nc"),
    ],
)
def test_a_truncated_file_fails(tmp_path, driver, name):
    (folder := tmp_path / "copy").mkdir()
    source = write_raster(tmp_path / "a.tif", noise((300, 300), "int16"))
    rasterio.shutil.copy(source, folder / name, driver=driver)
    assert read_all(folder / name).valid.all()
    largest = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100_000])
    with pytest.raises(WorkError, match="truncated"):
        read_all(folder / name)


def test_the_bands_given_to_training_may_be_given_again(tmp_path):
    path = write_raster(tmp_path / "a.tif", PIXELS)
    model = bayesmap.train(path, training=LABELS, bands="3,2,1", tune=False)
    for bands in (None, "3,2,1"):
        bayesmap.classify(path, model, tmp_path / "map.tif", bands=bands, overwrite=True)
        assert (read_raster(tmp_path / "map.tif") == LABELS).all()


def test_units_far_off_are_refused_though_a_class_holds_them(tmp_path):
    broad = np.where(LABELS == 1, noise((3, *SHAPE), low=1, high=3000), PIXELS)
    model = bayesmap.train(write_raster(tmp_path / "a.tif", broad), training=LABELS, tune=False)
    with pytest.raises(MisfitError, match="--scale 10000"):
        bayesmap.classify(write_raster(tmp_path / "b.tif", broad / 1e4), model)


def test_longitudes_wrap(tmp_path):
    def write(name, pixels, west):
        transform = Affine(0.01, 0, west, 0, -0.01, 10)
        return write_raster(tmp_path / name, pixels, crs="EPSG:4326", transform=transform)

    path = write("a.tif", PIXELS, 190)
    assert (read_all(path, mask=write("mask.tif", LABELS - 1, -170)).valid == (LABELS == 1)).all()
    assert (read_all(path, clip=(-170, 9.9, -169.8, 10)).pixels == PIXELS[:, :10, :20]).all()


def test_the_unmapped_part_of_a_clip_is_measured(tmp_path):
    path = write_raster(tmp_path / "a.tif", PIXELS)
    summary = bayesmap.classify(
        path, training=LABELS, clip=(500_000, 3_999_600, 501_600, 4_000_000)
    )
    assert (summary.unmapped.share, summary.unmapped.hectares) == pytest.approx((0.75, 48))
    assert bayesmap.classify(path, training=LABELS, tune=False).unmapped is None
