"""Which ids mean unlabelled: 0, negative ones, and --label-nodata."""

import numpy as np
import pytest
import shapely

from bayesmap import InputError, assess, run, sample
from support.class_maps import read_shapes, write_class_map
from support.labels import (
    BOXES,
    TRUTH,
    box_ids,
    noted,
    stripes,
    train_plain,
    write_boxes,
    write_scene,
)
from support.rasters import read_raster, write_raster

PIXELS = stripes()
DENSE = TRUTH.astype("uint8")


def counts(model):
    return {each.id: each.samples for each in model.classes}


@pytest.fixture(params=["file", "array"])
def trained(request, tmp_path):
    def train_on(ids, **keywords):
        if request.param == "array":
            return train_plain(PIXELS, ids, **keywords)
        return train_plain(
            write_scene(tmp_path), write_raster(tmp_path / "ids.tif", ids), **keywords
        )

    return train_on


def test_a_zero_that_looks_like_a_class_must_be_settled(trained):
    with pytest.raises(InputError, match=r"0 covers 33% .* --label-nodata none"):
        trained(DENSE)
    assert counts(trained(DENSE, label_nodata="none")) == {0: 960, 1: 960, 2: 960}
    assert counts(trained(DENSE, label_nodata=0)) == {1: 960, 2: 960}
    assert counts(trained(DENSE, label_nodata=2)) == {0: 960, 1: 960}


@pytest.mark.parametrize("gap", [np.s_[:12], np.s_[:12, :20]])
def test_zeros_over_the_labelled_classes_are_unlabelled(trained, gap):
    ids = DENSE + 1
    ids[gap] = 0
    assert counts(trained(ids))[1] == 720


def test_a_clip_does_not_change_what_zero_means(tmp_path):
    ids = np.where(np.arange(48)[:, None] < 20, DENSE, 0)
    files = write_scene(tmp_path), write_raster(tmp_path / "ids.tif", ids)
    assert counts(train_plain(*files, clip=(500_000, 3_999_800, 500_600, 4e6))) == {1: 400, 2: 400}


@pytest.mark.parametrize(
    ("tag", "given", "ids"),
    [(0, None, [1, 2]), (0, "none", [0, 1, 2]), (2, None, [0, 1]), (9, 0, [1, 2])],
)
def test_a_tag_and_the_option_together(tmp_path, tag, given, ids):
    path = write_raster(tmp_path / "ids.tif", DENSE, nodata=tag)
    assert list(counts(train_plain(write_scene(tmp_path), path, label_nodata=given))) == ids


def test_a_job_takes_the_option(tmp_path):
    write_scene(tmp_path)
    write_raster(tmp_path / "ids.tif", DENSE)
    (tmp_path / "job.yaml").write_text(
        'scenes: scene.tif\noutput: "maps/{name}.tif"\n'
        "train: {scene: scene.tif, training: ids.tif, label_nodata: none, tune: false}\n"
    )
    run(tmp_path / "job.yaml")
    assert np.array_equal(read_raster(tmp_path / "maps/scene.tif")[0], DENSE)


def test_one_class_in_all_is_refused(trained, tmp_path):
    with pytest.raises(InputError, match=r"only one class, '1'.*--label-nodata none"):
        trained((TRUTH == 1).astype("uint8"))
    path = write_boxes(tmp_path / "a.gpkg", columns={"class": ["roi"] * 3, "kind": list("abc")})
    with pytest.raises(InputError, match=r"only one class, 'roi'.*--field: kind \(3 values\)"):
        train_plain(write_scene(tmp_path), path)


@pytest.mark.parametrize("tag", [None, 255])
def test_zero_in_a_reference_is_a_class_if_the_map_has_one(tmp_path, tag):
    reference = write_raster(tmp_path / "r.tif", (TRUTH == 2).astype("uint8"), nodata=tag)
    mask = (TRUTH > 0).astype("uint8")
    for path in (mask, write_class_map(tmp_path / "m.tif", mask, {0: "dry", 1: "wet"}, nodata=9)):
        assert assess(path, reference).overall_accuracy == pytest.approx(2 / 3)
        assert assess(path, reference, label_nodata=0).samples == 960
    without = write_raster(tmp_path / "other.tif", 2 - mask)
    with pytest.raises(InputError, match="only class 1"):
        assess(without, reference)
    assert noted(assess(DENSE.clip(1), DENSE), "no class 0")
    assert assess(without, reference, label_nodata="none", pair_by="id").samples == 2880


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_negative_ids_in_an_image_are_unlabelled(trained, dtype):
    model = trained(box_ids(background=-9999, dtype=dtype))
    assert counts(model) == {1: 420, 2: 450, 3: 480}
    assert noted(model, "1,530 pixel(s)")


@pytest.mark.parametrize(
    "columns",
    [
        {"class": [1, -1, 3]},
        {"class": ["1", "-9999", "3"]},
        {"class": ["a", "unknown", "c"], "class_id": [1, -1, 3]},
    ],
)
def test_negative_ids_of_features_are_unlabelled(tmp_path, columns):
    model = train_plain(write_scene(tmp_path), write_boxes(tmp_path / "a.gpkg", BOXES, columns))
    assert counts(model) == {1: 420, 3: 480}
    assert noted(model, "1 row(s)")


def test_ids_in_a_list():
    pixels, ids = PIXELS.reshape(4, -1), TRUTH.ravel()
    assert counts(train_plain(pixels, ids - 1)) == {0: 960, 1: 960}
    assert counts(train_plain(pixels, ids, label_nodata=1)) == {0: 960, 2: 960}


def test_negative_ids_in_a_map_are_nodata(tmp_path):
    ids = (TRUTH + 1).astype("int16")
    reference = write_raster(tmp_path / "r.tif", ids)
    ids[:10] = -999
    path = write_raster(tmp_path / "map.tif", ids, nodata=-32768)
    result, drawn = assess(path, reference), sample(path, tmp_path / "p.gpkg", count=90)
    assert (result.samples, result.overall_accuracy) == (2280, 1)
    assert noted(result, "600 pixel(s) of the map") and noted(drawn, "600 pixel(s) of the map")
    assert shapely.get_y(read_shapes(tmp_path / "p.gpkg")[0]).max() < 3_999_900
