"""A class map's legend: its colour table, its tags, and the sidecar that GIS programs read."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bayesmap.legend import LEGEND_TAG, Legend, Outcome, colored, rgb
from bayesmap.maps.class_names import class_names
from bayesmap.maps.geotiff import Profile
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.file import FileRaster
from bayesmap.storage.location import PathLike

_LARGEST_CATEGORY = 65535
"""Categories are listed from 0, so larger ids are named by the attribute table alone."""
_COLUMNS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
"""Each with GDAL's codes for its type and its usage."""
_COLOR = re.compile("#[0-9a-fA-F]{6}")
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def map_profile(legend: Legend, tags: Mapping[str, str]) -> Profile:
    """A raster of ids, with a colour table if its type can have one."""
    colors = None
    if legend.dtype.itemsize <= 2:
        colors = {each.id: (*rgb(each.color), 255) for each in colored(legend.outcomes)}
        colors[legend.nodata] = (0, 0, 0, 0)
    return Profile(legend.dtype, legend.nodata, ("class",), {**tags, **legend.tags}, colors)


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


def read_legend(raster: Raster, source: Any = None) -> tuple[Outcome, ...]:
    """The named values of a map, ours or another program's. Empty if it names none.

    `source` is what the raster was opened from: an xarray object's attributes may hold the names.
    """
    with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return tuple(
            Outcome(int(value), str(name), color if _COLOR.fullmatch(str(color)) else None)
            for value, name, color in json.loads(raster.tags[LEGEND_TAG])
        )
    names = class_names(raster, source)
    colors = raster.colormap() if names and isinstance(raster, FileRaster) else {}
    return tuple(Outcome(value, name, colors.get(value)) for value, name in names.items())
