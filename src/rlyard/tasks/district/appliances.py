"""The cycles that a district's deferrable appliances, such as washing machines, never ran."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class Cycle(NamedTuple):
    """One run of an appliance that its schedule says must happen."""

    building: int
    appliance: int  # Its place among the building's appliances.
    name: str
    last_start: int  # The last row in which it can still be started.
    kwh: float


class MissedCycles(NamedTuple):
    """The cycles that were never started in one episode."""

    cycles: int
    kwh: float
    share: float  # Their share of all due cycles.


class Appliances:
    """Follows the due cycles through an episode, in every copy of a district."""

    def __init__(self, cycles: Sequence[Cycle], buildings: int) -> None:
        self.cycles, self._buildings = cycles, buildings
        self._by_last_start: dict[int, list[Cycle]] = defaultdict(list)
        for cycle in cycles:
            self._by_last_start[cycle.last_start].append(cycle)

    def reset(self, copies: int) -> None:
        self._counts, self._kwh = np.zeros(copies, int), np.zeros(copies)

    def step(self, row: int, has_started: Callable[[Cycle], np.ndarray]) -> np.ndarray:
        """Return the kWh of the cycles whose last chance this row was, (copies, buildings).

        `has_started` tells for each copy whether a cycle has been started. Those cost nothing.
        """
        kwh = np.zeros((len(self._kwh), self._buildings))
        for cycle in self._by_last_start.get(row, ()):
            is_missed = ~has_started(cycle)
            self._counts += is_missed
            kwh[:, cycle.building] += cycle.kwh * is_missed
        self._kwh += kwh.sum(axis=1)
        return kwh

    def missed(self, copy: int) -> MissedCycles:
        count = int(self._counts[copy])
        return MissedCycles(count, float(self._kwh[copy]), count / len(self.cycles))
