import json
import pickle

import numpy as np
import pytest
import shapely
from click.testing import CliRunner

from bayesmap import InputError, load_model, train
from bayesmap.cli.main import cli
from bayesmap.scenes.stack import Stack
from bayesmap.training.run import fit_model
from support.labels import (
    BOXES,
    NAMES,
    TRUTH,
    assert_statistics,
    box_ids,
    gaussians,
    noted,
    on_ground,
    rectangle,
    stripes,
    train_plain,
    under,
    write_boxes,
    write_scene,
    write_shapes,
)
from support.rasters import read_raster, write_raster

PIXELS = stripes()
SAMPLES = np.concatenate([under(PIXELS, box) for box in BOXES], axis=1)
SAMPLE_NAMES = np.repeat(NAMES, [box[2] * box[3] for box in BOXES])


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path)


@pytest.fixture
def areas(tmp_path):
    return write_boxes(tmp_path / "areas.gpkg")


def config(folder, text):
    (folder / "config.yaml").write_text(text)
    return folder / "config.yaml"


def table(folder, samples=SAMPLES):
    rows = (
        ",".join([*map(repr, row), name])
        for row, name in zip(samples.T.tolist(), SAMPLE_NAMES, strict=True)
    )
    (folder / "samples.csv").write_text("\n".join(["b1,b2,b3,b4,class", *rows]))
    return folder / "samples.csv"


def legend(model):
    return [(each.id, each.name) for each in model.classes]


class TestEveryFormOfLabelsGivesThePlainEstimate:
    def test_polygons(self, scene, areas):
        model = train_plain(scene, training=areas)
        assert_statistics(model, PIXELS)
        assert legend(model) == [(1, "crops"), (2, "forest"), (3, "water")]
        assert model.spec.coverage > 0.99
        assert (model.predict(PIXELS) == TRUTH + 1).all()

    def test_points(self, scene, tmp_path):
        rows, columns = np.nonzero(box_ids())
        points = on_ground(shapely.points(columns + 0.9, rows + 0.1))
        path = write_shapes(
            tmp_path / "a.gpkg", points, {"id": box_ids()[rows, columns].astype(int)}
        )
        assert_statistics(train_plain(scene, training=path), PIXELS)

    def test_a_label_raster(self, scene, tmp_path):
        assert_statistics(train_plain(scene, write_raster(tmp_path / "ids.tif", box_ids())), PIXELS)

    def test_a_table_with_or_without_its_scene(self, scene, tmp_path):
        assert_statistics(train_plain(training=table(tmp_path)), PIXELS)
        assert_statistics(train_plain(scene, training=table(tmp_path)), PIXELS)
        assert_statistics(
            train_plain(training=table(tmp_path), bands="b4,1", scale=2), 2 * PIXELS[[3, 0]]
        )

    @pytest.mark.parametrize("clip", [None, (500_020, 3_999_550, 500_580, 3_999_990)])
    def test_boxes(self, scene, tmp_path, clip):
        lines = [
            f"- {{name: {n}, boxes: [{list(b)}]}}\n" for n, b in zip(NAMES, BOXES, strict=True)
        ]
        model = train_plain(
            scene, config=config(tmp_path, "classes:\n" + "".join(lines[::-1])), clip=clip
        )
        assert_statistics(model, PIXELS, BOXES[::-1])
        assert legend(model) == [(1, "water"), (2, "forest"), (3, "crops")]

    def test_arrays(self):
        assert_statistics(train_plain(PIXELS, training=box_ids()), PIXELS)
        assert_statistics(train_plain(SAMPLES, training=SAMPLE_NAMES), PIXELS)
        assert_statistics(train_plain(SAMPLES.T, training=list(SAMPLE_NAMES)), PIXELS)
        masked = np.ma.masked_equal(box_ids((0, 1, 2), background=9), 9)
        assert legend(train_plain(PIXELS, training=masked))[0] == (0, "0")

    def test_a_data_frame(self):
        pandas = pytest.importorskip("pandas")
        frame = pandas.DataFrame(SAMPLES.T, columns=list("abcd")).assign(kind=SAMPLE_NAMES)
        assert_statistics(train_plain(training=frame), PIXELS)

    def test_a_geodataframe(self, scene, areas):
        frame = pytest.importorskip("geopandas").read_file(areas)
        assert_statistics(train_plain(scene, training=frame.to_crs(4326)), PIXELS)
        assert_statistics(train_plain(scene, training=frame), PIXELS)
        assert frame.geometry[0] == on_ground(rectangle(*BOXES[0]))

    def test_xarray_brings_its_names_and_units(self, tmp_path):
        rioxarray = pytest.importorskip("rioxarray")
        path = write_scene(tmp_path, names=("blue", "green", "red", "nir"), scales=[0.5] * 4)
        with rioxarray.open_rasterio(path) as array:
            model = train_plain(array, training=box_ids())
        assert_statistics(model, PIXELS / 2)
        assert model.bands[3].name == "nir"

    @pytest.mark.parametrize(
        "arranged",
        [
            lambda array: array.chunk(16),
            lambda array: array.transpose("x", "band", "y").sortby("y"),
            lambda array: (
                array[:, 2:, 1:].to_dataset("band").rename_vars(dict(enumerate("abcd", 1)))
            ),
        ],
    )
    def test_xarray_with_labels_on_the_ground(self, scene, areas, tmp_path, arranged):
        frame = pytest.importorskip("geopandas").read_file(areas).to_crs(4326)
        ids = write_raster(tmp_path / "ids.tif", box_ids((3, 7, 9), 255), nodata=255)
        open_rasterio = pytest.importorskip("rioxarray").open_rasterio
        with open_rasterio(scene) as array, open_rasterio(ids) as image:
            for labels in (areas, frame, ids):
                assert_statistics(train_plain(arranged(array), labels), PIXELS)
            assert_statistics(train_plain(array, image.transpose("x", "y", "band")), PIXELS)
            with pytest.raises(InputError, match="'water' has no training pixel: its areas"):
                train_plain(arranged(array[:, :, :40]), areas)

    def test_band_files(self, areas, tmp_path):
        files = [write_raster(tmp_path / f"s_{at}.tif", band) for at, band in enumerate(PIXELS)]
        assert_statistics(train_plain(files, training=areas), PIXELS)


