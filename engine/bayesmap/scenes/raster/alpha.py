"""Telling an alpha mask from a fourth band that GDAL has tagged as alpha."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np
from rasterio.enums import ColorInterp

from bayesmap.scenes.raster.blocks import sampling_reads
from bayesmap.scenes.raster.file import Raster
from bayesmap.tiling.windows import spread_cells

_verdicts: WeakKeyDictionary[Raster, int | None] = WeakKeyDictionary()


def mask_alpha(raster: Raster) -> int | None:
    """The number of the band that is an alpha mask, if one is."""
    if raster.count < 2 or ColorInterp.alpha not in raster.colours:
        return None
    if raster not in _verdicts:
        index = raster.colours.index(ColorInterp.alpha) + 1
        _verdicts[raster] = None if _is_continuous(raster, index) else index
    return _verdicts[raster]


def without_alpha(raster: Raster, bands: int | None) -> Raster:
    """A raster that is known to need all its `bands` has no mask among them, whatever its tags."""
    if raster.count == bands:
        _verdicts[raster] = None
    return raster


@sampling_reads()
def _is_continuous(raster: Raster, index: int) -> bool:
    """A mask is mostly clear or fully opaque, though a feathered edge may lie between."""
    seen: list[np.ndarray] = []
    for window in spread_cells(raster.grid.shape, raster.block_shape):
        alpha = np.empty((1, window.height, window.width), raster.dtypes[index - 1])
        raster.read([index], window, alpha)
        if (shown := alpha[alpha > 0]).size:
            seen.append(shown)
        if len(seen) == 6:
            break
    if not seen:
        return False
    values = np.concatenate(seen)
    opaque = 255 if values.dtype == np.uint8 and values.max() > 1 else values.max()
    return bool(np.mean(values == opaque) < 0.5)
