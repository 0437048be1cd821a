"""Bands of several rasters, read onto one grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from rasterio.windows import Window

from bayesmap.bands import Band
from bayesmap.errors import InputError
from bayesmap.grid import Grid
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.placement import Placement
from bayesmap_kernels.lookup import Lookup

_BLOCK_PIXELS = 1 << 20


@dataclass(frozen=True)
class Channel:
    """A band of a raster on the scene's grid."""

    band: Band
    placement: Placement
    index: int
    nodata: float | None = None
    mask: int | None = None
    """The raster's band whose mask applies to this one."""
    saturated: float | None = None
    lookup: Lookup | None = field(default=None, compare=False)
    """What the stored values stand for: a palette's greys, or an embedding's values."""

    @property
    def dtype(self) -> np.dtype:
        """As stored."""
        return self.placement.raster.dtypes[self.index - 1]


def read_channels(channels: Sequence[Channel], window: Window, out: np.ndarray) -> list[np.ndarray]:
    """Fill `out`, with one read per raster. Returns masks of the pixels covered and opaque."""
    by_raster: dict[Placement, list[int]] = {}
    for position, channel in enumerate(channels):
        by_raster.setdefault(channel.placement, []).append(position)
    masks = []
    for placement, positions in by_raster.items():
        indexes = [channels[position].index for position in positions]
        alpha = placement.raster.alpha
        if not alpha and positions[-1] - positions[0] == len(positions) - 1:
            inside = placement.read(indexes, window, out[positions[0] : positions[-1] + 1])
        else:
            if alpha:
                indexes.append(alpha)
            pixels = np.empty((len(indexes), *out.shape[1:]), out.dtype)
            inside = placement.read(indexes, window, pixels)
            out[positions] = pixels[: len(positions)]
            if alpha:
                masks.append(pixels[-1] != 0)
        if inside is not None:
            masks.append(inside)
    return masks


def stored_nodata(value: float | None, dtype: np.dtype) -> float | None:
    """The value as this type holds it; None if no pixel can, or if it is invalid anyway."""
    if value is None or not math.isfinite(value):
        return None
    if dtype.kind == "f":
        is_held = abs(value) <= float(np.finfo(dtype).max)
        return float(dtype.type(value)) if is_held else extreme_near(value, dtype)
    limits = np.iinfo(dtype)
    return int(value) if value % 1 == 0 and limits.min <= value <= limits.max else None


def extreme_near(value: float | None, dtype: np.dtype) -> float | None:
    """The float type's extreme, if the value is that with too few digits, as in -3.40282e+38."""
    if value is None or dtype.kind != "f":
        return None
    extreme = math.copysign(float(np.finfo(dtype).max), value)
    return extreme if math.isclose(value, extreme, rel_tol=1e-5) else None


def common_grid(rasters: Sequence[Raster]) -> Grid:
    """The finest of the rasters' grids, over their intersection."""
    first = rasters[0].grid
    if all(raster.grid == first for raster in rasters):
        return first
    # Pixel sizes compare only within one CRS.
    crs = next((raster.grid.crs for raster in rasters if raster.grid.crs), None)
    peers = [raster.grid for raster in rasters if not raster.grid.crs or raster.grid.crs == crs]
    grid = min(peers, key=lambda peer: (not peer.has_transform, round(math.log(_area(peer)), 6)))
    grid, window = replace(grid, crs=crs), grid.window
    for raster in rasters:
        covered = Placement.of(raster, grid).covered()
        (top, bottom), (left, right) = (
            (max(ours[0], theirs[0]), min(ours[1], theirs[1]))
            for ours, theirs in zip(window.toranges(), covered, strict=True)
        )
        if top >= bottom or left >= right:
            raise InputError(
                f"{raster.name} does not overlap the other files. Several files are stacked as "
                "the bands of one scene; for many scenes, use `bayesmap run`."
            )
        window = Window(left, top, right - left, bottom - top)
    return grid if window == grid.window else grid.crop(window)


def _area(grid: Grid) -> float:
    return math.prod(grid.pixel_size)


def common_blocks(channels: Sequence[Channel]) -> tuple[tuple[int, int], tuple[int, int]]:
    """The shape of the blocks to read along, and where the first pixel lies within its block."""
    placements = [channel.placement for channel in channels]
    layouts = [placement.blocks() for placement in placements]
    weights = dict.fromkeys(layouts, 0.0)
    for placement, layout in zip(placements, layouts, strict=True):
        weights[layout] += math.prod(placement.raster.grid.shape)
    shape, origin = max(weights, key=lambda layout: weights[layout])
    height, width = channels[0].placement.grid.shape
    down, across = (math.lcm(*(layout[0][axis] for layout in weights)) for axis in (0, 1))
    if min(down, height) * min(across, width) <= _BLOCK_PIXELS and origin == (0, 0):
        shape = down, across
    if shape[1] >= width:
        shape, origin = (shape[0], width), (origin[0], 0)
    return ((height, shape[1]), (0, origin[1])) if shape[0] >= height else (shape, origin)
