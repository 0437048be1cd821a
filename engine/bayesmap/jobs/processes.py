"""Helper processes for a job of many small scenes.

Such a scene spends most of its time opening and closing files under the GIL, so threads alone stop
helping at two. A helper ignores signals: it removes its drafts and ends when its input is closed,
which happens however its parent ends.

multiprocessing would run the caller's script again in each helper. loky leaves two tracker
processes running, leaks semaphores when killed, and cannot start in a daemonic process.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from bayesmap.storage.publish import abandon_drafts

_STOP_SECONDS = 1
_running: set[_Helper] = set()


@contextlib.contextmanager
def with_helpers(work: Callable[[Any], Any], count: int) -> Iterator[Callable[[Any], Any]]:
    """Gives `work` for threads to call: it runs in a helper if one is idle, or else here."""
    idle: SimpleQueue[_Helper] = SimpleQueue()

    def call(item: Any) -> Any:
        # A helper that has died is not put back, and its item is done here.
        with contextlib.suppress(Empty, EOFError, OSError, ValueError, pickle.UnpicklingError):
            helper = idle.get_nowait()
            result = helper(item)
            idle.put(helper)
            return result
        return work(item)

    with contextlib.ExitStack() as started:
        # Inside a program such as QGIS, the executable is that program.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        if is_python:
            with contextlib.suppress(OSError):  # no more processes are allowed
                for _ in range(count):
                    idle.put(helper := _Helper(work))
                    started.callback(helper.close)
        yield call


def stop_helpers() -> None:
    """For a process about to exit: wait until its helpers have removed their drafts."""
    helpers = list(_running)
    for helper in helpers:
        helper.close_input()
    for helper in helpers:
        helper.process.wait(_STOP_SECONDS)


class _Helper:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
        )
        self._unsent = [work]
        _running.add(self)

    def __call__(self, item: Any) -> Any:
        for message in (*self._unsent, item):
            # Pickled twice, so that the thread that watches the pipe need not import anything.
            pickle.dump(pickle.dumps(message), self.process.stdin)
        self._unsent = []
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def close_input(self) -> None:
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def close(self) -> None:
        self.close_input()
        self.process.wait()
        self.process.stdout.close()
        _running.discard(self)


def _serve() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), signal.SIG_IGN)
    sys.modules["boto3"] = None  # type: ignore[assignment]  # rasterio would import it, slowly
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    messages: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(messages,), daemon=True).start()
    try:
        work = pickle.loads(messages.get())
        while True:
            pickle.dump(work(pickle.loads(messages.get())), results)
            results.flush()
    finally:
        _clean_up_and_exit()  # the parent does the item itself, and reports any error


def _receive(messages: SimpleQueue[bytes]) -> None:
    try:
        while True:
            messages.put(pickle.load(sys.stdin.buffer))
    finally:
        _clean_up_and_exit()


def _clean_up_and_exit() -> None:
    abandon_drafts()
    os._exit(0)


if __name__ == "__main__":
    _serve()
