import json
import pickle
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import Geod
from rasterio.transform import Affine
from scipy.special import softmax

import bayesmap
from bayesmap import EmptyError, InputError, Model, WorkError, classify
from bayesmap.legend import Outcome, rgb
from bayesmap.model.load import model_hash
from bayesmap.theory.decision import Loss, Reject
from support.class_maps import legend_of
from support.mapped import (
    COVARIANCES,
    MEANS,
    NAMES,
    contents,
    disk_full_at,
    drawn_pixels,
    scipy_joint,
    scipy_map,
    three_classes,
    write_scene,
)
from support.rasters import read_raster, write_raster

pytestmark = pytest.mark.filterwarnings("error")
MODEL = three_classes(priors=(0.5, 0.2, 0.3))


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scene.tif")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "map.tif"


def relabelled(ids=(1, 2, 3), names=NAMES):
    pairs = zip(MODEL.classes, ids, names, strict=True)
    classes = tuple(replace(each, id=code, name=name) for each, code, name in pairs)
    return Model(replace(MODEL.spec, classes=classes))


def test_the_map_and_its_summary_are_scipys(tmp_path, output):
    pixels = drawn_pixels()
    pixels[1, 5:9, 10:20] = 0
    summary = classify(write_raster(tmp_path / "s.tif", pixels, nodata=0), MODEL, output)
    expected = np.where(pixels.all(axis=0), scipy_map(MODEL.spec, pixels), 0)
    assert np.array_equal(read_raster(output)[0], expected)
    plain = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    assert (plain["output"], plain["pixels"], plain["nodata"]) == (str(output), 4200, 40)
    assert plain["coverage"] > 0.99
    assert plain["classes"] == [
        {"id": n, "name": name, "pixels": (count := (expected == n).sum()), "hectares": count / 100}
        for n, name in enumerate(NAMES, 1)
    ]
    assert pickle.loads(pickle.dumps(summary)) == summary
    assert classify(tmp_path / "s.tif", MODEL).classes == summary.classes


@pytest.mark.parametrize(
    "layout",
    [
        {"block": 256},
        {"block": 240, "interleave": "band"},
        {"blockysize": 7},
        {"blockysize": 700, "compress": "deflate"},
    ],
    ids=str,
)
def test_the_file_is_the_same_for_any_layout_and_thread_count(tmp_path, layout):
    scene = write_scene(tmp_path / "scene.tif", (700, 900), **layout)
    for threads in (1, 3):
        classify(scene, MODEL, tmp_path / f"{threads}.tif", threads=threads)
    assert (tmp_path / "1.tif").read_bytes() == (tmp_path / "3.tif").read_bytes()
    assert np.array_equal(read_raster(tmp_path / "3.tif")[0], MODEL.predict(read_raster(scene)))


@pytest.mark.parametrize(
    ("ids", "dtype", "nodata"),
    [
        ((3, 7, 255), "uint8", 0),
        ((300, 7, 22531), "uint16", 0),
        ((0, 1, 2), "uint8", 255),
        ((0, 1, 255), "uint16", 65535),
        ((5, 100_000, 2), "uint32", 0),
    ],
)
def test_ids_are_kept_in_the_smallest_type(scene, output, ids, dtype, nodata):
    model = relabelled(ids)
    summary = classify(scene, model, output, preview=output.with_suffix(".png"))
    expected = scipy_map(model.spec, drawn_pixels())
    with rasterio.open(output) as raster:
        assert (raster.dtypes[0], raster.nodata) == (dtype, nodata)
        assert np.array_equal(raster.read(1), expected)
    assert [area.pixels for area in summary.classes] == [(expected == n).sum() for n in ids]


@pytest.mark.parametrize("cog", [False, True])
def test_the_map_carries_its_legend_and_tags(scene, output, cog):
    names = ("forêt <&>", 'a "b"', "川")
    classify(scene, model := relabelled((1, 4, 9), names), output, cog=cog)
    assert sorted(contents(output.parent)) == ["map.tif", "map.tif.aux.xml"]
    legend = legend_of(output)
    assert [(each.id, each.name) for each in legend] == list(zip((1, 4, 9), names, strict=True))
    with rasterio.open(output) as raster:
        assert [raster.colormap(1)[each.id][:3] for each in legend] == [
            rgb(e.color) for e in legend
        ]
        assert raster.tags()["BAYESMAP_MODEL"] == model_hash(model)
        assert raster.tags()["BAYESMAP_VERSION"] == bayesmap.__version__
        assert raster.compression.name == "deflate"
    with rasterio.open(damaged := write_scene(output.with_name("damaged.tif")), "r+") as raster:
        raster.update_tags(BAYESMAP_CLASSES='[[1, "a", "red<"]]')
    assert legend_of(damaged) == (Outcome(1, "a"),)
    other = write_raster(output.with_name("other.tif"), np.ones((2, 2), np.uint8))
    shutil.copy(f"{output}.aux.xml", f"{other}.aux.xml")
    assert tuple(each.name for each in legend_of(other)) == names


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL's programs are not installed")
def test_gdal_shows_the_class_names(scene, output):
    classify(scene, relabelled(names=("a<b", "é", "c")), output)
    info = json.loads(subprocess.check_output(["gdalinfo", "-json", output]))
    assert info["bands"][0]["categories"] == ["", "a<b", "é", "c"]
    table = info.get("rat") or info["bands"][0]["rat"]
    assert [row["f"][:2] for row in table["row"]] == [[1, "a<b"], [2, "é"], [3, "c"]]


