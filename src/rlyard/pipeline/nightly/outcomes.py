"""What the steps after training have to tell the user."""

from __future__ import annotations

from typing import NamedTuple


class Outcome(NamedTuple):
    text: str
    is_new_champion: bool = False
