from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from bayesmap import InputError
from bayesmap.options import Options

GROUP_OF = {name: group for group in Options.__subclasses__() for name in group.names()}


class Opaque:
    """An object that must be neither printed nor compared."""

    shape = (2, 2)

    def __repr__(self):
        raise AssertionError("printed")

    def __eq__(self, other):
        raise AssertionError("compared")


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("bands", " 1-3, B08", ("1-3", "B08")),
        ("bands", np.array([3, 1]), ("3", "1")),
        ("bands", range(1, 3), ("1", "2")),
        ("nodata", "0", 0),
        ("nodata", 0.0, 0.0),
        ("nodata", np.uint64(2**64 - 1), 2**64 - 1),
        ("nodata", "nan", float("nan")),
        ("nodata", " None", "none"),
        ("scale", 2, (2.0,)),
        ("offset", "-.5,+1", (-0.5, 1.0)),
        ("clip", "0,1,2,3", (0.0, 1.0, 2.0, 3.0)),
        ("clip", Path("a,b.gpkg"), "a,b.gpkg"),
        ("co", {"COMPRESS": "ZSTD", "LEVEL": 3}, ("COMPRESS=ZSTD", "LEVEL=3")),
        ("layer", "Risk,confidence,risk", ("risk", "confidence")),
        ("smooth", 1, 1.0),
        ("shrinkage", "1", 1.0),
        ("components", 2.0, 2),
        ("components", "AUTO", "auto"),
        ("features", "PCA: 03", "pca:3"),
        ("cog", np.True_, True),
        ("field", 7, "7"),
    ],
)
def test_values_keep_the_types_that_stored_jobs_hashed(name, value, expected):
    group = GROUP_OF[name](**{name: value})
    assert repr(group.given()) == repr(replace(group).given()) == repr({name: expected})


@pytest.mark.parametrize("group", Options.__subclasses__())
def test_none_stands_for_the_default(group):
    assert group(**dict.fromkeys(group.names())) == group()
    assert group().given() == {}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("threads", 0, "threads cannot be 0. Give a whole number from 1 to 1024"),
        ("threads", True, "whole number"),
        ("smooth", "1,5", "decimal point"),
        ("resolution", float("inf"), "cannot be inf"),
        ("shrinkage", "some", "from 0 to 1, or auto"),
        ("covariance", "ful", "Did you mean 'full'"),
        ("layer", ["risk", "confidense"], "Did you mean 'confidence'"),
        ("scale", "1,0", "other than 0"),
        ("bands", [], "at least"),
        ("clip", (2, 0, 1, 1), "left,bottom,right,top"),
        ("device", "\udcff", "Choose from: cpu, cuda"),
        ("quiet", 2, "true or false"),
        ("mask", 3, "file name"),
        ("mask", [[0, 1]], "this list"),
        ("prior_map", {"forest": 1}, "this dict"),
    ],
)
def test_a_refusal_names_the_option_and_the_remedy(name, value, message):
    with pytest.raises(InputError, match=message) as refusal:
        GROUP_OF[name](**{name: value})
    assert refusal.value.key[0] == name


@pytest.mark.parametrize("group", Options.__subclasses__())
def test_an_object_is_kept_or_refused_without_being_printed_or_compared(group):
    value = Opaque()
    for entry in fields(group):
        if entry.name in ("mask", "prior_map", "training", "reference"):
            assert replace(group(**{entry.name: value})).given()[entry.name] is value
        else:
            with pytest.raises(InputError, match="this Opaque"):
                group(**{entry.name: value})


def test_the_objects_of_other_libraries_pass_through():
    import geopandas
    import xarray
    from distributed import Client

    frame = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy([0], [0]))
    client = Client.__new__(Client)
    for name, value in [
        ("clip", frame),
        ("clip", frame.geometry),
        ("mask", xarray.Dataset({"cloud": ("x", [1])})),
        ("prior_map", np.ones((2, 3, 3))),
        ("scheduler", client),
        ("config", {"classes": ["a"]}),
        ("priors", {1: 0.5}),
    ]:
        assert GROUP_OF[name](**{name: value}).given()[name] is value
