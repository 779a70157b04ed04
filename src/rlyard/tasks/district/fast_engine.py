"""Our own simulator for districts of batteries and PV: many copies of a district in one call."""

from __future__ import annotations

import numpy as np

from rlyard.tasks.district.coverage import CHARGE, NET
from rlyard.tasks.district.engine import EngineStep, layouts_of
from rlyard.tasks.district.equipment import equipment_of, solar_of
from rlyard.tasks.district.observation_table import ObservationTable
from rlyard.tasks.district.physics import CAPACITY, Batteries
from rlyard.tasks.district.rules import CHALLENGE_2022, EngineName, Rules
from rlyard.tasks.district.schema import District


class FastEngine:
    name: EngineName = "fast"

    def __init__(self, district: District, rules: Rules, copies: int) -> None:
        self._rules, self._copies = rules, copies
        self.equipment = [equipment_of(district, name, rules) for name in district.buildings]
        self._batteries = Batteries.of(self.equipment, rules, district.hours_per_row)
        self.observations, self.actions = layouts_of(district)
        self.action_high = self.actions.spread([[1.0] * len(own) for own in self.actions.columns])
        self.action_low = -self.action_high
        solar = solar_of(district, self.equipment)
        self.idle_net = district.series("non_shiftable_load") - solar
        limit = () if self._challenge else (_as_release_3,)
        self._table = ObservationTable(district, self.observations, (NET, CHARGE), solar, *limit)

    @property
    def _challenge(self) -> bool:
        return self._rules is CHALLENGE_2022

    def reset(self, step: int = 0) -> np.ndarray:
        self._state = self._batteries.new_state(self._copies)
        seen = self._state[0] / np.maximum(self._state[1], 1e-12)
        net = np.tile(self.idle_net[max(step - 1 + self._rules.delay, 0)], (self._copies, 1))
        self._last = self._table.observe(step, np.stack([net, seen]))
        return self._last.copy()

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        # The battery is the only action here. Where it is inactive, its bounds are zero.
        asked = np.einsum("cba,ba->cb", actions, self.action_high)
        net, seen = simulated = self._batteries.step(self._state, asked)
        net += self.idle_net[step + self._rules.delay]
        observations = self._table.observe(step + 1, simulated)
        if self._challenge:
            return EngineStep(observations, net, self._state[0].copy())
        # Release 3.0.2 doesn't move its buildings on after the final step, so that step's
        # observation repeats the one before.
        steps_left = len(self.idle_net) - 2 - step
        if steps_left == 1:
            self._last = observations.copy()
        charge = seen * self._batteries.values[:, CAPACITY]
        return EngineStep(observations if steps_left else self._last, net, charge)

    def close(self) -> None:
        """Do nothing, since this engine holds no process or file."""


def _as_release_3(name: str, column: np.ndarray) -> np.ndarray:
    """Limit a recorded column as CityLearn 3 does. That release bounds three observations."""
    if name == "solar_generation":
        return np.abs(column)
    bounds = {"indoor_dry_bulb_temperature": (-90, 57), "indoor_relative_humidity": (0, 100)}
    return np.clip(column, *bounds[name]) if name in bounds else column
