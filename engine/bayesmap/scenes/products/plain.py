"""The bands of plain rasters: one file, several stacked, or the variables of netCDF and HDF5."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from rasterio.enums import ColorInterp

from bayesmap.bands import Band, name_bands
from bayesmap.errors import InputError
from bayesmap.names import plural
from bayesmap.scenes.manifest import Manifest, StoredBand
from bayesmap.scenes.raster.file import FileRaster
from bayesmap.sensors import band_token
from bayesmap.storage.location import Location

OpenRaster = Callable[[Location], FileRaster]

_RGB = {ColorInterp.red, ColorInterp.green, ColorInterp.blue}
_COORDINATES = {"lat", "lon", "latitude", "longitude"}


def read_stack(rasters: Sequence[FileRaster], open_raster: OpenRaster) -> Manifest:
    """The bands of these rasters, in order. `open_raster` opens their variables."""
    stems = [raster.location.stem for raster in rasters]
    places: list[tuple[FileRaster, int]] = []
    names: list[str | None] = []
    default: list[int] = []
    for raster, label in zip(rasters, _labels(stems), strict=True):
        for member, variable, is_default in _members(raster, open_raster):
            indexes = [at for at in range(1, member.count + 1) if at != member.alpha]
            if is_default:
                numbered = enumerate(indexes, len(places))
                default += [at for at, index in numbered if index not in member.bad_bands]
            places += [(member, index) for index in indexes]
            names += _names(member, indexes, variable, label, is_alone=len(rasters) == 1)
    bands = name_bands(names, " ".join(stems))
    if not any(names) and len(places) == 3:
        bands = _photograph(places) or bands
    notes = [
        f"Band {index} of {raster.location.name} is tagged as alpha but holds continuous "
        "values, so it is read as a band."
        for raster, index in places
        if raster.colours[index - 1] == ColorInterp.alpha
    ]
    if bad := sum(len(raster.bad_bands) for raster in rasters):
        notes.append(f"The header marks {plural(bad, 'band')} as bad; only --bands chooses those.")
    files = [StoredBand(band, *at) for band, at in zip(bands, places, strict=True)]
    tagged = [with_tags(file, raster) for file, (raster, _) in zip(files, places, strict=True)]
    return Manifest(tuple(tagged), tuple(default), notes=tuple(notes))


def with_tags(file: StoredBand, raster: FileRaster) -> StoredBand:
    """With the raster's scale and offset, unless the product's metadata gave them."""
    if file.index > raster.count:
        return file  # refused if it is read
    scale, offset = raster.scales[file.index - 1], raster.offsets[file.index - 1]
    if file.band.is_scaled or (scale, offset) == (1, 0) or not math.isfinite(scale + offset):
        return file
    return replace(file, band=replace(file.band, scale=scale or 1.0, offset=offset))


def _labels(stems: Sequence[str]) -> list[str | None]:
    """What tells band files apart: their band tokens, or else the ends of their names."""
    tokens = [band_token(stem) for stem in stems]
    found = [token for token in tokens if token]
    if len(set(found)) == len(found):
        return tokens
    shared = len(os.path.commonprefix(list(stems)).rpartition("_")[0])  # noqa: RUF071
    return [stem[shared:].lstrip("_") for stem in stems]


def _members(
    raster: FileRaster, open_raster: OpenRaster
) -> list[tuple[FileRaster, str | None, bool]]:
    """The raster or its variables, each with its name and whether it is used by default."""
    if raster.count:
        return [(raster, _variable(raster.location), True)]
    if not raster.subdatasets:
        raise InputError(f"{raster.name} has no raster bands.")
    subdatasets = map(Location.parse, raster.subdatasets)
    variables = [
        (open_raster(at), _variable(at) or at.name.rpartition(":")[2]) for at in subdatasets
    ]
    images = [member for member, name in variables if name.lower() not in _COORDINATES]
    largest = max((member.grid.shape for member in images), key=math.prod, default=None)
    return [
        (member, name, member in images and member.grid.shape == largest)
        for member, name in variables
    ]


def _variable(location: Location) -> str | None:
    return location.part and location.part.rpartition(":")[2].rpartition("/")[2].strip('"')


def _names(
    raster: FileRaster,
    indexes: Sequence[int],
    variable: str | None,
    label: str | None,
    is_alone: bool,
) -> list[str | None]:
    described = [(raster.descriptions[index - 1] or "").strip() or None for index in indexes]
    if len(indexes) > 1:
        numbered = [variable and f"{variable}_{index}" for index in indexes]
        return [name or number for name, number in zip(described, numbered, strict=True)]
    return [variable or ((described[0] or label) if is_alone else (label or described[0]))]


def _photograph(places: Sequence[tuple[FileRaster, int]]) -> tuple[Band, ...] | None:
    """Names without `common_name`: GDAL calls any three 8-bit bands red, green and blue."""
    colours = [raster.colours[index - 1] for raster, index in places]
    return tuple(Band(colour.name) for colour in colours) if set(colours) == _RGB else None
