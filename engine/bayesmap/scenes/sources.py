"""Telling what kind of source a scene comes from, and what to call it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rasterio.io import DatasetReader, DatasetReaderBase

from bayesmap.errors import InputError
from bayesmap.scenes.manifest import Manifest
from bayesmap.scenes.products import landsat, sentinel2
from bayesmap.scenes.products.plain import OpenRaster, read_stack
from bayesmap.scenes.products.stac import read_pystac, read_stac
from bayesmap.scenes.raster.file import DatasetRaster
from bayesmap.sensors import band_token, is_sensor_band
from bayesmap.storage.folders import ARCHIVES, Folder
from bayesmap.storage.location import Location, is_path
from bayesmap.types import is_instance

_RASTER = re.compile(r"\.(?:g?tiff?|jp2|img|vrt|png|jpe?g|nc|h5)$", re.IGNORECASE)
_ENDINGS = re.compile(r"(?:\.SAFE)?(?:\.tar)?(?:\.[a-z][a-z\d]{0,6})?$", re.IGNORECASE)


def is_array(source: Any) -> bool:
    """Whether a source is taken as pixels, and not as something that names files."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    return not (_is_file(first) or is_instance(source, "pystac", "Item"))


def _is_file(source: Any) -> bool:
    return is_path(source) or isinstance(source, Location | DatasetReaderBase)


def locations_of(source: Any) -> list[Location]:
    """Of one file or a list of them. An open dataset gives its name."""
    given: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not all(map(_is_file, given)):
        raise InputError("A list must hold only files, or only arrays. Give one kind.")
    names = (each.name if isinstance(each, DatasetReaderBase) else each for each in given)
    return [each if isinstance(each, Location) else Location.parse(each) for each in names]


def read_manifest(
    source: Any, open_raster: OpenRaster, resolution: float | None = None
) -> Manifest:
    """The bands of any source but an array."""
    if is_instance(source, "pystac", "Item"):
        return read_pystac(source)
    given = source if isinstance(source, list | tuple) else [source]
    locations = locations_of(source)
    if len(locations) > 1:
        if product := next(filter(_is_product, locations), None):
            raise InputError(f"{product} is a whole scene. Give it alone, or use `bayesmap run`.")
    elif not isinstance(given[0], DatasetReaderBase):
        if is_item(locations[0]):
            return read_stac(locations[0])
        if folder := product_folder(locations[0]):
            return _read_folder(folder, open_raster, resolution)
    rasters = [
        DatasetRaster(each) if _is_only_a_handle(each, location) else open_raster(location)
        for each, location in zip(given, locations, strict=True)
    ]
    return read_stack(rasters, open_raster)


def _is_only_a_handle(source: Any, location: Location) -> bool:
    """Whether opening a dataset's name again might give other pixels. If not, threads can each."""
    if not isinstance(source, DatasetReaderBase):
        return False
    if source.closed:
        raise InputError(
            f"The dataset {location} is closed. Give it while it is open, or its name."
        )
    is_file = location.is_local and Path(location.path).is_file()
    return not (type(source) is DatasetReader and is_file and not source.options)


def is_item(location: Location) -> bool:
    """Whether the name is that of a STAC item."""
    if location.ends_with(".json", ".geojson"):
        return not is_metadata(location.name)
    return location.is_remote and "/items/" in location.path and not _RASTER.search(location.name)


def is_metadata(name: str) -> bool:
    return bool(sentinel2.METADATA.search(name) or landsat.METADATA.search(name))


def _is_product(location: Location) -> bool:
    return is_item(location) or location.ends_with(*ARCHIVES) or Path(location.text).is_dir()


def product_folder(location: Location) -> Folder | None:
    """The files of a folder or an archive; or of the product whose metadata file this is."""
    path = Path(location.path)
    if not (is_metadata(location.path) and path.is_file()):
        return Folder.at(location)
    folder, prefix = Folder.at(Location(str(path.parent))), path.name.rpartition("MT")[0]
    return folder and Folder(
        location, folder.root, tuple(name for name in folder.names if name.startswith(prefix))
    )


def _read_folder(folder: Folder, open_raster: OpenRaster, resolution: float | None) -> Manifest:
    products = {name.rpartition(".")[0]: name for name in folder.names if is_metadata(name)}
    if len(products) > 1:
        raise InputError(
            f"{folder.source} holds {len(products)} products. Give one, or use `bayesmap run`."
        )
    if metadata := next(iter(products.values()), None):
        if landsat.METADATA.search(metadata):
            return landsat.read_landsat(folder, metadata)
        return sentinel2.read_sentinel2(folder, metadata, resolution)
    rasters = [name for name in folder.names if _RASTER.search(name)]
    tokens = [band_token(Path(name).stem) for name in rasters]
    are_bands = all(map(is_sensor_band, tokens)) and len(set(tokens)) == len(tokens)
    if rasters and (len(rasters) == 1 or are_bands):
        order = sorted(rasters, key=lambda name: _band_order(band_token(Path(name).stem) or ""))
        return read_stack([open_raster(folder / name) for name in order], open_raster)
    if not rasters:
        with suppress(InputError):  # some formats, such as Zarr, are folders
            return read_stack([open_raster(folder.source)], open_raster)
    raise InputError(
        f"{folder.source} is not a product: it has no MTD_MSIL*.xml (Sentinel-2) or *_MTL.txt "
        f"(Landsat). Name the files to stack, or use `bayesmap run` for many scenes."
    )


def _band_order(token: str) -> tuple[int, str]:
    return int(re.sub(r"\D", "", token) or 0), token[-1:]


def scene_name(source: Any) -> str:
    """The name without its extension; for band files, their common prefix."""
    if is_array(source):
        return "<array>"
    if is_instance(source, "pystac", "Item"):
        return source.id
    files = locations_of(source)
    if len(files) == 1 and sentinel2.METADATA.search(files[0].path):
        return scene_name(Path(files[0].path).parent)
    names = [unquote(file.name) if file.is_remote else file.name for file in files]
    stems = [
        _ENDINGS.sub("", name.replace("/", "_")).removesuffix("_MTL") or name for name in names
    ]
    if len(set(stems)) == 1:
        return stems[0]
    # Back to a whole word: the prefix of s2_B02 and s2_B03 is s2.
    prefix = re.sub(r"[_. -]*[^_. -]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    return prefix or Location(files[0].path.rpartition("/")[0] or ".").name or stems[0]
