"""STAC items and HLS granules, as their specifications describe them."""

import hashlib
import json
import math

import numpy as np
import pytest

from bayesmap.errors import InputError
from bayesmap.jobs.stamps import stamps_of
from support.products import write_safe
from support.rasters import write_raster
from support.scenes import noise, read_all
from support.servers import http_server

LEVEL_1 = "LC09_L1TP_044034_20230101_20230102_02_T1"
MTL = """GROUP = IMAGE_ATTRIBUTES
SENSOR_ID = "OLI_TIRS"
SUN_ELEVATION = 45
GROUP = LEVEL1_RADIOMETRIC_RESCALING
REFLECTANCE_MULT_BAND_4 = 2.0E-05
REFLECTANCE_ADD_BAND_4 = -0.1"""
FMASK = np.array([[0, 1, 2, 4, 8, 16, 32, 192, 255, 0]], "uint8")
CLEAR = [True, True, False, False, False, True, True, True, False, False]


@pytest.fixture
def item(tmp_path):
    def write(assets, id="scene", links=(), **properties):
        content = {
            "type": "Feature",
            "id": id,
            "properties": properties,
            "assets": assets,
            "links": links,
        }
        (tmp_path / "item.json").write_text(json.dumps(content))
        return tmp_path / "item.json"

    return write


def flat(path, value, shape=(2, 2), **settings):
    return write_raster(path, np.full(shape, value, "uint16"), **settings).name


def write_hls(folder, kind, numbers):
    """Each band holds its place in hundreds; the first pixel is 0, and the last is fill."""
    granule = f"HLS.{kind}.T33TVL.2023001T100000.v2.0"
    for place, number in enumerate(numbers.split(), 1):
        pixels = np.array([[0, *[place * 100] * 8, -9999]], "int16")
        write_raster(folder / f"{granule}.B{number}.tif", pixels)
    for name in ("Fmask", "SZA"):
        write_raster(folder / f"{granule}.{name}.tif", FMASK)
    return granule


@pytest.mark.parametrize(
    ("kind", "numbers", "default", "nir"),
    [
        ("L30", "01 02 03 04 05 06 07 09 10", "02 03 04 05 06 07", 0.05),
        ("S30", "01 02 03 04 05 06 07 08 8A 11 12", "02 03 04 05 06 07 8A 11 12", 0.09),
    ],
)
def test_hls_as_a_folder_and_as_an_item(tmp_path, item, kind, numbers, default, nir):
    granule = write_hls(tmp_path, kind, numbers)
    assets = {file.suffixes[-2][1:]: {"href": file.name} for file in tmp_path.glob("*.tif")}
    assets.get("B08", {})["eo:bands"] = [{"name": "B08", "common_name": "nir"}]
    for source in (tmp_path, item(assets, granule)):
        scene = read_all(source)
        assert scene.names == [f"B{number}" for number in default.split()]
        assert scene.valid[0].tolist() == CLEAR and "lacks" not in scene.notes
        assert read_all(source, bands="nir").values[0, 0, 1] == pytest.approx(nir)
    assert any("Fmask" in stamp.name for stamp in stamps_of(tmp_path))


def test_hls_temperatures_are_in_kelvin_and_granules_are_not_mixed(tmp_path):
    write_hls(tmp_path, "L30", "04 10")
    assert read_all(tmp_path, bands="lwir11").values[0, 0, 1] == pytest.approx(275.15)
    write_hls(tmp_path, "S30", "04")
    with pytest.raises(InputError, match="2 products"):
        read_all(tmp_path)


def test_band_files_in_a_product_say_that_clouds_are_not_masked(tmp_path):
    granule, safe = write_hls(tmp_path, "L30", "04"), write_safe(tmp_path)
    landsat = [tmp_path / flat(tmp_path / f"{LEVEL_1}_{n}.TIF", 1) for n in ("B4", "QA_PIXEL")]
    for band, quality in [
        landsat,
        [tmp_path / f"{granule}.{name}.tif" for name in ("B04", "Fmask")],
        [next(safe.rglob(f"*_{name}_20m.jp2")) for name in ("B04", "SCL")],
    ]:
        assert "cloud mask" in read_all(band).notes
        assert "without their product" not in read_all([band, quality]).notes
    landsat[1].unlink()
    assert "cloud mask" not in read_all(landsat[0]).notes


@pytest.mark.parametrize(
    ("line", "cause"), [("", "pre-collection"), ("COLLECTION_NUMBER = 01", "Collection 1")]
)
def test_older_landsat_metadata_is_named(tmp_path, line, cause):
    (tmp_path / "LT50440342010001_MTL.txt").write_text(f"GROUP = L1_METADATA_FILE\n{line}\n\0\0")
    with pytest.raises(InputError, match=cause) as refusal:
        read_all(tmp_path)
    assert "again" not in str(refusal.value)


