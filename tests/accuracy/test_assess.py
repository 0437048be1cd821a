import json
import pickle
from dataclasses import replace

import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose
from rasterio.transform import Affine
from sklearn.metrics import cohen_kappa_score, confusion_matrix

import bayesmap
from bayesmap.bands import Band, Inputs
from bayesmap.legend import Outcome
from bayesmap.theory.decision import Reject
from support.class_maps import read_shapes, values_at, write_class_map, write_shapes
from support.normal_models import normal_model
from support.rasters import UTM, write_raster

NAMES = {1: "forest", 2: "river", 3: "canyon"}


def centres(rows, columns, size=10):
    xs, ys = (np.add(each, 0.5) * size for each in (columns, rows))
    return shapely.points(500_000 + xs, 4_000_000 - ys)


@pytest.fixture
def stripes(tmp_path):
    """Columns of forest, river, canyon, outlier and nodata."""
    ids = np.tile(np.array([1, 2, 3, 4, 0], "uint8"), (6, 1))
    return write_class_map(tmp_path / "map.tif", ids, NAMES | {4: "outlier"}, not_classes=[4])


def assess_points(path, columns, *, keywords=None, **fields):
    points = centres(np.zeros(len(columns)), columns)
    reference = write_shapes(path.with_name("points.gpkg"), points, **fields)
    return bayesmap.assess(path, reference, **keywords or {})


def noisy(truth, seed, share=0.15):
    random = np.random.default_rng(seed)
    wrong = random.integers(1, 4, truth.shape, dtype=truth.dtype)
    return np.where(random.random(truth.shape) < share, wrong, truth)


def test_the_example_of_olofsson_2014_from_files(tmp_path):
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    sizes = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    ids = np.repeat(np.arange(1, 5, dtype="uint8"), sizes).reshape(2500, 4000)
    path = write_class_map(tmp_path / "m.tif", ids, transform=Affine(30, 0, 5e5, 0, -30, 4e6))
    mapped, true = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    places = np.divmod((sizes.cumsum() - sizes)[mapped] + 200 * np.arange(640), 4000)
    points = write_shapes(tmp_path / "p.gpkg", centres(*places, 30), truth=true + 1)

    raw = bayesmap.assess(path, points).to_dict()
    assert (raw["estimator"], round(raw["overall_accuracy"], 3)) == ("raw-counts", 0.917)
    assert "areas" not in raw
    result = bayesmap.assess(path, points, stratified=True).to_dict()
    intervals = result["intervals"]
    assert (result["estimator"], result["matrix"]) == ("area-weighted", counts.tolist())
    assert_allclose(
        [result["overall_accuracy"], intervals["overall_accuracy"]], [0.9465, 0.0185], atol=5e-5
    )
    assert_allclose(result["areas"], [21_157.8, 11_686.2, 285_769.9, 581_386.2], atol=0.05)
    assert_allclose(intervals["areas"], [6_157.6, 3_755.8, 15_509.8, 16_281.7], atol=0.05)


@pytest.mark.parametrize(
    "values", [np.array([0, 1, 2, 3], "uint8"), np.array([0, 7, 70_000, 4e9], "uint32")]
)
def test_a_label_raster_on_a_coarser_shifted_grid_matches_scikit_learn(tmp_path, values):
    truth = np.random.default_rng(0).integers(0, 4, (300, 400))
    fine = np.pad(truth.repeat(2, 0).repeat(2, 1), ((3, 0), (5, 0)))
    mapped = noisy(fine, 1)
    path = write_class_map(tmp_path / "map.tif", values[mapped], block=128)
    shifted = Affine(20, 0, 500_050, 0, -20, 3_999_970)
    result = bayesmap.assess(
        path, write_raster(tmp_path / "t.tif", values[truth], transform=shifted)
    )
    assert np.array_equal(result.matrix, confusion_matrix(mapped[fine > 0], fine[fine > 0]))
    assert result.kappa == pytest.approx(cohen_kappa_score(mapped[fine > 0], fine[fine > 0]))
    assert result.classes == tuple(map(str, values[1:]))


def test_polygons_in_another_crs_are_paired_by_name_not_by_id(stripes, tmp_path):
    boxes = shapely.box([500_000, 500_010], 3_999_940, [500_010, 500_030], 4_000_000)
    to_degrees = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform
    boxes = shapely.transform(boxes, to_degrees, interleaved=False)
    fields = {"class": [" Forest", "RIVER"], "class_id": [2, 1]}
    result = bayesmap.assess(
        stripes, write_shapes(tmp_path / "r.gpkg", boxes, "EPSG:4326", **fields)
    )
    assert result.matrix[:3, :3].tolist() == [[6, 0, 0], [0, 6, 0], [0, 6, 0]]
    assert result.to_dict()["pairing"][0] == {
        "map": {"id": 1, "name": "forest"},
        "reference": {"id": 2, "name": "Forest"},
        "by": "name",
    }
    assert (result.users_accuracy[:3], result.producers_accuracy[:3]) == ((1, 1, 0), (1, 0.5, None))


