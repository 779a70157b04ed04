"""How much a district's cars lack when they leave."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A missing kWh costs this many times the most that going without it can save.
PENALTY = 2.0
_ROUNDING = 1e-5  # As a share of a car's capacity. CityLearn keeps the charge in single precision.


class Stay(NamedTuple):
    """The rows that one car spends on one charger. Amounts are kWh in the car."""

    building: int
    charger: int
    first: int
    last: int
    steps_left: int  # How long the car stays after the episode's end. Zero if it has left by then.
    capacity: float
    arrival: float
    required: float
    reached: float  # After the last row, if the car is charged from its arrival.
    most_a_step: float
    efficiency: float  # The share of a kWh from the grid that the car stores.

    @property
    def due(self) -> float:
        """Return what the car must hold after the stay's last row.

        That is never more than it can reach. A car that is still plugged in at the episode's end
        must be able to finish in time, and must have got back what was taken from it.
        """
        due = self.required - self.steps_left * self.most_a_step
        return min(max(due, min(self.arrival, self.required)), self.reached)

    @property
    def is_out_of_reach(self) -> bool:
        return not self.steps_left and self.required - self.reached > 1e-3 * self.capacity


class Shortfall(NamedTuple):
    """What the cars lacked in one episode."""

    kwh: float
    grid_kwh: float  # What the grid would have had to give for it.
    share: float  # Of all that was due.
    stays: int  # How many of them ended short.


class Cars:
    """Follows the cars through an episode, in every copy of a district.

    A car is short by what it can no longer get before it leaves. So a shortfall appears in the step
    that causes it, and the steps of a stay add up to what the car lacks at the end.
    """

    def __init__(self, stays: Sequence[Stay], steps: int, buildings: int) -> None:
        self.stays = stays
        chargers = 1 + max(stay.charger for stay in stays)
        self._least = np.zeros((steps, chargers))  # The kWh below which a car is short.
        self._efficiency = np.ones((steps, chargers))
        self._is_last = np.zeros((steps, chargers), bool)
        self._in_building = np.zeros((chargers, buildings))
        for stay in stays:
            place = slice(stay.first, stay.last + 1), stay.charger
            to_come = stay.most_a_step * np.arange(stay.last - stay.first, -1, -1)
            self._least[place] = stay.due - to_come - _ROUNDING * stay.capacity
            self._efficiency[place] = stay.efficiency
            self._is_last[stay.last, stay.charger] = True
            self._in_building[stay.charger, stay.building] = 1
        self._due = sum(stay.due for stay in stays)

    def reset(self, copies: int) -> None:
        self._lacking = np.zeros((copies, len(self._in_building)))
        self._totals = np.zeros((3, copies))  # kWh in the cars, kWh from the grid, and stays.

    def step(self, row: int, held: np.ndarray) -> np.ndarray:
        """Return the shortfall that a row has added, in kWh from the grid, (copies, buildings).

        `held` is the kWh in the car on each charger at the end of the row, (copies, chargers).
        """
        lacking = np.maximum(self._least[row] - held[:, : len(self._in_building)], 0)
        added = (lacking - self._lacking) / self._efficiency[row]
        final = lacking * self._is_last[row]
        self._totals += np.sum([final, final / self._efficiency[row], final > 0], axis=2)
        self._lacking = lacking - final
        return added @ self._in_building

    def shortfall(self, copy: int) -> Shortfall:
        kwh, grid_kwh, stays = self._totals[:, copy].tolist()
        return Shortfall(kwh, grid_kwh, kwh / self._due if kwh else 0.0, int(stays))
