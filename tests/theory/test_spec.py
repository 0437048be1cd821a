from dataclasses import replace

import numpy as np
import pytest

from bayesmap import InputError
from bayesmap.legend import MAX_ID
from bayesmap.names import NameIndex
from bayesmap.theory.spec import check_size, fill_ids
from support.normal_models import normal_model


@pytest.mark.parametrize(
    ("ids", "filled"),
    [
        ([None, None], [1, 2]),
        ([None, 1, None], [2, 1, 3]),
        ([3, 300, None], [3, 300, 301]),
        ([MAX_ID, None, 1], [MAX_ID, 2, 1]),
    ],
)
def test_missing_ids_take_the_next_unused_numbers(ids, filled):
    assert fill_ids(ids) == filled


@pytest.mark.parametrize(
    ("ids", "dtype", "nodata"),
    [
        ((3, 255), np.uint8, 0),
        ((0, 254), np.uint8, 255),
        ((0, 255), np.uint16, 65535),
        ((7, 22531), np.uint16, 0),
        ((0, MAX_ID), np.uint32, MAX_ID + 1),
    ],
)
def test_labels_take_the_smallest_type_with_room_for_nodata(ids, dtype, nodata):
    spec = normal_model((0, 1), (1, 1))
    classes = tuple(replace(each, id=code) for each, code in zip(spec.classes, ids, strict=True))
    spec = replace(spec, classes=classes)
    assert (spec.label_dtype, spec.nodata) == (dtype, nodata)


def test_a_component_of_no_weight_is_dropped():
    (kept,) = normal_model([(0, 9, 1), (2, 4, 1)]).gaussians
    assert kept.mean == [4]


def test_priors_and_weights_are_normalised():
    spec = normal_model([(3, 0, 1), (1, 2, 1)], (1, 1), priors=[1, 4])
    assert [each.prior for each in spec.classes] == [0.2, 0.8]
    assert [each.weight for each in spec.classes[0].components] == [0.75, 0.25]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"priors": [1, np.nan]}, ("classes", 1, "prior")),
        ({"names": ["a", "a "]}, ("classes", 1, "name")),
        ({"rule": "best"}, ("decision", "rule")),
        (
            {"priors": [1, 0], "rule": "neyman-pearson", "target": "a", "false_alarm": 0.1},
            ("decision", "target"),
        ),
    ],
)
def test_errors_carry_the_key_of_the_culprit(settings, key):
    with pytest.raises(InputError) as caught:
        normal_model((0, 1), (1, 1), **settings)
    assert caught.value.key == key


def test_bands_and_classes_are_limited_together():
    check_size(classes=1000, components=1000, matrices=1, dimensions=512)
    check_size(classes=128, components=128, matrices=128, dimensions=512)
    with pytest.raises(InputError, match="129 matrices of 512 × 512"):
        check_size(classes=129, components=129, matrices=129, dimensions=512)


def test_a_name_is_found_in_any_case_unless_that_is_ambiguous():
    index = NameIndex(["Forêt dense", "Water", "water"])
    assert index.find(" fore\u0302t  DENSE") == 0
    assert [index.find(name) for name in ("Water", "water", "WATER")] == [1, 2, None]
