"""The other files that a file is read with: its sidecars, and a VRT's sources."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from bayesmap.storage.location import Location

# Each is a template, in which {name} is map.tif and {stem} is map.
_WORLD_FILES = {
    ".tif": ".tfw",
    ".tiff": ".tfw",
    ".jp2": ".j2w",
    ".png": ".pgw",
    ".jpg": ".jgw",
    ".jpeg": ".jgw",
    ".bmp": ".bpw",
    ".gif": ".gfw",
    ".bil": ".blw",
}
_RASTERS = (*_WORLD_FILES, ".bsq", ".bip", ".dat", ".img", ".asc", ".ntf", ".vrt")
_OF_ANY_RASTER = ("{name}.aux.xml", "{name}.msk", "{name}.vat.dbf", "{name}.vat.cpg")
_HEADERS = ("{name}.hdr", "{stem}.hdr", "{stem}.prj")
_RPCS = ("{stem}.rpb", "{stem}_rpc.txt")
_PARTS = {
    ".shp": ("{stem}.dbf", "{stem}.shx", "{stem}.cpg"),
    ".tab": ("{stem}.dat", "{stem}.map", "{stem}.id"),
    ".mif": ("{stem}.mid",),
    ".csv": ("{stem}.csvt",),
}
_PYRAMIDS = (
    *("{name}.ovr", "{name}.ovr.aux.xml", "{name}.msk.ovr", "{name}.msk.aux.xml"),
    *("{name}.aux", "{stem}.aux", "{stem}.rrd", "{name}.xml"),
)
_INDEXES = {
    ".shp": ("{stem}.prj", "{stem}.qpj", "{stem}.qix", "{stem}.sbn", "{stem}.sbx", "{name}.xml"),
    ".gpkg": ("{name}-wal", "{name}-shm", "{name}-journal", "{name}.aux.xml"),
    ".csv": ("{stem}.prj",),
}
_READ = (
    *(*_OF_ANY_RASTER, *_HEADERS),
    *dict.fromkeys(f"{{stem}}{world}" for world in _WORLD_FILES.values()),
    *("{name}w", "{stem}.wld", *_RPCS),
)
_MOST_LISTED = 1000
"""In a larger folder only lower and upper case count, as in GDAL, so it need not be listed."""
_large_folders: set[tuple[str, int]] = set()


def read_with(path: str) -> list[str]:
    """The sidecars beside a local file that can change what is read from it."""
    return existing(path, _READ + _PARTS.get(_ending(path), ()))


def left_by(path: str) -> list[str]:
    """The sidecars that would describe an earlier file of this name, and no other file."""
    if not (found := existing(path, _own(path))):
        return []
    namesakes = existing(path, [f"{{stem}}{end}" for end in (*_RASTERS, *_PARTS)])
    shared = {each for other in namesakes for each in existing(other, _claimed(other, path))}
    return [each for each in found if each not in shared]


def _own(path: str) -> tuple[str, ...]:
    if (ending := _ending(path)) in _RASTERS:
        return (*_OF_ANY_RASTER, *_PYRAMIDS, *world_files(path), *_RPCS)
    return (*_PARTS.get(ending, ()), *_INDEXES.get(ending, ()))


def _claimed(other: str, path: str) -> tuple[str, ...]:
    """The sidecars of a neighbour. A picture takes no .prj, which is then a shapefile's."""
    has_header = _ending(other) in _RASTERS and _ending(other) not in (".tif", ".tiff", ".png")
    return (*_own(other), *(_HEADERS if has_header else ())) if other != path else ()


def world_files(path: str) -> tuple[str, ...]:
    """Templates for the world files of a raster, the usual one first."""
    usual = _WORLD_FILES.get(_ending(path))
    return (f"{{stem}}{usual}", "{name}w", "{stem}.wld") if usual else ()


def spellings(path: str, templates: Iterable[str]) -> list[str]:
    """The names to ask for where a folder cannot be listed: endings in lower and upper case."""
    starts = {"{name}": path, "{stem}": os.path.splitext(path)[0]}  # noqa: PTH122
    parts = ((starts[template[:6]], template[6:]) for template in templates)
    names = (start + spelt for start, end in parts for spelt in (end, end.upper()))
    return [name for name in dict.fromkeys(names) if name != path]


def existing(path: str, templates: Sequence[str]) -> list[str]:
    """The files beside a local one that the templates name, in any letter case."""
    folder, name = os.path.split(path)
    if (listed := _listing(folder or ".")) is None:
        return list(filter(os.path.lexists, spellings(path, templates)))
    folded = name.casefold()
    starts = {"{name}": folded, "{stem}": os.path.splitext(folded)[0]}  # noqa: PTH122
    wanted = dict.fromkeys(starts[template[:6]] + template[6:] for template in templates)
    found = [each for key in wanted if key in listed and key != folded for each in listed[key]]
    if found and len(listed) > _MOST_LISTED:
        found = [each for each in spellings(name, templates) if each in found]
    # Where a.tif and A.tif both exist, each has only the sidecars that are spelt as it is.
    if len(listed.get(folded, ())) > (name in listed.get(folded, ())):
        found = [each for each in found if each.startswith(Path(name).stem)]
    return [os.path.join(folder, each) for each in found]  # noqa: PTH118


def _listing(folder: str) -> dict[str, list[str]] | None:
    """A folder's names by their folded case. None if it is large and busy, or cannot be listed."""
    try:
        status = os.stat(folder)  # noqa: PTH116
        # A second change within one tick of the file system's clock leaves the time as it was.
        tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
        if time.time_ns() - status.st_ctime_ns > tick and os.name == "posix":
            return _list_settled(folder, (status.st_dev, status.st_ino, status.st_ctime_ns))
        if (folder, status.st_ino) not in _large_folders:
            with os.scandir(folder) as entries:
                names = [entry.name for entry in islice(entries, _MOST_LISTED + 1)]
            if len(names) <= _MOST_LISTED:
                return _by_folded_case(names)
            _large_folders.add((folder, status.st_ino))
        return None
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=8)
def _list_settled(folder: str, _version: tuple[int, ...]) -> dict[str, list[str]]:
    return _by_folded_case(os.listdir(folder))  # noqa: PTH208


def _by_folded_case(names: list[str]) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = {}
    for name in sorted(names):
        listed.setdefault(name.casefold(), []).append(name)
    return listed


def vrt_sources(path: str) -> list[Location]:
    """The files that a local VRT names. Any other file has none."""
    try:
        elements = ElementTree.parse(path).iter() if _ending(path) == ".vrt" else ()
    except (ElementTree.ParseError, OSError):
        return []
    sources = (
        Location.parse(element.text).file.under(Path(path).parent)
        if "1" in (element.get("relativeToVRT"), element.get("relativetoVRT"))
        else Location.parse(element.text).file
        for element in elements
        if element.tag in ("SourceFilename", "SourceDataset", "SrcDataSource") and element.text
    )
    return list(dict.fromkeys(sources))


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122
