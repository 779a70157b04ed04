"""The controller's state on disk: the last lines that it took, which a restart plays again."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file, check_version

FORMAT_VERSION = 2
KEPT_DAYS = 35  # Longer than a month's peak, and than any built-in policy's memory.
_MOST_ENTRIES_A_STEP = 25  # A reading, and both prices sent alone every five minutes for an hour.


class Journal:
    """The state file, in JSON lines: a header, and then an entry for each line that was taken."""

    def __init__(self, path: Path, home: str, length: int) -> None:
        self._path, self._header = path, {"format_version": FORMAT_VERSION, "home": home}
        self.entries: deque[dict[str, Any]] = deque()
        self._readings = 0  # The number of entries with a reading. At most `length` are kept.
        self._length, self._lines, self._is_whole = length, 0, False
        if path.exists() and path.stat().st_size:
            self._read()

    def _read(self) -> None:
        header, *lines = self._path.read_bytes().split(b"\n")
        try:
            stored = json.loads(header)
            check_version(stored, FORMAT_VERSION, self._path)
            # The last piece is empty, or was cut short by a crash.
            for line in lines[:-1]:
                self._append(json.loads(line))
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise UserError(
                f"{self._path} is damaged, or not a controller's state. Give another --state."
            ) from None
        if stored.get("home") != self._header["home"]:
            raise UserError(f"{self._path} is the state of another home. Give another --state.")
        # A file with an earlier version's header is written anew before anything is added.
        self._lines, self._is_whole = len(lines) - 1, lines[-1:] == [b""] and stored == self._header

    def _append(self, entry: dict[str, Any]) -> None:
        self.entries.append(entry)
        self._readings += "time" in entry
        most = _MOST_ENTRIES_A_STEP * self._length
        while self._readings > self._length or len(self.entries) > most:
            self._readings -= "time" in self.entries.popleft()

    def add(self, entry: dict[str, Any]) -> None:
        self._append(entry)
        if self._is_whole and self._lines < 2 * len(self.entries):
            self._is_whole = False  # Until the line is on disk.
            _write(self._path, "a", [entry])
            self._lines, self._is_whole = self._lines + 1, True
        else:
            self.rewrite()

    def rewrite(self) -> None:
        """Replace the file with one that holds just `entries`."""
        self._is_whole = False
        with atomic_file(self._path) as draft:
            _write(draft, "w", [self._header, *self.entries])
        self._lines, self._is_whole = len(self.entries), True


def _write(path: Path, mode: str, entries: list[dict[str, Any]]) -> None:
    with path.open(mode, encoding="utf-8") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in entries)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def open_journal(path: Path, home: str, steps_a_day: int) -> Iterator[Journal]:
    if path.is_dir():
        raise UserError(f"--state {path} is a folder. Give a file's name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another controller is using {path}. Give another --state.") from None
    try:
        yield Journal(path, home, KEPT_DAYS * steps_a_day)
    finally:
        lock.release()
