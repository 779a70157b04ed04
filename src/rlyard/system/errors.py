"""Errors that a user can cure, and how they end a program."""

from __future__ import annotations

import difflib
import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

USER_ERROR_EXIT = 2
INTERRUPTED_EXIT = 130


class UserError(ValueError):
    """A mistake in the user's input. The message names the file or key, and the cure."""


class UnsupportedSpaceError(UserError):
    """An algorithm can't work with this observation or action space."""


class DamagedFileError(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is missing or damaged ({cause}).")
        self.path, self.cause = path, cause

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path, str(self.cause))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or all of them when none is near."""
    options = list(choices)
    nearest = difflib.get_close_matches(word, options, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(options)}."


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """End the program without a traceback on a user's mistake, a full disk or Ctrl-C."""
    try:
        yield
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(USER_ERROR_EXIT) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print("error: The disk is full. Free some room, and run this again.", file=sys.stderr)
        raise SystemExit(USER_ERROR_EXIT) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(INTERRUPTED_EXIT) from None
