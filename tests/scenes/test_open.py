import json
import pickle
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import rasterio
import rasterio.shutil
from rasterio import warp
from rasterio.control import GroundControlPoint
from rasterio.env import get_gdal_config
from rasterio.transform import Affine
from rasterio.windows import Window

from bayesmap.bands import Inputs, name_bands
from bayesmap.errors import EmptyError, InputError, WorkError
from bayesmap.options import SceneOptions
from bayesmap.scenes.open import open_aligned, open_scene
from bayesmap.storage import gdal
from support.rasters import TEN_METRES, UTM, read_raster, write_raster
from support.scenes import noise, read_all

pytestmark = pytest.mark.filterwarnings("error")
BARE = {"crs": None, "transform": None}


@pytest.fixture
def write(tmp_path):
    return lambda pixels, name="a.tif", **profile: write_raster(tmp_path / name, pixels, **profile)


def at(size, east=0, south=0):
    return Affine(size, 0, 500_000 + east, 0, -size, 4_000_000 - south)


# Missing pixels


def test_nodata_nan_and_infinity_in_any_used_band(write):
    pixels = noise((3, 4, 4), "float32")
    pixels[0, 0, 0], pixels[1, 1, 1], pixels[2, 2, 2] = -9999.9, np.nan, -np.inf
    path = write(pixels, nodata=-9999.9)
    assert np.argwhere(~read_all(path).valid).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert np.argwhere(~read_all(path, bands="2").valid).tolist() == [[1, 1]]


def test_each_band_has_its_own_nodata_in_its_own_type(write):
    paths = [
        write(np.float32([[0.1, 1, 255, 3]]), "B1.tif", nodata=0.1),
        write(np.uint8([[1, 255, 1, 1]]), "B2.tif", nodata=255),
        write(np.float64([[5, 5, 5, 0.1]]), "B3.tif", nodata=-1),
    ]
    assert read_all(paths).valid.tolist() == [[False, False, True, True]]


@pytest.mark.parametrize("tag", [-3.40282e38, -3.4028234663852886e38])
def test_the_lowest_float_is_nodata_however_it_was_rounded(write, tag):
    pixels = np.float32([[np.finfo("float32").min, 1, tag]])
    assert read_all(write(pixels, nodata=tag)).valid.tolist() == [[False, True, False]]


def test_the_nodata_option_replaces_the_tag(write):
    path = write(np.uint8([[0, 7, 9]]), nodata=0)
    assert read_all(path, nodata=7).valid.tolist() == [[True, False, True]]
    assert read_all(path, nodata="none").valid.all()
    with pytest.raises(InputError, match="uint8"):
        read_all(path, nodata=-9999)


def test_a_transparent_colour_takes_every_band(write):
    path = write(
        np.uint8([[[0, 255, 9]], [[0, 0, 9]], [[0, 0, 9]]]), "a.png", driver="PNG", nodata=0
    )
    assert read_all(path).valid.tolist() == [[False, True, True]]
    assert read_all(path, nodata=9).valid.tolist() == [[True, True, False]]


def test_a_mask_and_a_nodata_value_both_count(write):
    pixels = np.uint8([[0, 1, 2]])
    assert read_all(write(pixels, nodata=0, mask=[[1, 0, 1]])).valid.tolist() == [[0, 0, 1]]


def test_alpha_is_a_mask_even_when_feathered(write):
    pixels = noise((4, 20, 20), "uint8")
    pixels[3], pixels[3, :, :4] = 255, [0, 60, 120, 180]
    scene = read_all(write(pixels))
    assert (scene.pixels == pixels[:3]).all()
    assert (scene.valid == (pixels[3] > 0)).all()


def test_continuous_alpha_is_a_band(write):
    pixels = noise((4, 20, 20), "uint8")
    pixels[3, 5, 5] = 0
    scene = read_all(write(pixels))
    assert (scene.pixels == pixels).all() and scene.valid.all()
    assert "alpha" in scene.notes


# Bands


def test_band_files_meet_on_the_finest_grid_over_their_intersection(write):
    fine, coarse = noise((12, 12), "uint8"), noise((5, 5), "float32", seed=1) + 0.5
    paths = [write(coarse, "s2_B11.tif", transform=at(20, 30, 0)), write(fine, "s2_B04.tif")]
    scene = read_all(paths)
    assert [(band.name, band.common_name) for band in scene.bands] == [
        ("B11", "swir16"),
        ("B04", "red"),
    ]
    assert scene.grid.transform == at(10, 30, 0)
    assert (scene.pixels == [np.kron(coarse, np.ones((2, 2)))[:, :9], fine[:10, 3:]]).all()


