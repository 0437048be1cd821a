"""Sentinel-2 Level-1C and Level-2A products in the SAFE layout."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from bayesmap.bands import Band
from bayesmap.errors import InputError
from bayesmap.scenes.manifest import Manifest, StoredBand, quality_flags
from bayesmap.scenes.products.common import parsing, product_manifest
from bayesmap.sensors import SENTINEL_2, name_key
from bayesmap.storage.folders import Folder, read_metadata
from bayesmap.storage.location import Location

METADATA = re.compile(r"(?:^|/)MTD_MSIL(?:1C|2A)\.xml$")
_IMAGE = re.compile(r"IMG_DATA/.*_(B\d\d|B8A|SCL)(?:_(\d\d)m)?\.(?:jp2|tiff?)$", re.IGNORECASE)
_BANDS = ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12")
"""In the order of the metadata's `band_id`."""


def read_sentinel2(folder: Folder, metadata: str, resolution: float | None) -> Manifest:
    with parsing(folder / metadata):
        units, offsets, saturated = _calibration(read_metadata(folder / metadata))
    images = _images(folder, resolution)
    bands = [
        StoredBand(
            Band(name, SENTINEL_2[name_key(name)], 1 / units, offsets.get(number, 0) / units),
            images[name],
            nodata=0,
            saturated=saturated,
        )
        for number, name in enumerate(_BANDS)
        if name in images
    ]
    clouds = quality_flags("SCL", images["SCL"]) if "SCL" in images else None
    return product_manifest(folder.source, bands, clouds, SENTINEL_2.values())


def _calibration(xml: bytes) -> tuple[float, dict[int, float], int | None]:
    """Stored units per unit of reflectance, each band's offset, and the saturated value."""
    units, offsets, saturated = 0.0, {}, None
    for element in ElementTree.fromstring(xml).iter():
        if re.fullmatch(r"(?:(?:L2A_)?BOA_)?QUANTIFICATION_VALUE", element.tag):
            units = float(element.text or "")
        elif element.tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"):
            offsets[int(element.attrib["band_id"])] = float(element.text or "")
        elif element.findtext("SPECIAL_VALUE_TEXT") == "SATURATED":
            saturated = int(element.findtext("SPECIAL_VALUE_INDEX", ""))
    if not units > 0:
        raise KeyError("QUANTIFICATION_VALUE")
    return units, offsets, saturated


def _images(folder: Folder, resolution: float | None) -> dict[str, Location]:
    """Each band's finest image, or the coarsest that is as fine as the resolution asked for."""
    versions: dict[str, dict[int, Location]] = {}
    granules = set()
    for name in folder.names:
        if image := _IMAGE.search(name):
            granules.add(name[: image.start()])
            versions.setdefault(image[1].upper(), {})[int(image[2] or 0)] = folder / name
    if len(granules) > 1:
        raise InputError(f"{folder.source} has {len(granules)} granules. Give one's band files.")
    return {
        band: paths[max((size for size in paths if size <= (resolution or 0)), default=min(paths))]
        for band, paths in versions.items()
    }