class TestClasses:
    @pytest.mark.parametrize(
        ("ids", "nodata", "dtype", "unlabelled"),
        [
            ((3, 7, 200), None, "uint8", 0),
            ((7, 300, 22531), 9, "uint16", 0),
            ((0, 1, 2), 9, "uint8", 255),
        ],
    )
    def test_ids_are_kept(self, scene, tmp_path, ids, nodata, dtype, unlabelled):
        path = write_raster(tmp_path / "ids.tif", box_ids(ids, nodata or 0), nodata=nodata)
        model = train_plain(scene, training=path)
        assert np.array_equal(model.predict(PIXELS), np.array(ids)[TRUTH])
        assert (model.spec.label_dtype, model.nodata) == (dtype, unlabelled)

    def test_names_keep_the_ids_that_pair_with_them(self, scene, tmp_path):
        path = write_boxes(tmp_path / "a.gpkg", columns={"class": NAMES, "code": [30, 10, 20]})
        assert legend(train_plain(scene, path)) == [(10, "forest"), (20, "water"), (30, "crops")]

    def test_a_config_gives_ids_colours_priors_and_the_decision(self, scene, areas, tmp_path):
        path = config(
            tmp_path,
            "bands: [blue, green, red, nir]\nclasses:\n"
            "- {id: 9, name: Water, color: '#0000ff', prior: 2}\n"
            "- {id: 4, name: crops, prior: 1}\n- {name: forest, prior: 1}\n"
            "decision: {actions: [{id: 5, name: ask}], losses: [{decide: ask, cost: 0.2}]}",
        )
        model = train(scene, areas, config=path)
        assert model.legend == {9: "water", 4: "crops", 6: "forest", 5: "ask"}
        assert model.priors.tolist() == [0.5, 0.25, 0.25]
        assert (model.classes[0].color, model.bands[3].name) == ("#0000ff", "nir")
        assert model.spec.decision.rule == "min-risk"
        overridden = train(scene, areas, config=path, priors="training")
        np.testing.assert_allclose(overridden.priors, np.array([480, 420, 450]) / 1350)

    @pytest.mark.parametrize(
        ("entry", "message"),
        [
            ("{name: forrest}", "line 2.*Did you mean 'forest'"),
            ("{name: a, boxes: [[70, 0, 5, 5]]}", "line 2.*outside"),
        ],
    )
    def test_a_fault_in_the_config_is_found_by_line(self, scene, areas, tmp_path, entry, message):
        with pytest.raises(InputError, match=message):
            train_plain(scene, areas, config=config(tmp_path, f"classes:\n- {entry}\n"))