def test_a_cog_has_overviews_that_hold_only_class_ids(tmp_path, output):
    scene = write_scene(tmp_path / "scene.tif", (601, 1030))
    classify(scene, relabelled((10, 20, 90)), output, cog=True, layer="confidence")
    for path in (output, output.with_suffix(".confidence.tif")):
        with rasterio.open(path) as raster:
            assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    with rasterio.open(output, overview_level=0) as overview:
        assert set(np.unique(overview.read())) == {10, 20, 90}


@pytest.mark.parametrize("cog", [False, True])
def test_a_crs_that_geotiff_cannot_hold_survives_in_the_sidecar(tmp_path, output, cog):
    scene = write_scene(tmp_path / "scene.tif", crs="+proj=eqearth +lon_0=7 +datum=WGS84")
    classify(scene, MODEL, output, cog=cog)
    with rasterio.open(scene) as given, rasterio.open(output) as made:
        assert given.crs and made.crs == given.crs


def box_hectares(west, south, east, north):
    along = np.linspace(west, east, 200)
    ring = np.r_[along, along[::-1]], np.repeat([south, north], 200)
    return abs(Geod(ellps="WGS84").polygon_area_perimeter(*ring)[0]) / 1e4


@pytest.mark.parametrize(
    ("crs", "transform", "hectares"),
    [
        ("EPSG:4326", Affine(0.01, 0, 10, 0, -0.01, 60.6), box_hectares(10, 60, 10.7, 60.6)),
        ("EPSG:3857", Affine(10, 0, 0, 0, -10, 8_399_738), 42 / 4 * 1.0034),  # 60° north
        ("EPSG:2263", Affine(100, 0, 1e6, 0, -100, 2e5), 4200 * 30.48006**2 / 1e4),
        (None, None, None),
    ],
)
def test_hectares_are_ground_area(tmp_path, output, crs, transform, hectares):
    scene = write_scene(tmp_path / "scene.tif", crs=crs, transform=transform)
    areas = [area.hectares for area in classify(scene, MODEL, output).classes]
    assert areas == [None] * 3 if crs is None else sum(areas) == pytest.approx(hectares, rel=1e-3)


def test_layers_match_scipy_and_stay_finite_far_from_every_class(tmp_path, output):
    losses = (Loss("forest", 6, "river"), Loss("review", 0.2))
    model = three_classes(rule="min-risk", losses=losses, actions=(Outcome(9, "review"),))
    pixels = drawn_pixels().astype(np.float32)
    pixels[:, 0, 0], pixels[0, 0, 1] = 5e6, np.nan
    names = ("confidence", "posteriors", "distance", "risk")
    summary = classify(write_raster(tmp_path / "s.tif", pixels), model, output, layer=names)
    made = {name: read_raster(output.with_name(f"map.{name}.tif")) for name in names}
    assert summary.layers["risk"] == str(output.with_name("map.risk.tif"))
    posteriors = softmax(scipy_joint(model.spec, pixels), axis=0)
    risks = np.tensordot(model.spec.loss_matrix, posteriors, 1)
    offsets = pixels[None] - MEANS[..., None, None]
    squares = np.einsum("kihw,kij,kjhw->khw", offsets, np.linalg.inv(COVARIANCES), offsets)
    np.testing.assert_allclose(made["posteriors"], posteriors, atol=1e-4)
    np.testing.assert_allclose(made["confidence"][0], posteriors.max(axis=0), atol=1e-4)
    np.testing.assert_allclose(made["risk"][0], risks.min(axis=0), atol=1e-4)
    np.testing.assert_allclose(made["distance"][0], squares.min(axis=0) ** 0.5, 1e-4, 1e-3)
    assert summary.classes[3].pixels == (risks.argmin(axis=0) == 3).sum() > 0
    with rasterio.open(summary.layers["posteriors"]) as raster:
        assert raster.descriptions == NAMES
        assert np.isnan(raster.nodata)


def test_a_config_is_laid_over_the_model(scene, output, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "classes: [{name: forest, prior: 1}, {name: river, prior: 1}, {name: canyon, prior: 50}]"
    )
    classify(scene, MODEL, output, config=tmp_path / "c.yaml")
    expected = scipy_map(three_classes(priors=(1, 1, 50)).spec, drawn_pixels())
    assert np.array_equal(read_raster(output)[0], expected)


