import json
import pickle
import zipfile

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from bayesmap import InputError
from bayesmap.grid import Grid
from bayesmap.labels.areas import open_areas
from support.labels import (
    BOXES,
    NAMES,
    box_ids,
    noted,
    on_ground,
    rectangle,
    write_boxes,
    write_shapes,
)
from support.rasters import TEN_METRES, UTM, write_raster

GRID = Grid(48, 60, TEN_METRES, CRS.from_string(UTM))
PICTURE = Grid(48, 60)
RECTANGLES = np.array([rectangle(*box) for box in BOXES])


def painted(source, grid=GRID, field=None):
    """1 + the code of each labelled pixel."""
    with open_areas(source, grid, field) as areas:
        cover = pickle.loads(pickle.dumps(areas)).cover(grid.window)
    image = np.zeros(grid.shape, int)
    image[cover.rows, cover.columns] = cover.codes + 1
    return image


def projected(crs):
    transformer = Transformer.from_crs(UTM, crs, always_xy=True)
    return shapely.transform(on_ground(RECTANGLES), transformer.transform, interleaved=False)


def geojson(path, shapes):
    features = [
        {"type": "Feature", "properties": {"class": name}, "geometry": shape.__geo_interface__}
        for name, shape in zip(NAMES, shapes, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a b, c.gpkg", "EPSG:3857"), ("a.shp", "EPSG:32634"), ("a.geojson", "EPSG:4326")],
)
def test_areas_in_another_crs_are_reprojected(tmp_path, name, crs):
    path = write_shapes(tmp_path / name, projected(crs), {"class": NAMES}, crs)
    assert np.array_equal(painted(path), box_ids())
    assert noted(open_areas(path, GRID), "Reprojected")


def test_kml_in_folders_with_heights(tmp_path):
    folders = "".join(
        f"<Folder><name>f{name}</name><Placemark><name>{name}</name><Polygon><outerBoundaryIs>"
        "<LinearRing><coordinates>"
        + " ".join(f"{x},{y},12" for x, y in shape.exterior.coords)
        + "</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark></Folder>"
        for name, shape in zip(NAMES, projected("EPSG:4326"), strict=True)
    )
    path = tmp_path / "areas.kml"
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    )
    assert np.array_equal(painted(path), box_ids())


@pytest.mark.parametrize("inner", ["", "my areas/"])
def test_a_zipped_shapefile(tmp_path, inner):
    write_boxes(tmp_path / "areas.shp")
    with zipfile.ZipFile(tmp_path / "sent, 1.zip", "w") as archive:
        for part in tmp_path.glob("areas.*"):
            archive.write(part, inner + part.name)
    assert np.array_equal(painted(tmp_path / "sent, 1.zip"), box_ids())


def test_one_of_several_layers_is_chosen_by_name_or_by_its_field(tmp_path):
    path = write_boxes(tmp_path / "all.gpkg", BOXES[:1], {"road": ["A1"]}, layer="roads")
    write_boxes(path, layer="Areas")
    assert np.array_equal(painted(path, field="class"), box_ids())
    assert np.array_equal(painted(f"{path}:areas"), box_ids())
    with pytest.raises(InputError, match="several layers: roads, Areas"):
        painted(path)


def test_heights_collections_and_self_crossing_rings(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (20, 10), (20, 0), (0, 10)])
    mixed = shapely.GeometryCollection([shapely.MultiPolygon([rectangle(30, 0, 2, 2)])])
    shapes = [bow_tie, mixed, shapely.LineString([(0, 20), (9, 20)])]
    path = write_shapes(
        tmp_path / "a.gpkg", shapely.force_3d(on_ground(shapes), 5), {"class": NAMES}
    )
    assert np.bincount(painted(path).ravel())[1:].tolist() == [100, 4]
    assert noted(open_areas(path, GRID), "1 feature(s) of " + f"{path} with no polygon or point")


@pytest.mark.parametrize("flip", [1, -1])
def test_with_no_crs_coordinates_are_pixels(tmp_path, flip):
    shapes = shapely.transform(RECTANGLES, lambda points: points * (1, flip))
    assert np.array_equal(painted(geojson(tmp_path / "a.geojson", shapes), PICTURE), box_ids())


