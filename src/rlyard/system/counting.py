"""Reporting the progress of a piece of work that has many steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable

Progress = Callable[[float, float], None]  # Called with the work done and the total work.


def no_progress(done: float, total: float) -> None:
    pass


def counter(on_progress: Progress, total: int) -> Callable[[], None]:
    """Return a function that reports progress, to be called after each of `total` steps."""
    numbers = itertools.count(1)
    return lambda: on_progress(next(numbers), total)
