"""Applying a function of single pixels to a numpy, masked, Dask or CUDA array of any shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmap.errors import InputError
from bayesmap.types import is_dask, is_on_gpu
from bayesmap_kernels.pixels import reads_in_place

if TYPE_CHECKING:
    from bayesmap_kernels.lookup import Lookup

_SLAB_BYTES = 1 << 19
"""Pixels that must be gathered are copied this much at a time, so that they stay in the cache."""


@dataclass(frozen=True)
class PixelFunction:
    """A picklable function of pixels, bands first. A Dask array gives a lazy result."""

    name: str
    compute: Callable[[Any, Any, Any, Any], Any]
    """Takes pixels, which of them are valid or None, and this function's `nodata` and `rows`."""
    dtype: np.dtype
    fill: float
    """The result for a missing pixel."""
    class_axis: tuple[int, ...]
    """What comes before the pixels' own axes in the result's shape."""
    rows: tuple[int, ...] | None
    """The positions of the used bands, or None if they are all there is, in order."""
    nodata: tuple[float | None, ...] | None
    """Per used band."""
    keeps_masks: bool = True
    """Whether a masked array gives a masked array."""
    check: Callable[[Sequence[np.ndarray]], None] | None = None
    """Sees the used bands of each array or chunk first, and may refuse them."""
    lookups: tuple[Lookup | None, ...] = ()
    """Per used band, if any has a table for its stored values."""

    def used(self, bands: Any) -> list[Any]:
        """Of one item per band, those that are used, in order."""
        return [bands[row] for row in self.rows or range(len(bands))]

    def of_stack(self, pixels: Any) -> Any:
        """For one array of every band."""
        if type(pixels) is np.ndarray:
            if pixels.nbytes > _SLAB_BYTES and (self.lookups or not reads_in_place(pixels)):
                return self.of_planes(*self.used(pixels))
            if self.check:
                self.check(self.used(pixels))
            return self._compute(pixels, None)
        if is_on_gpu(pixels):
            return self._compute(pixels, None)
        if is_dask(pixels):
            return self._lazily(pixels)
        if np.ma.isMaskedArray(pixels):
            return self._masked(pixels)
        return self.of_stack(np.asarray(pixels))

    def of_planes(self, *planes: Any) -> Any:
        """For an array per used band. They may differ in type."""
        if any(map(is_dask, planes)):
            return self._blockwise(self.of_planes, planes, first_axis=1)
        nodata = self.nodata and tuple(map(_as_stored, self.nodata, planes))
        stacked = replace(self, rows=None, nodata=nodata)
        if any(map(np.ma.isMaskedArray, planes)):
            return stacked._masked(np.ma.stack(planes))
        if is_on_gpu(planes[0]):
            return stacked._compute(np.stack(planes), None)  # CuPy takes np.stack over
        if self.check:
            self.check(planes)
        dtype, shape = np.result_type(*planes), planes[0].shape
        result = np.empty((*self.class_axis, *shape), self.dtype)
        for slab in _slabs(shape, _SLAB_BYTES // (len(planes) * dtype.itemsize)):
            pixels = np.array([plane[slab] for plane in planes], dtype)
            result[(slice(None),) * len(self.class_axis) + slab] = stacked._compute(pixels, None)
        return result

    def _compute(self, pixels: Any, valid: np.ndarray | None) -> Any:
        if not self.lookups:
            return self.compute(pixels, valid, self.nodata, self.rows)
        if is_on_gpu(pixels):
            raise InputError("Embeddings on a GPU must be floats. Decode the int8 values first.")
        # Imported here so that reading, saving and inspecting a model do not wait for Numba.
        from bayesmap_kernels.lookup import look_up
        from bayesmap_kernels.validity import valid_pixels

        values = np.empty((len(self.lookups), *pixels.shape[1:]), np.result_type(pixels, "f4"))
        look_up(self.lookups, self.used(pixels), values)
        if self.nodata:
            kept = valid_pixels(pixels, self.nodata, rows=self.rows)
            valid = kept if valid is None else valid & kept
        return self.compute(values, valid, None, None)

    def _masked(self, pixels: np.ma.MaskedArray) -> np.ndarray:
        hidden = np.any(self.used(np.ma.getmaskarray(pixels)), axis=0)
        result = self._compute(np.asarray(pixels), np.asarray(~hidden))
        if not self.keeps_masks:
            return result
        missing = np.isnan(result) if math.isnan(self.fill) else result == self.fill
        return np.ma.MaskedArray(result, missing, fill_value=self.fill)

    def _lazily(self, pixels: Any) -> Any:
        if pixels.numblocks[0] > 1 and self.rows and len(self.rows) < len(pixels):
            return self.of_planes(*self.used(pixels))  # so that unused bands are never loaded
        return self._blockwise(self._of_blocks, [pixels], first_axis=0)

    def _of_blocks(self, blocks: Sequence[Any]) -> Any:
        """For the chunks of the band axis. Dask would copy them whole to join them, even one."""
        if len(blocks) == 1:
            return self.of_stack(blocks[0])
        return self.of_planes(*self.used([plane for block in blocks for plane in block]))

    def _blockwise(
        self, function: Callable[..., Any], sources: Sequence[Any], first_axis: int
    ) -> Any:
        """A Dask task per chunk of pixels. Axis 0 is the bands, and -1 the classes."""
        import dask.array as da

        arrays = list(map(da.asanyarray, sources))
        axes = tuple(range(first_axis, first_axis + arrays[0].ndim))
        new_axes = dict(zip((-1,), self.class_axis, strict=False))
        kept = (*new_axes, *(axis for axis in axes if axis))
        like, empty = arrays[0]._meta, (0,) * len(kept)
        if np.ma.isMaskedArray(like):  # its fill value may not fit the result's type
            like = np.ma.empty(0, self.dtype) if self.keeps_masks else like.data
        return da.blockwise(
            function,
            kept,
            *(argument for array in arrays for argument in (array, axes)),
            new_axes=new_axes,
            meta=np.empty_like(like, self.dtype, shape=empty),
            token=f"bayesmap-{self.name}",
        )


def as_array(pixels: Any) -> Any:
    """A Dask or masked array as it is, and anything else as a numpy array."""
    if is_dask(pixels) or isinstance(pixels, np.ma.MaskedArray):
        return pixels
    try:
        if isinstance(pixels, list | tuple):
            if any(map(is_dask, pixels)):
                return np.stack(pixels)  # Dask takes this over, and stays lazy
            if any(map(np.ma.isMaskedArray, pixels)):
                return np.ma.stack(pixels)
        return np.asarray(pixels)
    except ValueError:
        raise InputError("The bands differ in shape. Give each the same pixels.") from None


def as_tuple(setting: Any) -> Any:
    """A setting that can be hashed: any list or array becomes a tuple of plain values."""
    if setting is None or type(setting) in (int, float):
        return setting
    plain = setting.tolist() if hasattr(setting, "tolist") else setting
    if isinstance(plain, list | tuple):
        return tuple(map(as_tuple, plain))
    return plain if isinstance(plain, int | float) else str(plain)


def _as_stored(nodata: float | None, plane: Any) -> float | None:
    """A float32 band's tag must still match once the band is widened to stack with others."""
    if nodata is None or plane.dtype.kind != "f":
        return nodata
    with np.errstate(over="ignore"):
        return float(plane.dtype.type(nodata))


def _slabs(shape: Sequence[int], size: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut an array into pieces of at most `size` values."""
    if math.prod(shape) <= size:
        yield ()
    elif (step := size // math.prod(shape[1:])) > 0:
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        yield from ((index, *rest) for index in range(shape[0]) for rest in _slabs(shape[1:], size))
