"""Landsat 4 to 9 Collection 2 products, Level 1 and Level 2."""

from __future__ import annotations

import json
import math
import re
from xml.etree import ElementTree

from bayesmap.bands import Band
from bayesmap.scenes.manifest import Manifest, StoredBand, quality_flags
from bayesmap.scenes.products.common import parsing, product_manifest
from bayesmap.sensors import LANDSAT_OLI, LANDSAT_TM
from bayesmap.storage.folders import Folder, read_metadata

METADATA = re.compile(r"_MTL\.(?:txt|xml|json)$", re.IGNORECASE)
_IMAGE = re.compile(r"_(?:(SR_|ST_)?B(\d+)(_VCID_\d)?|QA_PIXEL)\.tiff?", re.IGNORECASE)
Groups = dict[str, dict[str, str]]


def read_landsat(folder: Folder, metadata: str) -> Manifest:
    prefix = METADATA.sub("", metadata)
    images = {
        folder / name: image
        for name in folder.names
        if name.startswith(prefix) and (image := _IMAGE.fullmatch(name, len(prefix)))
    }
    clouds = next(
        (quality_flags("QA_PIXEL", path) for path, image in images.items() if not image[2]), None
    )
    numbered = sorted(
        (path for path in images if images[path][2]), key=lambda at: int(images[at][2])
    )
    with parsing(folder / metadata):
        groups = _groups(metadata, read_metadata(folder / metadata))
        bands = [StoredBand(_band(images[path], groups), path, nodata=0) for path in numbered]
        colours = _colours(groups).values()
    return product_manifest(folder.source, bands, clouds, colours)


def _band(image: re.Match[str], groups: Groups) -> Band:
    kind, number = (image[1] or "").upper(), image[2] + (image[3] or "").upper()
    sun = 1.0
    if kind == "SR_":
        factors, key = groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"], "REFLECTANCE_{}_BAND_"
    elif kind == "ST_":
        factors, key = groups["LEVEL2_SURFACE_TEMPERATURE_PARAMETERS"], "TEMPERATURE_{}_BAND_ST_B"
    else:
        factors, key = groups["LEVEL1_RADIOMETRIC_RESCALING"], "RADIANCE_{}_BAND_"
        elevation = float(groups["IMAGE_ATTRIBUTES"]["SUN_ELEVATION"])
        if f"REFLECTANCE_MULT_BAND_{number}" in factors and elevation > 0:
            # Level 1's factors leave the sun's angle in, which would differ from scene to scene.
            key, sun = "REFLECTANCE_{}_BAND_", math.sin(math.radians(elevation))
    scale, offset = (float(factors[key.format(term) + number]) / sun for term in ("MULT", "ADD"))
    return Band(f"B{number}", _colours(groups).get(f"b{number}"), scale, offset)


def _colours(groups: Groups) -> dict[str, str]:
    sensor = groups["IMAGE_ATTRIBUTES"]["SENSOR_ID"]
    return LANDSAT_TM if "TM" in sensor else {} if sensor == "MSS" else LANDSAT_OLI


def _groups(name: str, content: bytes) -> Groups:
    """The same groups of keys come as text, XML and JSON."""
    if name.lower().endswith("json"):
        return json.loads(content)["LANDSAT_METADATA_FILE"]
    if name.lower().endswith("xml"):
        root = ElementTree.fromstring(content)
        return {group.tag: {item.tag: item.text or "" for item in group} for group in root}
    groups: Groups = {}
    group: dict[str, str] = {}
    for line in content.decode("utf-8-sig").splitlines():
        key, _, value = (part.strip(' \t"') for part in line.partition("="))
        if key == "GROUP":
            group = groups.setdefault(value, {})
        else:
            group[key] = value
    return groups
