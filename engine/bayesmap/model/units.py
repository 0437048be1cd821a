"""The check that an xarray object's values are in a model's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmap.bands import Band, band_units
from bayesmap.errors import InputError
from bayesmap.theory.spec import ModelSpec


def band_means(spec: ModelSpec) -> np.ndarray:
    """(Gaussians, bands): the means as pixels. A projection is undone by its pseudo-inverse."""
    means = np.array([each.mean for each in spec.gaussians])
    if spec.projection is None:
        return means
    return spec.projection.centre + means @ np.linalg.pinv(spec.projection.matrix).T


@dataclass(frozen=True)
class UnitsCheck:
    """Refuses pixels that are nearly all a hundred times larger or smaller than any class's."""

    smallest: float
    largest: float
    """The classes' extremes of size: the absolute value, averaged over the bands."""
    bands: tuple[Band, ...]
    nodata: tuple[float | None, ...]

    @classmethod
    def of(
        cls, spec: ModelSpec, bands: tuple[Band, ...], nodata: tuple[float | None, ...]
    ) -> UnitsCheck:
        sizes = np.abs(band_means(spec))
        spreads = (
            0 if spec.projection else np.sqrt([g.covariance.diagonal() for g in spec.gaussians])
        )
        return cls(sizes.mean(1).min(), (sizes + spreads).mean(1).max(), bands, nodata)

    def __call__(self, planes: Sequence[np.ndarray]) -> None:
        step = planes[0].size // 256 | 1
        stored = np.array([np.asarray(plane).flat[::step] for plane in planes])
        kept = np.isfinite(stored).all(axis=0) & stored.any(axis=0)
        for values, nodata in zip(stored, self.nodata, strict=True):
            if nodata is not None:
                kept &= values != nodata
        scales, offsets = band_units(self.bands)[..., None]
        sizes = np.abs(stored[:, kept] * scales + offsets).mean(axis=0)
        plausible = (self.smallest / 100 < sizes) & (sizes < 100 * self.largest)
        if len(sizes) >= 16 and plausible.mean() < 0.01:
            raise InputError(
                f"With scale {scales[0, 0]:g} and offset {offsets[0, 0]:g} the values are about "
                f"{np.median(sizes):.3g}, but the model's are {self.smallest:.3g} to "
                f"{self.largest:.3g}. Pass the scale and offset that lead to the model's units "
                "(scale=1, offset=0 takes the values as they are), or their nodata."
            )
