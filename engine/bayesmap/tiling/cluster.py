"""Map over windows on a dask.distributed cluster, with this process as the only consumer."""

from __future__ import annotations

import itertools
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from queue import Empty, SimpleQueue
from typing import Any

from bayesmap.errors import BayesmapError, InputError, WorkError
from bayesmap.tiling.threads import cancelled_when

try:
    import cloudpickle
    import distributed
except ImportError:
    raise InputError("--scheduler needs distributed: pip install distributed") from None

_CONNECT_SECONDS = 10
_POLL_SECONDS = 10
_WORKER_SECONDS = 120
"""How long to wait on a cluster with no workers, which may be scaling up or restarting them."""
_TASKS_PER_THREAD = 3


@contextmanager
def connect(scheduler: str | distributed.Client) -> Iterator[distributed.Client]:
    """A client for an address, closed afterwards; or the caller's own, which stays open."""
    # The client logs tracebacks of the failures that it also raises.
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with (
            _new_client(scheduler)
            if isinstance(scheduler, str)
            else nullcontext(scheduler) as client
        ):
            yield client
    except distributed.client.ClosedClientError as error:
        raise _scheduler_lost(error) from None
    finally:
        logger.setLevel(level)


def _new_client(address: str) -> distributed.Client:
    # A client that fails to start stays half open, and its finaliser can block the next one.
    is_secure = address.startswith(("tls://", "wss://"))
    try:
        distributed.comm.get_address_host_port(address)
    except (ValueError, TypeError) as error:
        form = f"{'tls' if is_secure else 'tcp'}://HOST:PORT"
        raise InputError(
            f"'{address}' is not a scheduler's address ({error}). Give {form}."
        ) from None
    if is_secure:
        _check_certificates(address)
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot connect to {address} ({error}). Check Dask's settings.") from None
    except (OSError, RuntimeError) as error:
        doubt = "it is running and accepts these certificates" if is_secure else "it is running"
        raise WorkError(
            f"Cannot reach the scheduler at {address} ({error}). Check that {doubt}."
        ) from None


def _check_certificates(address: str) -> None:
    try:
        if distributed.Security().get_connection_args("client")["ssl_context"]:
            return
        state = "none is set"
    except (OSError, ValueError) as error:
        state = f"they cannot be loaded ({error})"
    raise InputError(
        f"{address} needs TLS certificates, and {state}. Set ca-file, client.cert and client.key "
        "under distributed.comm.tls in Dask's configuration."
    )


def count_threads(client: distributed.Client) -> int:
    """The threads of all the workers there are now."""
    try:
        return sum(client.nthreads().values())
    except (OSError, RuntimeError, CancelledError) as error:
        raise _scheduler_lost(error) from None


def _scheduler_lost(error: BaseException) -> WorkError:
    return WorkError(f"The scheduler was lost ({error}). Restart it and run again.")


def map_on_cluster(
    work: Callable[[Any], Any],
    windows: Sequence[Any],
    consume: Callable[[Any, Any], None],
    scheduler: str | distributed.Client,
    ordered: bool,
    lost: Callable[[Any, WorkError], Any] | None,
) -> None:
    """`map_windows` on a cluster. Only a few tasks for each worker's thread exist at a time."""
    with connect(scheduler) as client:
        run_id = uuid.uuid4().hex
        # A task, not scattered data, so that the scheduler can rebuild it when a worker is lost.
        shared = client.submit(_SharedWork, cloudpickle.dumps(work), key=f"bayesmap-work-{run_id}")
        finished: SimpleQueue[int] = SimpleQueue()
        running: dict[int, distributed.Future] = {}
        numbers, most, ready = iter(range(len(windows))), 1, set[int]()
        for turn in range(len(windows)):
            if turn % most == 0:  # workers come and go, and some start only once there are tasks
                most = _TASKS_PER_THREAD * max(count_threads(client), 1)
            for number in itertools.islice(numbers, max(most - len(running), 0)):
                key = (f"bayesmap-{run_id}", number)
                running[number] = client.submit(_call, shared, windows[number], key=key)
                running[number].add_done_callback(lambda _, number=number: finished.put(number))
            while not (turn in ready if ordered else ready):
                ready.add(_next_finished(client, finished))
            ready.remove(number := min(ready))
            consume(windows[number], _result(running.pop(number), windows[number], lost))


def _next_finished(client: distributed.Client, finished: SimpleQueue[int]) -> int:
    idle_seconds = 0.0
    while idle_seconds < _WORKER_SECONDS:
        try:
            return finished.get(timeout=_POLL_SECONDS)
        except Empty:
            idle_seconds = 0 if count_threads(client) else idle_seconds + _POLL_SECONDS
    raise WorkError(f"The cluster has had no worker for {_WORKER_SECONDS} s. Start one.")


def _result(
    future: distributed.Future, window: Any, lost: Callable[[Any, WorkError], Any] | None
) -> Any:
    try:
        result = future.result()
    except distributed.KilledWorker:
        error = WorkError("Each worker that took this work died. Check their logs and memory.")
        if lost is None:
            raise error from None
        return lost(window, error)
    except (CancelledError, OSError, ImportError) as error:
        raise WorkError(
            f"The cluster dropped the work ({error!r}). Check that the scheduler is running and "
            "that every worker has this version of bayesmap."
        ) from None
    if isinstance(result, BayesmapError):
        raise result
    return result


class _SharedWork:
    """The work, unpickled once on each worker, so that its files stay open between windows."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._work: Callable[[Any], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedWork, (self._pickled,)

    def __call__(self, window: Any) -> Any:
        if self._work is None:
            self._work = cloudpickle.loads(self._pickled)
        return self._work(window)


def _call(shared: _SharedWork, window: Any) -> Any:
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    try:
        with cancelled_when(lambda: task.state == "cancelled"):
            return shared(window)
    except BayesmapError as error:  # returned, so that a worker logs no traceback for bad input
        return error
