"""Printing in a locale that lacks some of our characters, such as Latin-1 or ASCII."""

from __future__ import annotations

import sys


def replace_unprintable_characters() -> None:
    """Make this process print a question mark for such a character, and not raise an error."""
    # A warm server has done this for its forks, in which the stream can no longer be changed.
    if sys.__stdout__ and sys.__stdout__.errors != "replace":
        sys.__stdout__.reconfigure(errors="replace")
