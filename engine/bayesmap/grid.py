"""Where a raster's pixels lie."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import Affine, GCPTransformer, RPCTransformer
from rasterio.windows import Window

Points = tuple[np.ndarray, np.ndarray]
IDENTITY = Affine.identity()


@dataclass(frozen=True, eq=False)
class Grid:
    """Georeferenced by a transform, by GCPs (`crs` is then theirs), by RPCs, or not at all."""

    height: int
    width: int
    transform: Affine = IDENTITY
    crs: CRS | None = None
    gcps: tuple[GroundControlPoint, ...] = ()
    rpcs: RPC | None = None
    whole: tuple[Grid, Affine] | None = None
    """The grid that this one was cut or resampled from, and the map from our pixels to its."""

    @classmethod
    def from_dataset(cls, dataset: Any) -> Grid:
        transform, crs, gcps = dataset.transform, dataset.crs, ()
        if transform.is_degenerate:
            transform = IDENTITY
        if transform == IDENTITY and dataset.gcps[0]:
            gcps, crs = dataset.gcps[0], dataset.gcps[1] or crs
        return cls(dataset.height, dataset.width, transform, crs or None, tuple(gcps), dataset.rpcs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key == other._key and self.crs == other.crs

    def __hash__(self) -> int:
        return hash(self.shape)

    @property
    def _key(self) -> tuple[Any, ...]:
        numbers = [number for p in self.gcps for number in (p.row, p.col, p.x, p.y)]
        if self.rpcs:
            terms = self.rpcs.to_dict().items()
            numbers += list(np.hstack([term for key, term in terms if not key.startswith("err")]))
        points = [f"{number:.10g}" for number in numbers]  # formats keep 13 to 17 digits
        cut = self.whole[1] if self.whole and not self.is_georeferenced else None
        return self.shape, self.transform, points, cut

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def has_transform(self) -> bool:
        return self.transform != IDENTITY or bool(self.crs and not (self.gcps or self.rpcs))

    @property
    def is_georeferenced(self) -> bool:
        return self.has_transform or bool(self.gcps or self.rpcs)

    @property
    def world_crs(self) -> CRS | None:
        """The CRS of `to_world` and `to_pixels`."""
        by_rpcs = self.rpcs and not (self.has_transform or self.gcps)
        return CRS.from_epsg(4326) if by_rpcs else self.crs

    @property
    def pixel_size(self) -> tuple[float, float]:
        """Height and width, in the units of the CRS."""
        a, b, _, d, e, _ = self.transform[:6]
        return math.hypot(b, e), math.hypot(a, d)

    @property
    def profile(self) -> dict[str, Any]:
        """The keywords with which rasterio creates a raster on this grid."""
        profile = {"height": self.height, "width": self.width, "crs": self.crs}
        if self.has_transform:
            profile["transform"] = self.transform
        if self.gcps:
            profile |= {"gcps": list(self.gcps), "crs": self.crs or CRS()}
        return profile | ({"rpcs": self.rpcs} if self.rpcs else {})

    def crop(self, window: Window) -> Grid:
        row, col = int(window.row_off), int(window.col_off)
        transform, rpcs = self.transform, self.rpcs
        if self.has_transform:
            x, y = apply(transform, col, row)
            transform = Affine(transform.a, transform.b, x, transform.d, transform.e, y)
        if rpcs:
            moved = {"line_off": rpcs.line_off - row, "samp_off": rpcs.samp_off - col}
            rpcs = RPC(**rpcs.to_dict() | moved)
        gcps = tuple(
            GroundControlPoint(p.row - row, p.col - col, p.x, p.y, p.z, p.id, p.info)
            for p in self.gcps
        )
        whole = self, Affine.translation(col, row)
        return Grid(int(window.height), int(window.width), transform, self.crs, gcps, rpcs, whole)

    def resized(self, size: float) -> Grid:
        """The same extent from the same corner, in square pixels of this size."""
        down, across = (size / side for side in self.pixel_size)
        a, b, c, d, e, f = self.transform[:6]
        return replace(
            self,
            # A last pixel is kept if its centre is inside.
            height=max(1, math.ceil(self.height / down - 0.5)),
            width=max(1, math.ceil(self.width / across - 0.5)),
            transform=Affine(a * across, b * down, c, d * across, e * down, f),
            rpcs=None,
            whole=(self, Affine.scale(across, down)),
        )

    def to_world(self, cols: ArrayLike, rows: ArrayLike) -> Points:
        """Coordinates x and y of positions counted from the first pixel's outer corner."""
        cols, rows = np.broadcast_arrays(np.asarray(cols, float), np.asarray(rows, float))
        if self.whole and not self.is_georeferenced:
            return self.whole[0].to_world(*apply(self.whole[1], cols, rows))
        if self.has_transform or not self.is_georeferenced:
            return apply(self.transform, cols, rows)
        with self._transformer() as transformer:
            xs, ys = transformer.xy(rows.ravel(), cols.ravel(), self._height(), offset="ul")
        return np.reshape(xs, cols.shape), np.reshape(ys, cols.shape)

    def to_pixels(self, xs: ArrayLike, ys: ArrayLike) -> Points:
        """The inverse of `to_world`: fractional columns and rows."""
        xs, ys = np.broadcast_arrays(np.asarray(xs, float), np.asarray(ys, float))
        if self.whole and not self.is_georeferenced:
            return apply(~self.whole[1], *self.whole[0].to_pixels(xs, ys))
        if self.has_transform or not self.is_georeferenced:
            return apply(~self.transform, xs, ys)
        with self._transformer() as transformer:
            rows, cols = transformer.rowcol(xs.ravel(), ys.ravel(), self._height(), op=np.positive)
        return np.reshape(cols, xs.shape), np.reshape(rows, xs.shape)

    def _transformer(self) -> Any:
        return GCPTransformer(list(self.gcps)) if self.gcps else RPCTransformer(self.rpcs)

    def _height(self) -> float:
        return self.rpcs.height_off if self.rpcs and not self.gcps else 0.0


