"""The part of a stage's output that Prefect and MLflow get: bounded in size, with no secret."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence

FIRST_LINES, LAST_LINES, LINE_LENGTH = 2000, 500, 2000
# A line is cut only after its secrets are hidden, since half of one would not be recognised.
_SEARCHED_LENGTH = 4 * LINE_LENGTH
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")  # PostgreSQL refuses a NUL.


def one_line(text: str, hide: Callable[[str], str], length: int = LINE_LENGTH) -> str:
    """Return a text as one printable line of at most `length` characters, with no secret."""
    text = _UNPRINTABLE.sub("", _COLOURS.sub("", text[:_SEARCHED_LENGTH]))
    text = re.sub(r" *\n\s*", " ", hide(text).rstrip())
    return text if len(text) <= length else f"{text[: length - 4]} ..."


class Excerpt:
    """This passes a stage's first lines to `writers` as they come, and its last ones at its end.

    `log` names the file that has them all.
    """

    def __init__(
        self, writers: Sequence[Callable[[str], None]], hide: Callable[[str], str], log: str
    ) -> None:
        self._writers, self._hide, self._log = writers, hide, log
        self._count, self._is_within_line = 0, False
        self._last: deque[str] = deque(maxlen=LAST_LINES)

    def add(self, piece: str) -> None:
        """Take a line. One that is very long may come in pieces, of which the first is kept."""
        is_continuation, self._is_within_line = self._is_within_line, not piece.endswith("\n")
        if is_continuation or not piece.strip():
            return
        self._count += 1
        if self._count <= FIRST_LINES:
            self._write(one_line(piece, self._hide))
            return
        if self._count == FIRST_LINES + 1:
            self._write(f"[The last lines follow when the stage ends. All are in {self._log}.]")
        self._last.append(piece[:_SEARCHED_LENGTH])

    def close(self) -> None:
        if (left_out := self._count - FIRST_LINES - LAST_LINES) > 0:
            self._write(f"[Lines left out: {left_out:,}.]")
        while self._last:
            self._write(one_line(self._last.popleft(), self._hide))

    def _write(self, line: str) -> None:
        for write in self._writers:
            write(line)
