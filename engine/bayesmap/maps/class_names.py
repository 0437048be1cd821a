"""The names that other programs give to the values of a raster of classes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

from bayesmap.errors import InputError
from bayesmap.names import fold
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.file import DatasetRaster, FileRaster
from bayesmap.silence import ignoring
from bayesmap.storage.gdal import gdal_settings, open_dataset
from bayesmap.storage.inputs import record_input
from bayesmap.types import is_xarray

_NAME, _LOW, _HIGH, _VALUE = "2", "3", "4", "5"
"""GDAL's codes for what a column of an attribute table is used for."""
_NAME_COLUMNS = ("class.*name", "class|label|cover|categ|legend", "name|desc")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?")
_NO_CLASS = re.compile(r"unclassified|unlabell?ed|no[ _]?data", re.IGNORECASE)


class _Column(NamedTuple):
    name: str
    usage: str | None
    is_text: bool
    cells: Sequence[Any]


def class_names(raster: Raster, source: Any = None) -> dict[int, str]:
    """From the first place that has any. `source` is what the raster was opened from."""
    for found in _places(raster, source):
        names = {value: (name or "").strip() for value, name in found.items() if value >= 0}
        # "Class 3" is a placeholder, which would keep the value from pairing by its id.
        names = {k: v for k, v in names.items() if not re.fullmatch(rf"(?i)(class[ _]?{k})?", v)}
        if names:
            return names
    return {}


def class_key(name: str | None) -> str:
    """A class name for comparison. Some formats can only hold underscores in place of spaces."""
    return fold((name or "").replace("_", " "))


def names_no_class(name: str | None) -> bool:
    """Whether a name such as ENVI's `Unclassified` says that its value has no class."""
    return bool(_NO_CLASS.fullmatch(name or ""))


def _places(raster: Raster, source: Any) -> Iterator[Mapping[int, str | None]]:
    if is_xarray(source):
        for array in getattr(source, "data_vars", {None: source}).values():
            yield _from_flags(array.attrs, raster.dtypes[0])
    if not isinstance(raster, FileRaster):
        return
    band = _first_band(raster)
    yield dict(enumerate(each.text for each in band.iterfind("CategoryNames/Category")))
    if (table := band.find("GDALRasterAttributeTable")) is not None:
        start, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
        yield _from_table(_gdal_columns(table), start, step)
    path = Path(raster.location.path)
    for stem in (path.name, path.stem):
        for ending in (".vat.dbf", ".VAT.DBF"):
            if raster.location.is_local and (sidecar := path.parent / (stem + ending)).is_file():
                yield _from_table(_dbf_columns(sidecar))
    tags = {each.get("key", ""): each.text for each in band.iterfind("Metadata/MDI")}
    yield _from_flags({**raster.tags, **tags}, raster.dtypes[0])


def _first_band(raster: FileRaster) -> Element:
    """As a VRT describes it. rasterio has no calls for categories or attribute tables."""
    try:
        dataset = open_dataset(raster.location)
    except InputError:
        if isinstance(raster, DatasetRaster):  # It may have no file.
            return Element("VRTRasterBand")
        raise
    with dataset, gdal_settings(raster.location), ignoring(Warning), MemoryFile(ext="vrt") as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT")
        return fromstring(copy.read().decode(errors="replace")).findall("VRTRasterBand")[0]


def _gdal_columns(table: Element) -> list[_Column]:
    rows = [[cell.text or "" for cell in row] for row in table.iterfind("Row")]
    return [
        _Column(each.findtext("Name", ""), each.findtext("Usage"), each.findtext("Type") == "2", c)
        for each, c in zip(table.iterfind("FieldDefn"), zip(*rows, strict=True), strict=False)
    ]


def _dbf_columns(path: Path) -> list[_Column]:
    import pyogrio

    record_input(path)
    try:
        about, _, _, arrays = pyogrio.raw.read(path, read_geometry=False)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError):
        raise InputError(f"Cannot read the class names in {path}. Replace or remove it.") from None
    return [
        _Column(name, None, cells.dtype == object, cells.tolist())
        for name, cells in zip(about["fields"], arrays, strict=True)
    ]


def _from_table(columns: Sequence[_Column], start: float = 0, step: float = 1) -> dict[int, str]:
    """Without a column of values, row n is for the value start + n × step."""
    if (names := _name_column([each for each in columns if each.is_text])) is None:
        return {}
    by_usage = {each.usage: each.cells for each in columns}
    named = (each.cells for each in columns if each.name.lower() == "value")
    values = by_usage.get(_VALUE) or next(named, None)
    by_row = [start + step * row for row in range(len(names))]
    lows, highs = (values or by_usage.get(usage, by_row) for usage in (_LOW, _HIGH))
    return {
        int(float(low)): name
        for low, high, name in zip(lows, highs, names, strict=True)
        if low == high and _NUMBER.fullmatch(str(low)) and float(low).is_integer()
    }


def _name_column(texts: Sequence[_Column]) -> Sequence[str] | None:
    """The one marked as such, or else the likeliest by its name of those that tell rows apart."""
    if marked := [each for each in texts if each.usage == _NAME]:
        return marked[0].cells
    distinct = []
    for each in texts:
        filled = [cell for cell in each.cells if cell]
        if len(set(filled)) > len(filled) / 2 and not re.match(r"#|[\d.,\s]+$", filled[0]):
            distinct.append(each)
    for pattern in _NAME_COLUMNS:
        if likely := [each for each in distinct if re.search(pattern, each.name, re.IGNORECASE)]:
            return likely[0].cells
    return distinct[0].cells if len(distinct) == 1 else None


def _from_flags(attributes: Mapping[Any, Any], dtype: np.dtype) -> dict[int, str]:
    """From the CF conventions' `flag_values` and `flag_meanings`, as text or as lists."""
    values, meanings = (attributes.get(key, "") for key in ("flag_values", "flag_meanings"))
    values = _NUMBER.findall(values) if isinstance(values, str) else np.ravel(values)
    meanings = meanings.split() if isinstance(meanings, str) else meanings
    if len(values) != len(meanings):
        return {}
    ids = np.array([int(float(value)) for value in values], np.int64)
    if dtype.kind == "u":  # Classic netCDF lists the values of unsigned bytes as signed ones.
        ids = np.where(ids < 0, ids.astype(dtype), ids)
    return {int(k): str(v).replace("_", " ") for k, v in zip(ids, meanings, strict=True)}
