"""Bands, and which of a scene's bands a model reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bayesmap.errors import InputError


@dataclass(frozen=True)
class Band:
    """One band of a scene. Physical value = stored value × scale + offset."""

    name: str | None = None
    common_name: str | None = None
    """Its colour on any sensor (`red`, `nir`, `swir16`), where the sensor is known."""
    scale: float = 1.0
    offset: float = 0.0

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)


@dataclass(frozen=True)
class Inputs:
    """The bands that a model was trained on, and the ones that it uses."""

    bands: tuple[Band, ...]
    used: tuple[int, ...]
    """Positions in `bands`, from 0."""
    stored_units: bool = False
    """The statistics describe stored values, so a scene's scale and offset are not applied."""

    @classmethod
    def from_bands(cls, bands: Sequence[Band]) -> Inputs:
        return cls(tuple(bands), tuple(range(len(bands))))

    @property
    def used_bands(self) -> tuple[Band, ...]:
        return tuple(self.bands[position] for position in self.used)

    def match(self, offered: Sequence[Band]) -> tuple[int, ...]:
        """For each used band, its position among the offered ones."""
        if len(offered) == len(self.bands):
            return self.used
        if len(offered) == len(self.used):
            return tuple(range(len(offered)))
        raise InputError(
            f"The model needs {len(self.bands)} bands but was given {len(offered)}. "
            "Choose them with --bands."
        )
