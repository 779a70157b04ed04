"""How a stage tells the runner how far it has come: by lines of its output, which are not shown."""

from __future__ import annotations

import os
import re
import time

PROGRESS = "RLYARD_PROGRESS"  # The runner sets it when it has a terminal to draw bars on.
_SECONDS_BETWEEN_LINES = 0.5


class ProgressLines:
    def __init__(self) -> None:
        self._next = 0.0

    def __call__(self, done: float, total: float) -> None:
        if PROGRESS in os.environ and total and time.monotonic() >= self._next:
            self._next = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(f"{PROGRESS} {min(done / total, 1):.5f}", flush=True)


def split_progress(line: str) -> tuple[str, float | None]:
    """Return the line without its report of progress, and the share of work done, if it has one."""
    if match := re.search(rf"{PROGRESS} (\d\.\d+)\n", line):
        return line[: match.start()], float(match[1])
    return line, None
