import numpy as np
import pytest
from PIL import Image

from bayesmap.bands import Band, name_bands
from bayesmap.legend import Outcome
from bayesmap.maps.overview import display_bands
from bayesmap.maps.preview import draw_preview, paint, palette, stretch


def test_every_class_gets_its_own_colour_and_a_given_one_is_kept():
    named = [Outcome(1, "Open water"), Outcome(2, "lake"), Outcome(3, "x", "#e58606")]
    colors = palette([*named, *(Outcome(n, str(n)) for n in range(4, 1001))])
    assert len(set(colors)) == 1000
    assert (colors[0], colors[2]) == ("#2c7fb8", "#e58606")


def test_true_colour_is_shown_where_the_bands_allow():
    assert display_bands(name_bands(["B08", "B02", "B03", "B04"])) == (3, 2, 1)
    for count in (1, 2, 3, 4, 13, 200, 512):
        assert max(display_bands([Band()] * count)) < count


def test_ids_are_painted_and_other_values_left_blank():
    outcomes = [Outcome(70000, "a", "#010203"), Outcome(3, "b", "#0a0b0c")]
    picture = paint(np.array([[3, 70000, 0, 90000]]), outcomes).tolist()[0]
    assert picture[:2] == [[10, 11, 12], [1, 2, 3]]
    assert picture[2] == picture[3] not in picture[:2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values", [[5, 5, 5, 5], [-1.7e308, 0, 1.7e308, 1.7e308], [np.nan, 0, 1, 2]]
)
def test_any_values_stretch_in_order(values):
    picture = stretch(np.array([[values]], float), np.ones((1, 4), bool))
    assert (np.diff(picture[0, 1:, 0].astype(int)) >= 0).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (900, 2)])
def test_any_shape_and_legend_makes_a_picture_of_bounded_size(tmp_path, shape):
    outcomes = [Outcome(n, f"Forêt $x^{n}$\n" * 50) for n in range(1000)]
    panel = paint(np.zeros(shape, int), outcomes)
    draw_preview(tmp_path / "p.png", [("a", panel), ("b", panel)], outcomes, range(1000))
    with Image.open(tmp_path / "p.png") as picture:
        assert max(picture.size) < 2000
