"""What a SCENE argument has to offer, before any band is chosen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesmap.bands import Band


@dataclass(frozen=True)
class BandFile:
    """Where a band is stored."""

    band: Band
    path: str
    index: int = 1
    nodata: float | None = None
    """From the product's metadata, for a file with no tag of its own."""


@dataclass(frozen=True)
class Flags:
    """A band that marks pixels to leave out: those with these values or bits, or else not 0."""

    path: str
    index: int = 1
    values: tuple[float, ...] = ()
    bits: int = 0

    def keeps(self, flags: np.ndarray) -> np.ndarray:
        if self.bits:
            return flags.astype(np.uint16, copy=False) & self.bits == 0
        if len(self.values) > 16:
            return ~np.isin(flags, self.values)
        kept = np.ones(flags.shape, bool)
        for value in self.values or ():
            kept &= flags != (int(value) if value % 1 == 0 else value)
        return kept if self.values else flags == 0


@dataclass(frozen=True)
class Manifest:
    bands: tuple[BandFile, ...]
    default: tuple[int, ...]
    """The positions of the bands used unless others are asked for."""
    clouds: Flags | None = None
    is_product: bool = False
    notes: tuple[str, ...] = ()
