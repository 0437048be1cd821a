import os

import pytest
import rasterio.shutil

from bayesmap.errors import InputError
from bayesmap.jobs.stamps import stamps_of
from bayesmap.scenes.sources import scene_name
from support.products import write_safe
from support.rasters import write_raster
from support.scenes import noise, read_all


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("in/river.v2.tif", "river.v2"),
        ("in/tile_2020.05", "tile_2020.05"),
        ("in/S2A_MSIL2A_T29UNU.SAFE/", "S2A_MSIL2A_T29UNU"),
        ("in/S2A_MSIL2A_T29UNU.SAFE.zip", "S2A_MSIL2A_T29UNU"),
        ("in/S2A_MSIL2A_T29UNU.SAFE/MTD_MSIL2A.xml", "S2A_MSIL2A_T29UNU"),
        ("LC08_T1.tar.gz", "LC08_T1"),
        ("LC08_T1_MTL.txt", "LC08_T1"),
        ('NETCDF:"in/ocean.nc":red', "ocean"),
        ("https://127.0.0.1/a/my%20tile.tif?sig=a/b.c", "my tile"),
        ("https://127.0.0.1/a/..%2Fup.tif", ".._up"),
        (["in/s2_B02.jp2", "in/s2_B03.jp2"], "s2"),
        (["in/june/B02.tif", "in/june/B11.tif"], "june"),
    ],
)
def test_scene_names(source, name):
    assert scene_name(source) == name


def test_a_fingerprint_follows_a_file_its_sidecars_and_its_sources(tmp_path):
    path, virtual = write_raster(tmp_path / "a.tif", noise((4, 4))), tmp_path / "b.vrt"
    rasterio.shutil.copy(path, virtual, driver="VRT")
    seen = [stamps_of(virtual)]
    assert stamps_of(virtual) == seen[0]
    os.utime(path, (1, 1))
    seen.append(stamps_of(virtual))
    (tmp_path / "a.tif.aux.xml").write_text("<PAMDataset/>")
    assert len({*seen, stamps_of(virtual)}) == 3
    with pytest.raises(InputError, match=r"c\.tif"):
        stamps_of([path, tmp_path / "c.tif"])


def test_a_fingerprint_of_a_product_covers_its_bands_and_nothing_else(tmp_path):
    safe = write_safe(tmp_path)
    before = stamps_of(safe)
    (safe / "map.tif").touch()
    assert stamps_of(safe) == before
    next(safe.rglob("*SCL*")).write_bytes(b"")
    assert stamps_of(safe) != before


def test_a_folder_of_band_files_is_stacked_in_band_order(tmp_path):
    for name in ("B11", "B8A", "B2", "B8"):
        write_raster(tmp_path / f"x_{name}.tif", noise((4, 4)))
    assert read_all(tmp_path).names == ["B2", "B8", "B8A", "B11"]
    write_raster(tmp_path / "y_B2.tif", noise((4, 4)))
    with pytest.raises(InputError, match="bayesmap run"):
        read_all(tmp_path)
