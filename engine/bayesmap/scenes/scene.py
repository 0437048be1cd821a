"""What every part of the engine may ask of a scene."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Tile(NamedTuple):
    pixels: np.ndarray
    """(bands, h, w), as stored. The thread's next read of the scene overwrites it."""
    valid: np.ndarray | None
    """(h, w), or None if every pixel is valid."""
