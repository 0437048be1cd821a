"""What a SCENE argument names: its kind, its name, and whether its files have changed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from bayesmap.errors import InputError, redact
from bayesmap.files import vsi
from bayesmap.files.handles import gdal_path, is_remote
from bayesmap.files.products import landsat, sentinel2
from bayesmap.files.products.stac import read_stac
from bayesmap.files.reading.folders import ARCHIVES, Folder, plain_name, through_gdal
from bayesmap.files.reading.offer import Offer
from bayesmap.files.reading.raster import Raster
from bayesmap.files.reading.stacks import read_stack
from bayesmap.theory.sensors import band_token, is_sensor_band

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_RASTER = re.compile(r"\.(?:g?tiff?|jp2|img|vrt|png|jpe?g|nc|h5)$", re.IGNORECASE)
_ENDINGS = re.compile(r"(?:\.SAFE)?(?:\.tar)?(?:\.[a-z][a-z\d]{0,6})?$", re.IGNORECASE)
_UNQUOTED = re.compile(r'^(NETCDF|HDF5):([^":]+):', re.IGNORECASE)
"""What is left of NETCDF:"scene.nc":red once a shell has taken the quotes."""
_ADDED_SIDECARS = (".aux.xml", ".msk", ".hdr")
_REPLACING_SIDECARS = (".hdr", ".prj", ".tfw", ".j2w", ".pgw", ".jgw", ".wld", ".RPB", ".rpb")
_REMOTE_SIDECARS = {".tif": ".tfw", ".tiff": ".tfw", ".jp2": ".j2w"}


def paths_of(source: Source) -> list[str]:
    given: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError(f"A scene is a file name or a list of them, not {type(source).__name__}.")
    paths = [os.fspath(path) for path in given]
    if not all(path and "\0" not in path for path in paths):
        raise InputError("A scene's file name is empty or holds a null character.")
    return [_UNQUOTED.sub(r'\1:"\2":', path) for path in paths]


def read_offer(
    source: Source, open_raster: Callable[[str], Raster], resolution: float | None = None
) -> Offer:
    paths = paths_of(source)
    if len(paths) > 1:
        if product := next(filter(_is_product, paths), None):
            raise InputError(f"{product} is a whole scene. Give it alone, or use `bayesmap run`.")
        return read_stack(paths, open_raster)
    if _is_item(paths[0]):
        return read_stac(paths[0])
    if folder := _folder(paths[0]):
        return _read_folder(folder, open_raster, resolution)
    return read_stack(paths, open_raster)


def _is_item(path: str) -> bool:
    name = plain_name(path).lower()
    is_json = name.endswith((".json", ".geojson")) and not _is_metadata(path)
    return is_json or (is_remote(path) and "/items/" in path and not _RASTER.search(name))


def _is_metadata(name: str) -> bool:
    return bool(sentinel2.METADATA.search(name) or landsat.METADATA.search(name))


def _is_product(path: str) -> bool:
    return _is_item(path) or path.lower().endswith(tuple(ARCHIVES)) or Path(path).is_dir()


def _folder(path: str) -> Folder | None:
    """A product's metadata file stands for the product."""
    if not (_is_metadata(path) and Path(path).is_file()):
        return Folder.at(path)
    folder, prefix = Folder.at(str(Path(path).parent)), Path(path).name.rpartition("MT")[0]
    return folder and Folder(
        path, folder.root, tuple(name for name in folder.names if name.startswith(prefix))
    )


def _read_folder(
    folder: Folder, open_raster: Callable[[str], Raster], resolution: float | None
) -> Offer:
    products = {name.rpartition(".")[0]: name for name in folder.names if _is_metadata(name)}
    if len(products) > 1:
        raise InputError(
            f"{folder.source} holds {len(products)} products. Give one, or use `bayesmap run`."
        )
    for metadata in products.values():
        if landsat.METADATA.search(metadata):
            return landsat.read_landsat(folder, metadata)
        return sentinel2.read_sentinel2(folder, metadata, resolution)
    rasters = [name for name in folder.names if _RASTER.search(name)]
    tokens = [band_token(Path(name).stem) for name in rasters]
    are_bands = all(map(is_sensor_band, tokens)) and len(set(tokens)) == len(tokens)
    if rasters and (len(rasters) == 1 or are_bands):
        order = sorted(rasters, key=lambda name: _natural(band_token(Path(name).stem) or ""))
        return read_stack([folder.path(name) for name in order], open_raster)
    if not rasters:
        with suppress(InputError):  # some formats, such as Zarr, are folders
            return read_stack([folder.source], open_raster)
    raise InputError(
        f"{folder.source} is not a product: it has no MTD_MSIL*.xml (Sentinel-2) or *_MTL.txt "
        f"(Landsat). Name the files to stack, or use `bayesmap run` for many scenes."
    )


