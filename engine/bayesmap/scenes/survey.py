"""What a look at a scene's pixels shows before any pass: its fill, empty bands and false scales."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Band, Inputs
from bayesmap.errors import InputError
from bayesmap.options import RunOptions
from bayesmap.scenes import fill
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.blocks import sampling_reads
from bayesmap.scenes.raster.channels import Channel
from bayesmap.scenes.raster.placement import Placement
from bayesmap.scenes.sampling import plan_sample, sample_pixels
from bayesmap.scenes.scene import Tile
from bayesmap.scenes.stack import Fill, Stack
from bayesmap.sensors import is_sensor_band
from bayesmap.tiling.graph import map_windows
from bayesmap_kernels.validity import valid_pixels

_LARGEST_REFLECTANCE = 2


def with_fill(scene: Stack, spare: Sequence[Channel], threads: int, is_product: bool) -> Stack:
    """The scene with the fill of each of its georeferenced files. `spare` are its unread bands.

    A product's bands are searched only if it declares no fill for them.
    """
    rows: dict[Raster, list[int]] = {}
    for row, channel in enumerate(scene.channels):
        is_declared = is_product and channel.nodata is not None
        if channel.placement.raster.grid.is_georeferenced and not is_declared:
            rows.setdefault(channel.placement.raster, []).append(row)
    files = [_File(scene, own, spare) for own in rows.values()]
    places = [(file, window) for file in files for window in fill.sample_windows(file.alone)]
    run = RunOptions(threads=1 if scene.in_memory else threads, quiet=True)
    map_windows(_read_place, places, lambda place, tile: place[0].tiles.append(tile), run)
    fills = [each for file in files for each in file.judge()]
    notes = [
        f"Pixels that are {value:g} were taken as fill; --nodata none keeps them."
        for value in sorted({value for file in files for value in file.met})
    ]
    return replace(scene, fills=tuple(fills), notes=(*scene.notes, *notes))


@sampling_reads()
def _read_place(place: tuple[_File, Window]) -> Tile:
    pixels, valid = place[0].alone.read(place[1])
    return Tile(pixels.copy(), valid)


class _File:
    """The bands that a scene reads from one file, and enough others to tell its fill by."""

    def __init__(self, scene: Stack, rows: Sequence[int], spare: Sequence[Channel]) -> None:
        used = [scene.channels[row] for row in rows]
        raster, dtype = used[0].placement.raster, used[0].dtype
        others = [each for each in spare if each.placement.raster is raster and each.dtype == dtype]
        self.rows = tuple(rows)
        self.witnesses = tuple(others[: max(fill.TELLING_BANDS - len(used), 0)])
        self.tiles: list[Tile] = []
        self.met: set[float] = set()
        """The fill values that the sample holds."""
        own = Placement.of(raster, raster.grid)
        channels = tuple(replace(each, placement=own) for each in (*used, *self.witnesses))
        inputs = Inputs.from_bands([each.band for each in channels])
        self.alone = Stack(raster.name, raster.grid, channels, inputs, (raster,))
        # A layer such as a DEM, beside the imagery, is truly 0 over lakes and seas.
        self._is_added = _is_layer(used[0]) and not all(map(_is_layer, scene.channels))

    def judge(self) -> list[Fill]:
        read, found = self._sample(slice(len(self.rows))), defaultdict(list)
        told = self._sample(slice(None)) if self.witnesses else None
        for value in fill.candidates(self.alone.dtype):
            if value != self.alone.nodata[0] and not (value == 0 and self._is_added):
                for where in self._bands_filled_by(value, read, told):
                    found[where].append(value)
        self.tiles.clear()
        return [Fill(tuple(values), *where) for where, values in found.items()]

    def _bands_filled_by(
        self, value: float, read: fill.FillSample, told: fill.FillSample | None
    ) -> list[tuple[tuple[int, ...], tuple[Channel, ...]]]:
        """Each set of rows and witnesses that marks a missing pixel if all hold the value."""
        if len(self.rows) > 1 and read.is_fill_in_any_band(value):
            self.met.add(value)
            return [((row,), ()) for row in self.rows]
        rows = self.rows
        witnesses: tuple[Channel, ...] = ()
        if value == 0 and len(rows) > fill.TELLING_BANDS and read.reaches(0):
            together = fill.bands_zero_together(self.tiles)
            if len(together) < len(rows):
                read, rows = self._sample(together), tuple(rows[at] for at in together)
        is_fill = read.is_fill(value)
        # Where the other bands hold 0 too, they tell it from a 0 in one dark band.
        if told and (not is_fill or (value == 0 and 2 * told.count(0) > read.count(0))):
            read, witnesses, is_fill = told, self.witnesses, told.is_fill(value)
        if is_fill and read.count(value):
            self.met.add(value)
        return [(rows, witnesses)] if is_fill else []

    def _sample(self, bands: slice | list[int]) -> fill.FillSample:
        patches = [fill.Extremes.of(pixels[bands], valid) for pixels, valid in self.tiles]
        return fill.FillSample(patches, len(self.tiles[0].pixels[bands]), self.alone.dtype)


def _is_layer(channel: Channel) -> bool:
    """Whether the band is alone in its file, and not named as a sensor's."""
    band: Band = channel.band
    is_alone = len(channel.placement.raster.dtypes) == 1
    return is_alone and not (band.colour or is_sensor_band(band.name))


@sampling_reads()
def empty_bands(scene: Stack) -> list[int]:
    """The positions of the bands with no valid pixel, unless that is all of them."""
    unseen = [at for at, nodata in enumerate(scene.nodata) if nodata is not None]
    if scene.dtype.kind == "f":
        unseen = list(range(len(scene.bands)))
    for window in plan_sample(scene, 1)[0]:
        if not unseen:
            break
        unseen = [
            at
            for at, values in zip(unseen, scene.select(unseen).read(window).pixels, strict=True)
            if not valid_pixels(values[None], [scene.nodata[at]]).any()
        ]
    return unseen if len(unseen) < len(scene.bands) else []


def check_scale(scene: Stack) -> None:
    """Refuse floats that have been scaled already, yet still carry the scale, as xarray's do."""
    scales = [band.scale for band in scene.bands]
    if scene.dtype.kind != "f" or max(scales) > 0.01:
        return
    values = sample_pixels(scene, 1000)
    if (values % 1).any() and np.quantile(np.abs(values), 0.99) < _LARGEST_REFLECTANCE:
        raise InputError(
            f"{scene.name} has a scale_factor of {scales[0]:g}, but its values are fractions that "
            "seem to be scaled already. Pass scale=1, offset=0 if so, or else that scale.",
            ("scale",),
        )
