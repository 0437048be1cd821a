"""The size and age of the files that a map is made from, by which a job detects changes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bayesmap.errors import InputError, redact
from bayesmap.jobs.file import Job, paths_in
from bayesmap.jobs.state import digest
from bayesmap.scenes.products.stac import read_stac
from bayesmap.scenes.sources import (
    SceneSource,
    container,
    is_item,
    is_metadata,
    paths_of,
    product_folder,
)
from bayesmap.sensors import band_token
from bayesmap.storage import vsi
from bayesmap.storage.folders import ARCHIVES, plain_name, through_gdal
from bayesmap.storage.gdal import gdal_path, is_remote

_SHAPEFILE_PARTS = (".dbf", ".shx", ".cpg")
_ADDED_SIDECARS = (".aux.xml", ".msk", ".hdr")
_REPLACING_SIDECARS = (".hdr", ".prj", ".tfw", ".j2w", ".pgw", ".jgw", ".wld", ".RPB", ".rpb")
_REMOTE_SIDECARS = {".tif": ".tfw", ".tiff": ".tfw", ".jp2": ".j2w"}


def option_stamps(paths: Mapping[str, str]) -> list[Stamp]:
    stamps: list[Stamp] = []
    for key, path in paths.items():
        file = path.rpartition(":")[0]  # FILE:BAND or FILE:LAYER
        if is_remote(path):
            is_split = "://" in file and "?" not in path and "/" not in path[len(file) :]
        else:
            is_split = not os.path.lexists(path) and os.path.lexists(file)
        file = file if is_split else path
        parts = [file[:-4] + end for end in _SHAPEFILE_PARTS if file.lower().endswith(".shp")]
        try:
            stamps += stamps_of([file, *filter(os.path.lexists, parts)])
        except InputError as error:
            raise InputError(str(error), (key,)) from None
    return stamps


def stamps_digest(stamps: Iterable[Stamp], job: Job) -> str:
    """Names are relative to the job, so that a project can move. An ETag stands for the time."""
    names = {
        s: s.name if is_remote(s.name) else os.path.relpath(s.name, job.folder) for s in stamps
    }
    return digest([(name, s.size, s.etag or s.modified_ns) for s, name in names.items()])


def options_digest(keywords: Mapping[str, Any]) -> str:
    return digest({**keywords, **{key: redact(path) for key, path in paths_in(keywords).items()}})


@dataclass(frozen=True)
class Stamp:
    """The state of one file. A name holds no credentials."""

    name: str
    size: int | None
    modified_ns: int | None
    etag: str | None = None


def stamps_of(source: SceneSource) -> tuple[Stamp, ...]:
    """The state of every file that makes up a scene, sidecars included, opening no raster."""
    try:
        return tuple(stamp for path in paths_of(source) for stamp in _stamps(container(path)))
    except OSError as error:
        raise InputError(f"Cannot find {error.filename}: {error.strerror}.") from None


def _stamps(path: str, depth: int = 0) -> Iterator[Stamp]:
    is_archive = plain_name(path).lower().endswith(tuple(ARCHIVES))
    if not is_archive and not depth and (folder := product_folder(path)):
        # A map or a log that is written into a product's folder does not change the product.
        parts = [name for name in folder.names if is_metadata(name) or band_token(Path(name).stem)]
        yield from (_stamp(folder.path(name)) for name in parts or folder.names)
        return
    yield _stamp(path)
    for part in _parts(path, depth) if depth < 4 else ():
        with suppress(InputError, OSError):  # a part that is missing shows by its absence
            yield from _stamps(part, depth + 1)


def _parts(path: str, depth: int) -> list[str]:
    """The other files that a file draws on."""
    with suppress(InputError, ElementTree.ParseError, OSError):
        if is_item(path):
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
        else container(element.text)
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