def apply(transform: Affine, xs: Any, ys: Any) -> tuple[Any, Any]:
    """Spelt out, because affine 2 and 3 want different operators."""
    a, b, c, d, e, f = transform[:6]
    return a * xs + b * ys + c, d * xs + e * ys + f


def reproject_points(source: CRS, target: CRS, xs: np.ndarray, ys: np.ndarray) -> Points:
    """Points in another CRS, not finite where they have no place there."""
    # Unlike rasterio's, pyproj's transform goes on past points such as a satellite's view of space.
    from pyproj import Transformer

    key = source.to_wkt(), target.to_wkt()
    if key not in _transformers:
        _transformers[key] = Transformer.from_crs(*key, always_xy=True)
    return _transformers[key].transform(xs, ys)


_transformers: dict[tuple[str, str], Any] = {}


def over_window(
    field: Callable[[np.ndarray, np.ndarray], np.ndarray], window: Window, tolerance: float
) -> np.ndarray:
    """A costly `field(cols, rows) -> (values, h, w)` at every pixel's centre.

    It is interpolated from a lattice where that is good to the tolerance.
    """
    rows = window.row_off + 0.5 + np.arange(window.height)
    cols = window.col_off + 0.5 + np.arange(window.width)
    knots = [np.linspace(axis[0], axis[-1], len(axis) // 16 + 3) for axis in (cols, rows)]
    coarse = field(*np.meshgrid(*knots))
    if np.isfinite(coarse).all():
        # Linear interpolation errs by an eighth of the second difference.
        bend = max(np.abs(np.diff(coarse, 2, axis)).max() for axis in (1, 2))
        if bend / 8 < tolerance:
            return _stretch(_stretch(coarse, len(cols), 2), len(rows), 1)
    return field(*np.meshgrid(cols, rows))


def _stretch(values: np.ndarray, length: int, axis: int) -> np.ndarray:
    places = np.linspace(0, values.shape[axis] - 1, length)
    before = np.minimum(places.astype(int), values.shape[axis] - 2)
    stretched = np.diff(values, axis=axis).take(before, axis)
    stretched *= (places - before).reshape((-1, 1) if axis == 1 else -1)
    stretched += values.take(before, axis)
    return stretched
