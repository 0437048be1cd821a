"""Map over windows on Dask's threaded scheduler, with as many threads as can be kept busy."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.options import RunOptions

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


def thread_count(run: RunOptions) -> int:
    return run.threads or available_cpus()


def available_cpus(root: Path = Path("/")) -> int:
    """The CPUs that the affinity mask allows, capped by the quotas of the control groups.

    Dask's own count reads only the top group, so it misses a systemd unit's or a SLURM job's quota.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *(math.ceil(quota) for quota in _quotas(root) if quota > 0)])


def _quotas(root: Path) -> Iterator[float]:
    for group in _control_groups(root):
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            quota, period = (root / "sys/fs/cgroup" / group / "cpu.max").read_text().split()
            yield int(quota) / int(period)
        with contextlib.suppress(OSError, ValueError):  # version 1, where -1 is no limit
            stem = root / "sys/fs/cgroup/cpu" / group
            quota, period = ((stem / f"cpu.cfs_{n}_us").read_text() for n in ("quota", "period"))
            yield int(quota) / int(period)


def _control_groups(root: Path) -> set[Path]:
    """This process's CPU groups and their ancestors, relative to the top one."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(name.lstrip("/"))
                groups |= {group, *group.parents}
    return groups
