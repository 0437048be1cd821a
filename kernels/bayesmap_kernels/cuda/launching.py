"""Start kernels, and carry host arrays to them and back through a fixed set of buffers."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numba import cuda

from bayesmap_kernels.cuda.runtime import is_simulated

CHANNELS = 8
CHANNEL_BYTES = 32 << 20
BLOCK = 4 if is_simulated() else 128
_FEWEST_BLOCKS, _MOST_BLOCKS = (2, 2) if is_simulated() else (128, 4096)
_ALIGNMENT = 256
_launching = threading.Lock()  # the simulator keeps a launch's state in globals


def launch(kernel: Any, threads: int, stream: Any, *arguments: Any) -> None:
    """Every kernel strides over its work, so any grid is right."""
    blocks = min(max(-(-threads // BLOCK), _FEWEST_BLOCKS), _MOST_BLOCKS)
    with _launching:
        kernel[blocks, BLOCK, stream](*arguments)


def to_device(table: Any) -> Any:
    """A named tuple with its arrays copied to the device."""
    entries = [_copied(each) if isinstance(each, np.ndarray) else each for each in table]
    cuda.synchronize()  # any stream may read them next
    return type(table)(*entries)


def _copied(array: np.ndarray) -> Any:
    return cuda.to_device(array) if array.size else empty(array.ndim, array.dtype)


@lru_cache(maxsize=64)
def empty(dimensions: int, dtype: np.dtype) -> Any:
    """What a kernel is given in place of an optional array."""
    return cuda.device_array((0, 1)[:dimensions], dtype)


class Channel:
    """A stream with a pinned buffer and its twin on the device.

    Each is used by one thread from copy-in to copy-out. Channels work side by side, so the copies
    of one overlap the kernels of another.
    """

    def __init__(self) -> None:
        self.stream = cuda.stream()
        self.host = cuda.pinned_array(CHANNEL_BYTES, np.uint8)
        self.device = cuda.device_array(CHANNEL_BYTES, np.uint8)
        self.used = 0

    def send(self, *arrays: np.ndarray) -> list[Any]:
        """Copies on the device, in the arrays' own types, made in one transfer."""
        begin, places = self.used, [self._reserve(array) for array in arrays]
        for array, place in zip(arrays, places, strict=True):
            self.host[place].view(array.dtype).reshape(array.shape)[...] = array
        span = slice(begin, self.used)
        self.device[span].copy_to_device(self.host[span], stream=self.stream)
        return list(map(self._on_device, arrays, places))

    @contextmanager
    def receiving(self, *arrays: np.ndarray) -> Iterator[list[Any]]:
        """Device arrays to fill, whose contents are in these arrays afterwards."""
        begin, places = self.used, [self._reserve(array) for array in arrays]
        span = slice(begin, self.used)
        yield list(map(self._on_device, arrays, places))
        self.device[span].copy_to_host(self.host[span], stream=self.stream)
        self.stream.synchronize()
        for array, place in zip(arrays, places, strict=True):
            array[...] = self.host[place].view(array.dtype).reshape(array.shape)

    def scratch(self, count: int, dtype: type) -> Any:
        like: np.ndarray = np.broadcast_to(np.zeros((), dtype), count)
        return self._on_device(like, self._reserve(like))

    def _reserve(self, array: np.ndarray) -> slice:
        place = slice(self.used, self.used + array.nbytes)
        self.used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        if self.used > CHANNEL_BYTES:
            raise MemoryError("A chunk does not fit its channel.")
        return place

    def _on_device(self, array: np.ndarray, place: slice) -> Any:
        if not array.size:
            return empty(array.ndim, array.dtype)
        return self.device[place].view(array.dtype).reshape(array.shape)


_idle: queue.LifoQueue[Channel | None] = queue.LifoQueue()
for _ in range(CHANNELS):
    _idle.put(None)  # made when first needed


@contextmanager
def channel() -> Iterator[Channel]:
    """Wait for a free channel. Their number bounds device memory, whatever the thread count."""
    taken = _idle.get()
    try:
        taken = taken or Channel()
        taken.used = 0
        yield taken
    finally:
        _idle.put(taken)


def map_chunks(
    work: Callable[[Channel, slice], Any], count: int, pixel_bytes: int, fixed_bytes: int = 0
) -> Sequence[Any]:
    """Call `work` on slices of the pixels that each fit a channel, several at once."""
    step = (CHANNEL_BYTES - fixed_bytes - 16 * _ALIGNMENT) // pixel_bytes
    chunks = [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def run(chunk: slice) -> Any:
        with channel() as taken:
            return work(taken, chunk)

    if len(chunks) < 2:
        return list(map(run, chunks))
    with ThreadPoolExecutor(CHANNELS) as pool:
        return list(pool.map(run, chunks))
