"""From a SCENE argument and its options to a scene."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bayesmap.bands import Inputs, find_bands
from bayesmap.errors import InputError, redact
from bayesmap.grid import Grid
from bayesmap.options import SceneOptions
from bayesmap.scenes.fill import TELLING_BANDS, find_fill
from bayesmap.scenes.manifest import BandFile, Flags, Manifest
from bayesmap.scenes.masks import Clip, FlagMask, clip_grid
from bayesmap.scenes.products.plain import with_tags
from bayesmap.scenes.raster.alpha import mask_alpha, without_alpha
from bayesmap.scenes.raster.channels import Channel, common_grid, stored_nodata
from bayesmap.scenes.raster.file import Raster
from bayesmap.scenes.raster.placement import Placement
from bayesmap.scenes.sources import SceneSource, read_manifest, scene_name
from bayesmap.scenes.stack import Scene
from bayesmap.storage.folders import plain_name
from bayesmap.storage.gdal import is_remote

MAX_SIDE = 1 << 22
"""Pixels along a side that --resolution may ask for."""
_POLYGON_FILES = (".shp", ".geojson", ".kml", ".kmz", ".fgb")


def open_scene(
    source: SceneSource,
    options: SceneOptions | None = None,
    inputs: Inputs | None = None,
    finds_fill: bool = True,
) -> Scene:
    """With a model's inputs, the scene's bands are the ones that the model uses, in its order."""
    options = options or SceneOptions()
    with _opening() as files:
        offer = read_manifest(source, files.open, options.resolution)
        chosen, used = _choose(offer, options, inputs)
        offer = _calibrated(offer, chosen, used, options, files)
        grid, clip, notes = _lay_out([files.open(offer.bands[at].path) for at in chosen], options)
        channels = {at: files.channel(offer.bands[at], grid, options.nodata) for at in chosen}
        _check_nodata(options.nodata, [channels[at] for at in used])
        masks = [files.mask(flags, grid) for flags in _flags(offer, options, files)]
        scene = Scene(
            scene_name(source),
            grid,
            tuple(channels[at] for at in used),
            tuple(file.band for file in offer.bands),
            used,
            files.rasters,
            notes=(*offer.notes, *notes, *_cloud_notes(offer, options)),
        )
        if finds_fill and options.nodata is None and _may_hide_fill(scene, offer):
            scene = _with_fill(scene, _spare_channels(scene, offer, files))
        return replace(scene, masks=tuple(masks), outline=clip.outline)


def open_aligned(path: str | os.PathLike[str], grid: Grid, count: int | None = None) -> Scene:
    """Another raster on this grid, by nearest neighbour. Pixels beyond its extent are invalid.

    `count` is the number of bands expected, if it is known.
    """
    with _opening() as files:
        offer = read_manifest(path, lambda name: without_alpha(files.open(name), count))
        channels = tuple(files.channel(offer.bands[at], grid) for at in offer.default)
        bands = tuple(file.band for file in offer.bands)
        notes = []
        if channels[0].placement.mapping is None:
            notes.append(f"{plain_name(os.fspath(path))} was reprojected by nearest neighbour.")
        name = scene_name(path)
        return Scene(name, grid, channels, bands, offer.default, files.rasters, notes=tuple(notes))


class _Files:
    """The rasters of one scene, each opened and placed once."""

    def __init__(self) -> None:
        self._rasters: dict[str, Raster] = {}
        self._placements: dict[Raster, Placement] = {}

    @property
    def rasters(self) -> tuple[Raster, ...]:
        return tuple(self._rasters.values())

    def open(self, path: str) -> Raster:
        if path not in self._rasters:
            self._rasters[path] = Raster(path)
        return self._rasters[path]

    def place(self, path: str, grid: Grid) -> Placement:
        raster = self.open(path)
        if raster not in self._placements:
            self._placements[raster] = Placement.of(raster, grid)
        return self._placements[raster]

    def channel(self, file: BandFile, grid: Grid, override: float | str | None = None) -> Channel:
        """`override` takes the place of whatever nodata is declared."""
        raster, at = self.open(file.path), file.index - 1
        declared = (override, raster.nodata[at], file.nodata)
        value = next((value for value in declared if value is not None), None)
        nodata = stored_nodata(None if isinstance(value, str) else value, raster.dtypes[at])
        mask = None if override is not None and raster.masks_are_nodata[at] else raster.masks[at]
        placement = self.place(file.path, grid)
        return Channel(file.band, placement, file.index, nodata, mask_alpha(raster), mask)

    def mask(self, flags: Flags, grid: Grid) -> FlagMask:
        placement = self.place(flags.path, grid)
        whole = grid
        while whole.whole:
            whole = whole.whole[0]
        spans = zip(Placement.of(placement.raster, whole).covered(), whole.shape, strict=True)
        if any(last < 0 or first >= size for (first, last), size in spans):
            raise InputError(f"The mask {flags.path} does not overlap the scene.")
        return FlagMask(placement, flags)


@contextmanager
def _opening() -> Iterator[_Files]:
    files = _Files()
    try:
        yield files
    except BaseException as error:
        for raster in files.rasters:
            raster.close()
        if isinstance(error, OSError):
            raise InputError(f"Cannot open {error.filename}: {error.strerror}.") from None
        raise


def _choose(
    offer: Manifest, options: SceneOptions, inputs: Inputs | None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The positions of the scene's bands, which decide its grid, and of those that are read."""
    bands = [file.band for file in offer.bands]
    chosen = find_bands(bands, options.bands) if options.bands else offer.default
    if not chosen:
        raise InputError("The scene has no image bands. Choose its variables with --bands.")
    if inputs is None:
        return chosen, chosen
    try:
        return chosen, tuple(chosen[at] for at in inputs.match([bands[at] for at in chosen]))
    except InputError:
        if options.bands or len(chosen) == len(bands):
            raise
    used = inputs.match(bands)
    return used, used


