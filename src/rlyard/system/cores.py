"""Counting the usable CPU cores, and limiting a process's threads."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota too."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # Without a quota, the file says "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(quota // period, 1))
    return cores


def thread_limits(threads: int) -> dict[str, str]:
    """The environment variables that hold numerical libraries to this many threads."""
    libraries = ("OMP", "MKL", "OPENBLAS", "NUMEXPR")
    names = [f"{library}_NUM_THREADS" for library in libraries]
    return dict.fromkeys([*names, "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], str(threads))


def limit_threads(threads: int) -> None:
    """Fix the thread count. This also fixes the order of sums, so results are reproducible."""
    os.environ.update(thread_limits(threads))
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
