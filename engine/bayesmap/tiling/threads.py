"""Map over windows on Dask's threaded scheduler."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


@contextmanager
def cancelled_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Let a map that runs within a task of another map, as a batch's scenes do, stop with it."""
    token = _is_cancelled.set(condition)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def map_on_threads(
    work: Callable[[Any], Any],
    windows: Sequence[Any],
    consume: Callable[[Any, Any], None],
    threads: int,
    ordered: bool,
) -> None:
    _keep_freed_memory()
    threads = min(threads, len(windows))
    if threads <= 1:
        for window in windows:
            if _is_cancelled.get()():
                raise CancelledError
            consume(window, work(window))
        return
    from dask.threaded import get

    # One task a thread, each taking the next window. With a task a window Dask would choose the
    # order, but strips must be read, and rows of output tiles completed, from the top down.
    line = _Line(work, windows, consume, ordered, most_waiting=2 * threads)
    graph = {f"windows-{number}": (line.serve,) for number in range(threads)}
    # Leaving the pool waits for its threads, so that the caller can close what they were reading.
    with _one_blas_thread(), ThreadPoolExecutor(threads, "bayesmap") as pool:
        try:
            get(graph, list(graph), pool=pool)
        finally:
            line.stop()


@cache
def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that it has seen freed, up to 32 MiB.

    Without this, each window's arrays go back to the system and are faulted in again, which was a
    quarter of the time of smoothing.
    """
    np.empty(31 << 20, np.uint8)


def _one_blas_thread() -> AbstractContextManager[Any]:
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        return nullcontext()
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


class _Line:
    """Windows waiting for a thread, and results waiting for the consumer.

    A thread that finds the consumer busy leaves its result for the thread that is running it.
    """

    def __init__(
        self,
        work: Callable[[Any], Any],
        windows: Sequence[Any],
        consume: Callable[[Any, Any], None],
        ordered: bool,
        most_waiting: int,
    ) -> None:
        self._work, self._windows, self._consume = work, windows, consume
        self._ordered, self._most_waiting = ordered, most_waiting
        self._changed = threading.Condition()
        self._results: dict[int, Any] = {}
        self._started = self._consumed = 0
        self._consuming = self._stopped = False

    def serve(self) -> None:
        with cancelled_when(lambda: self._stopped):
            while (number := self._next_window()) is not None:
                if self._leave(number, self._work(self._windows[number])):
                    while ready := self._next_result():
                        self._consume(*ready)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _next_window(self) -> int | None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._stopped or self._started - self._consumed < self._most_waiting
            )
            if self._stopped or self._started == len(self._windows):
                return None
            self._started += 1
            return self._started - 1

    def _leave(self, number: int, result: Any) -> bool:
        """Whether this thread is now the one that runs the consumer."""
        with self._changed:
            self._results[number] = result
            was_idle, self._consuming = not self._consuming, True
            return was_idle

    def _next_result(self) -> tuple[Any, Any] | None:
        with self._changed:
            number = self._consumed if self._ordered else min(self._results, default=-1)
            if self._stopped or number not in self._results:
                self._consuming = False
                return None
            self._consumed += 1
            self._changed.notify_all()
            return self._windows[number], self._results.pop(number)