def _calibrated(
    offer: Manifest,
    chosen: Sequence[int],
    used: Sequence[int],
    options: SceneOptions,
    files: _Files,
) -> Manifest:
    """With the scale and offset of the tags, and then of the options."""
    entries = list(offer.bands)
    for at in chosen if offer.is_product else ():
        entries[at] = with_tags(entries[at], files.open(entries[at].path))
    for key, values in (("scale", options.scale), ("offset", options.offset)):
        if values is None:
            continue
        values = values * len(entries) if len(values) == 1 else values
        lists = (chosen, range(len(entries)), used)
        targets = next((places for places in lists if len(places) == len(values)), None)
        if targets is None:
            raise InputError(f"--{key} has {len(values)} values. Give 1, or {len(chosen)}.", (key,))
        for at, value in zip(targets, values, strict=True):
            band = entries[at].band
            band = replace(band, scale=value) if key == "scale" else replace(band, offset=value)
            entries[at] = replace(entries[at], band=band)
    return replace(offer, bands=tuple(entries))


def _lay_out(rasters: Sequence[Raster], options: SceneOptions) -> tuple[Grid, Clip, list[str]]:
    rasters = list(dict.fromkeys(rasters))
    grid, notes = common_grid(rasters), []
    if not all(Placement.of(raster, grid).is_identity for raster in rasters):
        notes.append(
            "The bands were aligned by nearest neighbour on the finest grid, over their "
            f"intersection: {grid.width}×{grid.height} pixels."
        )
    if options.resolution is not None:
        grid = _resized(grid, options.resolution)
    if options.clip is None:
        return grid, Clip(grid.window), notes
    clip = clip_grid(grid, options.clip)
    return grid.crop(clip.window), clip, [*notes, *clip.notes]


