"""What a look at a scene's pixels shows before any pass: its fill, empty bands and false scales."""

from __future__ import annotations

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
from bayesmap.scenes.stack import Fill, Stack
from bayesmap.sensors import is_sensor_band
from bayesmap.tiling.graph import map_windows

_LARGEST_REFLECTANCE = 2


def with_fill(scene: Stack, spare: Sequence[Channel], threads: int) -> Stack:
    """The scene with the fill of each of its georeferenced files. `spare` are its unread bands."""
    rows: dict[Raster, list[int]] = {}
    for row, channel in enumerate(scene.channels):
        if channel.placement.raster.grid.is_georeferenced:
            rows.setdefault(channel.placement.raster, []).append(row)
    files = [_File(scene, own, spare) for own in rows.values()]
    places = [(file, window) for file in files for window in fill.sample_windows(file.alone)]
    run = RunOptions(threads=1 if scene.in_memory else threads, quiet=True)
    map_windows(_read_place, places, lambda place, read: place[0].samples.append(read), run)
    fills, seen = [], set()
    for file in files:
        for found, values in file.judge():
            fills.append(found)
            seen.update(values)
    notes = [
        f"Pixels that are {value:g} in every band of a file were taken as fill; --nodata none "
        "keeps them."
        for value in sorted(seen)
    ]
    return replace(scene, fills=tuple(fills), notes=(*scene.notes, *notes))


def _read_place(place: tuple[_File, Window]) -> tuple[fill.Extremes, fill.Extremes]:
    file, window = place
    return fill.read_patches(file.alone, len(file.rows), window)


class _File:
    """The bands that a scene reads from one file, and enough others to tell its fill by."""

    def __init__(self, scene: Stack, rows: Sequence[int], spare: Sequence[Channel]) -> None:
        used = [scene.channels[row] for row in rows]
        raster, dtype = used[0].placement.raster, used[0].dtype
        others = [each for each in spare if each.placement.raster is raster and each.dtype == dtype]
        self.rows = tuple(rows)
        self.witnesses = tuple(others[: max(fill.TELLING_BANDS - len(used), 0)])
        self.samples: list[tuple[fill.Extremes, fill.Extremes]] = []
        own = Placement.of(raster, raster.grid)
        channels = tuple(replace(each, placement=own) for each in (*used, *self.witnesses))
        inputs = Inputs.from_bands([each.band for each in channels])
        self.alone = Stack(raster.name, raster.grid, channels, inputs, (raster,))
        # A layer such as a DEM, beside the imagery, is truly 0 over lakes and seas.
        self._is_added = _is_layer(used[0]) and not all(map(_is_layer, scene.channels))

    def judge(self) -> list[tuple[Fill, list[float]]]:
        """The file's fill, each with those of its values that the sample met."""
        channels, dtype = self.alone.channels, self.alone.dtype
        own, every = zip(*self.samples, strict=True)
        read = fill.FillSample(own, len(self.rows), dtype)
        told = fill.FillSample(every, len(channels), dtype) if self.witnesses else None
        plain, witnessed = [], []
        for value in fill.candidates(dtype):
            if value == channels[0].nodata or (value == 0 and self._is_added):
                continue
            is_plain = read.is_fill(value)
            # Where the other bands hold 0 too, they tell it from a 0 in one dark band.
            if told and (not is_plain or (value == 0 and 2 * told.count(0) > read.count(0))):
                if told.is_fill(value):
                    witnessed.append(value)
            elif is_plain:
                plain.append(value)
        found = [(plain, (), read), (witnessed, self.witnesses, told)]
        return [
            (Fill(tuple(values), self.rows, witnesses), list(filter(sample.count, values)))
            for values, witnesses, sample in found
            if values and sample
        ]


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
            if not (
                np.isfinite(values)
                & (values != (np.nan if scene.nodata[at] is None else scene.nodata[at]))
            ).any()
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