class TestSkipping:
    def test_what_is_skipped_is_counted(self, tmp_path):
        pixels = PIXELS.copy()
        pixels[1, 4, 2:5], pixels[2, 5, 2], pixels[0, 6, 2] = -9999, np.nan, np.inf
        extra = [(2, 4, 5, 5), (22, 38, 15, 2), (90, 0, 5, 5), (0, 44, 3, 3), (0.1, 0.1, 0.2, 0.2)]
        names = {"class": [*NAMES, "crops", "water", "water", "", "water"]}
        path = write_boxes(tmp_path / "a.gpkg", [*BOXES, *extra], names)
        model = train_plain(write_scene(tmp_path, pixels, nodata=-9999), training=path)
        pixels[1, 4, 2:5] = np.nan
        assert_statistics(model, pixels, (BOXES[0], (22, 10, 15, 28), BOXES[2]))
        for text in (
            "5 labelled pixel",
            "30 pixel(s) where",
            "no class",
            "outside",
            "pixel centre",
        ):
            assert noted(model, text)

    @pytest.mark.parametrize(
        ("box", "message"),
        [
            ((90, 0, 5, 5), "outside the scene. Check the CRS"),
            ((0.1, 0.1, 0.2, 0.2), "no pixel centre.*use points"),
            ((3, 5, 2, 2), "under other classes"),
            ((0, 44, 3, 2), r"band 3 \(red\)\. Leave that band out with --bands"),
            ((0, 46, 3, 2), "in every band"),
        ],
    )
    def test_a_class_with_no_pixel_is_named_with_its_cause(self, tmp_path, box, message):
        pixels = PIXELS.copy()
        pixels[2, 44:], pixels[:, 46:] = np.nan, np.nan
        scene = write_scene(tmp_path, pixels, names=("blue", "green", "red", "nir"))
        path = write_boxes(tmp_path / "a.gpkg", [*BOXES, box], {"class": [*NAMES, "sand"]})
        with pytest.raises(InputError, match=f"'sand' has no training pixel: .*{message}"):
            train_plain(scene, training=path)

    def test_undeclared_fill_is_not_trained_on(self, areas, tmp_path):
        pixels = stripes(dtype="uint16")
        pixels[:, :8] = 0
        model = train_plain(write_scene(tmp_path, pixels), training=areas)
        assert_statistics(model, np.where(pixels, pixels, np.nan))

    def test_an_undeclared_extreme_value_is_refused(self, areas, tmp_path):
        pixels = PIXELS.copy()
        pixels[1, 10, 10] = -3e38  # the type's own extreme would be taken as fill
        with pytest.raises(InputError, match=r"band 2 hold huge values.*--nodata"):
            train(write_scene(tmp_path, pixels), training=areas)


class TestBands:
    def test_constant_and_repeated_bands_are_left_out(self, areas, tmp_path):
        extra = [np.full(TRUTH.shape, 0.1), PIXELS[1], PIXELS[0] - 2 * PIXELS[3]]
        pixels = np.concatenate([PIXELS, extra], dtype="float32")
        model = train_plain(write_scene(tmp_path, pixels), training=areas)
        assert_statistics(model, PIXELS)
        for text in ("5: it is constant", "6: it follows from band 2.", "from band 1 and band 4."):
            assert noted(model, text)
        assert np.array_equal(model.predict(pixels), model.predict(PIXELS))

    def test_models_are_in_physical_units(self, areas, tmp_path):
        stored = stripes(dtype="uint16")
        scene = write_scene(tmp_path, stored, scales=[1e-4] * 4, offsets=[-0.1] * 4)
        model = train_plain(scene, training=areas, bands="2-4")
        assert_statistics(model, stored[1:] * 1e-4 - 0.1)
        assert (len(model.spec.inputs.bands), model.spec.inputs.used) == (4, (1, 2, 3))
        samples = np.concatenate([under(stored, box) for box in BOXES], axis=1)
        for values in (samples, samples * 1e-4 - 0.1):
            assert_statistics(
                train_plain(scene, training=table(tmp_path, values)), stored * 1e-4 - 0.1
            )


class TestSeveralScenes:
    def test_their_pixels_are_pooled_by_class_name_and_band_name(self, areas, tmp_path):
        names, later = ("blue", "green", "red", "nir"), stripes(1)
        first = write_scene(tmp_path, names=names)
        second = write_raster(
            tmp_path / "b.tif", 2 * later[::-1], names=names[::-1], scales=[0.5] * 4
        )
        others = write_boxes(tmp_path / "b.gpkg", BOXES[1:], {"class": ["Forest", "water"]})
        model = train_plain([first, second], training=[areas, others])
        both = np.concatenate([under(PIXELS, BOXES[1]), under(later, BOXES[1])], axis=1)
        np.testing.assert_allclose(gaussians(model)[1].covariance, np.cov(both), rtol=1e-9)
        assert [each.samples for each in model.classes] == [420, 900, 960]
        assert train_plain(scenes=[first, second], training=areas).classes[0].samples == 840

    def test_lists_of_different_lengths_are_refused(self, scene, areas):
        with pytest.raises(InputError, match="3 scenes but 2 sets"):
            train_plain(scenes=[scene] * 3, training=[areas] * 2)