def test_level_1_units_come_from_the_mtl_unless_the_item_has_its_own(tmp_path, item):
    (tmp_path / "x_MTL.txt").write_text(MTL)
    red = {"href": flat(tmp_path / "x_B4.TIF", 15000), "eo:bands": [{"common_name": "red"}]}
    assets = {"red": red, "mtl": {"href": "x_MTL.txt"}}
    assert read_all(item(assets, LEVEL_1)).values[0, 0, 0] == pytest.approx(0.2 * math.sqrt(2))
    red["raster:bands"] = [{"scale": 0.01}]
    assert read_all(item(assets, LEVEL_1)).values[0, 0, 0] == pytest.approx(150)


def test_an_item_s_own_colours_come_first(tmp_path, item):
    colours = {"B1": "green", "B2": "red", "B3": "nir08"}
    assets = {
        name: {"href": flat(tmp_path / f"{name}.tif", 1), "bands": [{"eo:common_name": colour}]}
        for name, colour in colours.items()
    }
    bands = read_all(item(assets, platform="landsat-5")).bands
    assert {band.name: band.common_name for band in bands} == colours


def test_fields_are_inherited_and_other_extensions_are_ignored(tmp_path, item):
    foreign = {"alternate:name": "S3", "other:scale": 7, "eo:bands": [{"name": "b1"}]}
    assets = {key: {"href": flat(tmp_path / f"{key}.tif", 4), **foreign} for key in ("vv", "vh")}
    scene = read_all(item(assets, **{"raster:scale": 0.5}))
    assert scene.names == ["vv", "vh"] and (scene.values == 2).all()


def test_assets_that_list_no_bands(tmp_path, item):
    pixels = noise((4, 3, 3))
    write_raster(tmp_path / "my image.tif", pixels)
    assets = {"analytic": {"href": "my%20image.tif"}, "thumbnail": {"href": "absent.tif"}}
    assert (read_all(item(assets)).pixels == pixels).all()
    assets["analytic"]["raster:bands"] = [{"scale": scale} for scale in (1, 2, 3, 4)]
    assert (read_all(item(assets)).values[3] == pixels[3] * 4).all()


def test_the_projection_extension_places_an_asset(tmp_path, item):
    bare = {"href": flat(tmp_path / "bare.tif", 1, crs=None, transform=None)}
    tagged = {"href": flat(tmp_path / "tagged.tif", 1)}
    declared = {"proj:code": "EPSG:32634", "proj:transform": [30, 0, 600, 0, -30, 900, 0, 0, 1]}
    for asset, shape, size in [(bare, [2, 2], 30), (bare, [4, 4], 60), (tagged, [2, 2], 30)]:
        grid = read_all(item({"red": asset}, **declared, **{"proj:shape": shape})).grid
        assert (grid.crs.to_epsg(), grid.transform[:6]) == (32634, (size, 0, 600, 0, -size, 900))
    for_finer_bands = item({"red": tagged}, **declared, **{"proj:shape": [4, 4]})
    assert read_all(for_finer_bands).grid == read_all(tmp_path / "tagged.tif").grid


def test_a_local_copy_must_be_provably_the_asset(tmp_path, item):
    (tmp_path / "remote").mkdir()
    for name in ("B04.tif", "S2_20230101_B04.tif"):
        flat(tmp_path / name, 1), flat(tmp_path / "remote" / name, 2)
    content = (tmp_path / "B04.tif").read_bytes()
    with http_server(tmp_path / "remote") as server:
        for name, fields, value in [
            ("B04.tif", {}, 2),
            ("B04.tif", {"file:size": len(content)}, 2),
            ("B04.tif", {"file:checksum": "1220" + hashlib.sha256(content).hexdigest()}, 1),
            ("B04.tif", {"file:checksum": "c0e40240" + hashlib.blake2b(content).hexdigest()}, 1),
            ("B04.tif", {"file:checksum": "d50110" + "0" * 32}, 2),
            ("S2_20230101_B04.tif", {}, 1),
            ("S2_20230101_B04.tif", {"file:size": 5}, 2),
        ]:
            assets = {"red": {"href": f"{server.url}/{name}", **fields}}
            assert (read_all(item(assets, "S2_20230101")).pixels == value).all()
        flat(tmp_path / "remote/B08.tif", 3)
        origin = [{"rel": "self", "href": f"{server.url}/item.json"}]
        assert (read_all(item({"nir": {"href": "./B08.tif"}}, links=origin)).pixels == 3).all()


def test_an_offset_that_the_pixels_show_to_be_gone(tmp_path, item):
    red = {
        "href": flat(tmp_path / "B04.tif", 300),
        "raster:bands": [{"scale": 1e-4, "offset": -0.1}],
    }
    scene = read_all(item({"red": red}, **{"earthsearch:boa_offset_applied": False}))
    assert scene.values[0, 0, 0] == pytest.approx(0.03) and "removed already" in scene.notes