def test_classes_on_one_side_rejections_and_nodata(stripes):
    result = assess_points(
        stripes, [0, 0, 1, 3, 4, 9], label=["forest"] * 2 + ["town"] + ["forest"] * 3
    )
    assert result.classes == ("forest", "river", "canyon", "outlier", "town")
    assert (result.samples, result.overall_accuracy, result.undecided_share) == (4, 0.5, 0.25)
    assert (result.decided_accuracy, result.users_accuracy[3]) == (pytest.approx(2 / 3), None)
    notes = " ".join(result.notes)
    assert all(
        part in notes for part in ("1 reference point(s) where", "outside the map", "missed: town")
    )
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert plain == pickle.loads(pickle.dumps(result)).to_dict()


def test_a_reference_id_is_never_taken_for_a_rejection(stripes):
    result = assess_points(stripes, [0, 3], label=[1, 4])
    assert (result.overall_accuracy, result.classes[3:]) == (0.5, ("outlier", "4"))


def test_ids_that_look_renumbered_are_refused(stripes):
    with pytest.raises(bayesmap.InputError, match=r"differently.*--pair-by id"):
        assess_points(stripes, [0, 1, 2], label=[2, 3, 1])
    assert assess_points(stripes, [0, 0, 0, 0], label=[2, 2, 2, 1]).overall_accuracy == 0.25
    assert "differently" not in assess_points(stripes, [0, 1, 2], label=[1, 2, 3]).notes[-1]


def test_ids_made_up_for_names_are_not_compared_with_other_ids(tmp_path):
    ids = np.array([[1, 2, 3]], "uint8")
    path = write_class_map(tmp_path / "map.tif", ids, {1: "canyon", 2: "forest", 3: "river"})
    assert assess_points(path, [0, 1, 2], label=[1, 2, 3]).overall_accuracy == 1
    with pytest.raises(bayesmap.InputError, match=r"order of their names: canyon \(1\)"):
        assess_points(path, [0, 1, 2], label=[3, 1, 2])
    forced = assess_points(path, [0, 1, 2], keywords={"pair_by": "id"}, label=[3, 1, 2])
    assert forced.overall_accuracy == 0


def test_a_few_rows_that_keep_ids_and_names_from_pairing_are_pointed_out(stripes):
    fields = {"class": ["forest"] * 3 + ["river"] * 3, "id": [7, 7, 7, 8, 8, 7]}
    notes = assess_points(stripes, [0, 0, 0, 1, 1, 1], **fields).notes
    assert any("rows that have river with 7" in note for note in notes)


def test_a_column_may_mix_names_and_ids(stripes):
    assert assess_points(stripes, [0, 0, 1], label=["forest", "1", "2"]).overall_accuracy == 1


def test_names_that_all_differ_are_refused_until_ids_are_asked_for(stripes):
    fields = {"class": ["Wald", "Fluss"], "class_id": [1, 2]}
    with pytest.raises(bayesmap.InputError, match="--pair-by id"):
        assess_points(stripes, [0, 1], **fields)
    assert (
        assess_points(stripes, [0, 1], keywords={"pair_by": "id"}, **fields).overall_accuracy == 1
    )


def test_a_stratum_without_reference_is_left_out_and_named(stripes):
    result = assess_points(stripes, [0, 0, 1, 1], keywords={"stratified": True}, label=[1, 1, 2, 1])
    assert_allclose(result.areas, [0.09, 0.03, 0, 0])
    assert "50% of the map: canyon, outlier" in result.notes[-1]


@pytest.mark.parametrize(
    "case", ["same map", "another map", "half labelled", "rows deleted", "part"]
)
def test_sampled_points_estimate_the_true_areas_of_a_map_in_degrees(tmp_path, case):
    place = {"crs": "EPSG:4326", "transform": Affine(0.1, 0, 10, 0, -0.2, 80)}
    truth = np.ones((400, 300), "uint8")
    truth[:200], truth[:, :10] = 2, 3
    mapped = noisy(truth, 0, 0.3)
    path = write_class_map(tmp_path / "map.tif", mapped, NAMES, **place)
    bayesmap.sample(path, tmp_path / "drawn.gpkg", count=6000, min_per_class=1900, seed=2)
    points, columns = read_shapes(tmp_path / "drawn.gpkg")
    true = values_at(write_raster(tmp_path / "truth.tif", truth, **place), points)
    columns["reference"] = np.array([NAMES[each] for each in true], object)
    neglected = (columns["stratum"] == 1) & (np.arange(6000) > 2000)
    if case == "half labelled":
        columns["reference"][neglected] = None
    if case == "rows deleted":
        points, columns = points[~neglected], {k: v[~neglected] for k, v in columns.items()}
    if case in ("another map", "part"):
        mapped = noisy(truth, 1) * (np.arange(300) < (60 if case == "part" else 300))
        path = write_class_map(tmp_path / "other.tif", mapped, NAMES, **place)
    result = bayesmap.assess(
        path, write_shapes(tmp_path / "p.gpkg", points, "EPSG:4326", **columns)
    )

    earth, tops = pyproj.Geod(ellps="WGS84"), 80 - 0.2 * np.arange(400)
    cells = (shapely.box(0, top - 0.2, 0.1, top) for top in tops)
    area = np.array([[earth.geometry_area_perimeter(cell)[0] / 1e4] for cell in cells]) * (
        mapped > 0
    )
    expected = [area[truth == value].sum() for value in NAMES]
    assert (
        np.abs(np.subtract(result.areas, expected)) < 1.5 * np.array(result.intervals.areas)
    ).all()
    assert sum(result.areas) == pytest.approx(area.sum(), rel=1e-4)
    accuracy = area[mapped == truth].sum() / area.sum()
    assert abs(result.overall_accuracy - accuracy) < 1.5 * result.intervals.overall_accuracy < 0.05


