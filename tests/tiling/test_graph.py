import io
import operator
import threading
import time

import pytest
from dask.callbacks import Callback

from bayesmap import WorkError
from bayesmap.errors import InputError
from bayesmap.options import RunOptions
from bayesmap.tiling.graph import map_windows, reduce_windows


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("ordered", [False, True])
def test_each_result_is_consumed_once_alone_and_few_wait(threads, ordered):
    started, consumed, busy = [], [], threading.Lock()

    def work(number):
        started.append(number)
        assert len(started) - len(consumed) <= 2 * threads + 1
        time.sleep(0.02 if number % 17 == 0 else 0)
        return number**2

    def consume(number, result):
        assert busy.acquire(blocking=False)
        time.sleep(0.0002)
        consumed.append((number, result))
        busy.release()

    map_windows(work, range(80), consume, RunOptions(threads=threads), ordered=ordered)
    assert (consumed if ordered else sorted(consumed)) == [(n, n**2) for n in range(80)]


@pytest.mark.parametrize("culprit", ["work", "consume"])
def test_an_error_stops_the_rest_and_no_thread_outlives_it(culprit):
    started, running = [], set()

    def work(number):
        started.append(number)
        if culprit == "work" and number == 3:
            raise WorkError("broken")
        running.add(number)
        time.sleep(0.01)
        running.remove(number)

    def consume(number, _):
        if number == 3:
            raise WorkError("broken")

    with pytest.raises(WorkError, match="broken"):
        map_windows(work, range(1000), consume, RunOptions(threads=3), ordered=True)
    assert not running
    assert len(started) < 20


def test_a_map_within_a_map_stops_with_it():
    steps, inside = [], threading.Event()

    def step(number):
        inside.set()
        steps.append(number)
        time.sleep(0.005)

    def scene(number):
        if number == 0:
            inside.wait()
            raise WorkError("stop")
        map_windows(step, range(2000), lambda *_: None, RunOptions(threads=1))

    with pytest.raises(WorkError, match="stop"):
        map_windows(scene, range(2), lambda *_: None, RunOptions(threads=2))
    assert len(steps) < 2000


@pytest.mark.parametrize(("terminal", "quiet"), [(True, False), (True, True), (False, False)])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal, quiet):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    map_windows(abs, range(3), lambda *_: None, RunOptions(threads=1, quiet=quiet), "[red]Title")
    assert "[red]Title" in stream.getvalue() if terminal and not quiet else not stream.getvalue()


def test_each_window_is_a_dask_task_and_they_start_in_order():
    keys, started = [], []
    with Callback(pretask=lambda key, *_: keys.append(key)):
        map_windows(started.append, range(50), lambda *_: None, RunOptions(threads=2))
    assert [number for kind, number in keys if kind == "work"] == list(range(50))
    assert sorted(started) == list(range(50))


@pytest.mark.parametrize("threads", [1, 3])
def test_partial_results_are_merged_in_order(threads):
    run = RunOptions(threads=threads)
    assert reduce_windows(str, range(12), operator.add, run) == "01234567891011"
    assert reduce_windows(str, [], operator.add, run, start="none") == "none"


def test_a_secure_scheduler_without_certificates_asks_for_them():
    pytest.importorskip("distributed")
    from bayesmap.tiling.cluster import connect

    with pytest.raises(InputError, match="certificates") as refusal, connect("tls://127.0.0.1:1"):
        pass
    assert "tcp://" not in str(refusal.value)
