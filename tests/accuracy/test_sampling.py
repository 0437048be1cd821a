import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import stats

import bayesmap
from support.class_maps import read_shapes, values_at, write_class_map
from support.rasters import write_raster


@pytest.fixture(scope="module")
def class_map(tmp_path_factory):
    ids = np.random.default_rng(0).choice([0, 3, 7, 300], (700, 900), p=[0.1, 0.6, 0.29, 0.01])
    ids[650, 800] = 9
    path = tmp_path_factory.mktemp("sample") / "map.tif"
    return write_class_map(path, ids.astype("uint16"), {3: "forest", 7: "river"}, block=128), ids


def test_points_lie_in_their_strata_and_their_weights_add_up_to_them(class_map, tmp_path):
    path, ids = class_map
    summary = bayesmap.sample(path, tmp_path / "points.gpkg", count=1000)
    points, columns = read_shapes(tmp_path / "points.gpkg")
    assert len(set(points)) == summary.count == 1000
    assert np.array_equal(values_at(path, points), columns["stratum"])
    assert [(each.name, each.points) for each in summary.strata[2:]] == [("9", 1), ("300", 50)]
    for each in summary.strata:
        pixels, inside = (ids == each.id).sum(), columns["stratum"] == each.id
        assert (each.pixels, each.hectares) == (pixels, pytest.approx(pixels / 100))
        assert columns["weight"][inside].sum() == pytest.approx(pixels)
        assert_allclose(columns["strat_area"][inside], pixels / 100)


def test_any_first_part_of_the_points_is_spread_evenly(class_map, tmp_path):
    bayesmap.sample(class_map[0], tmp_path / "points.gpkg", count=4000)
    xs, ys = shapely.get_coordinates(read_shapes(tmp_path / "points.gpkg")[0][:1000]).T
    assert stats.kstest((xs - 500_000) / 9000, "uniform").pvalue > 0.01
    assert stats.kstest((4_000_000 - ys) / 7000, "uniform").pvalue > 0.01


def test_the_seed_alone_decides_the_points(class_map, tmp_path):
    def drawn(**keywords):
        bayesmap.sample(class_map[0], tmp_path / "p.csv", count=40, overwrite=True, **keywords)
        return (tmp_path / "p.csv").read_text()

    assert drawn(threads=1) == drawn(threads=3) != drawn(seed=1)


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "fgb", "csv"])
@pytest.mark.parametrize("crs", ["EPSG:32633", "+proj=laea +lat_0=5 +lon_0=9 +datum=WGS84", None])
def test_every_format_finds_its_way_back_to_the_map(tmp_path, suffix, crs):
    ids = np.random.default_rng(1).integers(0, 3, (20, 30), dtype="uint8")
    place = {"crs": crs} if crs else {"crs": None, "transform": None}
    path, points = write_raster(tmp_path / "map.tif", ids, **place), tmp_path / f"p.{suffix}"
    bayesmap.sample(path, points, count=60)
    result = bayesmap.assess(path, points, field="stratum")
    assert (result.estimator, result.samples, result.overall_accuracy) == ("area-weighted", 60, 1)
    with pytest.raises(bayesmap.InputError, match="labelled yet"):
        bayesmap.assess(path, points)


def test_a_small_map_is_taken_whole(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.array([[1, np.nan], [2, 2]], "float32"))
    summary = bayesmap.sample(path, tmp_path / "points.gpkg", count=50)
    assert [each.points for each in summary.strata] == [1, 2]
    assert "only 3" in summary.notes[0]


@pytest.mark.parametrize(
    ("pixels", "output", "count", "message"),
    [
        ([[1, 2], [1, 2]], "p.gpkg", 3, "--count 4 or more"),
        ([[1, 2], [1, 2]], "p.gpkg", None, "--count"),
        ([[1, 2], [1, 2]], "p.xyz", 9, r"\.gpkg"),
        ([[1, 2], [1, 2]], "kept.gpkg", 9, "--overwrite"),
        ([[0, 0], [0, 0]], "p.gpkg", 9, "nodata"),
        ([[1.5, 2], [1, 2]], "p.gpkg", 9, "whole number"),
        (np.ones((3, 2, 2)), "p.gpkg", 9, "3 bands"),
    ],
)
def test_refusals_write_nothing(tmp_path, pixels, output, count, message):
    path = write_class_map(tmp_path / "map.tif", np.array(pixels, "float32"))
    (tmp_path / "kept.gpkg").write_text("hours of labelling")
    with pytest.raises(bayesmap.InputError, match=message):
        bayesmap.sample(path, tmp_path / output, count=count)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["kept.gpkg", "map.tif"]
    assert (tmp_path / "kept.gpkg").read_text() == "hours of labelling"
