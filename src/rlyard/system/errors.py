"""Errors that a user can cure, and how they end a program."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

USER_ERROR_EXIT = 2
INTERRUPTED_EXIT = 130


class UserError(ValueError):
    """A mistake in the user's input. The message names the file or key, and the cure."""


class UnsupportedSpaceError(UserError):
    """An algorithm can't work with this observation or action space."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or all of them when none is near."""
    options = list(choices)
    nearest = difflib.get_close_matches(word, options, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(options)}."


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """End the program without a traceback on a user's mistake or on Ctrl-C."""
    try:
        yield
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(USER_ERROR_EXIT) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(INTERRUPTED_EXIT) from None
