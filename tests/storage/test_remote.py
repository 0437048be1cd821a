import json
import logging
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from rasterio.windows import Window

from bayesmap.errors import InputError, WorkError
from bayesmap.jobs.stamps import stamps_of
from bayesmap.options import SceneOptions
from bayesmap.scenes.open import open_scene
from bayesmap.scenes.sources import scene_name
from bayesmap.storage import gdal
from bayesmap.storage.folders import list_remote
from bayesmap.storage.location import Location
from bayesmap.tiling.windows import plan_windows
from support.products import write_safe
from support.rasters import write_raster
from support.scenes import noise, read_all
from support.servers import http_server, s3_server

PIXELS = noise((3, 768, 768))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(gdal, "RETRY_DELAYS", (0, 0, 0, 0))
    write_raster(tmp_path / "scene.tif", PIXELS, block=128, nodata=0, compress="deflate", zlevel=1)
    with http_server(tmp_path) as server:
        yield server


def test_a_clip_fetches_a_small_part_in_few_requests(server):
    box = (500_000, 3_999_000, 501_000, 4_000_000)
    scene = read_all(f"{server.url}/scene.tif", clip=box, nodata=0)
    assert (scene.pixels == PIXELS[:, :100, :100]).all()
    size = (server.folder / "scene.tif").stat().st_size
    assert sum(sent for *_, sent in server.requests) < size / 10
    assert len(server.requests) < 16


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_with_a_trusted_certificate_only(server, monkeypatch):
    pem = server.folder / "loopback.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    with http_server(server.folder, pem) as secure:
        with pytest.raises(WorkError, match="certificate"):
            open_scene(f"{secure.url}/scene.tif")
        for name in ("GDAL_CURL_CA_BUNDLE", "CURL_CA_BUNDLE"):
            monkeypatch.setenv(name, str(pem))
        assert (read_all(f"{secure.url}/scene.tif").pixels == PIXELS).all()


def test_a_mask_beside_a_remote_file_is_honoured(server, monkeypatch):
    monkeypatch.setenv("GDAL_TIFF_INTERNAL_MASK", "NO")
    write_raster(server.folder / "masked.tif", PIXELS[:, :9, :9], mask=np.eye(9))
    assert (read_all(f"{server.url}/masked.tif").valid == np.eye(9)).all()


@pytest.mark.parametrize("rules", [{"drop_every": 3}, {"drop_every": 5}, {"busy": 3}])
def test_failures_that_pass_are_retried(server, rules):
    server.behave(**rules)
    with open_scene(f"{server.url}/scene.tif") as scene:
        for window in plan_windows(scene.grid.shape, scene.block_shape, 6):
            assert (scene.read(window).pixels == PIXELS[..., *window.toslices()]).all()


@pytest.mark.parametrize("rules", [{"drop_every": 1}, {"busy": 10**6}])
def test_a_failing_server_is_a_failure_and_not_a_refusal(server, rules):
    server.behave(**rules)
    with pytest.raises(WorkError, match=r"scene\.tif"):
        read_all(f"{server.url}/scene.tif")
    server.behave()
    assert (read_all(f"{server.url}/scene.tif").pixels == PIXELS).all()


def test_what_the_server_refuses_or_is_no_raster_is_refused(server):
    (server.folder / "text.tif").write_text("not a raster")
    for name in ("missing.tif", "text.tif", "missing.zip", "missing.json"):
        with pytest.raises(InputError, match=name):
            open_scene(f"{server.url}/{name}")


@pytest.mark.parametrize("rule", ["password", "query"])
def test_credentials_are_used_and_never_shown(server, rule, caplog, capfd):
    caplog.set_level(logging.INFO)
    secret = {"password": "me:hunter2", "query": "sig=hunter2"}[rule]
    url = f"{server.url}/scene.tif"
    url = url.replace("//", f"//{secret}@") if rule == "password" else f"{url}?{secret}"
    server.behave(**{rule: secret})
    with open_scene(url, SceneOptions(nodata=0, bands="1-3")) as scene:
        assert (scene.read(Window(0, 0, 9, 9)).pixels == PIXELS[:, :9, :9]).all()
        shown = [scene.name, scene.notes, scene.bands, repr(scene), stamps_of(url)]
        server.behave(drop_every=1)
        with pytest.raises(WorkError) as failure:
            scene.read(Window(640, 640, 9, 9))
    server.behave(**{rule: "other"})
    with pytest.raises(InputError) as refusal:
        open_scene(url)
    shown += [failure.value, refusal.value, caplog.text, capfd.readouterr()]
    assert scene_name(url) == "scene"
    assert "hunter2" not in str(shown)


