"""Rasters whose bands are numpy or Dask arrays."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from bayesmap.errors import InputError, WorkError
from bayesmap.grid import Grid
from bayesmap.scenes.raster.base import Raster
from bayesmap.scenes.raster.blocks import shared_blocks
from bayesmap.tiling.windows import blocks_under, within
from bayesmap_kernels.pixels import kernel_dtype

_SIDE = 512


class ArrayRaster(Raster):
    """`data` is (bands, ...), or a list of one array for each band.

    A band of more than two axes is read as one image, with all but its last axis as the rows.
    """

    in_memory = True

    def __init__(
        self, data: Any, grid: Grid, nodata: Sequence[float | None], tags: Mapping[str, str]
    ) -> None:
        self.name, self.grid, self.nodata, self.tags = "<array>", grid, tuple(nodata), tags
        self._data, self._planes = data, list(data)
        self.dtypes = tuple(kernel_dtype(plane.dtype) for plane in self._planes)
        self.masks = tuple(
            index if np.ma.isMaskedArray(getattr(plane, "_meta", plane)) else None
            for index, plane in enumerate(self._planes, 1)
        )
        self.masks_are_nodata = (False,) * len(self._planes)
        rows = min(grid.height, _SIDE)
        self.block_shape = rows, _SIDE**2 // rows
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_lock", "_planes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _planes=list(state["_data"]), _lock=threading.RLock())

    def close(self) -> None:
        """The arrays are the caller's."""

    def read(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> None:
        for target, index in zip(out, indexes, strict=True):
            target[...] = np.asarray(self._plane(index)[window.toslices()])

    def read_mask(self, index: int, window: Window) -> np.ndarray:
        return ~np.ma.getmaskarray(self._plane(index)[window.toslices()])

    def view(self, indexes: Sequence[int], window: Window) -> np.ndarray | None:
        if len(indexes) == 1:
            bands = self._plane(indexes[0])[None]
        elif getattr(self._data, "ndim", 0) == 3 and len(set(np.diff(indexes).tolist())) == 1:
            bands = self._data[indexes[0] - 1 :: indexes[1] - indexes[0]][: len(indexes)]
        else:
            return None
        pixels = np.asarray(bands)[within(window, self.grid.window)]
        is_usable = pixels.dtype == self.dtypes[indexes[0] - 1] and pixels.flags.aligned
        return pixels if is_usable else None

    def _plane(self, index: int) -> Any:
        """A band as rows and columns. Only bands that are read are reshaped, which may copy."""
        with self._lock:
            if self._planes[index - 1].ndim != 2:
                self._planes[index - 1] = self._planes[index - 1].reshape(self.grid.shape)
            return self._planes[index - 1]


class DaskRaster(ArrayRaster):
    """Each block is computed when a window first needs it, and for the bands that are read only."""

    in_memory = False

    def __init__(
        self, data: Any, grid: Grid, nodata: Sequence[float | None], tags: Mapping[str, str]
    ) -> None:
        super().__init__(data, grid, nodata, tags)
        rows, columns = self._plane(1).chunksize
        # Computing a block has a fixed cost, so small chunks are joined.
        columns = min(columns * max(_SIDE // columns, 1), grid.width)
        self.block_shape = min(rows * max(_SIDE**2 // (rows * columns), 1), grid.height), columns
        self._graphs: dict[Any, _BlockGraph] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_graphs": {}}

    def close(self) -> None:
        for graph in self._graphs.values():
            shared_blocks.discard(graph)

    def read(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> None:
        import dask.array as da

        planes = (self._plane(index) for index in indexes)
        self._read(tuple(indexes), lambda: da.stack(list(map(self._values, planes))), window, out)

    def read_mask(self, index: int, window: Window) -> np.ndarray:
        import dask.array as da

        hidden = np.empty((1, window.height, window.width), bool)
        self._read(index, lambda: da.ma.getmaskarray(self._plane(index))[None], window, hidden)
        return ~hidden[0]

    def view(self, indexes: Sequence[int], window: Window) -> None:
        return None

    @staticmethod
    def _values(plane: Any) -> Any:
        import dask.array as da

        return da.ma.getdata(plane) if np.ma.isMaskedArray(plane._meta) else plane

    def _read(self, key: Any, stack: Callable[[], Any], window: Window, out: np.ndarray) -> None:
        with self._lock:
            if key not in self._graphs:
                self._graphs[key] = _BlockGraph(stack().rechunk((1, *self.block_shape)))
        graph, (rows, columns) = self._graphs[key], self.block_shape
        for block, part in blocks_under(window, self.block_shape, self.grid.shape):
            compute = partial(graph.compute, block.row_off // rows, block.col_off // columns)
            area, taken = block.height * block.width, part.height * part.width
            size = area * out[:, 0, 0].nbytes
            chunks = shared_blocks.take((graph, block), compute, size, area, taken)
            for target, chunk in zip(out, chunks, strict=True):
                target[within(part, window)] = chunk[0][within(part, block)]


class _BlockGraph:
    """A Dask array (bands, rows, columns), from which one block of all bands is computed at a time.

    Slicing the array for each block would go through its whole graph every time.
    """

    def __init__(self, stack: Any) -> None:
        import dask
        from dask.core import get_deps
        from dask.task_spec import DataNode

        (stack,) = dask.optimize(stack)
        self._get: Any = dask.base.get_scheduler(collections=[stack])
        self._keys, self._graph = stack.__dask_keys__(), dict(stack.__dask_graph__())
        # What most blocks need, such as the mean of the whole array, is computed once.
        many = max(math.prod(stack.numblocks[1:]) // 4, 8)
        shared = [key for key, users in get_deps(self._graph)[1].items() if len(users) >= many]
        if shared:
            values = zip(shared, self._compute(shared), strict=True)
            self._graph |= {key: DataNode(key, value) for key, value in values}

    def compute(self, row: int, column: int) -> Sequence[np.ndarray]:
        chunks = self._compute([band[row][column] for band in self._keys])
        if any(map(np.ma.is_masked, chunks)):
            raise InputError(
                "The Dask array has masked chunks, but does not say so. Wrap it in "
                "dask.array.ma.masked_array, or fill them with NaN."
            )
        return chunks

    def _compute(self, keys: list[Any]) -> Sequence[Any]:
        from dask.optimization import cull

        try:
            return self._get(cull(self._graph, keys)[0], keys)
        except OSError as error:
            raise WorkError(f"Cannot compute the Dask array: {error}.") from error
