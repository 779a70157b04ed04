"""A series of values on even steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlyard.system.durations import HOUR, as_text
from rlyard.system.errors import UserError


@dataclass(frozen=True)
class TimeSeries:
    """A series of consecutive steps. Each array has one value for each step."""

    starts: np.ndarray  # Seconds since 1970: in UTC if `anchored`, and else on the file's clock.
    clock: np.ndarray  # The same on the local clock.
    values: np.ndarray
    anchored: bool
    source: str
    step: int = HOUR  # Seconds.

    @property
    def end(self) -> int:
        return int(self.starts[-1]) + self.step

    def with_values(self, values: np.ndarray) -> TimeSeries:
        return replace(self, values=values)

    def between(self, first: int, end: int) -> TimeSeries:
        """Return the steps from `first` until `end`, with NaN where the series has none."""
        place = np.arange(*(math.ceil((t - self.starts[0]) / self.step) for t in (first, end)))
        own = np.clip(place, 0, len(self.starts) - 1)
        starts = self.starts[0] + self.step * place
        clock = starts + (self.clock - self.starts)[own]
        values = np.where(place == own, self.values[own], np.nan)
        return replace(self, starts=starts, clock=clock, values=values)

    def at_step(self, step: int) -> TimeSeries:
        """Return the means over whole steps of the local clock.

        If the new step is shorter, each value is repeated.
        """
        if step == self.step:
            return self
        part = math.gcd(step, self.step)
        within = np.arange(0, self.step, part)
        starts, clock = ((times[:, None] + within).ravel() for times in (self.starts, self.clock))
        values, parts = np.repeat(self.values, len(within)), step // part
        first = int(np.argmax(clock % step < part))
        whole = slice(first, first + (len(values) - first) // parts * parts)
        means = values[whole].reshape(-1, parts).mean(axis=1)
        starts, clock = starts[whole][::parts], clock[whole][::parts]
        return TimeSeries(starts, clock, means, self.anchored, self.source, step)

    def during(self, starts: np.ndarray) -> np.ndarray:
        """Return the values of the consecutive steps that begin at `starts`."""
        first, apart = divmod(int(starts[0] - self.starts[0]), self.step)
        if apart or first < 0 or first + len(starts) > len(self.starts):
            raise UserError(
                f"{self.source} covers {as_text(self.starts[0])} to {as_text(self.starts[-1])}, "
                f"but the meters {as_text(starts[0])} to {as_text(starts[-1])}"
                f"{' (UTC)' if self.anchored else ''}. Extend it, or cut the meters' rows to match."
            )
        return self.values[first : first + len(starts)]


def aligned(series: Sequence[TimeSeries]) -> list[TimeSeries]:
    """Return the series on their shortest step, over the whole time that any of them covers."""
    first, end = min(int(each.starts[0]) for each in series), max(each.end for each in series)
    step = math.gcd(*(each.step for each in series), *(each.end - first for each in series))
    return [each.at_step(step).between(first, end) for each in series]


def latest(present: np.ndarray) -> np.ndarray:
    """Return, for each index, the last index up to it where `present` is true, or else 0."""
    return np.maximum.accumulate(np.where(present, np.arange(len(present)), 0))
