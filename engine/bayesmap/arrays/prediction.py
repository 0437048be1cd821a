"""One of a model's outputs, bound to the way that some pixels are stored."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayesmap.arrays.decider import Decider
from bayesmap.arrays.storage import is_instance
from bayesmap.theory.spec import ModelSpec

Output = Literal["labels", "posteriors", "discriminants"]

_SLAB_BYTES = 1 << 20
"""Separate bands are stacked this much at a time, so that the copy stays in the cache."""


@dataclass(frozen=True)
class Prediction:
    """A picklable function of pixels, bands first."""

    spec: ModelSpec
    decider: Decider
    output: Output
    rows: tuple[int, ...] | None
    """The positions of the used bands, or None if they are all there is, in order."""
    nodata: tuple[float | None, ...] | None
    """Per used band."""

    @property
    def dtype(self) -> np.dtype:
        if self.output == "labels":
            return self.spec.label_dtype
        return np.dtype(np.float32 if self.output == "posteriors" else np.float64)

    @property
    def class_axis(self) -> tuple[int, ...]:
        """What comes before the pixels' own axes in the result's shape."""
        return () if self.output == "labels" else (len(self.spec.classes),)

    @property
    def fill(self) -> float:
        return self.spec.nodata if self.output == "labels" else math.nan

    def of_stack(self, pixels: Any) -> Any:
        """For one array of every band."""
        if type(pixels) is np.ndarray or hasattr(pixels, "__cuda_array_interface__"):
            return self._compute(pixels, None)
        if is_instance(pixels, "dask.array", "Array"):
            return self._lazily(pixels)
        mask = np.ma.getmaskarray(pixels)
        valid = ~(mask if self.rows is None else mask[list(self.rows)]).any(axis=0)
        result = np.asarray(self._compute(np.ma.getdata(pixels, subok=False), np.asarray(valid)))
        return self._masked(result)

    def of_planes(self, *planes: Any) -> Any:
        """For an array per used band. They may differ in type."""
        if any(is_instance(plane, "dask.array", "Array") for plane in planes):
            return self._blockwise(self.of_planes, planes, first_axis=1)
        nodata = self.nodata and tuple(map(_as_stored, self.nodata, planes))
        stacked = replace(self, rows=None, nodata=nodata)
        if any(isinstance(plane, np.ma.MaskedArray) for plane in planes):
            return stacked.of_stack(np.ma.stack(planes))
        if hasattr(planes[0], "__cuda_array_interface__"):
            return stacked.of_stack(np.stack(planes))  # CuPy takes this call over
        result = np.empty((*self.class_axis, *planes[0].shape), self.dtype)
        size = _SLAB_BYTES // (len(planes) * np.result_type(*planes).itemsize)
        for slab in _slabs(planes[0].shape, size):
            place = (slice(None),) * len(self.class_axis) + slab
            result[place] = stacked.of_stack(np.stack([plane[slab] for plane in planes]))
        return result

    def _lazily(self, pixels: Any) -> Any:
        if pixels.numblocks[0] == 1:
            return self._blockwise(self.of_stack, [pixels], first_axis=0)
        # This way, bands that the model does not use are never loaded.
        return self.of_planes(*(pixels[row] for row in self.rows or range(len(pixels))))

    def _blockwise(self, function: Any, sources: Sequence[Any], first_axis: int) -> Any:
        """A Dask task per chunk of pixels. Axis 0 is the bands, and -1 the classes."""
        import dask.array as da

        arrays = list(map(da.asanyarray, sources))
        axes = tuple(range(first_axis, first_axis + arrays[0].ndim))
        new_axes = dict(zip((-1,), self.class_axis, strict=False))
        kept = (*new_axes, *(axis for axis in axes if axis))
        return da.blockwise(
            function,
            kept,
            *(argument for array in arrays for argument in (array, axes)),
            new_axes=new_axes,
            concatenate=True,
            meta=np.empty_like(arrays[0]._meta, self.dtype, shape=(0,) * len(kept)),
            token=f"bayesmap-{self.output}",
        )

    def _compute(self, pixels: Any, valid: Any) -> Any:
        if self.output == "discriminants":
            return self.decider.discriminants(pixels, valid, nodata=self.nodata, rows=self.rows)
        layers = () if self.output == "labels" else (self.output,)
        decided = self.decider.decide(pixels, valid, layers, nodata=self.nodata, rows=self.rows)
        return decided.layers[self.output] if layers else decided.labels

    def _masked(self, result: Any) -> Any:
        missing = result == self.fill if self.output == "labels" else np.isnan(result)
        return np.ma.MaskedArray(result, missing, fill_value=self.fill)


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
