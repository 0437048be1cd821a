from dataclasses import dataclass
from xml.etree import ElementTree

from bayesmap.report.display import Displayed


class Summary(Displayed):
    def to_dict(self):
        return {
            "kappa": 0.123456789,
            "matrix": [[5, 0], [1, 7]],
            "classes": [{"name": f"<b>{index}", "hectares": None} for index in range(60)],
            "notes": [],
        }


def test_a_summary_shows_as_tables_of_bounded_length():
    page = ElementTree.fromstring(Summary()._repr_html_())
    assert [heading.text for heading in page.iter("th")] == ["kappa", "matrix", "classes", "name"]
    cells = [cell.text for cell in page.iter("td") if cell.text]
    assert cells == ["0.12346", "5", "0", "1", "7", *(f"<b>{index}" for index in range(50))]
    assert "and 10 more" in "".join(page.itertext())


@dataclass
class Area:
    name: str
    bounds: tuple


@dataclass
class Result(Displayed):
    output: str
    areas: tuple
    summary: Summary
    _private: int = 0


def test_a_dataclass_gives_its_public_fields_as_plain_data():
    found = Result("map.tif", (Area("water", (1, 2)),), Summary()).to_dict()
    assert list(found.items()) == [
        ("output", "map.tif"),
        ("areas", [{"name": "water", "bounds": [1, 2]}]),
        ("summary", Summary().to_dict()),
    ]
