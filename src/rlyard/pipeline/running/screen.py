"""What a run shows on the terminal: each stage's lines, its progress bar and its end."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from rlyard.pipeline.progress import PROGRESS


class Screen:
    """This shows a run of `total` stages on the terminal. It may be used from any thread."""

    def __init__(self, total: int) -> None:
        self._total, self._finished, self._lock = total, 0, threading.Lock()
        self._speaker = ""  # The stage whose line came last.
        self._bars: dict[str, TaskID] = {}
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[left]}"),
            speed_estimate_period=120,
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def variables(self) -> dict[str, str]:
        """Return the environment variables that make a stage print for this screen."""
        variables = {"PYTHONUNBUFFERED": "1", "COLUMNS": str(max(self._console.width - 2, 78))}
        return variables | ({PROGRESS: "1"} if self._console.is_terminal else {})

    @contextlib.contextmanager
    def bar(self, name: str) -> Iterator[None]:
        self._bars[name] = self._progress.add_task(name, total=None, left="")
        try:
            yield
        finally:
            self._progress.remove_task(self._bars.pop(name))

    def show_progress(self, name: str, share: float) -> None:
        self._progress.update(self._bars[name], total=1, completed=share, left="left")

    def show_line(self, name: str, line: str = "") -> None:
        """Print a line of a stage, under its name unless the line before was its own too."""
        with self._lock:
            if self._speaker != name:
                self._speaker = name
                self._console.print(f"• {name}", style="bold")
            if line:
                self._console.print(f"  {line}")

    def show_end(self, name: str, outcome: str, is_counted: bool = False) -> None:
        with self._lock:
            self._speaker, self._finished = "", self._finished + is_counted
            count = f" [{self._finished}/{self._total}]" if is_counted else ""
            self._console.print(f"✓ {name} ({outcome}){count}", style="green")
