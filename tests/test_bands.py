import pytest

from bayesmap.bands import Band, Inputs, find_bands, name_bands
from bayesmap.errors import InputError
from bayesmap.sensors import band_token


def bands(names, hint=""):
    return name_bands([None if name == "-" else name for name in names.split()], hint)


def match(model, scene, used=None):
    model, scene = (bands(side) if isinstance(side, str) else side for side in (model, scene))
    return Inputs(model, used or tuple(range(len(model)))).match(scene)


PHOTOGRAPH = (Band("red"), Band("green"), Band("blue"))


@pytest.mark.parametrize(
    ("model", "scene", "positions"),
    [
        ("B02 B03 B04", "B04 B02 B03", (1, 2, 0)),
        ("B02 B03", "b3 B01 SR_B2", (2, 0)),
        ("slope height", "Height slope", (1, 0)),
        ("red nir", "B02 B04 B08 B8A", (1, 2)),
        ("red nir", "B02 B04 B8A", (1, 2)),
        ("- - -", "B04 B03 B02", (0, 1, 2)),
        ("B04 B03 B02", "- - -", (0, 1, 2)),
        ("Band1 Band2", "Band2 Band1", (0, 1)),
        ("may june", "july august", (0, 1)),
        ("red green", "B3 B2", (0, 1)),
        ("red_2020 nir_2020", "NIR_2021 Red_2021", (1, 0)),
        ("ndvi_2020 slope", "ndvi_2021 slope", (0, 1)),
        ("Sigma0_VV Sigma0_VH", "VH_db VV_db", (1, 0)),
        ("B04 B08 B04 B08", "B08 B04 B08 B04", (1, 0, 3, 2)),
        ("blue green red", PHOTOGRAPH, (2, 1, 0)),
        ("nir swir16 swir22", PHOTOGRAPH, (0, 1, 2)),
        (bands("B3 B4", "LT05_L2SP"), bands("B3 B4 B5", "LC08_L2SP"), (1, 2)),
        (bands("B4 B5", "LC09_L2SP"), "B04 B05 B08", (0, 2)),
    ],
)
def test_bands_match_by_colour_or_name_and_else_by_position(model, scene, positions):
    assert match(model, scene) == positions


@pytest.mark.parametrize(
    ("model", "scene"),
    [
        ("red_2020 nir_2020", "blue_2021 nir_2021"),
        ("Sigma0_VV Sigma0_VH", "HH_db HV_db"),
        ("B04 B08 B04 B08", "B04 B08"),
        ("- - -", "- -"),
        ("- -", "- - -"),
        ("B02 B03 B04", "B02 B03 B05"),
        ("red green blue", "nir swir16 swir22"),
        ("red green blue", "B08 B11 B12"),
        ("VV VH", "HH HV"),
        ("VV VH", "red nir"),
        ("a b c", "b a d"),
        ("B08 B8A", "B04 B8A"),
        (bands("B3 B4", "LT05_L2SP"), bands("B3 B4", "LC08_L2SP")),
    ],
)
def test_a_wrong_count_and_names_that_disagree_are_refused(model, scene):
    with pytest.raises(InputError, match="--bands"):
        match(model, scene)


def test_a_model_takes_scenes_with_or_without_its_unused_bands():
    assert match("- - - -", "- - - -", used=(3, 1)) == (3, 1)
    assert match("- - - -", "- -", used=(3, 1)) == (0, 1)
    assert match("a b c", "c a", used=(0, 2)) == (1, 0)


def test_bands_are_chosen_by_number_range_name_and_colour():
    offered = bands("B02 B03 B04 B8A B11 B12")
    assert find_bands(offered, ["3-1", "nir", "b12", "5"]) == (2, 1, 0, 3, 5, 4)
    for tokens, cause in [
        ("0", "1 to 6"),
        ("2-7", "1 to 6"),
        ("gren", "'green'"),
        ("3 red", "twice"),
    ]:
        with pytest.raises(InputError, match=cause):
            find_bands(offered, tokens.split())


@pytest.mark.parametrize(
    ("stem", "token"),
    [
        ("T22HBD_20210122T133229_B8A_20m", "B8A"),
        ("LC08_L2SP_008059_20191201_20200825_02_T1_SR_B4", "B4"),
        ("LC08_sr_band5", "B5"),
        ("s1a-iw-grd-vh-20200101", "vh"),
        ("red_river_nir", "nir"),
        ("S2B_tile", None),
    ],
)
def test_the_band_token_of_a_file_name(stem, token):
    assert band_token(stem) == token


def test_the_bands_of_an_unknown_sensor_get_no_colours():
    for names in ("B2 B3 B4 B8", " ".join(f"B{number:02}" for number in range(1, 30))):
        assert not any(band.common_name for band in bands(names))
