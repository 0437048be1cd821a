"""STAC items, versions 0.7 to 1.1, with the eo, raster, projection and file extensions."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from bayesmap.errors import InputError
from bayesmap.scenes.manifest import FlagBand, Manifest, StoredBand, quality_flags
from bayesmap.scenes.products import landsat
from bayesmap.scenes.products.assets import Json, locate_asset, placed
from bayesmap.scenes.products.common import band_order, parsing, product_manifest
from bayesmap.scenes.products.missions import Mission
from bayesmap.scenes.products.plain import OpenRaster
from bayesmap.sensors import band_token, name_key
from bayesmap.storage.folders import read_metadata
from bayesmap.storage.location import Location

_PICTURES = {"thumbnail", "overview", "visual", "metadata"}
_RASTER = re.compile(r"tiff|jp2|\.(?:tif|vrt|img)$", re.IGNORECASE)
_VERSION = re.compile(r"(?:[_-]?(\d\d)m)?(?:[_-]jp2)?$")
"""What ends the key of another copy of a band."""
_NOT_AN_ITEM = "Give one item's file or URL; a job takes a list of them."


def read_stac(source: Location, open_raster: OpenRaster | None = None) -> Manifest:
    """The bands of the item in a file or at a URL.

    Without `open_raster` nothing else is read, and only the bands' files are to be relied on.
    """
    if source.is_remote and source.name in ("search", "items"):
        raise InputError(f"{source} is a STAC search, not an item. {_NOT_AN_ITEM}")
    with parsing(source):
        return _Item(json.loads(read_metadata(source)), source, open_raster).manifest()


def read_pystac(item: Any, open_raster: OpenRaster) -> Manifest:
    """The bands of a `pystac.Item`. With no self link, paths are relative to the working folder."""
    source = Location(item.get_self_href() or f"{item.id}.json".replace("/", "_"))
    with parsing(source):
        return _Item(item.to_dict(transform_hrefs=False), source, open_raster).manifest()


@dataclass(frozen=True)
class _Item:
    content: Any
    source: Location
    open_raster: OpenRaster | None

    def manifest(self) -> Manifest:
        kind = self.content.get("type") if isinstance(self.content, dict) else None
        if kind != "Feature" or "assets" not in self.content:
            is_many = kind in ("FeatureCollection", "Collection", "Catalog")
            what = f"a {kind}, not" if is_many else "not"
            raise InputError(f"{self.source} is {what} a STAC item. {_NOT_AN_ITEM}")
        rasters = self._rasters()
        masks = {key: flags for key, asset in rasters.items() if (flags := self._flags(key, asset))}
        images = {key: asset for key, asset in rasters.items() if key not in masks}
        bands: dict[str, StoredBand] = {}
        for key, described in self._descriptions(images).items():
            for entry in self._bands(key, images[key], described):
                bands.setdefault(name_key(entry.band.name), entry)
        if not bands:
            raise InputError(f"{self.source} has no GeoTIFF, JPEG 2000, VRT or IMG asset of data.")
        ordered = sorted(bands.values(), key=lambda entry: band_order(entry.band.name))
        manifest = product_manifest(self.source, ordered, next(iter(masks.values()), None))
        return self._mission.checked(manifest, self.open_raster) if self.open_raster else manifest

    @cached_property
    def _properties(self) -> Json:
        return self.content.get("properties") or {}

    @cached_property
    def _mission(self) -> Mission:
        return Mission(str(self.content.get("id", "")), self._properties, self._mtl)

    def _mtl(self) -> Location | None:
        """Landsat's metadata file: a local one, if there is one."""
        files = (
            locate_asset(self.source, self.content, asset)
            for asset in self.content["assets"].values()
            if self.open_raster and landsat.METADATA.search(Location(asset["href"]).name)
        )
        return min(files, key=lambda file: file.is_remote, default=None)

    def _file(self, asset: Json) -> Location:
        file = locate_asset(self.source, self.content, asset, hashes=bool(self.open_raster))
        return placed(file, self._properties, asset)

    def _rasters(self) -> dict[str, Json]:
        """Best first: bands are repeated in colour pictures, as JPEG 2000 and at coarser sizes."""

        def rank(entry: tuple[str, Json]) -> tuple[Any, ...]:
            key, asset = entry
            size = re.search(r"(\d\d)m$", key)
            is_jp2 = "jp2" in (asset.get("type") or "")
            return len(_spectral(asset)) > 1, is_jp2, int(size[1]) if size else 0

        rasters = (
            (key, asset)
            for key, asset in self.content["assets"].items()
            if _RASTER.search(asset.get("type") or Location(asset["href"]).name)
        )
        return dict(sorted(rasters, key=rank))

    def _flags(self, key: str, asset: Json) -> FlagBand | None:
        names = [re.sub(r"(?i)(?:\.tif|[_-]jp2)$", "", key)]
        if len(described := _spectral(asset)) == 1 and isinstance(described[0], dict):
            names.append(described[0].get("name", ""))
        name = next((name for name in names if quality_flags(name, self.source)), None)
        return quality_flags(name, self._file(asset)) if name else None

    def _descriptions(self, images: dict[str, Json]) -> dict[str, list[Json]]:
        """The fields of each band of each asset that holds the scene's bands."""
        roles = {key: {key, *(asset.get("roles") or ())} for key, asset in images.items()}
        data = [key for key in images if not _PICTURES & roles[key]]
        # Beside spectral bands, an asset that is not described is a layer of angles or aerosol.
        chosen = [key for key in data if _spectral(images[key]) or band_token(key)]
        chosen = chosen or data or [key for key in images if "visual" in roles[key]][:1]
        described = {key: self._fields(key, images[key], len(chosen)) for key in chosen}
        # Some writers call the first band of every asset b1.
        counted = [key for key, bands in described.items() if bands[0].get("name") == "b1"]
        if len({_VERSION.sub("", key) for key in counted}) > 1:
            for key in counted:
                described[key] = [fields | {"name": None} for fields in described[key]]
        return described

    def _fields(self, key: str, asset: Json, assets: int) -> list[Json]:
        """Each band's own fields, over those of its asset, over those of the item."""
        spectral, stored = _spectral(asset), asset.get("raster:bands") or []
        # Before STAC 1.0, an asset gave positions in the item's own list.
        spectral = [self._properties["eo:bands"][b] if isinstance(b, int) else b for b in spectral]
        if not (spectral or band_token(key)):
            spectral = self._found_bands(asset, is_alone=assets == 1)
        shared = _unprefixed(self._properties)
        inherited = {name: shared[name] for name in ("scale", "offset", "nodata") if name in shared}
        pairs = list(zip_longest(stored, spectral, fillvalue=Json())) or [({}, {})]
        common = inherited | _unprefixed(asset)
        return [common | _unprefixed(raster) | _unprefixed(own) for raster, own in pairs]

    def _found_bands(self, asset: Json, is_alone: bool) -> list[Json]:
        """Of an asset that lists none: the item's, if they can only be its, or else the file's."""
        if not self.open_raster:
            return []
        raster, listed = self.open_raster(self._file(asset)), _spectral(self._properties)
        if is_alone and len(listed) == raster.count:
            return listed
        names = raster.descriptions if raster.count > 1 else [None]
        return [{"name": name, "alpha": at == raster.alpha} for at, name in enumerate(names, 1)]

    def _bands(self, key: str, asset: Json, described: list[Json]) -> Iterator[StoredBand]:
        file, is_alone = self._file(asset), len(described) == 1
        for index, fields in enumerate(described, 1):
            if fields.get("alpha"):
                continue
            label = fields.get("name") or (key if is_alone else f"{key}_{index}")
            token = band_token(Location(asset["href"]).stem) if is_alone else None
            is_numbered = name_key(token) in self._mission.colours and "VCID" not in str(label)
            name = token if is_numbered else label
            yield self._mission.band(str(name), fields, file, index)


def _spectral(fields: Json) -> list[Any]:
    return fields.get("bands") or fields.get("eo:bands") or []


def _unprefixed(fields: Json) -> Json:
    """STAC 1.1 puts `eo:` and `raster:` before names that 1.0 has bare."""
    given = ((name, value) for name, value in fields.items() if value is not None)
    return {re.sub(r"^(?:eo|raster):", "", name): value for name, value in given}
