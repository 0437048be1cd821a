"""Telling what kind of source a scene comes from, and what to call it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rasterio.io import DatasetReader, DatasetReaderBase

from bayesmap.errors import InputError
from bayesmap.scenes.manifest import Manifest, is_quality, quality_flags
from bayesmap.scenes.products import hls, landsat, sentinel2
from bayesmap.scenes.products.common import band_order
from bayesmap.scenes.products.plain import OpenRaster, read_stack
from bayesmap.scenes.raster.file import DatasetRaster
from bayesmap.sensors import band_token, is_sensor_band
from bayesmap.storage.folders import ARCHIVES, Folder
from bayesmap.storage.inputs import record_input
from bayesmap.storage.location import Location, is_path
from bayesmap.storage.sidecars import existing
from bayesmap.types import is_instance

_RASTER = re.compile(r"\.(?:g?tiff?|jp2|img|vrt|png|jpe?g|nc|h5)$", re.IGNORECASE)
_ENDINGS = re.compile(r"(?:\.SAFE)?(?:\.tar)?(?:\.[a-z][a-z\d]{0,6})?$", re.IGNORECASE)
_IN_PRODUCT = re.compile(
    r"(?P<landsat>.*L[COTEM]0\d_L\w{3}_\d{6}_\d{8}_\d{8}_02_\w\w)_(?:S[RT]_)?B\d+\.tiff?$"
    r"|.*IMG_DATA/R\d\dm/[^/]+$",
    re.IGNORECASE,
)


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
    manifest = _read_source(source, open_raster, resolution)
    for each in (*manifest.bands, manifest.clouds):  # no output may replace even an unused band
        if each and isinstance(each.source, Location):
            record_input(each.source)
    return manifest


def _read_source(source: Any, open_raster: OpenRaster, resolution: float | None) -> Manifest:
    if is_instance(source, "pystac", "Item"):
        from bayesmap.scenes.products.stac import read_pystac

        return read_pystac(source, open_raster)
    given = source if isinstance(source, list | tuple) else [source]
    locations = locations_of(source)
    if len(locations) > 1:
        if product := next(filter(_is_product, locations), None):
            raise InputError(f"{product} is a whole scene. Give it alone, or use `bayesmap run`.")
    elif not isinstance(given[0], DatasetReaderBase):
        if is_item(locations[0]):
            from bayesmap.scenes.products.stac import read_stac

            return read_stac(locations[0], open_raster)
        if folder := product_folder(locations[0]):
            return _read_folder(folder, open_raster, resolution)
    rasters = [
        DatasetRaster(each) if _is_only_a_handle(each, location) else open_raster(location)
        for each, location in zip(given, locations, strict=True)
    ]
    manifest = read_stack(rasters, open_raster)
    has_flags = any(quality_flags(file.stem, file) for file in locations)
    if any(map(_has_cloud_mask, locations)) and not has_flags:
        note = (
            "Band files are read without their product's cloud mask and metadata. Give the "
            "product's folder, with --bands, to apply them."
        )
        return replace(manifest, notes=(*manifest.notes, note))
    return manifest


def _has_cloud_mask(file: Location) -> bool:
    """Whether a band file lies in a product that has one. A server is not asked."""
    path = os.path.abspath(file.path) if file.is_local else file.path.partition("?")[0]  # noqa: PTH100
    if image := hls.IMAGE.search(path):
        mask = path[: image.start(3)] + "Fmask" + path[image.end(3) :]
    elif (image := _IN_PRODUCT.match(path)) and image["landsat"]:
        mask = f"{image['landsat']}_QA_PIXEL.tif"
    else:
        return bool(image)
    return not file.is_local or bool(existing(f"{mask}.x", ["{stem}"]))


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
    in_api = re.search(r"/items(?:/|$)|/search/?$", location.path.partition("?")[0])
    return bool(location.is_remote and in_api and not _RASTER.search(location.name))


def is_metadata(name: str) -> bool:
    return bool(sentinel2.METADATA.search(name) or landsat.METADATA.search(name))


def is_product_part(name: str) -> bool:
    """Whether a file in a product's folder is metadata, a band or a cloud mask."""
    stem = Path(name).stem
    return bool(is_metadata(name) or band_token(stem) or is_quality(stem))


def _is_product(location: Location) -> bool:
    return is_item(location) or location.ends_with(*ARCHIVES) or Path(location.text).is_dir()


def product_folder(location: Location) -> Folder | None:
    """The files of a folder or an archive; or of the product whose metadata file this is."""
    if not is_metadata(location.name):
        return Folder.at(location)
    if location.is_in_bucket:
        parent = location.path.removesuffix(location.name)
    elif location.is_remote:
        raise InputError(
            f"{location} is a product's metadata, but a web server cannot list its bands. Give the "
            "product's archive or STAC item, or download it."
        )
    elif Path(location.path).is_file():
        parent = str(Path(location.path).parent)
    else:
        return None
    folder, prefix = Folder.at(Location(parent)), location.name.upper().rpartition("MT")[0]
    names = tuple(n for n in folder.names if n.upper().startswith(prefix)) if folder else ()
    if folder is None or location.name not in names:
        raise InputError(f"There is no file {location}. Check the name.")
    return Folder(location, folder.root, names)


def _read_folder(folder: Folder, open_raster: OpenRaster, resolution: float | None) -> Manifest:
    products = {name.rpartition(".")[0]: name for name in folder.names if is_metadata(name)}
    granules = {image[1] for image in map(hls.IMAGE.search, folder.names) if image}
    if (count := len(products) + len(granules)) > 1:
        raise InputError(
            f"{folder.source} holds {count} products. Give one, or use `bayesmap run`."
        )
    if granules:
        return hls.read_hls(folder, granules.pop())
    if metadata := next(iter(products.values()), None):
        if landsat.METADATA.search(metadata):
            return landsat.read_landsat(folder, metadata)
        return sentinel2.read_sentinel2(folder, metadata, resolution)
    rasters = [name for name in folder.names if _RASTER.search(name)]
    tokens = {name: band_token(Path(name).stem) for name in rasters}
    bands = [token for name, token in tokens.items() if not is_quality(Path(name).stem)]
    are_bands = all(map(is_sensor_band, bands)) and len(set(bands)) == len(bands)
    if rasters and (len(rasters) == 1 or (bands and are_bands)):
        order = sorted(
            rasters, key=lambda name: (band_order(tokens[name]), (tokens[name] or "")[-1:])
        )
        return read_stack([open_raster(folder / name) for name in order], open_raster)
    if not rasters:
        with suppress(InputError):  # some formats, such as Zarr, are folders
            return read_stack([open_raster(folder.source)], open_raster)
    raise InputError(
        f"{folder.source} is not a product: it has no MTD_MSIL*.xml (Sentinel-2), *_MTL.txt "
        "(Landsat) or HLS bands. Name the files to stack, or use `bayesmap run` for many scenes."
    )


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
