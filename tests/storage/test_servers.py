"""No failure of a server passes for an answer."""

import json

import numpy as np
import pytest

import bayesmap
from bayesmap.errors import InputError, WorkError
from bayesmap.jobs.stamps import stamps_of
from bayesmap.storage import gdal
from bayesmap.storage.folders import list_remote
from bayesmap.storage.location import Location
from support.products import write_safe
from support.rasters import write_raster
from support.scenes import noise, read_all
from support.servers import bucket_server

ALWAYS = 10**6
BUCKETS = ["s3://bucket", "gs://bucket", "az://bucket"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(gdal, "RETRY_DELAYS", (0, 0))
    monkeypatch.setenv("GDAL_TIFF_INTERNAL_MASK", "NO")
    (tmp_path / "bucket").mkdir()
    write_raster(tmp_path / "bucket/a.tif", noise((9, 9)), mask=np.eye(9))
    with bucket_server(tmp_path, monkeypatch) as server:
        yield server


@pytest.fixture(params=["http", *BUCKETS])
def root(request, server):
    return f"{server.url}/bucket" if request.param == "http" else request.param


def two_modes(share):
    level = np.where(np.arange(512) < share * 512, 3000, 500)
    return (noise((512, 512)) + level).astype("uint16")


@pytest.mark.parametrize(
    ("asked", "status"),
    [("msk", 503), ("msk", 408), ("msk", 429), ("GET .*msk", 500), ("aux.xml", 502)],
)
def test_a_sidecar_that_fails_is_retried_and_then_fails_the_run(server, root, asked, status):
    server.behave(fail=[[asked, status, ALWAYS]])
    with pytest.raises(WorkError, match="sidecar"):
        read_all(f"{root}/a.tif")
    server.behave(fail=[[asked, status, 2]])
    assert (read_all(f"{root}/a.tif").valid == np.eye(9)).all()


@pytest.mark.parametrize(("driver", "name"), [("ENVI", "e.bsq"), ("PNG", "e.png")])
def test_the_sidecars_of_other_formats(server, driver, name):
    file = write_raster(server.folder / name, noise((9, 9), "uint8"), driver=driver)
    server.behave(fail=[[r"hdr|aux\.xml", 503, ALWAYS]])
    with pytest.raises(WorkError, match="sidecar"):
        read_all(f"{server.url}/{name}")
    server.behave(fail=[[r"hdr|aux\.xml", 503, 2]])
    assert read_all(f"{server.url}/{name}").grid == read_all(file).grid


def test_a_world_file_that_fails(server):
    write_raster(server.folder / "w.tif", noise((9, 9)), crs=None, transform=None)
    (server.folder / "w.TFW").write_text("10\n0\n0\n-10\n105\n195\n")
    server.behave(fail=[["TFW", 429, ALWAYS]])
    with pytest.raises(WorkError, match=r"w\.TFW"):
        read_all(f"{server.url}/w.tif")
    server.behave(fail=[["TFW", 429, 1]])
    assert read_all(f"{server.url}/w.tif").grid.transform[:6] == (10, 0, 100, 0, -10, 200)


@pytest.mark.parametrize("status", [400, 403, 409, 410])
def test_a_refused_sidecar_is_absent_while_its_file_answers(server, root, status):
    server.behave(fail=[[r"(?i)msk|aux|rpb|tfw", status, ALWAYS]])
    assert read_all(f"{root}/a.tif").valid.all()
    assert len(stamps_of(f"{root}/a.tif")) == 1


@pytest.mark.parametrize(
    "setting",
    [("CPL_VSIL_CURL_ALLOWED_EXTENSIONS", ".tif"), ("GDAL_DISABLE_READDIR_ON_OPEN", "EMPTY_DIR")],
)
def test_a_user_may_rule_sidecars_out(server, root, monkeypatch, setting):
    monkeypatch.setenv(*setting)
    read_all(f"{root}/a.tif")
    assert {path for _, path, _ in server.requests} == {"/bucket/a.tif"}


@pytest.mark.parametrize("asked", ["", "GET "])
@pytest.mark.parametrize("name", ["a.tif", "item.json"])
def test_a_lasting_status_is_named_and_not_put_off(server, root, asked, name):
    (server.folder / "bucket/item.json").write_text("{}")
    server.behave(fail=[[f"{asked}/bucket/{name}", 409, ALWAYS]])
    with pytest.raises(InputError, match="HTTP 409") as refusal:
        read_all(f"{root}/{name}")
    assert "later" not in str(refusal.value)


@pytest.mark.parametrize("path", ["search?bbox=1,2,3,4", "collections/s2/items?limit=5"])
def test_a_stac_search_is_named(server, path):
    with pytest.raises(InputError, match="STAC search"):
        read_all(f"{server.url}/{path}")


@pytest.mark.parametrize("bucket", BUCKETS)
def test_a_listing_is_whole_or_fails(server, bucket, capfd):
    for number in range(5):
        (server.folder / f"bucket/b{number}.txt").touch()
    server.behave(fail=[["marker=", 503, 1]])
    assert len(list_remote(Location(bucket))) == 7
    assert list_remote(Location(f"{bucket}/later/")) == []
    for asked, status in [("marker=", 503), ("marker=", 403), (r"/bucket/?(\?|$)", 500)]:
        server.behave(fail=[[asked, status, ALWAYS]])
        with pytest.raises(WorkError, match=f"listing failed.*{status}"):
            list_remote(Location(bucket))
    server.behave(drop_every=2)
    with pytest.raises(WorkError, match="listing failed"):
        list_remote(Location(bucket))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("bucket", BUCKETS)
def test_products_items_and_patterns_in_any_bucket(server, bucket, tmp_path):
    safe = write_safe(server.folder / "bucket", -1000)
    remote, local = read_all(f"{bucket}/{safe.name}/MTD_MSIL2A.xml"), read_all(safe)
    assert (remote.values == local.values).all() and (remote.valid == local.valid).all()
    write_raster(server.folder / "bucket/s 1.tif", two_modes(0.25))
    item = {"type": "Feature", "assets": {"vv": {"href": "s%201.tif"}}}
    (server.folder / "bucket/item.json").write_text(json.dumps(item))
    job = {"threshold": {}, "scenes": [f"{bucket}/s*.tif", f"{bucket}/item.json"]}
    summary = bayesmap.run(job | {"output": str(tmp_path / "maps/{name}.tif")})
    assert [each.classes[1]["pixels"] for each in summary.done] == [512 * 128] * 2


def test_an_item_from_an_api_that_gives_no_length(server):
    item = {"type": "Feature", "assets": {"red": {"href": "bucket/a.tif"}}}
    (server.folder / "item.json").write_text(json.dumps(item))
    server.behave(unsized=True)
    assert read_all(f"{server.url}/item.json").names == ["red"]


def test_a_web_server_cannot_list_a_product(server):
    with pytest.raises(InputError, match="cannot list"):
        read_all(f"{server.url}/{write_safe(server.folder).name}/MTD_MSIL2A.xml")


@pytest.mark.parametrize("output", [None, "mask.tif"])
def test_a_file_that_is_replaced_while_it_is_read(server, root, output):
    write_raster(server.folder / "bucket/s.tif", two_modes(0.25), block=128)
    write_raster(server.folder / "new.tif", two_modes(0.75), block=128)
    server.behave(replace=["bucket/s.tif", "new.tif"])
    with pytest.raises(WorkError, match="changed while it was read"):
        bayesmap.threshold(f"{root}/s.tif", output and server.folder / output)
    assert not (server.folder / "mask.tif").exists()
