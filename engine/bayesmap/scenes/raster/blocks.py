"""Decoded blocks that windows only partly cover, kept for the windows that want the rest.

GDAL's own cache belongs to a handle, so with it each thread would decode such a block again.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

Key = tuple[Any, ...]
CACHE_BYTES = 128 << 20
"""Holds a row of blocks of every band of a Sentinel-2 product."""
SLIVER_ROWS = 16
"""A sliver is the first rows of a block, which some readers can decode without the rest."""


_is_sampling = ContextVar("is_sampling", default=False)


def is_sampling() -> bool:
    return _is_sampling.get()


@contextmanager
def sampling_reads() -> Iterator[None]:
    """Marks reads as a sample. They do not use up cached blocks, which the full pass will need."""
    token = _is_sampling.set(True)
    try:
        yield
    finally:
        _is_sampling.reset(token)


@dataclass
class _Entry:
    size: int
    unread: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    pixels: Any = None


class BlockCache:
    """A block leaves when all its pixels have been handed out, or when room is needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._size = 0
        self._closed: list[Any] = []

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def take(self, key: Key, decode: Callable[[], Any], size: int, area: int, taken: int) -> Any:
        """The block of `size` bytes and `area` pixels, of which the caller uses `taken`."""
        with self._lock:
            if key not in self._entries:
                self._entries[key] = _Entry(size, area)
                self._size += size
            entry = self._entries[key]
            self._entries.move_to_end(key)
            entry.unread -= 0 if is_sampling() else taken
            if entry.unread <= 0:
                self._drop(key)
            self._sweep()
            self._make_room()
        with entry.lock:
            if entry.pixels is None:
                entry.pixels = decode()
            return entry.pixels

    def discard(self, owner: Any) -> None:
        """Drop the blocks whose key starts with the owner."""
        # The garbage collector may call this in a thread that holds the lock.
        self._closed.append(owner)
        if self._lock.acquire(blocking=False):
            try:
                self._sweep()
            finally:
                self._lock.release()

    def _sweep(self) -> None:
        while self._closed:
            owner = self._closed.pop()
            for key in [key for key in self._entries if key[0] is owner]:
                self._drop(key)

    def _drop(self, key: Key) -> None:
        self._size -= self._entries.pop(key).size

    def _make_room(self) -> None:
        if self._size <= CACHE_BYTES:
            return
        # A huge block, such as a single strip, stays until its file moves on to another.
        newest = {key[0]: key for key in self._entries}.values()
        spared = {key for key in newest if self._entries[key].size > CACHE_BYTES // 16}
        excess = self._size - CACHE_BYTES * 7 // 8 - sum(self._entries[key].size for key in spared)
        for key in [key for key in self._entries if key not in spared]:
            if excess <= 0:
                break
            excess -= self._entries[key].size
            self._drop(key)


shared_blocks = BlockCache()
