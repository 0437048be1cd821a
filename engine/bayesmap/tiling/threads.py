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
    """`map_windows` on this machine. One thread needs no graph, nor the time to import Dask."""
    _keep_freed_memory()
    threads = min(threads, len(windows))
    if threads <= 1:
        for window in windows:
            if _is_cancelled.get()():
                raise CancelledError
            consume(window, work(window))
        return
    from dask.local import get_async

    stopped, consuming = threading.Event(), threading.Lock()

    def run_window(number: int, *_: None) -> Any:
        with cancelled_when(stopped.is_set):
            result = work(windows[number])
        if ordered:
            return result
        with consuming:
            return consume(windows[number], result)

    def finish_window(number: int, result: Any, *_: None) -> None:
        if ordered:
            consume(windows[number], result)

    ahead = 2 * threads if ordered else len(windows)
    graph = _window_graph(run_window, finish_window, len(windows), ahead)
    pool = ThreadPoolExecutor(threads, "bayesmap")
    with _one_blas_thread():
        try:
            # Dask starts the newest ready task first, but strips and halos must be read from the
            # top down. With no limit of its own, it hands each to the pool's first-in queue.
            get_async(pool.submit, len(graph), graph, ("done", len(windows) - 1), chunksize=1)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)  # waits, so that the caller can close its files


def _window_graph(
    run: Callable[..., Any], finish: Callable[..., None], count: int, ahead: int
) -> dict[Any, Any]:
    """Two tasks for each window. The edges keep the results in order, and `ahead` of them alive."""
    from dask.task_spec import Task, TaskRef

    def done(number: int) -> TaskRef | None:
        return TaskRef(("done", number)) if number >= 0 else None

    tasks = []
    for n in range(count):
        tasks.append(Task(("work", n), run, n, done(n - ahead)))
        tasks.append(Task(("done", n), finish, n, TaskRef(("work", n)), done(n - 1)))
    return {task.key: task for task in tasks}


@cache
def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that it has seen freed, up to 32 MiB.

    Without this, each window's arrays go back to the system and are faulted in again, which was a
    quarter of the time of smoothing.
    """
    np.empty(31 << 20, np.uint8)


def _one_blas_thread() -> AbstractContextManager[Any]:
    """Windows are the one layer of parallelism."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        return nullcontext()
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")
