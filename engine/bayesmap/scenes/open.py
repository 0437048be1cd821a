"""Opening any source as a scene: choosing its bands, and applying the options for reading it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmap.bands import Inputs, find_bands, with_units
from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.names import listing
from bayesmap.options import SceneOptions
from bayesmap.scenes.embeddings import decoding
from bayesmap.scenes.manifest import FlagBand, Manifest, StoredBand, is_quality, quality_flags
from bayesmap.scenes.masks import Clip, FlagMask, clip_grid
from bayesmap.scenes.products.plain import with_tags
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.channels import Channel, common_grid, stored_nodata
from bayesmap.scenes.raster.file import FileRaster
from bayesmap.scenes.raster.placement import Placement
from bayesmap.scenes.scene import SceneSource
from bayesmap.scenes.sources import is_array, read_manifest, scene_name
from bayesmap.scenes.stack import Stack
from bayesmap.scenes.survey import check_scale, empty_bands, with_fill
from bayesmap.storage.location import Location, is_path
from bayesmap.types import is_xarray
from bayesmap_kernels.lookup import Lookup

MAX_SIDE = 1 << 22
"""Pixels along a side that --resolution may ask for."""
_NO_OPTIONS = SceneOptions()
_POLYGON_FILES = (".shp", ".geojson", ".kml", ".kmz", ".fgb")


def open_scene(
    source: SceneSource,
    options: SceneOptions | None = None,
    inputs: Inputs | None = None,
    *,
    is_imagery: bool = True,
    flatten: bool = False,
    threads: int = 1,
) -> Stack:
    """Open files, a product, a dataset, a STAC item or an array. Use the result in a `with` block.

    With a model's `inputs`, the scene's bands are the ones that the model uses, in its order.
    Unless it `is_imagery`, stored values stand as they are, and only declared nodata is missing.
    `flatten` allows an array to have further axes, such as time, and stacks them as more rows.
    """
    options, stored_units = options or _NO_OPTIONS, bool(inputs and inputs.stored_units)
    flatten = flatten and not options.given().keys() & {"mask", "clip", "resolution"}
    with _opening() as rasters:
        manifest = rasters.manifest(source, options.resolution, stored_units, flatten)
        chosen, used = _choose(manifest, options, inputs)
        if not stored_units and (manifest.is_product or options.scale or options.offset):
            manifest = _in_physical_units(manifest, chosen, used, options, rasters)
        grid, clip, notes = _lay_out(
            [rasters.open(manifest.bands[at].source) for at in chosen], options
        )

        def channel(at: int) -> Channel:
            plain = rasters.channel(manifest.bands[at], grid, options.nodata)
            if not is_imagery:
                return plain
            if plain.dtype == np.int8 or manifest.bands[at].was_int8:
                served = (inputs, used.index(at)) if at in used else ()
                return replace(plain, lookup=decoding(plain.band, *served))
            greys = plain.placement.raster.greys()
            return replace(plain, lookup=Lookup(np.array(greys, plain.dtype))) if greys else plain

        clouds, cloud_notes = _clouds(manifest, used, options)
        masks = [
            rasters.mask(band, grid) for band in clouds + _user_masks(source, options, rasters)
        ]
        scene = Stack(
            scene_name(source),
            grid,
            tuple(map(channel, used)),
            Inputs(tuple(each.band for each in manifest.bands), used),
            rasters.opened,
            notes=(*manifest.notes, *notes, *cloud_notes),
        )
        _check_nodata(options.nodata, scene.channels)
        if is_imagery and len(used) > 1 and not (inputs or options.bands):
            scene = _without_empty_bands(scene)
        if is_imagery and grid.is_georeferenced and options.nodata is None:
            read = {each.placement.raster for each in scene.channels}
            spare = [
                at
                for at in _features(manifest)
                if at not in used and manifest.bands[at].source in read
            ]
            scene = with_fill(scene, list(map(channel, spare)), threads, manifest.is_product)
        if is_xarray(source) and not (options.scale or stored_units):
            check_scale(scene)
        return replace(scene, masks=tuple(masks), outline=clip.outline, clip_pixels=clip.pixels)


def open_aligned(source: SceneSource, grid: Grid, count: int | None = None) -> Stack:
    """Another raster on this grid, by nearest neighbour. Pixels beyond its extent are invalid.

    A raster with exactly `count` bands has no alpha mask among them, whatever its tags say.
    """
    with _opening(count) as rasters:
        manifest = rasters.manifest(source, flatten=True)
        channels = tuple(rasters.channel(manifest.bands[at], grid) for at in manifest.default)
        inputs, notes = Inputs(tuple(each.band for each in manifest.bands), manifest.default), []
        if channels[0].placement.mapping is None:
            notes.append(
                f"{_short_name(manifest.bands[0].source)} was reprojected by nearest neighbour."
            )
        return Stack(scene_name(source), grid, channels, inputs, rasters.opened, notes=tuple(notes))


class _Rasters:
    """The rasters of one scene, each opened and placed once."""

    def __init__(self, count_without_alpha: int | None) -> None:
        self._count_without_alpha = count_without_alpha
        self._files: dict[Location, FileRaster] = {}
        self._opened: dict[Raster, None] = {}
        self._placements: dict[Raster, Placement] = {}

    @property
    def opened(self) -> tuple[Raster, ...]:
        return tuple(self._opened)

    def manifest(
        self,
        source: Any,
        resolution: float | None = None,
        stored_units: bool = False,
        flatten: bool = False,
    ) -> Manifest:
        if is_array(source):
            from bayesmap.scenes.arrays import read_array

            return read_array(source, stored_units, flatten)
        manifest = read_manifest(source, self.open_file, resolution)
        if not stored_units:
            return manifest
        return manifest.with_bands(with_units([each.band for each in manifest.bands], [1], [0]))

    def open_file(self, location: Location) -> FileRaster:
        if location not in self._files:
            self._files[location] = raster = FileRaster(location)
            self._opened[raster] = None
            if raster.count == self._count_without_alpha:
                raster.alpha = None
        return self._files[location]

    def open(self, source: Location | Raster) -> Raster:
        raster = self.open_file(source) if isinstance(source, Location) else source
        self._opened[raster] = None
        return raster

    def place(self, source: Location | Raster, grid: Grid) -> Placement:
        raster = self.open(source)
        if raster not in self._placements:
            self._placements[raster] = Placement.of(raster, grid)
        return self._placements[raster]

    def channel(self, band: StoredBand, grid: Grid, override: float | str | None = None) -> Channel:
        """`override` takes the place of whatever nodata is declared."""
        placement = self.place(band.source, grid)
        raster, at = placement.raster, band.index - 1
        if at >= len(raster.dtypes):
            raise InputError(
                f"{raster.name} has {len(raster.dtypes)} bands, so no band {band.index}."
            )
        declared = (override, raster.nodata[at], band.nodata)
        value = next((value for value in declared if value is not None), None)
        nodata = stored_nodata(None if isinstance(value, str) else value, raster.dtypes[at])
        mask = None if override is not None and raster.masks_are_nodata[at] else raster.masks[at]
        saturated = None if override == "none" else band.saturated
        return Channel(band.band, placement, band.index, nodata, mask, saturated)

    def mask(self, flags: FlagBand, grid: Grid) -> FlagMask:
        placement = self.place(flags.source, grid)
        whole = grid
        while whole.whole:
            whole = whole.whole[0]
        spans = zip(Placement.of(placement.raster, whole).covered(), whole.shape, strict=True)
        if any(last < 0 or first >= size for (first, last), size in spans):
            raise InputError(f"The mask {placement.raster.name} does not overlap the scene.")
        return FlagMask(placement, flags)


@contextmanager
def _opening(count_without_alpha: int | None = None) -> Iterator[_Rasters]:
    """Closes what was opened if the scene is refused."""
    rasters = _Rasters(count_without_alpha)
    try:
        yield rasters
    except BaseException as error:
        for raster in rasters.opened:
            raster.close()
        if isinstance(error, OSError):
            raise InputError(f"Cannot open {error.filename}: {error.strerror}.") from None
        raise


def _features(manifest: Manifest) -> tuple[int, ...]:
    """The default bands, less any quality band beside them."""
    images = (at for at in manifest.default if not is_quality(manifest.bands[at].band.name))
    return tuple(images) or manifest.default


def _choose(
    manifest: Manifest, options: SceneOptions, inputs: Inputs | None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The positions of the scene's bands, which decide its grid, and of those that are read."""
    bands = [each.band for each in manifest.bands]
    chosen = find_bands(bands, options.bands) if options.bands else _features(manifest)
    if not chosen:
        raise InputError("The scene has no image bands. Choose its variables with --bands.")
    if inputs is None:
        return chosen, chosen
    if options.bands:
        return chosen, inputs.match_chosen(bands, chosen)
    # Positions count within all the bands if the model was trained on as many.
    if len(chosen) < len(bands) and (manifest.is_product or len(bands) != len(inputs.bands)):
        with suppress(InputError):
            return chosen, tuple(chosen[at] for at in inputs.match([bands[at] for at in chosen]))
    used = inputs.match(bands)
    return chosen if set(used) <= set(chosen) else used, used


