import json
import math
import shutil
import tarfile
from itertools import product

import numpy as np
import pytest

import bayesmap
from bayesmap.bands import Inputs, name_bands
from bayesmap.errors import BayesmapError, InputError, WorkError
from bayesmap.scenes.open import open_scene
from support.products import stored_band, write_safe
from support.rasters import read_raster, write_raster
from support.scenes import noise, read_all
from support.servers import http_server

LANDSAT = "LC08_L2SP_008059_20191201_20200825_02_T1"


def doubled(pixels, times=2):
    return np.kron(pixels, np.ones((times, times), pixels.dtype))


def pack(folder, path, format=tarfile.GNU_FORMAT):
    if path.suffix == ".zip":
        return shutil.make_archive(str(path.with_suffix("")), "zip", folder.parent, folder.name)
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w", format=format) as archive:
        archive.add(folder, folder.name)
    return path


def test_sentinel_2_defaults(tmp_path):
    scene = read_all(write_safe(tmp_path))
    assert scene.names == ["B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12"]
    assert scene.values[2] == pytest.approx(stored_band("B04", 10) / 10000)
    assert (scene.pixels[8] == doubled(stored_band("B11", 20))).all()
    assert np.flatnonzero(scene.valid[0, ::2]).tolist() == [2, 4, 5, 6, 7, 11]


def test_reflectance_is_the_same_with_the_offset(tmp_path):
    before, after = (read_all(write_safe(tmp_path, offset)) for offset in (0, -1000))
    assert (after.pixels == before.pixels + 1000).all()
    assert after.values == pytest.approx(before.values)


def test_a_model_from_before_the_offset_gives_the_same_map_after_it(tmp_path):
    before, after = write_safe(tmp_path), write_safe(tmp_path, -1000)
    labels = write_raster(tmp_path / "labels.tif", (stored_band("B04", 10) > 2500).astype("u1") + 1)
    model = bayesmap.train(before, training=labels, bands="red,green,nir", tune=False)
    for name, safe in [("before.tif", before), ("after.tif", after)]:
        bayesmap.classify(safe, model, tmp_path / name)
    maps = [read_raster(tmp_path / name) for name in ("before.tif", "after.tif")]
    assert (maps[0] == maps[1]).all() and np.unique(maps[0]).tolist() == [0, 1, 2]


def test_sentinel_2_options(tmp_path):
    safe = write_safe(tmp_path, -1000)
    assert read_all(safe, keep_clouds=True).valid.all()
    assert read_all(safe, bands="nir,red,B1").names == ["B08", "B04", "B01"]
    assert read_all(safe, bands="red", offset=0).values[0] == pytest.approx(
        stored_band("B04", 10) / 1e4 + 0.1
    )
    assert (
        read_all(safe, bands="red", resolution=20).pixels == stored_band("B04", 20) + 1000
    ).all()
    assert read_all(safe, Inputs.from_bands(name_bands(["coastal", "red"]))).names == ["B01", "B04"]


@pytest.mark.parametrize(
    ("kind", "format"),
    [("zip", None), *product(["tar", "tar.gz"], [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])],
)
def test_an_archive_equals_its_folder(tmp_path, kind, format):
    safe = write_safe(tmp_path)
    archive = pack(safe, tmp_path / f"a, b.{kind}", format)
    before = set(tmp_path.iterdir())
    packed, plain = read_all(archive), read_all(safe / "MTD_MSIL2A.xml")
    assert (packed.values == plain.values).all() and (packed.valid == plain.valid).all()
    assert set(tmp_path.iterdir()) == before


def test_a_tar_that_gdal_would_read_in_part_is_not_read(tmp_path):
    safe = write_safe(tmp_path)
    archive = pack(safe, tmp_path / "cut.tar")
    archive.write_bytes(archive.read_bytes()[:8000])
    with pytest.raises(WorkError, match="truncated"):
        open_scene(archive)


def test_broken_products_are_refused_with_their_cause(tmp_path):
    safe, _ = write_safe(tmp_path), write_safe(tmp_path, -1000)
    with pytest.raises(InputError, match="2 products"):
        open_scene(tmp_path)
    archive = tmp_path / shutil.make_archive(str(tmp_path / "a"), "zip", safe)
    archive.write_bytes(archive.read_bytes()[:3000])
    with pytest.raises(BayesmapError, match="truncated"):
        open_scene(archive)
    for text, cause in [("<Product><BOA", "damaged"), ("<Product/>", "QUANTIFICATION_VALUE")]:
        (safe / "MTD_MSIL2A.xml").write_text(text)
        with pytest.raises(InputError, match=cause):
            open_scene(safe)
    (safe / "MTD_MSIL2A.xml").unlink()
    with pytest.raises(InputError, match="not a product"):
        open_scene(safe)


def test_landsat_5_level_1(tmp_path):
    name = "LT05_L1TP_044034_20100101_20200825_02_T1"
    factors = [
        f"REFLECTANCE_MULT_BAND_{n} = 0.002\nREFLECTANCE_ADD_BAND_{n} = -0.1" for n in (3, 4)
    ]
    (tmp_path / f"{name}_MTL.txt").write_text(
        'GROUP = IMAGE_ATTRIBUTES\nSENSOR_ID = "TM"\nSUN_ELEVATION = 45\n'
        "GROUP = LEVEL1_RADIOMETRIC_RESCALING\n" + "\n".join(factors)
    )
    for number in (3, 4):
        write_raster(tmp_path / f"{name}_B{number}.TIF", np.full((2, 2), number * 50, "uint8"))
    scene = read_all(tmp_path, bands="nir")
    assert scene.values == pytest.approx(np.full((1, 2, 2), 0.3 * math.sqrt(2)))
    assert "not masked" in scene.notes and "lacks these bands: blue, green" in scene.notes


