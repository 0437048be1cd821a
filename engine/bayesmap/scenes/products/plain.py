"""The bands of plain rasters: one file, several stacked, or the variables of netCDF and HDF5."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from rasterio.enums import ColorInterp

from bayesmap.bands import Band, name_bands
from bayesmap.errors import InputError
from bayesmap.scenes.manifest import BandFile, Manifest
from bayesmap.scenes.raster.alpha import mask_alpha
from bayesmap.scenes.raster.file import Raster
from bayesmap.sensors import band_token
from bayesmap.storage.folders import plain_name

_RGB = {ColorInterp.red, ColorInterp.green, ColorInterp.blue}
_COORDINATES = {"lat", "lon", "latitude", "longitude"}


def read_stack(paths: Sequence[str], open_raster: Callable[[str], Raster]) -> Manifest:
    stems = [PurePath(plain_name(path)).stem for path in paths]
    places: list[tuple[Raster, int]] = []
    names: list[str | None] = []
    default: list[int] = []
    for path, label in zip(paths, _labels(stems), strict=True):
        raster = open_raster(path)
        for member, variable, is_default in _members(raster, open_raster):
            indexes = [at for at in range(1, member.count + 1) if at != mask_alpha(member)]
            default += range(len(places), len(places) + len(indexes)) if is_default else ()
            places += [(member, index) for index in indexes]
            names += _names(member, indexes, variable, label, is_alone=len(paths) == 1)
    bands = name_bands(names, " ".join(stems))
    if not any(names) and len(places) == 3:
        bands = _photograph(places) or bands
    notes = [
        f"Band {index} of {plain_name(raster.path)} is tagged as alpha but holds continuous "
        "values, so it is read as a band."
        for raster, index in places
        if raster.colours[index - 1] == ColorInterp.alpha
    ]
    files = [BandFile(band, at[0].path, at[1]) for band, at in zip(bands, places, strict=True)]
    tagged = [with_tags(file, raster) for file, (raster, _) in zip(files, places, strict=True)]
    return Manifest(tuple(tagged), tuple(default), notes=tuple(notes))


def with_tags(file: BandFile, raster: Raster) -> BandFile:
    """With the raster's scale and offset, unless the product's metadata gave them."""
    if file.index > raster.count:
        raise InputError(f"{file.path} has {raster.count} bands, so no band {file.index}.")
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
    raster: Raster, open_raster: Callable[[str], Raster]
) -> list[tuple[Raster, str | None, bool]]:
    """The raster or its variables, each with its name and whether it is used by default."""
    if raster.count:
        return [(raster, _variable(raster.path) if '":' in raster.path else None, True)]
    if not raster.subdatasets:
        raise InputError(f"{raster.path} has no raster bands.")
    variables = [(open_raster(path), _variable(path)) for path in raster.subdatasets]
    images = [member for member, name in variables if name.lower() not in _COORDINATES]
    largest = max((member.grid.shape for member in images), key=math.prod, default=None)
    return [
        (member, name, member in images and member.grid.shape == largest)
        for member, name in variables
    ]


def _variable(subdataset: str) -> str:
    return subdataset.rpartition(":")[2].rpartition("/")[2].strip('"')


def _names(
    raster: Raster, indexes: Sequence[int], variable: str | None, label: str | None, is_alone: bool
) -> list[str | None]:
    described = [(raster.descriptions[index - 1] or "").strip() or None for index in indexes]
    if len(indexes) > 1:
        numbered = [variable and f"{variable}_{index}" for index in indexes]
        return [name or number for name, number in zip(described, numbered, strict=True)]
    return [variable or ((described[0] or label) if is_alone else (label or described[0]))]


def _photograph(places: Sequence[tuple[Raster, int]]) -> tuple[Band, ...] | None:
    """Names without `common_name`: GDAL calls any three 8-bit bands red, green and blue."""
    colours = [raster.colours[index - 1] for raster, index in places]
    return tuple(Band(colour.name) for colour in colours) if set(colours) == _RGB else None
