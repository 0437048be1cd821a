"""The things besides nodata that leave pixels out. Each gives the pixels kept in a window."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from bayesmap.files.reading.offer import Flags
from bayesmap.files.reading.placement import Placement


@dataclass(frozen=True)
class StoredMask:
    """A mask inside the file or beside it."""

    placement: Placement
    index: int

    def __call__(self, window: Window) -> np.ndarray:
        return self.placement.read_mask(self.index, window)


@dataclass(frozen=True)
class FlagMask:
    """A cloud band or a user's mask. It leaves nothing out beyond its own extent."""

    placement: Placement
    flags: Flags

    def __call__(self, window: Window) -> np.ndarray:
        dtype = self.placement.raster.dtypes[self.flags.index - 1]
        values = np.empty((1, window.height, window.width), dtype)
        inside = self.placement.read([self.flags.index], window, values)
        kept = self.flags.keeps(values[0])
        return kept if inside is None else kept | ~inside


Mask = StoredMask | FlagMask
