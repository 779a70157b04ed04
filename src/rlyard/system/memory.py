"""Tuning the memory allocator and the garbage collector of our own processes."""

from __future__ import annotations

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Make glibc, where it is used, keep up to 256 MB of freed memory for reuse.

    By default glibc returns each update's tensors to the kernel, and the next update page-faults
    them in again. That takes a tenth of a small network's training time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def make_full_collections_rarer() -> None:
    """Make full garbage collections rarer, since they take an eighth of torch's import time."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