def test_geojson_that_does_not_declare_its_projected_crs(tmp_path):
    assert np.array_equal(painted(geojson(tmp_path / "a.json", on_ground(RECTANGLES))), box_ids())


@pytest.mark.parametrize("typed", ['"type": "feature", ', '"typ": "Feature", ', ""])
def test_a_geojson_feature_that_gdal_would_drop_is_named(tmp_path, typed):
    path = geojson(tmp_path / "a.geojson", projected(4326))
    before, _, after = path.read_text().rpartition('"type": "Feature", ')
    path.write_text(before + typed + after, encoding="utf-8-sig")
    with pytest.raises(InputError, match=r"Feature 3 of .* lacks"):
        painted(path)


def test_esri_json_needs_no_feature_types(tmp_path):
    features = [
        {
            "attributes": {"class": name},
            "geometry": {"rings": shape.__geo_interface__["coordinates"]},
        }
        for name, shape in zip(NAMES, on_ground(RECTANGLES), strict=True)
    ]
    header = {"geometryType": "esriGeometryPolygon", "spatialReference": {"wkid": int(UTM[5:])}}
    fields = [{"name": "class", "type": "esriFieldTypeString"}]
    (tmp_path / "a.json").write_text(json.dumps({**header, "fields": fields, "features": features}))
    assert np.array_equal(painted(tmp_path / "a.json"), box_ids())


def test_areas_with_a_crs_cannot_be_laid_on_a_plain_picture(tmp_path):
    with pytest.raises(InputError, match="no georeferencing"):
        painted(write_boxes(tmp_path / "a.gpkg"), PICTURE)


def test_a_scene_located_by_control_points(tmp_path):
    corners = [(0, 0), (0, 60), (48, 0), (48, 60)]
    gcps = tuple(GroundControlPoint(r, c, 500_000 + 10 * c, 4_000_000 - 10 * r) for r, c in corners)
    grid = Grid(48, 60, crs=GRID.crs, gcps=gcps)
    assert np.array_equal(painted(write_boxes(tmp_path / "a.gpkg"), grid), box_ids())


def test_a_grid_across_the_antimeridian(tmp_path):
    grid = Grid(48, 60, Affine(1, 0, 160, 0, -1, 48), CRS.from_epsg(4326))
    shapes = shapely.transform(RECTANGLES, lambda p: (p * (1, -1) + (340, 228)) % 360 - 180)
    assert np.array_equal(painted(geojson(tmp_path / "a.geojson", shapes), grid), box_ids())


def test_points_in_one_pixel_count_once_unless_each_is_wanted(tmp_path):
    path = tmp_path / "points.csv"
    places = [(500_011, "a"), (500_012, "a"), (500_031, "a"), (500_032, "b"), (400_000, "b")]
    path.write_text("X,Y,class,weight\n" + "".join(f"{x},3999995,{c},0.5\n" for x, c in places))
    cover = open_areas(path, GRID).cover(GRID.window)
    assert (cover.columns.tolist(), cover.overlapping) == ([1], 1)
    areas = open_areas(path, GRID, each_point=True)
    cover = areas.cover(Window(1, 0, 5, 5))
    assert cover.columns.tolist() == [0, 0, 2, 2]
    assert areas.table.numbers("Weight")[cover.features].tolist() == [0.5] * 4
    assert noted(areas, "outside the scene")


def test_a_label_raster_is_seen_on_the_scene_grid(tmp_path):
    fine = box_ids().repeat(2, axis=0).repeat(2, axis=1)
    path = write_raster(tmp_path / "ids.tif", fine, transform=Affine(5, 0, 500_000, 0, -5, 4e6))
    assert np.array_equal(painted(path), np.where(box_ids(), box_ids() + 1, 0))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (box_ids((1, 2.5, 3), dtype="float32"), r"holds 2\.5"),
        (np.stack([box_ids()] * 3), "has 3 bands"),
    ],
)
def test_a_raster_that_does_not_hold_ids_is_refused(tmp_path, ids, message):
    with pytest.raises(InputError, match=message):
        painted(write_raster(tmp_path / "ids.tif", ids))


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.shp", "a.zip", "a.kml"])
def test_a_damaged_or_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"no file .*{name}"):
        painted(tmp_path / name)
    (tmp_path / name).write_text('{"type": "FeatureCollection", "features": [{')
    with pytest.raises(InputError, match=name):
        painted(tmp_path / name)
