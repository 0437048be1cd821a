"""How many threads this process can keep busy."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from bayesmap.options import RunOptions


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
