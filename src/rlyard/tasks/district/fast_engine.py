"""Our own simulator for districts of batteries and PV: many copies of a district in one call."""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.district.coverage import CHARGE, NET
from rlyard.tasks.district.engine import EngineStep, Layout
from rlyard.tasks.district.equipment import equipment_of
from rlyard.tasks.district.physics import CAPACITY, Batteries
from rlyard.tasks.district.rules import CHALLENGE_2022, EngineName, Rules
from rlyard.tasks.district.schema import District

# Sources of an observation other than a column of recorded data.
_FROM_CHARGE, _FROM_NET = -1, -2


class FastEngine:
    name: EngineName = "fast"

    def __init__(self, district: District, rules: Rules, copies: int) -> None:
        self._rules, self._copies = rules, copies
        self.equipment = [equipment_of(district, name, rules) for name in district.buildings]
        self._batteries = Batteries.of(self.equipment, rules)
        self.observations, self.actions = (
            Layout.of([district.active(what, b) for b in district.buildings], district.schema[what])
            for what in ("observations", "actions")
        )
        self.action_high = self.actions.spread([[1.0] * len(own) for own in self.actions.columns])
        self.action_low = -self.action_high
        pv_power = np.array([each.pv_power for each in self.equipment])
        solar = pv_power * district.series("solar_generation") / 1000
        self.idle_net = district.series("non_shiftable_load") - solar
        self._recorded, self._sources = self._tabulate(district, solar)

    def _tabulate(self, district: District, solar: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct recorded columns, (rows, columns), and each observation's index in them."""
        columns = [np.zeros(district.rows)]
        places: dict[object, int] = {}
        sources = np.zeros((len(district.buildings), len(self.observations.names)), np.int64)
        for b, building in enumerate(district.buildings):
            for index in self.observations.columns[b]:
                name = self.observations.names[index]
                if name in (CHARGE, NET):
                    sources[b, index] = _FROM_CHARGE if name == CHARGE else _FROM_NET
                    continue
                own = name == "solar_generation"
                key = (name, b if own else district.file_of(building, name))
                if key not in places:
                    places[key] = len(columns)
                    column = solar[:, b] if own else district.column(building, name)
                    columns.append(column if self._challenge else _as_release_3(name, column))
                sources[b, index] = places[key]
        return np.stack(columns, axis=1, dtype=np.float32), sources

    @property
    def _challenge(self) -> bool:
        return self._rules is CHALLENGE_2022

    def reset(self, step: int = 0) -> np.ndarray:
        self._state = self._batteries.new_state(self._copies)
        seen = self._state[0] / np.maximum(self._state[1], 1e-12)
        net = np.tile(self.idle_net[max(step - 1 + self._rules.delay, 0)], (self._copies, 1))
        self._last = _observe(self._recorded[step], self._sources, seen, net)
        return self._last.copy()

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        # The battery is the only action here. Where it is inactive, its bounds are zero.
        asked = np.einsum("cba,ba->cb", actions, self.action_high)
        drawn, seen = self._batteries.step(self._state, asked)
        net = self.idle_net[step + self._rules.delay] + drawn
        observations = _observe(self._recorded[step + 1], self._sources, seen, net)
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
        """Nothing to release."""


def _as_release_3(name: str, column: np.ndarray) -> np.ndarray:
    """Limit a recorded column as CityLearn 3 does. That release bounds three observations."""
    if name == "solar_generation":
        return np.abs(column)
    bounds = {"indoor_dry_bulb_temperature": (-90, 57), "indoor_relative_humidity": (0, 100)}
    return np.clip(column, *bounds[name]) if name in bounds else column


@njit(cache=True)
def _observe(row: np.ndarray, sources: np.ndarray, seen: np.ndarray, net: np.ndarray) -> np.ndarray:
    """(copies, buildings, observation). All copies share the recorded values."""
    shared = row[np.maximum(sources.ravel(), 0)]
    observations = np.empty((len(net), len(shared)), np.float32)
    for c in range(len(net)):
        for index in range(len(shared)):
            observations[c, index] = shared[index]
    for index, source in enumerate(sources.ravel()):
        if source < 0:
            simulated, b = seen if source == _FROM_CHARGE else net, index // sources.shape[1]
            for c in range(len(net)):
                observations[c, index] = simulated[c, b]
    return observations.reshape(len(net), *sources.shape)
