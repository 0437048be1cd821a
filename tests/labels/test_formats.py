"""Labels as other programs save them."""

import csv
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import shapely
from pyproj import Transformer

from bayesmap import InputError
from support.labels import (
    BOXES,
    NAMES,
    assert_statistics,
    box_ids,
    on_ground,
    rectangle,
    stripes,
    train_plain,
    write_boxes,
    write_scene,
)
from support.rasters import UTM

PIXELS = stripes()
BANDS = ("B02", "B03", "B04", "B08")
ROWS, COLUMNS = np.nonzero(box_ids())
IDS = box_ids()[ROWS, COLUMNS]
POINTS = on_ground(shapely.points(COLUMNS + 0.5, ROWS + 0.5))
AREAS = on_ground(np.array([rectangle(*box) for box in BOXES]))

PROJECTED = '{"geodesic":false,"crs":{"type":"name","properties":{"name":"EPSG:32633"}},'


def in_degrees(shapes):
    transformer = Transformer.from_crs(UTM, 4326, always_xy=True)
    return shapely.transform(shapes, transformer.transform, interleaved=False)


def table(folder, columns):
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return folder / "t.csv"


def coordinates(points, *names):
    return dict(zip(names, shapely.get_coordinates(points).T, strict=True))


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path, names=BANDS)


@pytest.mark.parametrize(
    "geometry",
    [
        coordinates(POINTS, "X", "Y"),
        coordinates(in_degrees(POINTS), "X", "Y"),
        coordinates(in_degrees(POINTS), "lon", "lat"),
        {"WKT": shapely.to_wkt(POINTS)},
        {"geom": [f"SRID=4326;{each}" for each in in_degrees(POINTS)]},
        {".geo": shapely.to_geojson(in_degrees(POINTS))},
        {".geo": [PROJECTED + each[1:] for each in shapely.to_geojson(POINTS)]},
    ],
)
def test_rows_with_a_place_are_read_off_the_scene(scene, tmp_path, geometry):
    others = dict(zip("abcd", np.random.default_rng(0).random((4, len(IDS))), strict=True))
    assert_statistics(
        train_plain(scene, table(tmp_path, {**geometry, **others, "class": IDS})), PIXELS
    )


def test_long_polygons_as_wkt(scene, tmp_path):
    shapes = shapely.to_wkt(in_degrees(shapely.segmentize(AREAS, 0.1)), rounding_precision=-1)
    assert_statistics(
        train_plain(scene, table(tmp_path, {"geometry": shapes, "kind": NAMES})), PIXELS
    )
    cut_short = {"WKT": [shapes[0], shapes[1][:254], shapes[2]], "kind": NAMES}
    with pytest.raises(InputError, match="line 3: the shape in column 'WKT' is cut short"):
        train_plain(scene, table(tmp_path, cut_short))


@pytest.mark.parametrize(
    "geometry",
    [
        coordinates(POINTS, "x", "y"),
        {".geo": ['{"type":"MultiPoint","coordinates":[]}'] * len(IDS)},
    ],
)
def test_columns_named_as_the_bands_are_the_pixels(scene, tmp_path, geometry):
    values = (2 * PIXELS[::-1, ROWS, COLUMNS]).tolist()
    bands = dict(zip(("B8", "B4", "B3", "B2"), values, strict=True))
    path = table(tmp_path, {"height": ROWS, **bands, "class": IDS, **geometry})
    assert_statistics(train_plain(scene, path), 2 * PIXELS)


def test_a_legends_colours_are_not_a_photographs_bands(tmp_path):
    scene = write_scene(tmp_path, PIXELS[:3], names=("red", "green", "blue"))
    colours = {"RED": 80 * IDS, "GREEN": 9 * IDS, "BLUE": IDS % 2}
    path = table(tmp_path, {**coordinates(POINTS, "x", "y"), **colours, "class": IDS})
    assert_statistics(train_plain(scene, path), PIXELS[:3])


