"""Reporting the progress of a piece of work that has many steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable

Progress = Callable[[float, float], None]  # Gets the work that is done, and all of it.


def no_progress(done: float, total: float) -> None:
    pass


def counter(on_progress: Progress, total: int) -> Callable[[], None]:
    """A function to call after each of `total` steps."""
    numbers = itertools.count(1)
    return lambda: on_progress(next(numbers), total)
