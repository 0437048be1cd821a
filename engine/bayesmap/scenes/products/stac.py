"""STAC items, versions 0.7 to 1.1, with the eo and raster extensions."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from bayesmap.bands import Band
from bayesmap.errors import InputError
from bayesmap.scenes.manifest import Manifest, StoredBand, quality_flags
from bayesmap.scenes.products.common import parsing, product_manifest
from bayesmap.sensors import SENTINEL_2, band_token, colour_word, name_key, sensor_colours
from bayesmap.storage.folders import read_metadata
from bayesmap.storage.location import Location

Json = dict[str, Any]
_PICTURES = {"thumbnail", "overview", "visual", "metadata"}
_RASTER = re.compile(r"tiff|jp2|\.(?:tif|vrt|img)$", re.IGNORECASE)
_HARMONISED = ":boa_offset_applied"


def read_stac(source: Location) -> Manifest:
    """The bands of the item in a file or at a URL."""
    with parsing(source):
        return _read_item(json.loads(read_metadata(source)), source)


def read_pystac(item: Any) -> Manifest:
    """The bands of a `pystac.Item`. With no self link, paths are relative to the working folder."""
    source = Location(item.get_self_href() or f"{item.id}.json".replace("/", "_"))
    with parsing(source):
        return _read_item(item.to_dict(transform_hrefs=False), source)


def _read_item(item: Any, source: Location) -> Manifest:
    if not isinstance(item, dict) or item.get("type") != "Feature" or "assets" not in item:
        raise InputError(f"{source} is not a STAC item. Give one item, not a collection.")
    clouds = None
    bands: dict[str, StoredBand] = {}
    for key, asset in _rasters(item):
        if flags := quality_flags(re.sub(r"(?i)\.tif$", "", key), _locate(source, asset["href"])):
            clouds = clouds or flags
            continue
        for entry in _bands(source, item, key, asset):
            bands.setdefault(name_key(entry.band.name), entry)
    return product_manifest(source, sorted(bands.values(), key=_spectral_order), clouds)


def _rasters(item: Json) -> list[tuple[str, Json]]:
    """Best first: bands are repeated in colour pictures, as JPEG 2000 and at coarser sizes."""

    def rank(entry: tuple[str, Json]) -> tuple[Any, ...]:
        key, asset = entry
        described = asset.get("bands") or asset.get("eo:bands") or ()
        return len(described) > 1, "jp2" in asset.get("type", ""), bool(re.search(r"\d\dm$", key))

    rasters = [
        (key, asset)
        for key, asset in item["assets"].items()
        if _RASTER.search(asset.get("type") or Location(asset["href"]).name)
        and not _PICTURES & {key, *asset.get("roles", ())}
    ]
    return sorted(rasters, key=rank)


def _bands(source: Location, item: Json, key: str, asset: Json) -> Iterator[StoredBand]:
    properties = item.get("properties", {})
    platform = properties.get("platform") or properties.get("eo:platform") or ""
    colours = sensor_colours((), f"{platform} {item.get('id', '')}")
    described = asset.get("bands") or asset.get("eo:bands") or ([{}] if band_token(key) else [])
    stored = asset.get("raster:bands") or [{}] * len(described)
    for index, (spectral, raster) in enumerate(zip(described, stored, strict=False), 1):
        if isinstance(spectral, int):  # before STAC 1.0, a position in the item's own list
            spectral = properties["eo:bands"][spectral]
        fields = {
            name.rpartition(":")[2]: value for name, value in (asset | raster | spectral).items()
        }
        label = fields.get("name") or (key if len(described) == 1 else f"{key}_{index}")
        is_alone = len(described) == 1
        token = band_token(Location(asset["href"]).stem) if is_alone else None
        name = token if name_key(token) in colours else label
        colour = colours.get(name_key(name)) or fields.get("common_name") or colour_word(name)
        scale, offset = _calibration(item, fields, colour, colours is SENTINEL_2)
        if _is_harmonised(properties, asset):
            scale, offset = 1 / 10000, 0.0
        nodata = fields.get("nodata", 0 if colours else None)
        yield StoredBand(
            Band(str(name), colour, scale, offset),
            _locate(source, asset["href"]),
            index,
            None if nodata is None else float(nodata),
        )


def _calibration(
    item: Json, fields: Json, colour: str | None, is_sentinel: bool
) -> tuple[float, float]:
    """The band's own factors or else, since many catalogues leave them out, its mission's."""
    if "scale" in fields or "offset" in fields:
        return float(fields.get("scale", 1)) or 1.0, float(fields.get("offset", 0))
    baseline = item.get("properties", {}).get("s2:processing_baseline")
    if colour and is_sentinel and baseline:
        return 1 / 10000, -0.1 if float(baseline) >= 4 else 0.0
    if colour and re.match(r"L[COTE]0\d_L2S[PR]_", item.get("id", "")):
        return (0.00341802, 149.0) if colour.startswith("lwir") else (2.75e-05, -0.2)
    return 1.0, 0.0


def _is_harmonised(properties: Json, asset: Json) -> bool:
    """Earth Search takes Sentinel-2's offset out of its GeoTIFFs, yet goes on declaring it."""
    is_flagged = any(value is True for key, value in properties.items() if _HARMONISED in key)
    return is_flagged and not Location(asset["href"]).ends_with(".jp2")


def _spectral_order(entry: StoredBand) -> float:
    """By band number; the sort leaves bands without one as the item lists them."""
    number = re.fullmatch(r"b(\d+)(a?)", name_key(entry.band.name))
    return int(number[1]) + 0.5 * bool(number[2]) if number else float("inf")


def _locate(source: Location, href: str) -> Location:
    """Where an asset is. A copy beside a downloaded item is preferred to the server's."""
    scheme, asset = urlsplit(href).scheme.lower(), Location(href)
    if source.is_remote:
        if scheme in ("http", "https", "s3"):
            return asset
        if scheme:
            raise InputError(f"{source} has an asset at {href}, which is not on a server.")
        own, _, rest = source.path.partition("://")
        # urljoin ignores s3.
        return Location(own + urljoin(f"http://{rest}", href).removeprefix("http"))
    folder = Path(source.path).parent
    if asset.is_remote:
        copy = folder / unquote(asset.name)
        return Location(str(copy)) if copy.is_file() else asset
    return Location(unquote(urlsplit(href).path)) if scheme == "file" else asset.under(folder)