def test_training_first_gives_the_trained_models_map(scene, output, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", MODEL.predict(drawn_pixels()))
    settings = {"training": labels, "bands": "3,1", "covariance": "shared"}
    classify(scene, output=output, **settings)
    expected = scipy_map(bayesmap.train(scene, **settings).spec, drawn_pixels()[[2, 0]])
    assert np.array_equal(read_raster(output)[0], expected)


def test_the_preview_shows_the_map_gathered_from_every_window(tmp_path, output):
    pixels = np.empty((3, 1500, 1500), np.uint16)
    pixels[:] = MEANS[0][:, None, None]
    pixels[:, 750:, 750:] = MEANS[1][:, None, None]
    scene = write_raster(tmp_path / "scene.tif", pixels, block=240)
    classify(scene, MODEL, output, preview=tmp_path / "p.png")
    forest, river, _ = (rgb(each.color) for each in legend_of(output))
    with Image.open(tmp_path / "p.png") as picture:
        corners = [picture.getpixel((1128 + x, 410 + y)) for y in (-4, 4) for x in (-4, 4)]
    assert corners == [forest, forest, forest, river]


def test_replacing_a_map_drops_its_overviews_and_names_its_old_layers(scene, output):
    classify(scene, MODEL, output, layer="risk")
    for suffix in (".ovr", ".msk"):
        output.with_name(output.name + suffix).write_text("old")
    summary = classify(scene, relabelled(names="xyz"), output, overwrite=True)
    assert sorted(contents(output.parent)) == ["map.risk.tif", "map.tif", "map.tif.aux.xml"]
    assert "forest" not in output.with_name("map.tif.aux.xml").read_text()
    assert "map.risk.tif is from an earlier run" in summary.notes[-1]


@pytest.mark.parametrize("existing", ["map.tif", "map.risk.tif", "map.png"])
def test_any_existing_output_is_refused(scene, tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{existing} exists.*--overwrite"):
        classify(scene, MODEL, tmp_path / "map.tif", layer="risk", preview=tmp_path / "map.png")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["scene.tif", "mask.tif", "priors.tif"])
def test_no_input_is_overwritten(scene, tmp_path, name):
    mask = write_raster(tmp_path / "mask.tif", np.zeros((60, 70), np.uint8))
    inputs = {"mask": f"{mask}:1", "prior_map": write_scene(tmp_path / "priors.tif")}
    with pytest.raises(InputError, match="one of the inputs"):
        classify(scene, MODEL, tmp_path / name, overwrite=True, **inputs)


def test_a_truncated_scene_or_a_full_disk_keeps_the_earlier_outputs(tmp_path, output):
    scene = write_scene(tmp_path / "scene.tif", (600, 700), block=128, compress="deflate")
    settings = {"layer": "confidence", "preview": output.with_suffix(".png"), "overwrite": True}
    classify(scene, MODEL, output, **settings)
    before = contents(output.parent)
    for limit in (len(content) - 100 for content in before.values()):
        with pytest.raises(WorkError, match=r"Cannot write \S*out/map"), disk_full_at(limit):
            classify(scene, MODEL, output, **settings)
    scene.write_bytes(scene.read_bytes()[:-5000])
    with pytest.raises(WorkError, match=r"scene\.tif"):
        classify(scene, MODEL, output, **settings)
    assert contents(output.parent) == before


def test_a_scene_with_no_valid_pixel_is_empty(tmp_path, output):
    scene = write_raster(tmp_path / "s.tif", np.zeros((3, 9, 9), np.uint16), nodata=0)
    with pytest.raises(EmptyError, match="no valid pixel"):
        classify(scene, MODEL, output)
    assert not output.parent.exists()


def test_rejections_are_counted_and_tagged(scene, output):
    model = three_classes(ambiguous=Reject(0.8, Outcome(7, "ambiguous")))
    doubtful = softmax(scipy_joint(model.spec, drawn_pixels()), axis=0).max(axis=0) < 0.8
    assert classify(scene, model, output).classes[-1].pixels == doubtful.sum()
    with rasterio.open(output) as raster:
        assert raster.tags()["BAYESMAP_NOT_CLASSES"] == "7"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": None}, "--model.*--training"),
        ({"covariance": "shared"}, "--covariance is for training"),
        ({"overwrit": True}, "Did you mean 'overwrite'"),
        ({"output": "map.png"}, r"end in \.tif"),
        ({"output": 3}, "file name"),
        ({"preview": "map.jpg"}, r"end in \.png"),
        ({"output": None, "layer": "risk"}, "Give an output"),
        ({"co": "COMPRESS=JPEG"}, "exactly"),
        ({"bands": "1,2"}, "3 bands"),
    ],
)
def test_bad_requests_are_refused(scene, output, change, message):
    with pytest.raises(InputError, match=message):
        classify(scene, **{"model": MODEL, "output": output} | change)
    assert not output.parent.exists()
