import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import bayesmap
from bayesmap.bands import Band, Inputs
from support.class_maps import write_class_map
from support.normal_models import normal_model, random_classes
from support.rasters import write_raster

NAMES = ["<script>alert(1)</script>", "森林", "\"><img src=x> & $x^2$ 'q'"]


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.source = path.read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)

    def picture(self):
        return np.array(Image.open(io.BytesIO(base64.b64decode(self.links[0].split(",")[1]))))


def check_is_safe_and_whole(page):
    assert "script" not in page.tags
    assert page.links
    assert all(link.startswith("data:image/png") for link in page.links)
    assert "nan" not in page.source.split("base64")[0].lower().replace("discriminant", "")
    assert set(NAMES) <= set(page.texts)


@pytest.mark.parametrize(("bands", "classes", "pictures"), [(1, 3, 1), (2, 3, 2), (60, 12, 3)])
def test_a_model_report_shows_any_name_as_text(tmp_path, bands, classes, pictures):
    first, *rest = random_classes(0, classes + 1, bands)
    names = NAMES + [f"class {index}" for index in range(classes)]
    spec = normal_model([(1, *first), (1, *rest[0])], *rest[1:], names=names)
    inputs = Inputs.from_bands([Band(f"<script>{index}") for index in range(bands)])
    result = bayesmap.inspect(replace(spec, inputs=inputs), html=tmp_path / "model.html")
    page = Parsed(tmp_path / "model.html")
    check_is_safe_and_whole(page)
    assert page.tags.count("svg") == pictures
    assert {"Decision regions", "Expected confusion", "Separability"} <= set(page.texts)
    assert f"{100 * result.confusion[0, 0]:.1f}" in page.texts


def test_regions_are_drawn_where_the_classes_are(tmp_path):
    spec = normal_model(([0, 9], np.eye(2)), ([9, 0], np.eye(2)))
    colours = zip(spec.classes, ("#ff0000", "#0000ff"), strict=True)
    spec = replace(spec, classes=tuple(replace(each, color=colour) for each, colour in colours))
    bayesmap.inspect(spec, html=tmp_path / "model.html")
    picture = Parsed(tmp_path / "model.html").picture()
    assert (picture[0, 0].tolist(), picture[-1, -1].tolist()) == ([255, 0, 0], [0, 0, 255])


def test_an_accuracy_report_holds_the_map_and_no_folder_name(tmp_path):
    ids = np.arange(4, dtype="uint8").repeat(400)[:, None].repeat(900, 1)
    path = write_class_map(tmp_path / "map.tif", ids, dict(enumerate(NAMES, 1)), block=256)
    table = tmp_path / "points.csv"
    rows = [f"500005,{3_999_995 - 10 * row},{row // 400}" for row in range(400, 1700, 20)]
    table.write_text("\n".join(["x,y,class", *rows]))
    model = normal_model(*random_classes(0, 3, 3), names=NAMES)
    bayesmap.assess(path, table, stratified=True, model=model, html=tmp_path / "map.html")
    page = Parsed(tmp_path / "map.html")
    check_is_safe_and_whole(page)
    assert {"Map", "Areas", "Confusion matrix", "Spectral profiles", "3,600 ± 0"} <= set(page.texts)
    assert "of points.csv outside the map" in page.source
    assert str(tmp_path) not in page.source
    assert len(np.unique(page.picture().reshape(-1, 3), axis=0)) == 4


def test_a_report_never_replaces_an_input_or_an_earlier_file_unasked(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.ones((2, 2), "uint8"))
    (tmp_path / "old.html").write_text("edited")
    with pytest.raises(bayesmap.InputError, match="--overwrite"):
        bayesmap.assess(path, path, html=tmp_path / "old.html")
    with pytest.raises(bayesmap.InputError, match="one of the inputs"):
        bayesmap.assess(path, path, html=path, overwrite=True)
    assert (
        bayesmap.assess(
            path, path, html=tmp_path / "old.html", overwrite=True, label_nodata=0
        ).kappa
        is None
    )
    assert "100.0%" in Parsed(tmp_path / "old.html").texts
