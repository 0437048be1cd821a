"""The scene that files and arrays give: bands of one or more rasters, aligned on one grid."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Band, Inputs
from bayesmap.grid import Grid
from bayesmap.scenes.fill import TELLING_BANDS
from bayesmap.scenes.masks import Mask, Outline, StoredMask
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.channels import Channel, common_blocks, extreme_near, read_channels
from bayesmap.scenes.scene import Tile
from bayesmap_kernels.lookup import Lookup, look_up
from bayesmap_kernels.validity import valid_pixels


@dataclass(frozen=True)
class Fill:
    """Values that mark a missing pixel where all of some bands of one file hold them."""

    values: tuple[float, ...]
    rows: tuple[int, ...]
    """The positions of those bands among the scene's."""
    witnesses: tuple[Channel, ...] = ()
    """Other bands of the file that must hold the value too, where too few are read to tell."""

    def masks(self, window: Window, pixels: np.ndarray) -> list[np.ndarray]:
        """For each value that the window holds, the pixels that are not that fill."""
        masks, first = [], pixels[self.rows[0]]
        low, high = np.fmin.reduce(first, None).item(), np.fmax.reduce(first, None).item()
        for value in self.values:
            if not (low <= value <= high and (first == value).any()):
                continue
            valid = valid_pixels(pixels, [None] * len(self.rows), value, self.rows)
            if self.witnesses and not valid.all():
                others = np.empty((len(self.witnesses), *valid.shape), self.witnesses[0].dtype)
                read_channels(self.witnesses, window, others)
                valid |= (others != value).any(axis=0)
            masks.append(valid)
        return masks

    def within(self, positions: Sequence[int], channels: Sequence[Channel]) -> Fill | None:
        """The same fill for a selection of the scene's bands, if that has any of the file's."""
        rows = tuple(at for at, row in enumerate(positions) if row in self.rows)
        dropped = [channels[row] for row in self.rows if row not in positions]
        witnesses = (*dropped, *self.witnesses)[: max(TELLING_BANDS - len(rows), 0)]
        return Fill(self.values, rows, witnesses) if rows else None


@dataclass(frozen=True, eq=False)
class Stack:
    """A `Scene` that owns its rasters, and closes them at the end of a `with` block."""

    name: str
    grid: Grid
    channels: tuple[Channel, ...]
    inputs: Inputs
    """Every band of the source, and the positions of those that are read."""
    rasters: tuple[Raster, ...]
    masks: tuple[Mask, ...] = ()
    outline: Outline | None = None
    fills: tuple[Fill, ...] = ()
    clip_pixels: float | None = None
    """The area of a clip, with any part of it that is beyond the scene."""
    notes: tuple[str, ...] = ()

    def __enter__(self) -> Stack:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_buffers"}

    def close(self) -> None:
        """Close the files, which any selection from this scene shares."""
        vars(self).pop("_buffers", None)
        for raster in self.rasters:
            raster.close()

    @cached_property
    def bands(self) -> tuple[Band, ...]:
        return tuple(channel.band for channel in self.channels)

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(self._stored_dtype, *(each.values for each in self._lookups if each))

    @cached_property
    def _stored_dtype(self) -> np.dtype:
        return np.result_type(*{channel.dtype for channel in self.channels})

    @cached_property
    def _lookups(self) -> tuple[Lookup | None, ...]:
        return tuple(channel.lookup for channel in self.channels)

    @cached_property
    def nodata(self) -> tuple[float | None, ...]:
        return tuple(channel.nodata for channel in self.channels)

    @cached_property
    def block_shape(self) -> tuple[int, int]:
        return common_blocks(self.channels)[0]

    @cached_property
    def block_origin(self) -> tuple[int, int]:
        return common_blocks(self.channels)[1]

    @cached_property
    def in_memory(self) -> bool:
        return all(raster.in_memory for raster in self.rasters)

    def select(self, positions: Sequence[int]) -> Stack:
        """The same scene with only these of its bands, in this order."""
        return replace(
            self,
            channels=tuple(self.channels[at] for at in positions),
            inputs=replace(self.inputs, used=tuple(self.inputs.used[at] for at in positions)),
            fills=tuple(
                filter(None, (fill.within(positions, self.channels) for fill in self.fills))
            ),
        )

    def read(self, window: Window, marks_nan: bool = True) -> Tile:
        window = Window(*map(int, window.flatten()))
        view = self._view(window)
        pixels = self._buffer("stored", window, self._stored_dtype) if view is None else view
        masks = [self.outline(window)] if self.outline else []
        masks += [mask(window) for mask in self._all_masks if all(map(np.any, masks))]
        if view is None:
            if masks and not reduce(np.logical_and, masks).any():  # spare the decoding
                pixels = (
                    self._buffer("values", window, self.dtype) if any(self._lookups) else pixels
                )
                pixels[...] = 0
                return Tile(pixels, np.zeros(pixels.shape[1:], bool))
            masks += read_channels(self.channels, window, pixels)
        if marks_nan or self._markers != [(None,) * len(self.channels)]:
            masks += [valid_pixels(pixels, markers) for markers in self._markers]
        if any(self._lookups):
            pixels = look_up(self._lookups, pixels, self._buffer("values", window, self.dtype))
        for fill in self.fills:
            masks += fill.masks(window, pixels)
        masks = [mask for mask in masks if not mask.all()]
        return Tile(pixels, reduce(np.logical_and, masks) if masks else None)

    @cached_property
    def _all_masks(self) -> tuple[Mask, ...]:
        stored = (
            StoredMask(channel.placement, channel.mask) for channel in self.channels if channel.mask
        )
        return (*self.masks, *dict.fromkeys(stored))

    @cached_property
    def _markers(self) -> list[tuple[float | None, ...]]:
        """The sets of a value per band that mark missing pixels."""
        extremes = tuple(extreme_near(channel.nodata, channel.dtype) for channel in self.channels)
        saturated = tuple(channel.saturated for channel in self.channels)
        undefined = tuple(each.undefined if each else None for each in self._lookups)
        sets = dict.fromkeys((self.nodata, extremes, saturated, undefined))
        markers = [each for each in sets if set(each) != {None}]
        return markers or ([self.nodata] if self._stored_dtype.kind == "f" else [])

    def _view(self, window: Window) -> np.ndarray | None:
        placement = self.channels[0].placement
        if not placement.raster.in_memory or any(c.placement != placement for c in self.channels):
            return None
        return placement.view([channel.index for channel in self.channels], window)

    def _buffer(self, name: str, window: Window, dtype: np.dtype) -> np.ndarray:
        buffers = vars(vars(self).setdefault("_buffers", threading.local()))
        size = len(self.channels) * window.height * window.width
        if name not in buffers or buffers[name].size < size:
            buffers[name] = np.empty(size, dtype)
        return buffers[name][:size].reshape(len(self.channels), window.height, window.width)
