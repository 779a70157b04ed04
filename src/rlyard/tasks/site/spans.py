"""The days that the report's figures are for, and whether those stand for a year."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlyard.tasks.site.splitting import YEAR

# With fewer days a season is missing or short, and a yearly figure would be a guess.
FEWEST_DAYS_OF_A_YEAR = 330


@dataclass(frozen=True)
class Span:
    """Days that follow each other, counted from 1970."""

    days: np.ndarray

    @property
    def is_a_year(self) -> bool:
        return len(self.days) >= FEWEST_DAYS_OF_A_YEAR

    @property
    def length(self) -> int:
        """Return the factor that turns a day's mean into the span's total."""
        return YEAR if self.is_a_year else len(self.days)


@dataclass(frozen=True)
class Spans:
    recent_days: np.ndarray  # The data's last 365 days, or all of them.
    test_days: np.ndarray

    @property
    def recent(self) -> Span:
        return Span(self.recent_days)

    @cached_property
    def is_counted(self) -> np.ndarray:
        """Return a mask of the test days that count, which are the recent ones."""
        return self.test_days >= self.recent_days[0]

    @property
    def is_in_blocks(self) -> bool:
        return bool((np.diff(self.test_days) > 1).any())

    @cached_property
    def tested(self) -> Span:
        """Return the days that the test stands for. Its blocks are a sample of the recent days."""
        return self.recent if self.is_in_blocks else Span(self.test_days[self.is_counted])

    @property
    def for_sizing(self) -> Span:
        """Return a year if there is one, since self-consumption's saving needs no test days."""
        return self.tested if self.is_sizing_tested else self.recent

    @property
    def is_sizing_tested(self) -> bool:
        """Return whether the test stands for the days on which battery sizes are compared."""
        return self.tested.is_a_year or not self.recent.is_a_year