class TestLargeScenes:
    @pytest.fixture
    def large(self, tmp_path):
        return write_scene(tmp_path, np.tile(stripes(dtype="uint16"), (1, 24, 20)), block=128)

    def test_the_model_is_the_same_for_any_thread_count(self, large, tmp_path):
        ids = write_raster(tmp_path / "ids.tif", np.tile(box_ids(), (24, 20)))
        models = [train(large, ids, threads=count, components=2) for count in (1, 3)]
        assert models[0] == models[1]
        assert models[0].classes[0].samples == 420 * 24 * 20

    def test_only_the_blocks_under_the_labels_are_read(self, large, tmp_path, monkeypatch):
        boxes = (BOXES[0], (322, 346, 15, 30), (1003, 962, 12, 40))
        windows, read = [], Stack.read
        monkeypatch.setattr(Stack, "read", lambda self, at: windows.append(at) or read(self, at))
        monkeypatch.setattr("bayesmap.training.run.sample_pixels", lambda *_: np.empty((4, 0)))
        model = train_plain(large, write_boxes(tmp_path / "a.gpkg", boxes), nodata="none")
        blocks = [(0, 0, 128, 128), (256, 256, 128, 128), (896, 896, 128, 128)]
        assert sorted(window.flatten() for window in windows) == blocks
        assert_statistics(model, read_raster(large), boxes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scene": PIXELS}, "nothing to train on"),
        ({"training": "areas.gpkg"}, "need the scene"),
        ({"scene": PIXELS, "training": TRUTH[1:]}, "cannot be aligned"),
        ({"scene": SAMPLES, "training": SAMPLE_NAMES[1:]}, "do not go with labels"),
        ({"scene": SAMPLES, "training": SAMPLE_NAMES, "clip": "a.gpkg"}, "needs an image"),
        ({"scene": PIXELS, "training": TRUTH, "covarience": "full"}, "Did you mean 'covariance'"),
    ],
)
def test_misuse_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        train(**arguments)


def test_the_command_saves_the_model_and_keeps_an_earlier_one(scene, areas, tmp_path):
    output = tmp_path / "model.yaml"
    command = ["train", str(scene), "--training", str(areas), "-o", str(output)]
    printed = json.loads(CliRunner().invoke(cli, [*command, "--json"]).stdout)
    assert len(printed["bands"]) == 4
    assert [(each["id"], each["samples"]) for each in printed["classes"]] == [
        (1, 420),
        (2, 450),
        (3, 480),
    ]
    assert load_model(output) == train(scene, areas)
    assert CliRunner().invoke(cli, command).exit_code == 2
    assert (
        "Held-out accuracy" in CliRunner().invoke(cli, [*command, "--overwrite", "--tune"]).stdout
    )


def test_a_summary_pickles(scene, areas):
    summary = fit_model(scene, areas)
    assert pickle.loads(pickle.dumps(summary)) == summary


class TestRealData:
    @pytest.mark.parametrize(("covariance", "error"), [("full", 0.152), ("shared", 0.1715)])
    def test_statlog_has_its_known_error(self, data, covariance, error):
        settings = {"covariance": covariance, "priors": "training", "shrinkage": 0}
        model = train(training=data / "statlog/train.csv", **settings)
        test = np.loadtxt(data / "statlog/test.csv", delimiter=",", skiprows=1).T
        assert np.mean(model.predict(test[:-1]) != test[-1]) == pytest.approx(error, abs=0.002)

    def test_indian_pines_trains_every_class_on_a_tenth_of_its_labels(self, data):
        pixels = read_raster(data / "indian_pines/indian_pines.tif")
        truth = read_raster(data / "indian_pines/indian_pines_gt.tif")[0]
        tenth, cells = np.zeros_like(truth), np.flatnonzero(truth)[::10]
        tenth.flat[cells] = truth.flat[cells]
        model = train(pixels, training=tenth)
        assert len(model.classes) == 16
        assert np.mean((model.predict(pixels) == truth)[truth > tenth]) >= 0.70

    def test_chiapas_loses_its_constant_band_and_keeps_its_small_class(self, data):
        scene = data / "chiapas/LE70220491999322EDC01_stack.gtif"
        model = train_plain(scene, training=data / "chiapas/training_data.zip")
        assert (len(model.bands), model.classes[-1].name, model.classes[-1].samples) == (
            7,
            "water",
            16,
        )
        assert noted(model, "because 'water' has 16 samples")

    def test_slovenia_lists_its_columns_and_skips_unnamed_polygons(self, data):
        files = data / "slovenia/scene4.tif", data / "slovenia/LULC.gpkg"
        with pytest.raises(InputError, match=r"RABA_ID.*LULC_NAME"):
            train_plain(*files)
        model = train_plain(*files, field="lulc_name")
        assert model.legend[8] == "artificial surface"
        assert noted(model, "4 feature(s)")
