"""What a scene needs from each of the rasters that hold its bands."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from rasterio.windows import Window

from bayesmap.grid import Grid


class Raster(ABC):
    """Bands on their own grid, in a file or an array. It is thread-safe, and pickles.

    Bands are numbered from 1, as in GDAL, and each tuple has an item for each.
    """

    name: str
    grid: Grid
    block_shape: tuple[int, int]
    dtypes: tuple[np.dtype, ...]
    nodata: tuple[float | None, ...]
    masks: tuple[int | None, ...]
    """The band to give to `read_mask`, where there is a mask beyond nodata and alpha."""
    masks_are_nodata: tuple[bool, ...]
    """Whether that mask only restates a nodata value, so that --nodata replaces it."""
    alpha: int | None = None
    """The band that is an alpha mask."""
    tags: Mapping[str, str]
    in_memory = False

    @abstractmethod
    def read(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> None:
        """Fill `out` (bands, h, w)."""

    @abstractmethod
    def read_mask(self, index: int, window: Window) -> np.ndarray:
        """(h, w): true where the band is valid."""

    def view(self, indexes: Sequence[int], window: Window) -> np.ndarray | None:
        """What `read` would give, if that needs no copy."""
        return None

    def greys(self) -> tuple[int, ...] | None:
        """The value that each stored one stands for, if they differ."""
        return None

    @abstractmethod
    def close(self) -> None: ...
