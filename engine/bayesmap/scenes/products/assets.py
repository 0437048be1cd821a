"""Where a STAC item's assets are: which file each href means, and where that lies on the ground."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from rasterio.crs import CRS
from rasterio.transform import Affine

from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.storage.location import Location

Json = dict[str, Any]
_LANDSAT_ID = re.compile(r"L[COTEM]0\d_L\w{3}_\d{6}_\d{8}_\d{8}_\d\d_")
_MULTIHASH = re.compile(r"(11|12|13|16|14|d501|[0-9a-f]{2}e402)([0-7][0-9a-f])([0-9a-f]+)")
"""The code of a hash function, the digest's length, and the digest."""
_HASHES = {
    "11": "sha1",
    "12": "sha256",
    "13": "sha512",
    "14": "sha3_512",
    "16": "sha3_256",
    "d501": "md5",
}


def locate_asset(source: Location, item: Json, asset: Json, hashes: bool = True) -> Location:
    """The file that an asset means. Without `hashes`, a copy's checksum is taken on trust."""
    href = asset["href"]
    if source.is_remote:
        return _on_server(source, href)
    folder, address = Path(source.path).parent, urlsplit(href)
    if address.scheme.lower() == "file":
        return Location(unquote(address.path))
    if Location(href).is_remote:
        remote = _on_server(source, href)
    else:
        # Many programs write plain paths, in which % stands for itself.
        files = [Location(name).under(folder) for name in (unquote(href), href)]
        file = next((each for each in files if os.path.lexists(each.path)), None)
        origin = _origin(item)
        if file or not (origin and files[0].is_local):
            return file or files[0]
        remote = _on_server(origin, href)
    copy = folder / Path(unquote(remote.name)).name
    return Location(str(copy)) if _is_copy(copy, item, asset, hashes) else remote


def _origin(item: Json) -> Location | None:
    """Where a downloaded item came from."""
    links = (Location(link["href"]) for link in item.get("links", ()) if link.get("rel") == "self")
    return next((link for link in links if link.is_remote), None)


def _on_server(source: Location, href: str) -> Location:
    if not Location(href).is_remote:
        if urlsplit(href).scheme:
            raise InputError(f"{source} has an asset at {href}, which is not on a server.")
        scheme, separator, rest = source.path.partition("://")
        base = rest if separator else f"host{source.path}"
        joined = urljoin(f"http://{base}", href).removeprefix("http://")  # it knows no s3://
        href = f"{scheme}://{joined}" if separator else joined.removeprefix("host")
    # GDAL takes a bucket's keys as they are, and a URL as it is sent.
    return Location(unquote(href) if Location(href).is_in_bucket else href.replace(" ", "%20"))


def _is_copy(file: Path, item: Json, asset: Json, hashes: bool) -> bool:
    """Whether a file is provably the asset: by its checksum, or by a name that no other has."""
    if not os.path.isfile(file):  # noqa: PTH113 (this one never raises)
        return False
    status = file.stat()
    if asset.get("file:size", status.st_size) != status.st_size:
        return False
    if checksum := _MULTIHASH.fullmatch(str(asset.get("file:checksum")).lower()):
        version = status.st_ino, status.st_size, status.st_mtime_ns
        return not hashes or _digest(file, checksum[1], version).startswith(checksum[3])
    own = str(item.get("id"))
    is_dated = re.search(r"\d{7}|\d{4}-\d\d-\d\d", own)
    names_item = is_dated and re.search(rf"{re.escape(own)}(?![A-Za-z\d])", file.name)
    return bool(names_item or _LANDSAT_ID.match(file.name))


@lru_cache(maxsize=64)
def _digest(file: Path, code: str, _version: tuple[int, ...]) -> str:
    """BLAKE2b has a code for each length."""
    name = _HASHES.get(code)
    size = min(max(int(code[:2], 16) - 0x80, 1), 64)
    function = hashlib.new(name) if name else hashlib.blake2b(digest_size=size)
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: function).hexdigest()


def placed(file: Location, properties: Json, asset: Json) -> Location:
    """The file, with any grid that the projection extension gives it."""
    systems = (crs for fields in (asset, properties) if (crs := _crs_text(fields)))
    fields = properties | asset
    crs, shape = next(systems, None), fields.get("proj:shape")
    transform = tuple(map(float, fields.get("proj:transform") or ()))[:6]
    if not (crs or transform or fields.get("proj:bbox")):
        return file
    declared = _Declared(
        crs,
        Affine(*transform) if transform else None,
        _box(fields.get("proj:bbox")),
        (int(shape[0]), int(shape[1])) if shape else None,
        # An item's transform is that of only some of its assets, if their pixel sizes differ.
        is_own="proj:transform" in asset,
    )
    return replace(file, place=declared)


def _crs_text(fields: Json) -> str | None:
    if code := fields.get("proj:code") or fields.get("proj:epsg"):
        return f"EPSG:{code}" if str(code).isdigit() else str(code)
    projjson = fields.get("proj:projjson")
    return fields.get("proj:wkt2") or (json.dumps(projjson) if projjson else None)


def _box(box: list[float] | None) -> tuple[float, ...] | None:
    """Left, bottom, right and top, without any heights."""
    return tuple(map(float, (*box[:2], *box[len(box) // 2 :][:2]))) if box else None


@dataclass(frozen=True)
class _Declared:
    """Called with a file's own grid, gives the item's."""

    crs: str | None
    transform: Affine | None
    box: tuple[float, ...] | None
    shape: tuple[int, int] | None
    is_own: bool

    def __call__(self, grid: Grid) -> Grid:
        if grid.is_georeferenced and not grid.has_transform:
            return grid  # a swath, of which the item can give only the bounding box
        transform = self._transform(grid)
        if transform is None and not grid.has_transform:
            return grid
        crs = CRS.from_user_input(self.crs) if self.crs else grid.crs
        if transform is None:  # the file's coordinates mean something only in its own CRS
            return replace(grid, crs=grid.crs or crs)
        return replace(grid, transform=transform, crs=grid.crs if crs == grid.crs else crs)

    def _transform(self, grid: Grid) -> Affine | None:
        """None where the item gives none for a raster of this size."""
        fits = self.shape == grid.shape if self.shape else self.is_own
        if grid.has_transform:
            if not (fits and self.transform):
                return None
            rounding = 1e-6 * min(grid.pixel_size)
            is_same = self.transform.almost_equals(grid.transform, rounding)
            return grid.transform if is_same else self.transform
        if self.transform:
            height, width = self.shape or grid.shape
            a, b, c, d, e, f = self.transform[:6]
            across, down = width / grid.width, height / grid.height
            return Affine(a * across, b * down, c, d * across, e * down, f)
        if self.box:
            left, bottom, right, top = self.box
            return Affine(
                (right - left) / grid.width, 0, left, 0, (bottom - top) / grid.height, top
            )
        return None
