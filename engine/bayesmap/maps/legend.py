"""A class map's legend: its colour table, its tags, and the sidecar that GIS programs read."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from bayesmap.legend import Outcome, colored, rgb
from bayesmap.maps.geotiff import Profile
from bayesmap.storage.gdal import open_dataset
from bayesmap.types import PathLike

NOT_CLASSES_TAG = "BAYESMAP_NOT_CLASSES"
"""The ids of actions and rejections, which no reference class may be paired with."""
_LEGEND_TAG = "BAYESMAP_CLASSES"
_LARGEST_CATEGORY = 65535
"""Categories are listed from 0, so larger ids are named by the attribute table alone."""
_COLUMNS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
"""Each with GDAL's codes for its type and its usage."""
_COLOR = re.compile("#[0-9a-fA-F]{6}")
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Legend:
    """The values of a map."""

    outcomes: tuple[Outcome, ...]
    nodata: int
    dtype: np.dtype

    def content(self, tags: Mapping[str, str]) -> Profile:
        outcomes, dtype = colored(self.outcomes), np.dtype(self.dtype)
        colors = {each.id: (*rgb(each.color), 255) for each in outcomes}
        # In the file itself, so that a map that is copied without its sidecar keeps its names.
        tags = {**tags, _LEGEND_TAG: json.dumps([astuple(each) for each in outcomes])}
        table = colors | {self.nodata: (0, 0, 0, 0)} if dtype.itemsize <= 2 else None
        return Profile(dtype, self.nodata, ("class",), tags, table)


def layer_path(map_path: PathLike, layer: str) -> Path:
    """`map.tif` has its layers in `map.<layer>.tif`."""
    path = Path(map_path)
    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    return path.with_name(f"{path.stem if is_tiff else path.name}.{layer}.tif")


def write_class_names(map_path: Path, legend: Legend) -> None:
    """Write `<map>.aux.xml`, keeping what GDAL has put there, such as a CRS that TIFF lacks."""
    path = Path(f"{map_path}.aux.xml")
    path.write_bytes(_sidecar(path.read_bytes() if path.exists() else b"<PAMDataset/>", legend))


@lru_cache(maxsize=2)  # the scenes of a job share it
def _sidecar(start: bytes, legend: Legend) -> bytes:
    root, outcomes = ElementTree.fromstring(start), colored(legend.outcomes)
    if (band := root.find("PAMRasterBand")) is None:
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    names = {each.id: each.name for each in outcomes}
    if max(names) <= _LARGEST_CATEGORY:
        categories = ElementTree.SubElement(band, "CategoryNames")
        for value in range(max(names) + 1):
            _add(categories, "Category", names.get(value, ""))
    table = ElementTree.SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, column in enumerate(_COLUMNS):
        definition = ElementTree.SubElement(table, "FieldDefn", index=str(index))
        for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
            _add(definition, tag, text)
    for index, each in enumerate(sorted(outcomes, key=lambda outcome: outcome.id)):
        row = ElementTree.SubElement(table, "Row", index=str(index))
        for cell in (each.id, each.name, *rgb(each.color)):
            _add(row, "F", cell)
    return ElementTree.tostring(root, encoding="utf-8")


def _add(parent: ElementTree.Element, tag: str, value: object) -> None:
    ElementTree.SubElement(parent, tag).text = _NOT_XML.sub(" ", str(value))


def read_legend(path: PathLike) -> tuple[Outcome, ...]:
    """The named values of a map, ours or another program's. Empty if it names none."""
    with open_dataset(path) as dataset:
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError, RecursionError):
            rows = json.loads(dataset.tags()[_LEGEND_TAG])
            return tuple(
                Outcome(int(value), str(name), color if _COLOR.fullmatch(str(color)) else None)
                for value, name, color in rows
            )
        try:
            colors = {v: "#{:02x}{:02x}{:02x}".format(*c) for v, c in dataset.colormap(1).items()}
        except ValueError:
            colors = {}
        names = _sidecar_names(Path(f"{path}.aux.xml"))
        names.pop(dataset.nodata, None)
    return tuple(Outcome(value, name, colors.get(value)) for value, name in names.items())


def _sidecar_names(path: Path) -> dict[int, str]:
    try:
        band = ElementTree.parse(path).find("PAMRasterBand")
        if band is None:
            return {}
        pairs = list(enumerate(each.text for each in band.iterfind("CategoryNames/Category")))
        usages = [each.text for each in band.iterfind("GDALRasterAttributeTable/FieldDefn/Usage")]
        if not pairs and {"5", "2"} <= set(usages):
            rows = [[f.text for f in row] for row in band.iterfind("GDALRasterAttributeTable/Row")]
            pairs = [(int(row[usages.index("5")] or ""), row[usages.index("2")]) for row in rows]
    except (OSError, ElementTree.ParseError, ValueError, IndexError):
        return {}
    return {value: name for value, name in pairs if name}
