"""Showing how far training has come, in a terminal, a notebook or a log file."""

from __future__ import annotations

import numbers
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import Any, TextIO, cast

_SECONDS_BETWEEN_REDRAWS, _SECONDS_BETWEEN_LINES = 0.25, 10.0
_BAR_WIDTH, _NOTEBOOK_WIDTH = 20, 120


class ProgressLine:
    """This draws one line with a bar, the time and the latest metrics, without notebook widgets.

    A terminal or a notebook redraws the line. Any other output gets a new one now and then.
    """

    def __init__(self, label: str, headlines: tuple[str, ...], output: TextIO | None) -> None:
        self._label, self._headlines, self._output = label, headlines, output
        self._is_terminal = bool(output and output.isatty())
        self._redraws = self._is_terminal or "ipykernel" in sys.modules
        self._started, self._next_drawing = time.monotonic(), 0.0
        self._share, self._open_width = 0.0, 0
        self._metrics: dict[str, float] = {}

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Note the metrics whose names end in one of the headlines."""
        self._metrics |= {
            name: float(value)
            for name, value in metrics.items()
            if name.endswith(self._headlines) and isinstance(value, numbers.Real)
        }
        self._draw_if_due()

    def advance(self, done: float, total: float) -> None:
        was_finished, self._share = self._share == 1, min(done / total, 1) if total else 1
        if self._share == 1 and not was_finished:
            self._next_drawing = 0
        self._draw_if_due()

    def _draw_if_due(self) -> None:
        if self._output is None or (now := time.monotonic()) < self._next_drawing:
            return
        pause = _SECONDS_BETWEEN_REDRAWS if self._redraws else _SECONDS_BETWEEN_LINES
        self._next_drawing = now + pause
        bar = ("#" * round(self._share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        elapsed = timedelta(seconds=round(now - self._started))
        names = sorted(self._metrics, key=lambda name: not name.endswith("score"))
        metrics = "".join(f"  {name} {self._metrics[name]:.4g}" for name in names)
        line = f"{self._label} [{bar}] {self._share:4.0%} {elapsed}{metrics}"
        if self._redraws:
            width = shutil.get_terminal_size().columns - 1 if self._is_terminal else _NOTEBOOK_WIDTH
            line = line[:width].ljust(self._open_width)
            self._open_width = len(line)
        self._output.write(f"\r{line}" if self._redraws else f"{line}\n")
        self._output.flush()

    def end_line(self) -> None:
        """Move on to a new line, so that other text doesn't follow the bar."""
        if self._output and self._open_width:
            self._open_width = 0
            self._output.write("\n")


class _SharedOutput:
    """This wraps standard output beside a progress line. When quiet, it drops rlyard's prints."""

    def __init__(self, output: TextIO, line: ProgressLine, is_quiet: bool) -> None:
        self._output, self._line, self._is_quiet = output, line, is_quiet

    def write(self, text: str) -> int:
        writer = str(sys._getframe(1).f_globals.get("__name__"))
        if self._is_quiet and writer.startswith("rlyard.") and writer != __name__:
            return len(text)
        self._line.end_line()
        return self._output.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._output, name)


@contextmanager
def showing_progress(
    label: str, is_shown: bool, headlines: tuple[str, ...] = ()
) -> Iterator[ProgressLine]:
    """Yield a progress line. What the user's own code prints is shown even if that line is not."""
    line = ProgressLine(label, headlines, sys.stdout if is_shown else None)
    try:
        with redirect_stdout(cast(TextIO, _SharedOutput(sys.stdout, line, not is_shown))):
            yield line
    finally:
        line.end_line()