def write_item(folder, assets, **properties):
    item = {
        "type": "Feature",
        "id": "S2B_33SWV_20230101",
        "properties": properties,
        "assets": assets,
    }
    (folder / "item.json").write_text(json.dumps(item))
    return folder / "item.json"


@pytest.mark.parametrize(
    "fields",
    [
        {"eo:bands": [{"common_name": "red"}], "raster:bands": [{"scale": 1e-4, "offset": -0.1}]},
        {"bands": [{"name": "B04"}], "raster:scale": 1e-4, "raster:offset": -0.1},
        {"eo:bands": [{"name": "B04", "common_name": "red"}]},
    ],
)
def test_stac_items_as_catalogues_write_them(tmp_path, fields):
    pixels = noise((1, 12), low=1000, high=3000)
    write_raster(tmp_path / "B04.tif", pixels)
    write_raster(tmp_path / "SCL.tif", stored_band("SCL", 20)[:1])
    assets = {
        "visual": {"href": "TCI.tif", "eo:bands": [{"name": "B04"}, {"name": "B03"}]},
        "red-jp2": {"href": "other/B04.jp2", "type": "image/jp2", **fields},
        "red": {"href": "./B04.tif", "type": "image/tiff; application=geotiff", **fields},
        "scl": {"href": "SCL.tif"},
        "aot": {"href": "AOT.tif", "raster:bands": [{"scale": 0.001}]},
    }
    scene = read_all(write_item(tmp_path, assets, **{"s2:processing_baseline": "05.09"}))
    assert [(band.name, band.common_name) for band in scene.bands] == [("B04", "red")]
    assert scene.values[0] == pytest.approx(pixels / 1e4 - 0.1)
    assert scene.valid.sum() == 6


@pytest.mark.parametrize(
    ("href", "is_applied", "offset"),
    [("B04.tif", True, 0), ("B04.tif", False, -0.1), ("B04.jp2", True, -0.1)],
)
def test_an_offset_that_earth_search_has_removed(tmp_path, href, is_applied, offset):
    write_raster(tmp_path / href, noise((2, 2), low=1000, high=3000))
    fields = {"eo:bands": [{"name": "red"}], "raster:bands": [{"scale": 1e-4, "offset": -0.1}]}
    flag = {"earthsearch:boa_offset_applied": is_applied}
    (band,) = read_all(write_item(tmp_path, {"red": {"href": href, **fields}}, **flag)).bands
    assert (band.scale, band.offset) == (1e-4, offset)


@pytest.mark.parametrize(
    "text",
    ['{"type": "FeatureCollection"}', "{", "[" * 10**5, '{"type": "Feature", "assets": [1]}'],
    ids=["collection", "cut", "nested", "misshapen"],
)
def test_json_that_is_no_item_is_refused(tmp_path, text):
    (tmp_path / "item.json").write_text(text)
    with pytest.raises(InputError, match=r"item\.json"):
        open_scene(tmp_path / "item.json")


def test_real_landsat_in_a_tar(data, tmp_path):
    folder = data / "products" / LANDSAT
    archive = shutil.make_archive(str(tmp_path / LANDSAT), "tar", folder)
    assert (read_all(archive).values == read_all(folder).values).all()


@pytest.mark.parametrize("part", ["", "_MTL.xml", "_MTL.json", "_MTL.txt"])
def test_real_landsat(data, part):
    folder = data / "products" / LANDSAT
    scene = read_all(folder / f"{LANDSAT}{part}" if part else folder)
    red, quality = (
        read_raster(folder / f"{LANDSAT}_{name}.TIF")[0] for name in ("SR_B4", "QA_PIXEL")
    )
    assert scene.names == ["B2", "B3", "B4", "B5", "B6", "B7"]
    assert np.allclose(scene.values[2], red * 0.0000275 - 0.2)
    assert (scene.valid == ((quality & 31 == 0) & scene.pixels.all(axis=0))).all()


def test_real_sentinel_2(data):
    products = data / "products"
    safe = next(products.glob("*T29UNU*"))
    scene = read_all(safe, bands="red,nir", clip=(520_000, 5_870_000, 530_000, 5_880_000))
    assert scene.names == ["B04", "B8A"] and "B8A stands in" in scene.notes
    assert [(band.scale, band.offset) for band in scene.bands] == [(1e-4, -0.1)] * 2
    for pattern, offset in [("*T01UBT*", -0.1), ("*T22HBD*", 0)]:
        assert [band.offset for band in read_all(next(products.glob(pattern))).bands] == [
            offset
        ] * 10
    with pytest.raises(InputError, match="no images"):
        open_scene(next(products.glob("*MSIL1C*")))


def test_a_downloaded_item_uses_the_files_beside_it(data, tmp_path):
    folder = shutil.copytree(data / "products" / LANDSAT, tmp_path / LANDSAT)
    item = folder / f"{LANDSAT}_SR_stac.json"
    with http_server(tmp_path) as server:
        item.write_text(item.read_text().replace("https://landsatlook.usgs.gov", server.url))
        by_item, by_folder = read_all(item), read_all(folder)
    assert not server.requests
    assert by_item.bands == by_folder.bands
    assert (by_item.pixels == by_folder.pixels).all() and (by_item.valid == by_folder.valid).all()