def test_files_that_cannot_be_one_scene_are_refused(write):
    first = write(noise((4, 4)))
    for profile, cause in [({"transform": at(10, 900)}, "overlap"), (BARE, "aligned")]:
        with pytest.raises(InputError, match=cause):
            open_scene([first, write(noise((5, 5)), "b.tif", **profile)])


def test_a_model_gets_its_bands_in_its_order(write):
    pixels = noise((3, 4, 4))
    path = write(pixels, names=["B08", "B03", "B04"])
    inputs = Inputs.from_bands(name_bands(["red", "nir"]))
    with open_scene(path, SceneOptions(), inputs) as scene:
        assert (scene.inputs.used, len(scene.inputs.bands)) == ((2, 0), 3)
        assert (scene.read(scene.grid.window).pixels == pixels[[2, 0]]).all()


def test_scale_and_offset_come_from_tags_and_then_options(write):
    path = write(np.full((2, 2, 2), 100, "int16"), scales=[0.1, 0.01], offsets=[1, 2])
    for options, values in [
        ({}, [11, 3]),
        ({"offset": 0}, [10, 1]),
        ({"scale": "2,3"}, [201, 302]),
    ]:
        assert read_all(path, **options).values[:, 0, 0] == pytest.approx(values)
    with pytest.raises(InputError, match="3 values"):
        read_all(path, scale="1,2,3")


def test_netcdf_and_hdf5_variables_are_bands(write, tmp_path):
    pixels, path = noise((3, 6, 8), "int16"), tmp_path / "a.nc"
    rasterio.shutil.copy(write(pixels, scales=[2] * 3), path, driver="netCDF", format="NC4")
    assert (read_all(path).values == 2 * pixels).all()
    assert read_all(path).grid.crs == UTM
    assert (read_all(path, bands="Band3,Band1").pixels == pixels[[2, 0]]).all()
    assert (read_all(f'NETCDF:"{path}":Band2').pixels == pixels[1]).all()
    assert read_all([f"NETCDF:{path}:Band{n}" for n in (2, 1)]).names == ["Band2", "Band1"]
    # netCDF-4 is HDF5, which GDAL shows bottom row first.
    assert (read_all([f'HDF5:"{path}"://Band{n}' for n in (1, 2)]).pixels == pixels[:2, ::-1]).all()


def test_a_netcdf_cube_names_its_bands_by_a_coordinate():
    """As xarray saves DataArray(pixels, {"band": ["nir", "red"]}, ("band", "y", "x"))."""
    assert read_all(Path(__file__).with_name("cube.nc")).names == ["nir", "red"]


def test_a_netcdf_variable_with_x_first_is_refused():
    """As xarray saves DataArray(pixels, dims=("lon", "lat")), with units on its coordinates."""
    with pytest.raises(InputError, match="stores lon before its y dimension"):
        read_all(Path(__file__).with_name("lon_lat.nc"))


def test_polygons_are_no_mask(write):
    with pytest.raises(InputError, match="--clip"):
        read_all(write(noise((4, 4))), mask="fields.geojson")


# --mask, --clip and --resolution


def test_a_mask_on_another_grid(write):
    path = write(noise((4, 6)))
    flags = np.uint8([[[0, 0], [0, 0]], [[0, 4], [9, 0]]])
    mask = write(flags, "m, 1.tif", transform=at(20), names=["other", "SCL"])
    expected = np.pad(np.kron(flags[1], np.ones((2, 2))), [(0, 0), (0, 2)])
    assert (read_all(path, mask=f"{mask}:2").valid == (expected == 0)).all()
    assert (read_all(path, mask=f"{mask}:scl", mask_values="9,300").valid == (expected != 9)).all()
    far = write(flags[0], "far.tif", transform=at(20, 5000))
    for options, cause in [({"mask": mask}, "FILE:1"), ({"mask": far}, "overlap")]:
        with pytest.raises(InputError, match=cause):
            read_all(path, **options)


