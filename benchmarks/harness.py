"""What the benchmark scripts share: timing processes, and putting tables in the docs."""

import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[1] / "docs"
BAYESMAP = (sys.executable, "-c", "from bayesmap.cli.main import main; main()")
# These would slow start-up, or hold numpy to an old processor's routines.
_UNSET = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Usage(NamedTuple):
    seconds: float
    mebibytes: float


# A child starts with its parent's peak memory, so a small process stands between them.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def run(command, folder=None):
    """The wall time and peak memory of a whole process."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words[4:])} failed:\n{done.stderr[-2000:]}")
    seconds, memory = map(float, done.stdout.split())
    return Usage(seconds, memory / (1 << (20 if sys.platform == "darwin" else 10)))


def take_turns(works, rounds):
    """The least result of each. They take turns, so that a busy moment does not fall on one."""
    results = [[work() for work in works] for _ in range(rounds)]
    return [min(own) for own in zip(*results, strict=True)]


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def machine():
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", described)
    vectors = "AVX-512" if "avx512f" in described else "AVX2" if "avx2" in described else "128-bit"
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    processor = name[1] if name else platform.machine()
    return f"{cores} cores of {processor} ({vectors}), Python {platform.python_version()}"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def report(name, text, write):
    """Print the text and, with `write`, put it between the page's two comments of this name."""
    print(text, end="\n\n", flush=True)
    if write:
        page, mark = DOCS / "performance.md", f"<!-- {name} -->"
        before, _, after = page.read_text().split(mark)
        page.write_text(f"{before}{mark}\n{text}\n{mark}{after}")