def _natural(token: str) -> tuple[int, str]:
    return int(re.sub(r"\D", "", token) or 0), token[-1:]


def scene_name(source: Source) -> str:
    """The name without its extension; for band files, their common prefix."""
    paths = [_container(path) for path in paths_of(source)]
    names = [unquote(plain_name(path)) if is_remote(path) else plain_name(path) for path in paths]
    if len(paths) == 1 and sentinel2.METADATA.search(paths[0]):
        return scene_name(str(Path(paths[0]).parent))
    stems = [
        _ENDINGS.sub("", name.replace("/", "_")).removesuffix("_MTL") or name for name in names
    ]
    if len(set(stems)) == 1:
        return stems[0]
    # Back to a whole word: the prefix of s2_B02 and s2_B03 is s2.
    prefix = re.sub(r"[_. -]*[^_. -]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    return prefix or plain_name(paths[0].rpartition("/")[0] or ".") or stems[0]


def _container(path: str) -> str:
    """The file behind a name such as NETCDF:"scene.nc":red."""
    return quoted[1] if (quoted := re.match(r'\w+:"(.+)":', path)) else path


@dataclass(frozen=True)
class Stamp:
    """The state of one file. A name holds no credentials."""

    name: str
    size: int | None
    modified_ns: int | None
    etag: str | None = None


def fingerprint(source: Source) -> tuple[Stamp, ...]:
    """The state of every file that makes up a scene, sidecars included, opening no raster."""
    try:
        return tuple(stamp for path in paths_of(source) for stamp in _stamps(_container(path)))
    except OSError as error:
        raise InputError(f"Cannot find {error.filename}: {error.strerror}.") from None


def _stamps(path: str, depth: int = 0) -> Iterator[Stamp]:
    is_archive = plain_name(path).lower().endswith(tuple(ARCHIVES))
    if not is_archive and not depth and (folder := _folder(path)):
        # A map or a log that is written into a product's folder does not change the product.
        parts = [name for name in folder.names if _is_metadata(name) or band_token(Path(name).stem)]
        yield from (_stamp(folder.path(name)) for name in parts or folder.names)
        return
    yield _stamp(path)
    for part in _parts(path, depth) if depth < 4 else ():
        with suppress(InputError, OSError):  # a part that is missing shows by its absence
            yield from _stamps(part, depth + 1)


def _parts(path: str, depth: int) -> list[str]:
    """The other files that a file draws on."""
    with suppress(InputError, ElementTree.ParseError, OSError):
        if _is_item(path):
            offer = read_stac(path)
            paths = [file.path for file in offer.bands]
            return list(dict.fromkeys(paths + ([offer.clouds.path] if offer.clouds else [])))
        stem, ending = os.path.splitext(path)  # noqa: PTH122
        if is_remote(path):
            # Each costs a request, and none can be named beside a URL that has a query.
            replacing = _REMOTE_SIDECARS.get(ending.lower(), ".hdr")
            has_none = depth or "?" in path or ending.lower() in ARCHIVES
            return [] if has_none else [f"{path}.aux.xml", f"{path}.msk", stem + replacing]
        beside = [path + end for end in _ADDED_SIDECARS]
        beside += [stem + end for end in _REPLACING_SIDECARS if end != ending]
        found = [name for name in beside if os.access(name, os.F_OK)]
        return found + (_vrt_sources(path) if ending.lower() == ".vrt" else [])
    return []


def _vrt_sources(path: str) -> list[str]:
    sources = (
        str(Path(path).parent / element.text)
        if element.get("relativeToVRT") == "1"
        else _container(element.text)
        for element in ElementTree.parse(path).iter()
        if element.tag in ("SourceFilename", "SourceDataset") and element.text
    )
    return list(dict.fromkeys(sources))


def _stamp(path: str) -> Stamp:
    if is_remote(path):
        headers = through_gdal(path, lambda: vsi.headers(gdal_path(path)))
        size = headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length")
        modified = None
        with suppress(ValueError):
            date = parsedate_to_datetime(headers.get("last-modified", ""))
            modified = int(date.timestamp()) * 10**9
        known_size = int(size) if size and size.isdigit() else None
        return Stamp(redact(path), known_size, modified, headers.get("etag"))
    status = Path(path).stat()
    return Stamp(os.path.abspath(path), status.st_size, status.st_mtime_ns)  # noqa: PTH100