def test_a_box_keeps_the_pixels_whose_centres_it_holds(write):
    pixels = noise((10, 10))
    scene = read_all(write(pixels), clip=(500_016, 3_999_000, 500_056, 3_999_980))
    assert (scene.pixels == pixels[2:, 2:6]).all()
    assert scene.grid.transform == at(10, 20, 20)
    with pytest.raises(EmptyError, match="500000,3999900,500100,4000000"):
        read_all(write(pixels), clip=(14, 36, 16, 37))


def test_polygons_in_another_crs_mask_what_is_outside_them(write, tmp_path):
    def polygon(east):
        xs, ys = np.array(
            [[500_020, 500_081, 500_020, 500_020], [3_999_980] * 2 + [3_999_919, 3_999_980]]
        )
        ring = np.transpose(warp.transform(UTM, "EPSG:4326", xs + east, ys)).tolist()
        (tmp_path / "c.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
        return tmp_path / "c.geojson"

    pixels = noise((10, 10))
    scene = read_all(write(pixels), clip=polygon(0))
    assert (scene.pixels == pixels[2:8, 2:8]).all()
    assert (scene.valid == (np.add(*np.indices((6, 6))) <= 5)).all()
    with pytest.raises(EmptyError):
        read_all(write(pixels), clip=polygon(9000))


def test_a_bare_image_is_clipped_in_pixels_with_its_mask(write):
    pixels, flags = noise((10, 10)), np.eye(10, dtype="uint8")
    scene = read_all(write(pixels, **BARE), clip=(2, 3, 7, 9), mask=write(flags, "m.tif", **BARE))
    assert (scene.pixels == pixels[3:9, 2:7]).all() and not scene.grid.is_georeferenced
    assert (scene.valid == (flags[3:9, 2:7] == 0)).all()


@pytest.mark.parametrize("size", [5, 30, 24])
def test_resolution_equals_gdal_nearest_neighbour(write, size):
    path = write(noise((2, 36, 48)))
    scene = read_all(path, resolution=size)
    with rasterio.open(path) as dataset:
        assert (scene.pixels == dataset.read(out_shape=(2, 360 // size, 480 // size))).all()
    assert scene.grid.transform.almost_equals(at(size))


def test_a_resolution_in_the_wrong_units_is_refused(write):
    path = write(noise((9, 9)), crs="EPSG:4326", transform=Affine(0.001, 0, 15, 0, -0.001, 40))
    with pytest.raises(InputError, match="units"):
        read_all(path, resolution=30)


# Georeferencing


@pytest.mark.parametrize(
    "profile",
    [
        {"crs": "EPSG:4326", "transform": Affine(2e-4, 0, 15.001, 0, -2e-4, 36.144)},
        {"transform": Affine(12, 5, 500_100.3, 5, -12, 3_999_800.3)},
        {"transform": Affine(7, 0, 500_103.3, 0, 7, 3_999_500.3)},
    ],
)
def test_an_aligned_raster_equals_gdal_warp(write, profile):
    labels = noise((30, 30), "uint8")
    path, expected = write(labels, "labels.tif", **profile), np.zeros((80, 80), "uint8")
    with rasterio.open(path) as source:
        warp.reproject(rasterio.band(source, 1), expected, dst_crs=UTM, dst_transform=TEN_METRES)
    with open_aligned(path, read_all(write(noise((80, 80)))).grid) as aligned:
        pixels, valid = aligned.read(Window(3, 0, 77, 80))
    assert (pixels[0] == expected[:, 3:]).mean() > 0.999  # GDAL approximates its transform
    assert (valid == (pixels[0] > 0)).all() and 0.05 < valid.mean() < 0.9


def test_control_points_move_with_a_clip(write):
    corners = [(0, 0), (0, 20), (20, 0), (20, 20)]
    gcps = [GroundControlPoint(row, col, 100 + 2 * col, 900 - 2 * row) for row, col in corners]
    pixels = noise((20, 20))
    scene = read_all(write(pixels, gcps=gcps, transform=None), clip=(110, 880, 130, 896))
    assert (scene.pixels == pixels[2:10, 5:15]).all()
    assert np.ravel(scene.grid.to_world(0, 0)) == pytest.approx([110, 896])


# Bad files, handles and settings


def test_what_is_not_a_raster_is_refused(write, tmp_path):
    (tmp_path / "text.tif").write_text("words")
    (tmp_path / "empty.tif").touch()
    write(np.ones((2, 2), "complex64"), "complex.tif")
    causes = {
        "missing": "no file",
        "text": "not a raster",
        "empty": "empty",
        "complex": "amplitude",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_scene(tmp_path / f"{name}.tif")
    with pytest.raises(InputError, match="too long"):
        open_scene(tmp_path / ("a" * 300))
    latin = write(noise((2, 2)), names=["cafe"])
    latin.write_bytes(latin.read_bytes().replace(b"cafe", b"caf\xe9"))
    with pytest.raises(InputError, match="metadata"):
        open_scene(latin)


@pytest.mark.parametrize(
    "name",
    ["GTiff.tif", "PNG.png", "JPEG.jpg", "JP2OpenJPEG.jp2", "ENVI.img", "HFA.img", "COG.tif"],
)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_truncated_file_fails(write, name, share):
    path = write(noise((3, 200, 200), "uint8"), name, driver=name.partition(".")[0])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(WorkError, match="truncated"):
        read_all(path)


def test_threads_and_copies_read_alike_and_leave_no_handle(write):
    pixels, process = noise((2, 64, 64)), psutil.Process()
    path = write(pixels, block=16)
    with open_scene(path) as scene, pickle.loads(pickle.dumps(scene)) as copy:

        def agrees(row):
            tile = (copy if row % 2 else scene).read(Window(0, row, 64, 1))
            return tile.valid is None and (tile.pixels == pixels[:, row : row + 1]).all()

        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(agrees, range(64)))
    with pytest.raises(InputError):
        open_scene(path, SceneOptions(bands="9"))
    assert not [file for file in process.open_files() if file.path == str(path)]


@pytest.mark.parametrize("name", ["a.tif", "a.zip", "a.nc"])
def test_a_copy_finds_its_files_from_another_folder(write, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    pixels = noise((2, 4, 4), "int16")
    rasterio.shutil.copy(write(pixels), "a.nc", driver="netCDF")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.tif")
    with open_scene(name) as scene:
        pickled = pickle.dumps(scene)
    monkeypatch.chdir(tmp_path.parent)
    with pickle.loads(pickled) as copy:
        assert (copy.read(copy.grid.window).pixels == pixels).all()


def test_many_band_files_do_not_take_a_descriptor_for_every_thread(write, monkeypatch):
    monkeypatch.setattr(gdal, "_DESCRIPTORS", 8)
    paths = [str(write(noise((64, 64)), f"B{at}.tif", nodata=0)) for at in range(8)]
    with open_scene(paths) as scene, ThreadPoolExecutor(6) as threads:
        list(threads.map(scene.read, [scene.grid.window] * 30))
        assert sum(file.path in paths for file in psutil.Process().open_files()) <= 8


def test_the_cache_limit_yields_to_the_user_and_is_put_back(write):
    path, before = write(noise((4, 4))), get_gdal_config("GDAL_CACHEMAX")
    with open_scene(path):
        assert get_gdal_config("GDAL_CACHEMAX") <= 64 << 20
    assert get_gdal_config("GDAL_CACHEMAX") == before
    with rasterio.Env(GDAL_CACHEMAX=300 << 20), open_scene(path):
        assert get_gdal_config("GDAL_CACHEMAX") == 300 << 20


# Real files


def test_odd_rasters_read_as_gdal_reads_them(data, tmp_path):
    with_fill = {"cog_gcps.tif", "T22HBD_20210122T133229_B04_10m.jp2"}
    for path in (data / "odd").iterdir():
        if path.suffix not in (".tif", ".vrt", ".jp2", ".png", ".img"):
            continue
        scene = read_all(path)
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as dataset:
            indexes = dataset.indexes[: 3 if "RGBA" in path.name else None]
            pixels = dataset.read(indexes)
            valid = dataset.read_masks(indexes).all(axis=0) & np.isfinite(pixels).all(axis=0)
        assert np.array_equal(scene.pixels, pixels, equal_nan=True), path
        assert (scene.valid == (pixels[0] > 0 if path.name in with_fill else valid)).all(), path
        copy = write_raster(
            tmp_path / "copy.tif",
            valid.astype("u1"),
            **BARE
            | {
                key: value
                for key, value in scene.grid.profile.items()
                if key not in ("height", "width")
            },
        )
        assert read_all(copy).grid == scene.grid, path
    variables = read_all(data / "odd/RGB.nc")  # their transforms differ in the 15th digit
    assert (variables.pixels == read_raster(data / "odd/RGB.byte.tif")).all()
    assert not variables.notes
