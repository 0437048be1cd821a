"""The size and age of the files that a map is made from, by which a job detects changes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bayesmap.errors import InputError, redact
from bayesmap.jobs.file import Job, map_paths
from bayesmap.jobs.state import digest
from bayesmap.scenes.products.stac import read_stac
from bayesmap.scenes.sources import is_item, is_product_part, locations_of, product_folder
from bayesmap.storage.folders import ARCHIVES
from bayesmap.storage.gdal import remote_version
from bayesmap.storage.location import Location
from bayesmap.storage.sidecars import read_with, spellings, vrt_sources, world_files

_MOST_DEPTH = 4
_FORMAT_1_ADDED = (".aux.xml", ".msk", ".hdr")
_FORMAT_1_REPLACING = (".hdr", ".prj", ".tfw", ".j2w", ".pgw", ".jgw", ".wld", ".RPB", ".rpb")
_FORMAT_1_SHAPEFILE = (".dbf", ".shx", ".cpg")


def option_stamps(paths: Iterable[tuple[str, str]]) -> list[Stamp]:
    """Of the files that options name, by option."""
    stamps: list[Stamp] = []
    for key, path in paths:
        file = Location.parse(path, with_part=True).file
        try:
            stamps += stamps_of(file)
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


def as_in_format_1(stamps: Iterable[Stamp], made_ns: int) -> list[Stamp]:
    """Without the sidecars that format 1 overlooked, if they are older than what was made then."""
    return [s for s in stamps if s.is_in_format_1 or (s.modified_ns or 0) > made_ns]


def as_before_default_tuning(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """As jobs recorded them when `tune` was off unless given. What those jobs made is kept."""
    return {key: value for key, value in keywords.items() if key != "tune" or value}


def options_digest(keywords: Mapping[str, Any]) -> str:
    settings = map_paths(redact, keywords)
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
    is_in_format_1: bool = True


def stamps_of(source: Any) -> tuple[Stamp, ...]:
    """The state of every file that makes up a scene, sidecars included, opening no raster."""
    try:
        return tuple(stamp for each in locations_of(source) for stamp in _stamps(each.file))
    except OSError as error:
        raise InputError(f"Cannot find {error.filename}: {error.strerror}.") from None


def _stamps(file: Location, depth: int = 0) -> Iterator[Stamp]:
    if not (depth or file.ends_with(*ARCHIVES)) and (folder := product_folder(file)):
        # A map or a log that is written into a product's folder does not change the product.
        for name in list(filter(is_product_part, folder.names)) or folder.names:
            yield _stamp(folder / name)
        return
    yield _stamp(file)
    if depth < _MOST_DEPTH:
        for part, is_in_format_1 in _parts(file, depth).items():
            with suppress(InputError, OSError):  # a part that is missing shows by its absence
                for stamp in _stamps(part, depth + 1):
                    yield stamp if is_in_format_1 else replace(stamp, is_in_format_1=False)


def _parts(file: Location, depth: int) -> dict[Location, bool]:
    """An item's assets, sidecars and a VRT's sources, each with whether format 1 counted it."""
    if is_item(file):
        with suppress(InputError):
            manifest = read_stac(file)
            sources = [each.source for each in (*manifest.bands, manifest.clouds) if each]
            return {each.file: True for each in sources if isinstance(each, Location)}
        return {}
    path = file.path
    if not file.is_remote:
        found = read_with(path)
    elif depth or "?" in path or file.ends_with(*ARCHIVES):
        return {}  # each costs a request, and none can be named beside a URL that has a query
    else:
        placing = world_files(path)[:1] or ("{stem}.hdr",)
        found = [f"{path}.aux.xml", *spellings(path, ("{name}.msk", *placing))]
    # A digest depends on the order, so the names that format 1 knew come first, in its order.
    known = _format_1_sidecars(file) if found else []
    ordered = dict.fromkeys([*(name for name in known if name in found), *found])
    parts = {Location(name): name in known for name in ordered}
    return parts | dict.fromkeys([] if file.is_remote else vrt_sources(path), True)


def _format_1_sidecars(file: Location) -> list[str]:
    stem, ending = os.path.splitext(file.path)  # noqa: PTH122
    replacing = _FORMAT_1_REPLACING + (_FORMAT_1_SHAPEFILE if ending.lower() == ".shp" else ())
    if file.is_remote and ending.lower() not in (".tif", ".tiff", ".jp2"):
        replacing = (".hdr",)
    return [file.path + end for end in _FORMAT_1_ADDED] + [stem + end for end in replacing]


def _stamp(file: Location) -> Stamp:
    if file.is_remote:
        return Stamp(str(file), *remote_version(file))
    status = Path(file.path).stat()
    return Stamp(os.path.abspath(file.path), status.st_size, status.st_mtime_ns)  # noqa: PTH100