def _resized(grid: Grid, size: float) -> Grid:
    if not grid.has_transform:
        raise InputError("--resolution needs a scene on a map grid, and this one has none.")
    if all(math.isclose(side, size) for side in grid.pixel_size):
        return grid
    resized = grid.resized(size)
    extent = [count * side for count, side in zip(grid.shape, grid.pixel_size, strict=True)]
    if size > min(extent) or max(resized.shape) > MAX_SIDE:
        raise InputError(
            f"--resolution {size:g} would make the scene {resized.width}×{resized.height} pixels. "
            f"Give it in the scene's units, in which a pixel is now {grid.pixel_size[1]:g} wide."
        )
    return resized


def _check_nodata(value: float | str | None, channels: Sequence[Channel]) -> None:
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if is_number and all(channel.nodata is None for channel in channels):
        raise InputError(
            f"--nodata {value} is not a value that {channels[0].dtype} pixels can hold. "
            "Give the stored value, before any scale and offset."
        )


def _flags(offer: Manifest, options: SceneOptions, files: _Files) -> list[Flags]:
    flags = [offer.clouds] if offer.clouds and not options.keep_clouds else []
    if options.mask is None:
        if options.mask_values:
            raise InputError("--mask-values needs --mask, the raster that holds them.")
        return flags
    path, band = _split_band(options.mask)
    if path.lower().endswith(_POLYGON_FILES):
        raise InputError(f"--mask takes a raster, not {path}. For polygons to keep, use --clip.")
    mask = read_manifest(path, files.open)
    if band is None and len(mask.bands) > 1:
        raise InputError(f"The mask {path} has {len(mask.bands)} bands. Choose one, as in FILE:1.")
    positions = find_bands([file.band for file in mask.bands], [band or "1"])
    chosen = (mask.bands[at] for at in positions)
    return flags + [Flags(file.path, file.index, options.mask_values or ()) for file in chosen]


def _split_band(mask: str) -> tuple[str, str | None]:
    """FILE[:BAND], where the file's own name may hold a colon."""
    parts = re.fullmatch(r"(.{2,}):([^:/\\]+)", mask)
    if not parts or Path(mask).exists() or parts[1].endswith('"'):
        return mask, None
    return (mask, None) if is_remote(mask) and "?" in mask else (parts[1], parts[2])


def _cloud_notes(offer: Manifest, options: SceneOptions) -> list[str]:
    if not offer.is_product or options.keep_clouds:
        return []
    if offer.clouds is None:
        return ["The product has no SCL or QA_PIXEL band, so clouds are not masked."]
    name = redact(plain_name(offer.clouds.path))
    return [f"Clouds and shadows are masked from {name}; --keep-clouds keeps them."]


def _may_hide_fill(scene: Scene, offer: Manifest) -> bool:
    """Only a georeferenced scene that says nothing of its missing pixels."""
    for channel, position in zip(scene.channels, scene.positions, strict=True):
        raster, at = channel.placement.raster, channel.index - 1
        is_tagged = raster.nodata[at] is not None or offer.bands[position].nodata is not None
        if is_tagged or raster.masks[at] or channel.alpha:
            return False
    return scene.grid.is_georeferenced


def _spare_channels(scene: Scene, offer: Manifest, files: _Files) -> tuple[Channel, ...]:
    """Unused bands that bring the number up to where fill can be told by them."""
    opened = {raster.path for raster in files.rasters}
    spare = [
        file
        for at, file in enumerate(offer.bands)
        if at in offer.default and at not in scene.positions and file.path in opened
    ]
    missing = max(TELLING_BANDS - len(scene.channels), 0)
    channels = (files.channel(file, scene.grid) for file in spare[:missing])
    return tuple(channel for channel in channels if channel.dtype == scene.dtype)


def _with_fill(scene: Scene, spare: tuple[Channel, ...]) -> Scene:
    fill, suspects = find_fill(replace(scene, channels=scene.channels + spare))
    if spare and not fill:  # the other bands may be flags, which hold something else there
        (fill, suspects), spare = find_fill(scene), ()
    notes = [
        f"Pixels that are {value:g} in every band run along the edge, so they were taken as "
        "fill; --nodata none keeps them."
        for value in fill
    ]
    return replace(
        scene, fill=fill, suspects=suspects, witnesses=spare, notes=(*scene.notes, *notes)
    )
