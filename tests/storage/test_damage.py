"""Damaged sidecars fail the run, and a raster behind an array is not replaced."""

import pytest
import rasterio

from bayesmap import InputError, WorkError, classify
from support.mapped import three_classes, write_scene
from support.rasters import read_raster, write_raster
from support.scenes import noise, read_all
from support.servers import http_server

DAMAGE = [b"", b"<html>Service busy</html>", b"<PAMDataset><PAMRasterBand"]
SIDECARS = ["a.tif.msk", "a.tif.aux.xml", "a.tfw"]


@pytest.fixture
def bare(tmp_path):
    return write_raster(tmp_path / "a.tif", noise((2, 20, 20)), crs=None, transform=None)


@pytest.mark.parametrize("content", DAMAGE)
@pytest.mark.parametrize("name", SIDECARS)
def test_a_damaged_sidecar_fails(bare, name, content):
    bare.with_name(name).write_bytes(content)
    with pytest.raises(WorkError, match=f"Cannot use {name}"):
        read_all(bare)


@pytest.mark.parametrize("name", SIDECARS)
def test_a_page_in_place_of_a_remote_sidecar_fails(bare, name, monkeypatch):
    monkeypatch.setattr("bayesmap.storage.gdal.RETRY_DELAYS", (0.01,))
    bare.with_name(name).write_bytes(DAMAGE[1])
    with http_server(bare.parent) as server, pytest.raises(WorkError, match=f"Cannot use {name}"):
        read_all(f"{server.url}/a.tif")


def test_sound_sidecars_pass(tmp_path):
    pixels = noise((2, 20, 20))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        path = write_raster(tmp_path / "a.tif", pixels, mask=pixels[0] > 99, nodata=0)
    (tmp_path / "a.tif.aux.xml").write_bytes(b"<PAMDataset><!-- for\xeat --></PAMDataset>")
    (tmp_path / "a.tfw").touch()  # the file's own transform comes first
    read_all(path)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_raster_behind_an_array_is_not_replaced(tmp_path, is_lazy):
    path = write_scene(tmp_path / "scene.tif")
    before, array = path.read_bytes(), read_raster(path)
    if is_lazy:
        array = pytest.importorskip("rioxarray").open_rasterio(path, chunks=True).astype("f4")
    with pytest.raises(InputError, match="may come from it"):
        classify(array, three_classes(), path, overwrite=True)
    assert path.read_bytes() == before
    for _ in range(2):
        classify(array, three_classes(), tmp_path / "map.tif", overwrite=True)
