"""The colours, units and fill of a STAC item's bands: its own, or else those of its mission."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from bayesmap.bands import Band
from bayesmap.scenes.manifest import Manifest, StoredBand
from bayesmap.scenes.products import hls, landsat
from bayesmap.scenes.products.assets import Json
from bayesmap.scenes.products.plain import OpenRaster
from bayesmap.scenes.raster.base import Raster
from bayesmap.sensors import SENTINEL_2, band_token, colour_word, name_key, sensor_colours
from bayesmap.storage.location import Location
from bayesmap.tiling.windows import spread_cells

_ALIASES = {
    "tir11": "lwir11",
    "tir12": "lwir12",
    "rededge071": "rededge1",
    "rededge075": "rededge2",
    "rededge078": "rededge3",
}
_FINER = {
    "rededge": ("rededge1", "rededge2", "rededge3"),
    "lwir": ("lwir11", "lwir12"),
    "nir08": ("nir",),  # here, each sensor's main near infrared is `nir`
}
"""Common names that a known sensor's band number makes more exact."""


@dataclass(frozen=True)
class Mission:
    """What an item's id and properties tell of its bands."""

    id: str
    properties: Json
    find_mtl: Callable[[], Location | None]

    @cached_property
    def colours(self) -> Mapping[str, str]:
        """By band number, if the item shows its sensor."""
        get = self.properties.get
        if re.match(r"LM0\d_", self.id) or "mss" in str(get("instruments")).lower():
            return {}
        return sensor_colours((), f"{get('platform') or get('eo:platform') or ''} {self.id}")

    def band(self, name: str, fields: Json, file: Location, index: int) -> StoredBand:
        """The band with these STAC fields, which come before all that the mission implies."""
        band = Band(name, self._colour(name, fields.get("common_name")))
        fill = 0 if self.colours or landsat.LEVEL_1.match(self.id) else None
        if hls.GRANULE.match(self.id) and band_token(name):
            usual, fill = hls.hls_band(self.id, name), hls.FILL
            is_infrared = name_key(name) in ("b8", "b8a")
            band = usual if is_infrared else replace(usual, common_name=band.common_name)
        if "scale" in fields or "offset" in fields:
            scale, offset = float(fields.get("scale", 1)) or 1.0, float(fields.get("offset", 0))
        else:
            scale, offset = self._units(band)
        if self._is_harmonised and band.colour and not file.ends_with(".jp2"):
            scale, offset = float(fields.get("scale", 1 / 10000)), 0.0
        nodata = fields.get("nodata", fill)
        band = replace(band, scale=scale, offset=offset)
        return StoredBand(band, file, index, None if nodata is None else float(nodata))

    def _colour(self, name: str, own: str | None) -> str | None:
        usual = self.colours.get(name_key(name)) or colour_word(name)
        own = own and (_ALIASES.get(own) or colour_word(own) or own)
        return usual if not own or usual in _FINER.get(own, ()) else own

    def _units(self, band: Band) -> tuple[float, float]:
        colour, baseline = band.colour, self.properties.get("s2:processing_baseline")
        if band.is_scaled:
            return band.scale, band.offset
        if colour and self.colours == SENTINEL_2 and baseline:
            return 1 / 10000, -0.1 if float(baseline) >= 4 else 0.0
        if colour and re.match(r"L[COTE]0\d_L2S[PR]_", self.id):
            return (0.00341802, 149.0) if colour.startswith("lwir") else (2.75e-05, -0.2)
        if landsat.LEVEL_1.match(self.id) and (number := self._number(band)) and self._mtl:
            return landsat.level_1_units(self._mtl, number)
        return 1.0, 0.0

    def _number(self, band: Band) -> str | None:
        """A Landsat band's number, as its MTL spells it."""
        alike = (key for key, colour in self.colours.items() if colour == band.colour)
        keys = (name_key(band.name), *alike)
        numbers = (re.fullmatch(r"b(\d+)(?:vcid(\d))?", key) for key in keys)
        return next((f"{n[1]}_VCID_{n[2]}" if n[2] else n[1] for n in numbers if n), None)

    @cached_property
    def _mtl(self) -> landsat.Groups:
        return landsat.read_groups(file) if (file := self.find_mtl()) else {}

    @cached_property
    def _is_harmonised(self) -> bool | None:
        """Earth Search takes Sentinel-2's offset out of its GeoTIFFs, yet goes on declaring it."""
        flags = (value for key, value in self.properties.items() if ":boa_offset_applied" in key)
        return next((flag is True for flag in flags), None)

    def checked(self, manifest: Manifest, open_raster: OpenRaster) -> Manifest:
        """Without an offset that Earth Search has removed, although the item says otherwise."""
        doubted = {
            entry: entry.source
            for entry in manifest.bands
            if entry.band.offset < 0
            and isinstance(entry.source, Location)
            and not entry.source.ends_with(".jp2")
        }
        if self._is_harmonised is not False or not doubted:
            return manifest
        darkest = min(doubted, key=lambda entry: entry.band.colour != "red")
        if not _is_far_below_zero(darkest, open_raster(doubted[darkest])):
            return manifest
        bands = [replace(e.band, offset=0.0) if e in doubted else e.band for e in manifest.bands]
        note = "The item's offset is not applied: the pixels show that it was removed already."
        return replace(manifest.with_bands(bands), notes=(*manifest.notes, note))


def _is_far_below_zero(entry: StoredBand, raster: Raster) -> bool:
    """Whether over 1% of a sample has a reflectance under -0.05, which noise does not reach."""
    seen = []
    for window in islice(spread_cells(raster.grid.shape, (256, 256)), 6):
        pixels = np.empty((1, window.height, window.width), raster.dtypes[entry.index - 1])
        raster.read([entry.index], window, pixels)
        seen.append(pixels[pixels > 0])
    values = np.concatenate(seen) * entry.band.scale + entry.band.offset
    return bool(np.count_nonzero(values < -0.05) > values.size / 100)
