"""What the steps after training have to tell the user."""

from __future__ import annotations

from typing import NamedTuple


class Outcome(NamedTuple):
    text: str
    is_new_champion: bool = False
    needs_approval: bool = False  # True on the first run on which a version waits for a person.
