"""An output replaces no input, has the format that its name says, and inherits no sidecar."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
import rasterio.shutil

import bayesmap
from bayesmap.errors import InputError, WorkError
from bayesmap.storage.inputs import record_input, recording_inputs, watch_input
from bayesmap.storage.location import Location
from bayesmap.storage.publish import check_destination, publish_text
from support.mapped import three_classes, write_scene


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(names):
    for name in names.split():
        Path(name).write_text("old")


@pytest.mark.parametrize(
    ("read", "victim"),
    [
        ("a.shp", "a.DBF"),
        ("a.shp", "a.prj"),
        ("a.tif", "a.Tfw"),
        ("a.tif", "a.tif.aux.xml"),
        ("a.bsq", "a.hdr"),
        ("/vsizip/{a.zip}/in/b.tif", "a.zip"),
        ("/vsizip/a.zip/b.shp", "a.zip"),
        ("/vsitar/a.tar.gz/b.tif", "a.tar.gz"),
        ("/vsigzip/a.tif.gz", "a.tif.gz"),
        ("zip://a.zip!b.tif", "a.zip"),
    ],
)
def test_what_an_input_is_read_with_is_an_input(read, victim):
    touch(f"a.shp a.tif a.bsq other.prj {victim}")
    with recording_inputs():
        record_input(read)
        check_destination("other.prj", overwrite=True)
        with pytest.raises(InputError, match="one of the inputs"):
            check_destination(victim, overwrite=True)


def test_the_sources_of_nested_vrts_are_inputs():
    write_scene(Path("a.tif"))
    rasterio.shutil.copy("a.tif", "b.vrt", driver="VRT")
    for name, source in [("c.vrt", "b.vrt"), ("d.vrt", "c.vrt")]:
        Path(name).write_text(Path("b.vrt").read_text().replace("a.tif", source))
    with pytest.raises(InputError, match="one of the inputs"):
        bayesmap.classify("d.vrt", three_classes(), "a.tif", overwrite=True)


def test_an_archive_is_an_input_under_any_name():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(write_scene(Path("a.tif")))
    os.link("a.zip", "map.tif")
    with pytest.raises(InputError, match="one of the inputs"):
        bayesmap.classify("/vsizip/a.zip/a.tif", three_classes(), "map.tif", overwrite=True)


@pytest.mark.parametrize("name", ["out", "out.zarr", "out.json", "out.pdf", "out.tif.gz"])
def test_a_name_that_promises_another_format(name):
    scene, model = write_scene(Path("a.tif")), three_classes()
    job = {"threshold": {}, "scenes": "a.tif", "output": "maps/{name}.tif"}
    for ending, write in [
        (".tif", lambda: bayesmap.classify(scene, model, name)),
        (".tif", lambda: bayesmap.threshold(scene, name, bands="1")),
        (".png", lambda: bayesmap.classify(scene, model, preview=name)),
        (".yaml", lambda: bayesmap.save_model(model, name)),
        (".html", lambda: bayesmap.inspect(model, html=name)),
        (".csv", lambda: bayesmap.run(job | {"csv": name})),
        (".tif", lambda: bayesmap.run(job | {"output": name})),
    ]:
        with pytest.raises(InputError, match=f"should end in {ending}"):
            write()
    assert [path.name for path in Path().iterdir()] == ["a.tif"]


@pytest.mark.parametrize(
    ("output", "stale", "kept"),
    [
        ("m.tif", "m.TFW m.tifw m.wld m.RPB m_rpc.txt m.tif.OVR m.tif.vat.dbf m.aux", "m.yaml"),
        ("m.tif", "m.tfw", "m.jpg m.wld m.shp m.prj"),
        ("m.tif", "m.tif.msk", "m.tiff m.tfw"),
        ("m.png", "m.pgw m.png.aux.xml", "m.tif m.tfw"),
        ("p.shp", "p.prj p.qix p.sbn p.CPG p.shp.xml", "p.tif p.tfw"),
        ("p.gpkg", "p.gpkg-wal p.gpkg-shm", "p.prj"),
        ("p.csv", "p.csvt", "p.shp p.prj"),
    ],
)
def test_a_replaced_output_loses_its_own_sidecars_only(output, stale, kept):
    touch(f"{output} {stale} {kept}")
    publish_text(output, "new")
    assert {path.name for path in Path().iterdir()} == {output, *kept.split()}


def test_a_local_file_that_changes_publishes_nothing():
    touch("a.tif new.tif")
    os.utime("new.tif", (1, 1))
    with pytest.raises(WorkError, match="changed while it was read"), recording_inputs():
        watch_input(Location("a.tif"))
        shutil.move("new.tif", "a.tif")
        publish_text("report.html", "")
    assert not Path("report.html").exists()


def test_errors_show_no_control_character():
    with pytest.raises(InputError, match=r"a\\x1b\[2J\\n\.tif"):
        bayesmap.threshold("a\x1b[2J\n.tif")
