"""The bands that a source holds and where each is stored, before any is chosen or read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayesmap.bands import Band
from bayesmap.scenes.raster.base import Raster
from bayesmap.storage.location import Location

_BITS = {
    "qapixel": 0b11111,  # Landsat Collection 2: fill, dilated cloud, cirrus, cloud, shadow
    "pixelqa": 0b101001,  # Landsat Collection 1: fill, shadow, cloud
    "fmask": 0b1110,  # HLS: cloud, next to cloud, shadow. Its fill, 255, has these bits too
    "qa60": 0b11 << 10,  # Sentinel-2 in Earth Engine: opaque cloud, cirrus
}
_OTHER_QUALITY = {
    *("qa", "qa10", "qa20", "bqa", "cfmask", "sraerosol"),
    *("cldprb", "snwprb", "mskclassi", "summaryqa", "detailedqa"),
}
"""Quality bands that mask nothing: they flag no clouds, vary by product or need a threshold."""


@dataclass(frozen=True)
class StoredBand:
    """A band, and the raster that stores it."""

    band: Band
    source: Location | Raster
    index: int = 1
    nodata: float | None = None
    """From the product's metadata, for a file with no tag of its own."""
    saturated: float | None = None
    """The value that the product's metadata gives a pixel beyond the sensor's range."""
    was_int8: bool = False
    """Whether xarray read it from int8, which it turns into floats to mask the nodata."""


@dataclass(frozen=True)
class FlagBand:
    """A band that marks pixels to leave out: those with these values or bits, or else not 0."""

    source: Location | Raster
    index: int = 1
    values: tuple[float, ...] = ()
    bits: int = 0

    def keeps(self, flags: np.ndarray) -> np.ndarray:
        if self.bits:
            return np.nan_to_num(flags, copy=False).astype(np.uint16, copy=False) & self.bits == 0
        if len(self.values) > 16:
            return ~np.isin(flags, self.values)
        if not self.values:
            return flags == 0
        kept = np.ones(flags.shape, bool)
        for value in self.values:
            kept &= flags != (int(value) if value % 1 == 0 else value)
        return kept


def quality_flags(name: str | None, source: Location | Raster, index: int = 1) -> FlagBand | None:
    """The cloud mask in a band, if its name holds that of a band of cloud flags."""
    terms = _terms(name)
    if "scl" in terms:  # Sentinel-2: no data, defective, shadow, two grades of cloud, cirrus
        return FlagBand(source, index, values=(0, 1, 3, 8, 9, 10))
    return next((FlagBand(source, index, bits=_BITS[key]) for key in _BITS if key in terms), None)


def is_quality(name: str | None) -> bool:
    """Whether a band of this name describes the other bands' pixels, and is no feature."""
    return not _terms(name).isdisjoint({"scl", *_BITS, *_OTHER_QUALITY})


def _terms(name: str | None) -> set[str]:
    """A name's words, alone and joined in pairs. None if it is like `ndvi_scl_masked`."""
    words = [re.sub(r"\d\dm$", "", word) for word in re.split(r"[\W_]+", (name or "").casefold())]
    if {"masked", "filtered"}.intersection(words):
        return set()
    return {*words, *map("".join, pairwise(words))}


@dataclass(frozen=True)
class Manifest:
    """The bands of a file, a product or an array."""

    bands: tuple[StoredBand, ...]
    default: tuple[int, ...]
    """The positions of the bands used unless others are asked for."""
    clouds: FlagBand | None = None
    is_product: bool = False
    notes: tuple[str, ...] = ()

    def with_bands(self, bands: Sequence[Band]) -> Manifest:
        """The same bands under other names or units."""
        pairs = zip(self.bands, bands, strict=True)
        return replace(self, bands=tuple(replace(each, band=band) for each, band in pairs))
