"""Histograms on the GPU, with the CPU's own functions for a pixel's value and bin."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda import jit  # by name: the simulator swaps `cuda` while another thread launches

from bayesmap_kernels.compiling import announce_compiling, inlined
from bayesmap_kernels.cuda.launching import Channel, launch, map_chunks
from bayesmap_kernels.histograms.bins import (
    NO_BIN,
    bin_of,
    has_value,
    normalised_difference,
    physical,
)
from bayesmap_kernels.histograms.counting import Counts
from bayesmap_kernels.pixels import flatten

# A block's shared memory holds this many bins, so it counts its pixels a range at a time.
_PRIVATE_BINS = 8192
_PIXELS_A_THREAD = 64  # enough that clearing and merging the bins is not most of the work


def count_stored(values: np.ndarray, valid: np.ndarray | None) -> Counts:
    """As `histogram.count_values`."""
    pixels = flatten(values[None]).view(f"u{values.itemsize}")
    return _count(_stored_bin, pixels, valid, 256**values.itemsize, (0,))


def count_binned(
    pixels: np.ndarray,
    valid: np.ndarray | None,
    factors: Sequence[float],
    floor: Any,
    binning: tuple,
) -> Counts:
    """Of floats as they are; or, given each band's scale and offset, of a band or an index."""
    find_bin = {0: _float_bin, 2: _physical_bin, 4: _index_bin}[len(factors)]
    return _count(find_bin, flatten(pixels), valid, NO_BIN + 1, (floor, binning, 1.0, *factors))


def _count(
    find_bin: Any, pixels: np.ndarray, valid: np.ndarray | None, bins: int, settings: tuple
) -> Counts:
    mask = np.empty(0, np.uint8) if valid is None else valid.ravel().view(np.uint8)

    def work(taken: Channel, some: slice) -> np.ndarray:
        counts = np.zeros(bins, np.int32)  # a chunk has far fewer than 2^31 pixels
        sent_pixels, sent_mask, totals = taken.send(pixels[:, some], mask[some], counts)
        threads = (some.stop - some.start) // _PIXELS_A_THREAD
        with taken.receiving(counts) as (result,):
            arguments = (sent_pixels, sent_mask, settings, totals)
            launch(kernel_for(find_bin), threads, taken.stream, *arguments)
            result.copy_to_device(totals, stream=taken.stream)
        return counts

    parts = map_chunks(work, pixels.shape[1], len(pixels) * pixels.itemsize + 1, 8 * bins)
    return sum(parts, np.zeros(bins, np.int64))


@cache
def kernel_for(find_bin: Any) -> Any:
    announce_compiling()

    def count_pixels(pixels: Any, mask: Any, settings: Any, totals: Any) -> None:
        private = cuda.shared.array(_PRIVATE_BINS, np.int32)
        for first in range(0, len(totals), _PRIVATE_BINS):
            size = min(_PRIVATE_BINS, len(totals) - first)
            for place in range(cuda.threadIdx.x, size, cuda.blockDim.x):
                private[place] = 0
            cuda.syncthreads()
            for pixel in range(cuda.grid(1), pixels.shape[1], cuda.gridsize(1)):
                place = int(find_bin(pixels, pixel, settings)) - first
                if 0 <= place < size and (len(mask) == 0 or mask[pixel] > 0):
                    cuda.atomic.add(private, place, 1)
            cuda.syncthreads()
            for place in range(cuda.threadIdx.x, size, cuda.blockDim.x):
                if private[place]:
                    cuda.atomic.add(totals, first + place, private[place])
            cuda.syncthreads()

    return jit(count_pixels)


@inlined
def _stored_bin(pixels: Any, pixel: int, settings: Any) -> Any:
    return pixels[0, pixel]


@inlined
def _float_bin(pixels: Any, pixel: int, settings: Any) -> Any:
    return _bin_or_none(pixels[0, pixel], settings)


@inlined
def _physical_bin(pixels: Any, pixel: int, settings: Any) -> Any:
    return _bin_or_none(_unfused(pixels[0, pixel], settings[2], settings[3], settings[4]), settings)


@inlined
def _index_bin(pixels: Any, pixel: int, settings: Any) -> Any:
    first = _unfused(pixels[0, pixel], settings[2], settings[3], settings[4])
    second = _unfused(pixels[1, pixel], settings[2], settings[5], settings[6])
    return _bin_or_none(normalised_difference(first, second), settings)


@inlined
def _unfused(stored: Any, one: float, scale: float, offset: float) -> Any:
    """The GPU fuses a product into the next sum. Given a 1 to fuse, it rounds as the CPU does."""
    return physical(physical(stored, scale, 0.0), one, offset)


@inlined
def _bin_or_none(value: Any, settings: Any) -> Any:
    return bin_of(value, settings[1]) if has_value(value, settings[0]) else -1
