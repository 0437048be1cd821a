import numpy as np
import pytest

from bayesmap import InputError
from bayesmap.labels.class_column import Label, label_rows
from bayesmap.labels.samples import read_samples
from bayesmap.vectors.table import Table

CLEAN = "red,nir,class\n0.001,1200.5,forêt\n0.25,30,水\n0.5,1400,forêt\n"
SAVED = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons, decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands too": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1400", '"1,400"'),
    "tabs": CLEAN.replace(",", "\t"),
    "title and empty rows": "Samples, May\n\n".replace(",", "") + CLEAN.replace("\n", "\n,,\n"),
    "padded title": "Samples,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces and case": CLEAN.replace(",", " , ").replace("class", "Class").removesuffix("forêt\n")
    + " FORE\u0302T ",
    "a line break in quotes": CLEAN.removesuffix("forêt\n") + '"forêt\n"\n',
    "exponent": CLEAN.replace("0.001", "1e-3"),
    "row numbers": ",red,nir,class\n0,0.001,1200.5,forêt\n1,0.25,30,水\n2,0.5,1400,forêt\n",
    "two files joined": CLEAN.replace("0.5,1400", "red,nir,class\n0.5,1400"),
}


def saved(folder, text):
    path = folder / "my samples, 2024.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("text", [CLEAN, *SAVED.values()], ids=["clean", *SAVED])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    samples = read_samples(saved(tmp_path, text))
    assert [band.name for band in samples.bands] == ["red", "nir"]
    assert samples.pixels.tolist() == [[0.001, 0.25, 0.5], [1200.5, 30, 1400]]
    assert [samples.classes[code].name for code in samples.codes] == ["forêt", "水", "forêt"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30", "3O"), "line 3: '3O' in column 'nir' is not a number"),
        ("a;class\n1,234;x\n987;y\n", "line 2: '1,234' .* decimals or thousands"),
        ("a;class\n1.234;x\n987;y\n", "decimals or thousands"),
        (CLEAN + "0,5,14,forêt\n", "line 5 has 4 cells"),
        (CLEAN.replace("30", "3-0"), "line 3: '3-0' in column 'nir' is not a number"),
        (CLEAN.replace("30", "3_0"), "line 3: '3_0' in column 'nir' is not a number"),
        (CLEAN.replace("水", '"水'), "line 3: a quote is never closed"),
        ("1,2,forest\n3,4,water\n", "Add a header row"),
        ("a,a,class\n1,2,x\n", "two columns are named 'a'"),
        ("red,nir,class\n", "needs a header row"),
        (CLEAN.replace("水", "eau").encode("latin-1"), "not UTF-8"),
        ("a,b,class\n1,,x\n2,3,y\n4,5,y\n", "class 'x' .* 'b' is empty"),
        ("a,class\n1,5000000000\n2,1\n", "holds 5000000000, but a class id"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_samples(saved(tmp_path, text))


def test_rows_with_gaps_are_counted_and_other_columns_are_not_bands(tmp_path):
    text = (
        "fid,x,y,b1,b2,who,class\n1,5,6,1,2,me,a\n2,5,7,NA,3,me,a\n3,6,7,4,5,me,\n4,7,7,6,7,me,b\n"
    )
    samples = read_samples(saved(tmp_path, text))
    assert samples.pixels.tolist() == [[1, 6], [2, 7]]
    notes = " ".join(samples.notes)
    assert "bands: fid, x, y, who" in notes
    assert "1 row(s) with no class" in notes
    assert "1 row(s) with an empty band" in notes


def classes(field=None, **columns):
    return label_rows(Table.from_attributes("areas", columns.items()), field).classes


@pytest.mark.parametrize("field", [None, "code", " KIND "])
def test_ids_and_names_that_pair_are_both_kept(field):
    found = classes(field, code=[7, 3, 7], kind=["b", "c", "b"], area=[0.5, 0.1, 0.2])
    assert set(found) == {Label(7, "b"), Label(3, "c")}


def test_ids_that_do_not_pair_are_not_kept():
    assert classes(id=[1, 2, 3], kind=["b", "a", "b"]) == (Label(None, "a"), Label(None, "b"))


def test_a_colour_is_not_taken_for_a_name_nor_an_area_for_an_id():
    assert classes("code", code=[1, 2, 1], paint=["#f00", "#0f0", "#f00"]) == (Label(1), Label(2))
    assert classes("kind", kind=["a", "b"], area=[120, 77]) == (Label(None, "a"), Label(None, "b"))


def test_ids_may_be_text_or_floats_with_gaps():
    assert (
        classes(code=["10", " 2", None]) == classes(code=[10, 2, np.nan]) == (Label(2), Label(10))
    )


def test_text_such_as_3_point_1_is_a_name_but_a_fraction_is_not():
    assert classes(label=["3.1", "3.10", "3.1"]) == (Label(None, "3.1"), Label(None, "3.10"))
    with pytest.raises(InputError, match="holds fractions"):
        classes("label", label=[3.1, 3.2, 3.1])


def test_several_plausible_columns_are_listed():
    with pytest.raises(InputError, match=r"crop \(2 values\), owner \(2 values\).*--field"):
        classes(crop=["a", "a", "b"], owner=["x", "y", "y"])


def test_a_mistyped_field_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'landuse'"):
        classes("land-usage", landuse=["a"])


def test_too_many_classes_are_refused():
    with pytest.raises(InputError, match="at most 1000 classes"):
        classes("code", code=np.arange(1001))
