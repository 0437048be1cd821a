"""The pipeline: a function mapped over windows as Dask tasks, and one consumer of the results."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from bayesmap.errors import WorkError
from bayesmap.options import RunOptions
from bayesmap.tiling.threads import map_on_threads, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_windows(
    work: Callable[[Item], Result],
    windows: Sequence[Item],
    consume: Callable[[Item, Result], object],
    run: RunOptions,
    title: str = "",
    *,
    ordered: bool = True,
    lost: Callable[[Item, WorkError], Result] | None = None,
) -> None:
    """Call `consume(window, work(window))` for each window, with few results alive at a time.

    `work` runs in parallel, and must pickle to run on a cluster. `consume` runs in this process,
    one call at a time, in the windows' order if `ordered`. A result may wait for its turn, so it
    must not be a view of a buffer that `work` reuses. The first error stops the rest, and is raised
    once the threads have stopped. `lost` gives the result for a window that keeps killing workers.
    """
    with _progress_bar(title, len(windows), run.quiet) as advance:

        def take(window: Item, result: Result) -> None:
            consume(window, result)
            advance()

        if run.scheduler:
            from bayesmap.tiling.cluster import map_on_cluster

            map_on_cluster(work, windows, take, run.scheduler, ordered, lost)
        else:
            map_on_threads(work, windows, take, thread_count(run), ordered)


def reduce_windows(
    partial: Callable[[Item], Result],
    windows: Sequence[Item],
    merge: Callable[[Result, Result], Result],
    run: RunOptions,
    title: str = "",
    start: Result | None = None,
) -> Result:
    """Merge `partial(window)` of each window, in order, so that threads do not change a sum.

    `merge(total, part)` may update the total in place. `start` is needed if there may be no window.
    """
    total = [] if start is None else [start]

    def consume(_: Item, part: Result) -> None:
        total[:] = [merge(total[0], part) if total else part]

    map_windows(partial, windows, consume, run, title)
    return total[0]


def slot_count(run: RunOptions) -> int:
    """How many calls of `work` can run at once."""
    if not run.scheduler:
        return thread_count(run)
    from bayesmap.tiling.cluster import connect, count_threads

    with connect(run.scheduler) as client:
        return max(count_threads(client), 1)


@contextmanager
def _progress_bar(title: str, total: int, quiet: bool) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each step. The bar is drawn only on a terminal."""
    if quiet or total < 2 or not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
