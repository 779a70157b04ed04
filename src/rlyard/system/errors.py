"""Errors that the user can fix, and how they end the program."""

from __future__ import annotations

import difflib
import errno
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

USER_ERROR_EXIT = 2
INTERRUPTED_EXIT = 130
_READ_ONLY_ADVICE = "Change its permissions, or work in a place that you can write to."


class UserError(ValueError):
    """The user's input has a mistake. The message names the file or key, and says how to fix it."""


class UnsupportedSpaceError(UserError):
    """An algorithm can't work with this observation or action space."""


class DamagedFileError(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is missing or damaged ({cause}).")
        self.path, self.cause = path, cause

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path, str(self.cause))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice nearest to `word`, or else lists them all."""
    options = list(choices)
    nearest = difflib.get_close_matches(word, options, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(options)}."


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Put the key of the setting at fault before the message of any `UserError`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{key}: {error}") from None


def describe_signal(number: int) -> str:
    """Return the end of a sentence about a process that this signal ended."""
    if number == signal.SIGKILL:
        return (
            "was ended by signal 9, which usually means that memory ran out. Run fewer stages at "
            "once with `rlyard run --jobs 1`, or use smaller sizes"
        )
    return f"was ended by signal {number}"


def check_writable(*paths: Path) -> None:
    """Raise if any of these files or folders exists but is read-only. Call before starting work."""
    for path in paths:
        if path.exists() and not os.access(path, os.W_OK):
            raise UserError(f"{path} is read-only. {_READ_ONLY_ADVICE}")


def _explain(error: OSError) -> str | None:
    """Return a message for an OS error that the user can fix, or None for any other."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some room, and run this again."
    if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
        return None
    if not isinstance(error.filename, str | os.PathLike):
        return f"{error.strerror}. {_READ_ONLY_ADVICE}" if error.errno == errno.EROFS else None
    path = Path(error.filename).absolute()
    # For a temporary file, name its folder.
    place = path.parent if path.name.startswith(".partial-") else path
    return f"{place}: {error.strerror}. {_READ_ONLY_ADVICE}"


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """End without a traceback on a user's mistake, a full or read-only disk, or Ctrl-C."""
    try:
        yield
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(USER_ERROR_EXIT) from None
    except OSError as error:
        if not (message := _explain(error)):
            raise
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(USER_ERROR_EXIT) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(INTERRUPTED_EXIT) from None
