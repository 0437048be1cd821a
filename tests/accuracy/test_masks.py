"""A mask that is 75% right scores that, or is refused, however the two sides are coded."""

import numpy as np
import pytest

from bayesmap import InputError, assess, train
from support.labels import TRUTH, stripes
from support.rasters import write_raster

MASK = np.array([[1, 1, 1, 1, 0, 0, 0, 0]], "uint8")
WATER = np.array([[1, 1, 0, 0, 0, 0, 0, 0]], "uint8")


@pytest.fixture
def score(tmp_path):
    def overall(mask, truth, tags=(None, None), **keywords):
        mask = write_raster(tmp_path / "mask.tif", mask, nodata=tags[0])
        if truth.dtype != bool:
            truth = write_raster(tmp_path / "truth.tif", truth, nodata=tags[1])
        return assess(mask, truth, **keywords).overall_accuracy

    return overall


def test_a_reference_left_with_one_class(score):
    with pytest.raises(InputError, match=r"only class 1 .* --label-nodata none"):
        score(MASK, WATER, (None, 0))
    assert score(MASK, WATER, (None, 0), label_nodata="none") == 0.75
    assert score(MASK, WATER, (None, 0), label_nodata=0) == 1
    with pytest.raises(InputError, match=r"only class 0 .* remove that tag"):
        score(MASK * 255, WATER * 255, (None, 255))


@pytest.mark.parametrize(("given", "remedy"), [(None, "nodata none"), ("none", "unset-nodata")])
def test_a_map_left_with_one_class(score, given, remedy):
    with pytest.raises(InputError, match=remedy):
        score(MASK, WATER, (0, None), label_nodata=given)


@pytest.mark.parametrize("truth", [WATER * 255, WATER + 1, 2 - WATER])
def test_a_reference_under_other_ids(score, truth):
    with pytest.raises(InputError, match="number their classes differently"):
        score(MASK, truth)
    assert score(MASK, truth, pair_by="id", label_nodata="none") <= 0.5


@pytest.mark.parametrize("given", [None, "none"])
def test_a_map_under_other_ids(score, given):
    with pytest.raises(InputError, match=r"only class 1|differently"):
        score(MASK + 1, WATER, (0, None), label_nodata=given)


def test_codings_that_agree(score):
    assert score(MASK, WATER) == score(MASK, WATER > 0) == score(MASK * 255, WATER * 255) == 0.75


def test_an_untagged_background_in_a_reference(score):
    truth = np.array([[1, 1, 0, 255, 0, 255, 255, 255]], "uint8")
    with pytest.raises(InputError, match="--label-nodata 255"):
        score(MASK, truth)
    assert score(MASK, truth, label_nodata=255) == 0.75


@pytest.mark.parametrize("value", [255, 65535])
def test_an_untagged_background_in_training(value):
    ids = (TRUTH + 1).astype("uint16")
    ids[:30] = value
    with pytest.raises(InputError, match=f"--label-nodata {value}"):
        train(stripes(), ids, tune=False)
    for given, expected in [(value, [1, 2, 3]), ("none", [1, 2, 3, value])]:
        model = train(stripes(), ids, tune=False, label_nodata=given)
        assert [each.id for each in model.classes] == expected