def test_points_from_a_smaller_map_do_not_speak_for_the_rest(stripes, tmp_path):
    corner = write_class_map(tmp_path / "corner.tif", np.array([[1, 2]] * 3, "uint8"))
    bayesmap.sample(corner, tmp_path / "points.gpkg", count=4)
    result = bayesmap.assess(stripes, tmp_path / "points.gpkg", field="stratum")
    assert_allclose(result.areas, [0.03, 0.03, 0, 0])
    assert "25.0% of the map" in result.notes[-1]


def test_a_point_added_by_hand_to_a_sample_is_refused(stripes):
    with pytest.raises(bayesmap.InputError, match="feature 2 has no usable weight"):
        assess_points(stripes, [0, 1], stratum=[1, 2], weight=[6, np.nan], reference=[1, 2])


def test_reference_that_misses_the_map_is_refused(stripes):
    with pytest.raises(bayesmap.InputError, match="do not overlap"):
        assess_points(stripes, [50, 60], label=[1, 2])
    with pytest.raises(bayesmap.InputError, match="over nodata"):
        assess_points(stripes, [4], label=[1])


@pytest.fixture
def two_bands():
    spec = normal_model(([0.1, 0.3], 1e-3 * np.eye(2)), ([0.3, 0.1], 1e-3 * np.eye(2)))
    decision = replace(spec.decision, outlier=Reject(0.001, Outcome(3, "outlier")))
    bands = Band("red", scale=1e-4), Band("nir", scale=1e-4)
    return replace(spec, inputs=Inputs.from_bands(bands), decision=decision)


def test_a_model_finds_its_columns_by_name_and_can_reject_rows(two_bands, tmp_path):
    table = tmp_path / "samples.csv"
    table.write_text("class;NIR;height;red\nA;0,3;5;0,1\nb;0,1;5;0,3\nb;0,3;5;0,1\nb;0,9;5;0,9\n")
    result = bayesmap.assess(model=two_bands, reference=table)
    assert result.matrix.tolist() == [[1, 1, 0], [0, 1, 0], [0, 1, 0]]


def test_stored_values_need_their_scale(two_bands, tmp_path):
    table = tmp_path / "samples.csv"
    table.write_text("red,nir,class\n1000,3000,a\n3000,1000,b\n")
    with pytest.raises(bayesmap.InputError, match="--scale"):
        bayesmap.assess(model=two_bands, reference=table)
    assert bayesmap.assess(model=two_bands, reference=table, scale=1e-4).overall_accuracy == 1
    table.write_text("red,class\n0.1,a\n0.3,b\n")
    with pytest.raises(bayesmap.InputError, match="a column for each"):
        bayesmap.assess(model=two_bands, reference=table)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reference": "r.gpkg"}, "Give a map"),
        ({"map": "m.tif"}, "--reference"),
        ({"map": "m.tif", "model": "m.yaml", "reference": "r.gpkg"}, "a map or --model"),
        ({"map": "m.tif", "reference": "r.gpkg", "scale": 2}, "go with --model"),
        ({"model": "m.yaml", "reference": "r.gpkg"}, "CSV of samples"),
        ({"model": "m.yaml", "reference": "r.csv", "stratified": True}, "needs a map"),
        ({"map": "m.tif", "reference": "r.gpkg", "stratify": True}, "'stratified'"),
    ],
)
def test_requests_that_make_no_sense_are_refused(keywords, message):
    with pytest.raises(bayesmap.InputError, match=message):
        bayesmap.assess(**keywords)


@pytest.mark.parametrize(("covariance", "error"), [("full", 0.152), ("shared", 0.1715)])
def test_the_statlog_error_rates(data, covariance, error):
    training, test = (next((data / "statlog").glob(f"*{part}*")) for part in ("train", "test"))
    model = bayesmap.train(training=training, covariance=covariance, priors="training", shrinkage=0)
    assert 1 - bayesmap.assess(model=model, reference=test).overall_accuracy == pytest.approx(error)