def test_a_changed_file_is_noticed_and_read_afresh(server):
    url = f"{server.url}/scene.tif"
    before = stamps_of(url)
    read_all(url)
    assert before == stamps_of(url)
    assert before[0].etag and before[0].size == (server.folder / "scene.tif").stat().st_size
    write_raster(server.folder / "scene.tif", PIXELS[:, :50, :50] + 1, nodata=0)
    assert (read_all(url).pixels == PIXELS[:, :50, :50] + 1).all()
    assert stamps_of(url)[0].etag != before[0].etag


def test_remote_archives_and_items(server):
    safe = write_safe(server.folder)
    shutil.make_archive(str(server.folder / "product"), "zip", server.folder, safe.name)
    assert (read_all(f"{server.url}/product.zip").pixels == read_all(safe).pixels).all()
    asset = {"href": "./scene.tif", "eo:bands": [{"name": name} for name in ("red", "nir", "blue")]}
    item = {"type": "Feature", "assets": {"image": asset}}
    (server.folder / "item.json").write_text(json.dumps(item))
    assert (read_all(f"{server.url}/item.json", bands="nir").pixels == PIXELS[1]).all()
    assert len(stamps_of(f"{server.url}/item.json")) == 2


def test_s3_files_and_product_prefixes(tmp_path, monkeypatch):
    pytest.importorskip("moto")
    safe = write_safe(tmp_path)
    write_raster(tmp_path / "scene.tif", PIXELS, block=128, nodata=0)
    with s3_server(monkeypatch) as client:
        client.create_bucket(Bucket="scenes")
        for file in filter(lambda file: file.is_file(), tmp_path.rglob("*")):
            key = file.relative_to(tmp_path).as_posix()
            client.put_object(Bucket="scenes", Key=key, Body=file.read_bytes())
        with open_scene("s3://scenes/scene.tif", SceneOptions(bands="2")) as scene:
            assert b"dummy-secret" not in pickle.dumps(scene)
            assert (scene.read(scene.grid.window).pixels == PIXELS[1]).all()
        assert (read_all(f"s3://scenes/{safe.name}").pixels == read_all(safe).pixels).all()
        stored = client.head_object(Bucket="scenes", Key="scene.tif")
        assert stamps_of("s3://scenes/scene.tif")[0].etag == stored["ETag"]
        assert len(stamps_of(f"s3://scenes/{safe.name}")) == len(stamps_of(safe))
        assert "scene.tif" in list_remote(Location("s3://scenes"))
        assert list_remote(Location("s3://scenes/later/")) == []
        client.put_object(Bucket="scenes", Key="later/a.tif", Body=b"1")
        assert list_remote(Location("s3://scenes/later/")) == ["a.tif"]
        with pytest.raises(InputError, match="bucket"):
            list_remote(Location("s3://absent/later/"))
        with http_server(tmp_path) as failing, monkeypatch.context() as patch:
            patch.setattr(gdal, "RETRY_DELAYS", (0,))
            patch.setenv("AWS_S3_ENDPOINT", failing.url.removeprefix("http://"))
            for rules, error in [({"busy": 10**6}, WorkError), ({"password": "a:b"}, InputError)]:
                failing.behave(**rules)
                with pytest.raises(error):
                    list_remote(Location("s3://scenes/later/"))
        for name in ("missing.tif", "missing.SAFE"):
            with pytest.raises(InputError, match=name):
                open_scene(f"s3://scenes/{name}")


def test_the_standard_endpoint_variable_reaches_gdal(monkeypatch):
    monkeypatch.delenv("AWS_S3_ENDPOINT", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9000")
    settings = gdal.gdal_settings(Location("s3://scenes/scene.tif")).options
    assert (settings["AWS_S3_ENDPOINT"], settings["AWS_HTTPS"]) == ("127.0.0.1:9000", "NO")
