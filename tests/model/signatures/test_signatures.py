import shutil
from pathlib import Path

import numpy as np
import pytest

from bayesmap import InputError, load_model
from support.rasters import read_raster

SAMPLES = Path(__file__).parent / "files"
"""What GRASS 8.2.1, SAGA 8.5.0 and OTB 8.1.1 wrote for img.tif and lab.tif, which are synthetic.

The .gsg follows the layout of a real file, but ArcGIS did not write it.
"""
SIG, SIGSET, GSG = "grass821_v1.sig", "grass821_x10000.sigset", "arcgis_layout.gsg"
SAGA, OTB = "saga850.xml", "otb811_bayes.txt"


@pytest.fixture
def load(tmp_path):
    def load(text, name="signatures"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return load_model(tmp_path / name)

    return load


def text_of(name):
    return (SAMPLES / name).read_text()


@pytest.mark.parametrize(
    ("name", "ids", "unit", "ddof", "tolerance"),
    [
        (SIG, [1, 2, 3], 1, 1, 1e-9),
        (SIGSET, [3, 7, 20], 10_000, 0, 0.1),
        (GSG, [3, 7, 20], 1, 1, 1e-10),
        (SAGA, [3, 7, 20], 1, 1, 1e-6),
        (OTB, [3, 7, 20], 1, 1, 1e-14),
    ],
)
def test_statistics_are_those_of_the_training_pixels(name, ids, unit, ddof, tolerance):
    model = load_model(SAMPLES / name)
    pixels = read_raster(SAMPLES / "img.tif").astype(float) * unit
    (labels,) = read_raster(SAMPLES / "lab.tif")
    assert list(model.legend) == ids
    assert model.spec.inputs.stored_units
    for label, code, gaussian in zip((3, 7, 20), ids, model.spec.gaussians, strict=True):
        own = pixels[:, labels == label]
        assert gaussian.mean == pytest.approx(own.mean(axis=1), rel=2e-5)
        assert gaussian.covariance == pytest.approx(np.cov(own, ddof=ddof), abs=tolerance)
        assert set(model.predict(own)) == {code}


@pytest.mark.parametrize("name", [SIG, SIGSET, GSG, SAGA, OTB])
def test_a_file_saved_on_windows_reads_the_same(load, name):
    assert load("\ufeff" + text_of(name).replace("\n", "\r\n")) == load(text_of(name))


@pytest.mark.parametrize("name", [SIG, SIGSET, GSG, SAGA, OTB])
def test_a_file_cut_short_is_refused(load, name):
    text = text_of(name)
    for share in (0.3, 0.6, 0.87):
        with pytest.raises(InputError, match="signatures"):
            load(text[: int(len(text) * share)])


def test_grass_7_and_version_2(load):
    body = "#water\n10\n{}1 2\n4\n1 9\n0 0.5 1\n#\n12\n{}5 6\n1\n0 1\n"
    old = load("#\n" + body.format("", ""))
    assert old.legend == {1: "water", 2: "2"}
    assert (old.classes[0].color, old.classes[0].samples) == ("#0080ff", 10)
    assert old.spec.gaussians[0].covariance.tolist() == [[4, 1], [1, 9]]
    new = load("2\n#title\nS2_4 S2_8 \n1\n" + body.format("30\n", "7\n"))
    assert new.legend == {30: "water", 7: "7"}
    with pytest.raises(InputError, match=r"line 1: Version 3.*Upgrade"):
        load("3\n#title\n")


def test_a_grass_7_sigset_with_subclasses_and_unknown_tags(load):
    subclass = " subclass:\n  pi: {}\n  novelty: 1\n  means: {}\n  covar:\n    2\n endsubclass:\n"
    parts = subclass.format(0.25, 1) + subclass.format(0.75, 9)
    model = load(f"title: x\nnbands: 1\nclass:\n classnum: 4\n classtitle: a: b\n{parts}endclass:")
    assert model.legend == {4: "a: b"}
    assert [(p.weight, *p.gaussian.mean) for p in model.classes[0].components] == [
        (0.25, 1),
        (0.75, 9),
    ]


def test_a_grass_signature_goes_by_its_folder(tmp_path):
    shutil.copy(SAMPLES / SIG, tmp_path / "sig")
    assert load_model(tmp_path) == load_model(SAMPLES / SIG)


def test_a_class_that_rounding_left_singular_is_kept_and_named(load):
    assert "for class 7" in load_model(SAMPLES / SAGA).notes[-1]
    flat = load("#\n#a\n5\n0 0\n1\n0 0\n#b\n5\n3 0\n1\n0 1\n")
    assert flat.predict([[0, 0], [0, 1]]).tolist() == [1, 2]
    with pytest.raises(InputError, match=r"class 'a'.*more than the file's rounding"):
        load("#\n#a\n5\n0 0\n1\n2 1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (text_of("grass821_empty.sigset"), "no classes"),
        (text_of(GSG).replace("3\n# ====", "0\n# ===="), "line 13: .*lacks covariances"),
        (text_of(SIG).replace("5.82133e-05", "oops"), "line 8: .*oops"),
        (text_of(SAGA).replace(" 0.079577", ""), "<mean> of class '3'"),
        (text_of(SAGA).replace("?>", "?><!DOCTYPE a [<!ENTITY b 'c'>]>"), "DOCTYPE"),
        (text_of(OTB).replace("nbayes", "rtrees"), "-classifier bayes"),
    ],
    ids=["empty", "means only", "word", "short", "doctype", "forest"],
)
def test_unusable_signatures_are_refused_with_the_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_arcgis_names_decimal_commas_and_touching_columns(load):
    model = load(text_of(GSG))
    assert list(model.legend.values()) == ["grass", "forest", "soil"]
    assert load(text_of(GSG).replace(".", ",").replace("5 -", "5-")) == model


def test_saga_classes_named_by_text(load):
    assert load(text_of(SAGA).replace(">7<", ">forêt<")).legend == {1: "3", 2: "forêt", 3: "20"}


def test_saga_xml_that_begins_on_the_declarations_line(load):
    assert load(text_of(SAGA).replace("?>\n", "?>")) == load(text_of(SAGA))


@pytest.mark.parametrize(
    ("table", "priors"),
    [
        ("3 .5\n", [0.5, 0.25, 0.25]),
        ("20\t0,3\r\n\r\n7 0\r\n", [0.7, 0, 0.3]),
        ("3 .1\n7 .1\n20 .2", [0.25, 0.25, 0.5]),
    ],
)
def test_arcgis_priors_as_a_config_or_beside_the_signatures(tmp_path, load, table, priors):
    (tmp_path / "land.txt").write_text(table, newline="")
    assert load_model(SAMPLES / GSG, tmp_path / "land.txt").priors == pytest.approx(priors)
    beside = load(text_of(GSG), "land.gsg")
    assert beside.priors == pytest.approx(priors)
    assert beside.notes == ("Priors are from land.txt.",)


@pytest.mark.parametrize(
    ("table", "message"),
    [("3 .5\n4 .1", "no class with id 4"), ("3 .5\n7 .6", "sum to 1.1"), ("3 .5\n7 -.1", "from 0")],
)
def test_impossible_arcgis_priors_are_refused_by_line(tmp_path, table, message):
    (tmp_path / "priors.txt").write_text(table)
    with pytest.raises(InputError, match=rf"priors\.txt, line 2.*{message}"):
        load_model(SAMPLES / GSG, tmp_path / "priors.txt")
