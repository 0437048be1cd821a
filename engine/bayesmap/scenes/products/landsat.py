"""Landsat 4 to 9 Collection 2 products, Level 1 and Level 2."""

from __future__ import annotations

import json
import math
import re
from xml.etree import ElementTree

from bayesmap.bands import Band
from bayesmap.errors import InputError
from bayesmap.scenes.manifest import Manifest, StoredBand, quality_flags
from bayesmap.scenes.products.common import parsing, product_manifest
from bayesmap.sensors import LANDSAT_OLI, LANDSAT_TM
from bayesmap.storage.folders import Folder, read_metadata
from bayesmap.storage.location import Location

METADATA = re.compile(r"_MTL\.(?:txt|xml|json)$", re.IGNORECASE)
LEVEL_1 = re.compile(r"L[COTEM]0\d_L1\w\w_\d{6}_\d{8}(?:_\d{8})?_02_")
"""The start of a Level-1 product's id, which some catalogues give without its second date."""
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
        groups = read_groups(folder / metadata)
        bands = [StoredBand(_band(images[path], groups), path, nodata=0) for path in numbered]
        colours = _colours(groups).values()
    return product_manifest(folder.source, bands, clouds, colours)


def _band(image: re.Match[str], groups: Groups) -> Band:
    kind, number = (image[1] or "").upper(), image[2] + (image[3] or "").upper()
    if kind == "SR_":
        factors = groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"]
        units = _units(factors, f"REFLECTANCE_{{}}_BAND_{number}")
    elif kind == "ST_":
        factors = groups["LEVEL2_SURFACE_TEMPERATURE_PARAMETERS"]
        units = _units(factors, f"TEMPERATURE_{{}}_BAND_ST_B{number}")
    else:
        units = level_1_units(groups, number)
    return Band(f"B{number}", _colours(groups).get(f"b{number}"), *units)


def level_1_units(groups: Groups, number: str) -> tuple[float, float]:
    """A band's scale and offset to reflectance; or to radiance, if it is thermal or it is night."""
    factors = groups["LEVEL1_RADIOMETRIC_RESCALING"]
    elevation = float(groups["IMAGE_ATTRIBUTES"]["SUN_ELEVATION"])
    if f"REFLECTANCE_MULT_BAND_{number}" in factors and elevation > 0:
        # These factors leave the sun's angle in, which would differ from scene to scene.
        sun = math.sin(math.radians(elevation))
        return _units(factors, f"REFLECTANCE_{{}}_BAND_{number}", sun)
    if f"RADIANCE_MULT_BAND_{number}_VCID_1" in factors:  # Landsat 7 has band 6 at two gains
        number += "_VCID_1"
    return _units(factors, f"RADIANCE_{{}}_BAND_{number}")


def _units(factors: dict[str, str], key: str, divisor: float = 1.0) -> tuple[float, float]:
    scale, offset = (float(factors[key.format(term)]) / divisor for term in ("MULT", "ADD"))
    return scale, offset


def _colours(groups: Groups) -> dict[str, str]:
    sensor = groups["IMAGE_ATTRIBUTES"]["SENSOR_ID"]
    return LANDSAT_TM if "TM" in sensor else {} if sensor == "MSS" else LANDSAT_OLI


def read_groups(file: Location) -> Groups:
    """The groups of keys in an MTL file, which are the same as text, XML and JSON."""
    content = read_metadata(file)
    if re.search(rb"\bL1_METADATA_FILE\b", content):
        is_collected = re.search(rb"COLLECTION_NUMBER\W+0?1\b", content)
        raise InputError(
            f"{file} is from {'Collection 1' if is_collected else 'a pre-collection product'}, and "
            "only Landsat Collection 2 metadata is read. Use the scene's Collection 2 product, or "
            "name its band files."
        )
    with parsing(file):
        return _groups(file.name, content)


def _groups(name: str, content: bytes) -> Groups:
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
