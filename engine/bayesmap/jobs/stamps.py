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
from bayesmap.scenes.sources import is_item, is_metadata, locations_of, product_folder
from bayesmap.sensors import band_token
from bayesmap.storage import vsi
from bayesmap.storage.folders import ARCHIVES, through_gdal
from bayesmap.storage.location import Location

_SHAPEFILE_PARTS = (".dbf", ".shx", ".cpg")
_MOST_DEPTH = 4
_ADDED_SIDECARS = (".aux.xml", ".msk", ".hdr")
_REPLACING_SIDECARS = (".hdr", ".prj", ".tfw", ".j2w", ".pgw", ".jgw", ".wld", ".RPB", ".rpb")
_REMOTE_SIDECARS = {".tif": ".tfw", ".tiff": ".tfw", ".jp2": ".j2w"}


def option_stamps(paths: Mapping[str, str]) -> list[Stamp]:
    """Of the files that options name, by option."""
    stamps: list[Stamp] = []
    for key, path in paths.items():
        file = Location.parse(path, with_part=True).file
        parts = [file.path[:-4] + end for end in _SHAPEFILE_PARTS if file.ends_with(".shp")]
        try:
            stamps += stamps_of([file, *filter(os.path.lexists, parts)])
        except InputError as error:
            raise InputError(str(error), (key,)) from None
    return stamps


def stamps_digest(stamps: Iterable[Stamp], job: Job) -> str:
    """Names are relative to the job, so that a project can move. An ETag stands for the time."""
    names = {
        s: s.name if Location(s.name).is_remote else os.path.relpath(s.name, job.folder)
        for s in stamps
    }
    return digest([(name, s.size, s.etag or s.modified_ns) for s, name in names.items()])


def options_digest(keywords: Mapping[str, Any]) -> str:
    settings = {**keywords, **{key: redact(path) for key, path in paths_in(keywords).items()}}
    if isinstance(priors := settings.get("priors"), Mapping):  # JSON would take ids for names
        settings["priors"] = sorted(priors.items(), key=repr)
    return digest(settings)


@dataclass(frozen=True)
class Stamp:
    """The state of one file. A name holds no credentials."""

    name: str
    size: int | None
    modified_ns: int | None
    etag: str | None = None


def stamps_of(source: Any) -> tuple[Stamp, ...]:
    """The state of every file that makes up a scene, sidecars included, opening no raster."""
    try:
        return tuple(stamp for each in locations_of(source) for stamp in _stamps(each.file))
    except OSError as error:
        raise InputError(f"Cannot find {error.filename}: {error.strerror}.") from None


def _stamps(file: Location, depth: int = 0) -> Iterator[Stamp]:
    if not (depth or file.ends_with(*ARCHIVES)) and (folder := product_folder(file)):
        # A map or a log that is written into a product's folder does not change the product.
        parts = [name for name in folder.names if is_metadata(name) or band_token(Path(name).stem)]
        yield from (_stamp(folder / name) for name in parts or folder.names)
        return
    yield _stamp(file)
    if depth < _MOST_DEPTH:
        for part in _parts(file, depth):
            with suppress(InputError, OSError):  # a part that is missing shows by its absence
                yield from _stamps(part, depth + 1)


def _parts(file: Location, depth: int) -> list[Location]:
    """The other files that a file draws on: an item's assets, sidecars, and a VRT's sources."""
    with suppress(InputError, ElementTree.ParseError, OSError):
        if is_item(file):
            manifest = read_stac(file)
            sources = [each.source for each in (*manifest.bands, manifest.clouds) if each]
            return [each for each in dict.fromkeys(sources) if isinstance(each, Location)]
        path = file.path
        stem, ending = os.path.splitext(path)  # noqa: PTH122
        if file.is_remote:
            # Each costs a request, and none can be named beside a URL that has a query.
            if depth or "?" in path or ending.lower() in ARCHIVES:
                return []
            replacing = _REMOTE_SIDECARS.get(ending.lower(), ".hdr")
            return list(map(Location, [f"{path}.aux.xml", f"{path}.msk", stem + replacing]))
        beside = [path + end for end in _ADDED_SIDECARS]
        beside += [stem + end for end in _REPLACING_SIDECARS if end != ending]
        found = [Location(name) for name in beside if os.access(name, os.F_OK)]
        return found + (_vrt_sources(path) if ending.lower() == ".vrt" else [])
    return []


def _vrt_sources(path: str) -> list[Location]:
    sources = (
        Location(str(Path(path).parent / element.text))
        if element.get("relativeToVRT") == "1"
        else Location.parse(element.text).file
        for element in ElementTree.parse(path).iter()
        if element.tag in ("SourceFilename", "SourceDataset") and element.text
    )
    return list(dict.fromkeys(sources))


def _stamp(file: Location) -> Stamp:
    if file.is_remote:
        headers = through_gdal(file, lambda: vsi.headers(file.gdal))
        size = headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length")
        modified = None
        with suppress(ValueError):
            date = parsedate_to_datetime(headers.get("last-modified", ""))
            modified = int(date.timestamp()) * 10**9
        known_size = int(size) if size and size.isdigit() else None
        return Stamp(str(file), known_size, modified, headers.get("etag"))
    status = Path(file.path).stat()
    return Stamp(os.path.abspath(file.path), status.st_size, status.st_mtime_ns)  # noqa: PTH100