def _without_empty_bands(scene: Stack) -> Stack:
    if not (empty := empty_bands(scene)):
        return scene
    names = listing(scene.bands[at].name or scene.inputs.used[at] + 1 for at in empty)
    scene = scene.select([at for at in range(len(scene.bands)) if at not in empty])
    return replace(scene, notes=(*scene.notes, f"Left out bands with no valid pixel: {names}."))


def _in_physical_units(
    manifest: Manifest,
    chosen: Sequence[int],
    used: Sequence[int],
    options: SceneOptions,
    rasters: _Rasters,
) -> Manifest:
    """With the scale and offset of a product's files, and then those of the options."""
    bands = [each.band for each in manifest.bands]
    for at in chosen:
        if isinstance(source := manifest.bands[at].source, Location):
            bands[at] = with_tags(manifest.bands[at], rasters.open_file(source)).band
    everything = range(len(bands))
    return manifest.with_bands(
        with_units(bands, options.scale, options.offset, chosen, everything, used)
    )


def _lay_out(rasters: Sequence[Raster], options: SceneOptions) -> tuple[Grid, Clip, list[str]]:
    rasters = list(dict.fromkeys(rasters))
    grid, notes = common_grid(rasters), []
    if len(rasters) > 1 and not all(Placement.of(raster, grid).is_identity for raster in rasters):
        notes.append(
            "The bands were aligned by nearest neighbour on the finest grid, over their "
            f"intersection: {grid.width}×{grid.height} pixels."
        )
    if options.resolution is not None:
        grid = _resized(grid, options.resolution)
    if options.clip is None:
        return grid, Clip(grid.window, None), notes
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