def test_a_column_that_restates_the_class_is_no_band(tmp_path):
    bands = dict(zip(BANDS, PIXELS[:, ROWS, COLUMNS].tolist(), strict=True))
    path = table(tmp_path, {"level_1": IDS // 2, **bands, "flat": IDS * 0, "class": IDS})
    assert [band.name for band in train_plain(training=path).spec.inputs.bands] == [*BANDS, "flat"]


def test_a_class_column_that_numbers_the_areas_is_not_guessed(scene, tmp_path):
    columns = {"class_id": [1, 2, 3], "class_name": NAMES, "macroclass_id": [1, 1, 2]}
    path = write_boxes(tmp_path / "a.gpkg", columns=columns | {"roi": list("xyz")})
    with pytest.raises(InputError, match=r"class_id \(3 .*macroclass_id \(2 values\), roi"):
        train_plain(scene, path)
    assert len(train_plain(scene, path, field="macroclass_id").classes) == 2


@pytest.mark.parametrize("title", ["Untitled Polygon", "area {}"])
def test_kml_folders_are_classes_even_when_nested_and_repeated(scene, tmp_path, title):
    def folder(at):
        ring = " ".join(f"{x},{y}" for x, y in in_degrees(AREAS[at % 3]).exterior.coords)
        return (
            f"<Folder><name>{NAMES[at % 3]}</name><Placemark><name>{title.format(at)}</name>"
            f"<Polygon><outerBoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing>"
            "</outerBoundaryIs></Polygon></Placemark></Folder>"
        )

    sites = (f"<Folder><name>s{n}</name>{folder(n)}{folder(n + 1)}</Folder>" for n in (0, 2))
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", f"<kml><Document>{''.join(sites)}</Document></kml>")
    model = train_plain(scene, tmp_path / "a.kmz")
    assert tuple(each.name for each in model.classes) == NAMES
    assert_statistics(model, PIXELS)


@pytest.mark.parametrize("name", ["a.scp", "a.scpx", "a.gpkg.zip"])
def test_a_zipped_geopackage(scene, tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_boxes(tmp_path / "areas.gpkg"), "temp/areas.gpkg")
        archive.writestr("temp/areas.slf", "<signaturelist/>")
    assert_statistics(train_plain(scene, tmp_path / name), PIXELS)


@pytest.fixture
def frame(tmp_path):
    pytest.importorskip("pyarrow")
    return pytest.importorskip("geopandas").read_file(write_boxes(tmp_path / "a.gpkg"))


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
@pytest.mark.parametrize("crs", [UTM, "OGC:CRS84"])
def test_geoparquet(scene, frame, tmp_path, encoding, crs):
    frame = frame.to_crs(crs).set_axis([7, 3, 9])
    frame.to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding, write_covering_bbox=True)
    model = train_plain(scene, tmp_path / "a.parquet")
    assert model.legend == dict(enumerate(NAMES, 1))
    assert_statistics(model, PIXELS)


def test_geoparquet_on_the_command_line_and_without_pyarrow(scene, frame, tmp_path, monkeypatch):
    frame.to_parquet(path := tmp_path / "a.parquet")
    command = ["train", scene, "--training", path, "-o", tmp_path / "m.yaml"]
    subprocess.run([sys.executable, "-m", "bayesmap", *command], check=True, capture_output=True)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"pip install 'bayesmap\[parquet\]'"):
        train_plain(scene, path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.roi", b"\0\0\0\1\xff"),
        ("a.xml", b'<?xml version="1.0"?>\n<RegionsOfInterest version="1.1"><Region/>'),
        ("a.txt", b"; ENVI Output of ROIs (5.3)\n; Number of ROIs: 1\n  1 4 5\n"),
        ("a.csv", b"; Number of ROIs: 1\n; File X, File Y, B1\n4, 5, 6\n"),
    ],
)
def test_envi_regions_are_named_with_what_to_export(scene, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=r"ENVI regions of interest.*shapefile"):
        train_plain(scene, tmp_path / name)
