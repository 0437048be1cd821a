import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil

from bayesmap import assess, train
from support.class_maps import legend_of, write_class_map
from support.labels import box_ids, stripes
from support.rasters import write_raster

IDS = np.array([[0, 1, 2]], "uint8")
NAMED = {1: "open water", 2: "forêt"}


def names(path):
    return {each.id: each.name for each in legend_of(path)}


def attribute_table(columns, rows, settings=""):
    """Each column is a name, and GDAL's codes for its type and its usage."""
    head = "".join(
        f'<FieldDefn index="{at}"><Name>{n}</Name><Type>{t}</Type><Usage>{u}</Usage></FieldDefn>'
        for at, (n, t, u) in enumerate(columns)
    )
    body = "".join(
        f'<Row index="{at}">{"".join(f"<F>{cell}</F>" for cell in row)}</Row>'
        for at, row in enumerate(rows)
    )
    return f"<GDALRasterAttributeTable {settings}>{head}{body}</GDALRasterAttributeTable>"


BY_ROW = attribute_table([("Class_Names", 2, 2)], [[""], ["open water"], ["forêt"]])
SIDECARS = {
    "categories": "<CategoryNames><Category/><Category>open water</Category>"
    "<Category>forêt</Category><Category>Class 3</Category></CategoryNames>",
    "by row": BY_ROW,
    "by row from 1": attribute_table(
        [("n", 2, 2)], [["open water"], ["forêt"]], 'Row0Min="1" BinSize="1"'
    ),
    "by value": attribute_table([("v", 1, 5), ("n", 2, 2)], [[2, "forêt"], [1, "open water"]]),
    "by range": attribute_table(
        [("a", 0, 3), ("b", 0, 4), ("n", 2, 2)], [[2, 2, "forêt"], [1, 1, "open water"]]
    ),
    "unmarked": attribute_table(
        [("OID", 0, 0), ("VALUE", 0, 0), ("Remark", 2, 0), ("Land_Cover", 2, 0)],
        [[0, 1, "a", "open water"], [1, 2, "b", "forêt"]],
    ),
}


def with_sidecar(folder, text):
    path = write_raster(folder / "ids.tif", IDS)
    (folder / "ids.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{text}</PAMRasterBand></PAMDataset>', "utf-8"
    )
    return path


@pytest.mark.parametrize("text", SIDECARS.values(), ids=SIDECARS)
def test_names_in_a_sidecar(tmp_path, text):
    assert names(with_sidecar(tmp_path, text)) == NAMED


def test_names_inside_an_imagine_file(tmp_path):
    rasterio.shutil.copy(with_sidecar(tmp_path, BY_ROW), tmp_path / "a.img", driver="HFA")
    assert names(tmp_path / "a.img") == NAMED


def test_names_in_a_vat_dbf(tmp_path):
    columns = [np.array([2, 1]), np.array([1.0, 1.0]), np.array(["forêt", "open water"], object)]
    fields = ["Value", "Count", "Class_name"]
    pyogrio.raw.write(tmp_path / "ids.tif.vat.dbf", None, columns, fields, driver="ESRI Shapefile")
    assert names(write_raster(tmp_path / "ids.tif", IDS)) == NAMED


def test_an_envi_header_names_classes_and_its_unclassified_is_none(tmp_path):
    path = write_raster(tmp_path / "ids.dat", IDS, driver="ENVI")
    with (tmp_path / "ids.hdr").open("a") as header:
        header.write("classes = 3\nclass names = {\n Unclassified, open water,\n sand}\n")
    legend = {0: "sand", 7: "open_water"}
    mapped = write_class_map(tmp_path / "m.tif", np.array([[7, 7, 0]], "uint8"), legend, nodata=9)
    result = assess(mapped, path)
    assert (result.samples, result.overall_accuracy) == (2, 1)


@pytest.mark.parametrize("values", ["{1,2}", "[1 2]", "1b, 2b"])
@pytest.mark.parametrize("band", [0, 1])
def test_cf_flags_in_a_file(tmp_path, values, band):
    with rasterio.open(write_raster(tmp_path / "ids.tif", IDS), "r+") as raster:
        raster.update_tags(band, flag_values=values, flag_meanings="open_water forêt")
    assert names(tmp_path / "ids.tif") == NAMED


def test_cf_flags_in_xarray():
    flags = {"flag_values": np.array([3, 2, 1]), "flag_meanings": "sand forêt open_water"}
    labels = pytest.importorskip("xarray").DataArray(box_ids(), dims=("y", "x"), attrs=flags)
    assert train(stripes(), labels).legend == NAMED | {3: "sand"}
    assert assess(labels, box_ids()).classes == ("sand", "forêt", "open water")
