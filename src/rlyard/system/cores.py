"""Counting the usable CPU cores, and limiting a process's threads."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path


def usable_cores() -> int:
    """Return how many cores this process may use, respecting a container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # Without a quota, the file says "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(quota // period, 1))
    return cores


class IdleCores:
    """This measures how many of the usable cores have been idle since it was created."""

    def __init__(self) -> None:
        self._started, self._before = time.monotonic(), _idle_seconds()

    def count(self) -> int:
        idle = (_idle_seconds() - self._before) / max(time.monotonic() - self._started, 1e-9)
        return min(round(idle), usable_cores() - 1)


def _idle_seconds() -> float:
    import psutil  # Here, since side environments lack it.

    times = psutil.cpu_times(percpu=True)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    return sum(times[core].idle for core in cores if core < len(times))


def thread_limits(threads: int) -> dict[str, str]:
    """Return the environment variables that limit numerical libraries to this many threads."""
    libraries = ("OMP", "MKL", "OPENBLAS", "NUMEXPR")
    names = [f"{library}_NUM_THREADS" for library in libraries]
    return dict.fromkeys([*names, "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], str(threads))


def limit_threads(threads: int) -> None:
    """Fix the thread count. This also fixes the order of sums, so results are reproducible."""
    from threadpoolctl import threadpool_limits  # Here, since side environments lack it.

    os.environ.update(thread_limits(threads))  # For libraries that are not loaded yet.
    threadpool_limits(threads, user_api="blas")
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
