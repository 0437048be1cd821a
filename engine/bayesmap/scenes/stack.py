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
from bayesmap.scenes.fill import TELLING_BANDS, watch_edges
from bayesmap.scenes.masks import Mask, Outline, StoredMask
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.channels import Channel, common_blocks, extreme_near, read_channels
from bayesmap.scenes.scene import Tile
from bayesmap_kernels.validity import valid_pixels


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
    fill: tuple[float, ...] = ()
    suspects: tuple[float, ...] = ()
    """Values that stop a pass if it finds them running along the edge."""
    witnesses: tuple[Channel, ...] = ()
    """Other bands that must hold the fill too, where too few are read to tell it by."""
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
        return np.result_type(*{channel.dtype for channel in self.channels})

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
        channels = tuple(self.channels[position] for position in positions)
        others = [channel for at, channel in enumerate(self.channels) if at not in positions]
        missing = max(TELLING_BANDS - len(channels), 0) if self.fill else 0
        return replace(
            self,
            channels=channels,
            inputs=replace(self.inputs, used=tuple(self.inputs.used[at] for at in positions)),
            witnesses=(*others, *self.witnesses)[:missing],
        )

    def read(self, window: Window, marks_nan: bool = True) -> Tile:
        window = Window(*map(int, window.flatten()))
        view = self._view(window)
        pixels = self._buffer(window) if view is None else view
        masks = [self.outline(window)] if self.outline else []
        masks += [mask(window) for mask in self._all_masks if all(map(np.any, masks))]
        if view is None:
            if masks and not reduce(np.logical_and, masks).any():  # spare the decoding
                pixels[...] = 0
                return Tile(pixels, np.zeros(pixels.shape[1:], bool))
            masks += read_channels(self.channels, window, pixels)
        if self.suspects:
            watch_edges(self, self.suspects, window, pixels)
        if marks_nan or set(self.nodata) != {None}:
            masks += [valid_pixels(pixels, markers) for markers in self._markers]
        masks += [self._is_not_fill(window, pixels, value) for value in self.fill]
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
        if any(extremes) and extremes != self.nodata:
            return [self.nodata, extremes]
        is_complete = self.dtype.kind != "f" and set(self.nodata) == {None}
        return [] if is_complete else [self.nodata]

    def _is_not_fill(self, window: Window, pixels: np.ndarray, value: float) -> np.ndarray:
        valid = valid_pixels(pixels, [None] * len(pixels), value)
        if self.witnesses and not valid.all():
            others = np.empty((len(self.witnesses), *valid.shape), self.witnesses[0].dtype)
            read_channels(self.witnesses, window, others)
            valid |= (others != value).any(axis=0)
        return valid

    def _view(self, window: Window) -> np.ndarray | None:
        placement = self.channels[0].placement
        if not placement.raster.in_memory or any(c.placement != placement for c in self.channels):
            return None
        return placement.view([channel.index for channel in self.channels], window)

    def _buffer(self, window: Window) -> np.ndarray:
        buffers = vars(self).setdefault("_buffers", threading.local())
        size = len(self.channels) * window.height * window.width
        if not hasattr(buffers, "pixels") or buffers.pixels.size < size:
            buffers.pixels = np.empty(size, self.dtype)
        return buffers.pixels[:size].reshape(len(self.channels), window.height, window.width)
