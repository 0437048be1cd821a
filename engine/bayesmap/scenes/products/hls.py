"""Harmonized Landsat and Sentinel-2 (HLS) granules, L30 and S30: a GeoTIFF for each band."""

from __future__ import annotations

import re

from bayesmap.bands import Band
from bayesmap.scenes.manifest import Manifest, StoredBand, quality_flags
from bayesmap.scenes.products.common import band_order, product_manifest
from bayesmap.sensors import LANDSAT_OLI, SENTINEL_2, name_key
from bayesmap.storage.folders import Folder

GRANULE = re.compile(r"HLS\.([LS]30)\.T\w{5}\.\d{7}(?:T\d{6})?\.v\d+\.\d+", re.IGNORECASE)
IMAGE = re.compile(rf"({GRANULE.pattern})\.(B\d\d|B8A|Fmask)(?:\.\w+)?\.tiff?$", re.IGNORECASE)
"""Its groups are the granule, L30 or S30, and the band."""
FILL, _SATURATED = -9999, 12000
# S30's B8A is the band that is adjusted to Landsat's near infrared. Its broad B08 has no match.
_COLOURS = {
    "L30": {key: colour for key, colour in LANDSAT_OLI.items() if colour != "pan"},
    "S30": {key: colour for key, colour in SENTINEL_2.items() if key != "b8"} | {"b8a": "nir"},
}


def read_hls(folder: Folder, granule: str) -> Manifest:
    """The bands of one granule in a folder, in reflectance, and its Fmask."""
    images = {
        image[3].upper(): folder / name
        for name in folder.names
        if (image := IMAGE.search(name)) and image[1] == granule
    }
    clouds = quality_flags("Fmask", images.pop("FMASK")) if "FMASK" in images else None
    bands = [
        StoredBand(hls_band(granule, name), images[name], nodata=FILL, saturated=_SATURATED)
        for name in sorted(images, key=band_order)
    ]
    return product_manifest(folder.source, bands, clouds, _COLOURS[granule[4:7].upper()].values())


def hls_band(granule: str, name: str) -> Band:
    """The colour and units of a granule's band. Thermal bands are stored in 0.01 °C."""
    colour = _COLOURS[granule[4:7].upper()].get(name_key(name))
    is_thermal = bool(colour and colour.startswith("lwir"))
    return Band(name, colour, 0.01, 273.15) if is_thermal else Band(name, colour, 1 / 10000)