def _clouds(
    manifest: Manifest, used: Sequence[int], options: SceneOptions
) -> tuple[list[FlagBand], list[str]]:
    """The product's cloud mask and each quality band that is no feature; and a note on them."""
    if options.keep_clouds:
        return [], []
    masks = {_short_name(manifest.clouds.source): [manifest.clouds]} if manifest.clouds else {}
    for at, each in enumerate(manifest.bands):
        if at not in used and (flags := quality_flags(each.band.name, each.source, each.index)):
            masks.setdefault(str(each.band.name), []).append(flags)
    if masks:
        note = f"Clouds and shadows are masked from {listing(masks)}; --keep-clouds keeps them."
        return [flags for each in masks.values() for flags in each], [note]
    if manifest.is_product:
        return [], ["The product has no SCL, QA_PIXEL or Fmask band, so clouds are not masked."]
    return [], []


def _user_masks(scene: SceneSource, options: SceneOptions, rasters: _Rasters) -> list[FlagBand]:
    if options.mask is None:
        if options.mask_values:
            raise InputError("--mask-values needs --mask, the raster that holds them.")
        return []
    source: Any = options.mask
    band = None
    if is_path(source):
        source = Location.parse(source, with_part=True)
        if source.ends_with(*_POLYGON_FILES):
            raise InputError(
                f"--mask takes a raster, not {source}. For polygons to keep, use --clip."
            )
        if not source.driver:
            source, band = source.file, source.part
    elif is_array(source):
        from bayesmap.scenes.arrays import in_image_order

        source = in_image_order(source, scene)
    mask = rasters.manifest(source)
    if band is None and len(mask.bands) > 1:
        name = _short_name(mask.bands[0].source)
        raise InputError(f"The mask {name} has {len(mask.bands)} bands. Choose one, as in FILE:1.")
    chosen = (
        mask.bands[at] for at in find_bands([each.band for each in mask.bands], [band or "1"])
    )
    return [FlagBand(each.source, each.index, options.mask_values or ()) for each in chosen]


def _short_name(source: Location | Raster) -> str:
    return source.location.name if isinstance(source, FileRaster) else source.name
