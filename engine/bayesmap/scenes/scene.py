"""What every part of the engine may ask of a scene."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np

from bayesmap.errors import EmptyError

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pystac
    import xarray
    from numpy.typing import ArrayLike
    from rasterio.io import DatasetReaderBase
    from rasterio.windows import Window

    from bayesmap.bands import Band
    from bayesmap.grid import Grid
    from bayesmap.storage.location import PathLike

SceneSource: TypeAlias = (
    "PathLike | Sequence[PathLike] | DatasetReaderBase | pystac.Item | xarray.Dataset | ArrayLike"
)
"""What a user may give as a scene."""


class Tile(NamedTuple):
    """The pixels of one window."""

    pixels: np.ndarray
    """(bands, h, w), as stored. Do not change it. The thread's next read may overwrite it."""
    valid: np.ndarray | None
    """(h, w), or None if every pixel is valid."""


class Scene(Protocol):
    """Bands on a grid, read window by window. A scene is thread-safe, and pickles for a cluster."""

    @property
    def name(self) -> str:
        """For messages and titles. It holds no credentials."""

    @property
    def grid(self) -> Grid: ...

    @property
    def bands(self) -> tuple[Band, ...]:
        """The names and units of the bands that `read` gives."""

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def block_shape(self) -> tuple[int, int]:
        """The rows and columns that are cheapest to read together."""

    @property
    def block_origin(self) -> tuple[int, int]:
        """The row and column of the first pixel within its block; a clip moves it from (0, 0)."""

    @property
    def in_memory(self) -> bool:
        """Whether any window can be read again at no cost."""

    def read(self, window: Window, marks_nan: bool = True) -> Tile:
        """Without `marks_nan`, NaN and infinity may pass as valid, which can save a pass."""


def no_valid_pixel(scene: Scene) -> EmptyError:
    return EmptyError(
        f"{scene.name} has no valid pixel: all are nodata, masked or outside the clip. "
        "Check --nodata, --mask, --clip and --keep-clouds."
    )
