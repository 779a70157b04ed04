"""Our own simulators for districts of whole buildings: many copies of a district in one call."""

from __future__ import annotations

import numpy as np

from rlyard.tasks.district.coverage import BATTERY, CHARGE, NET
from rlyard.tasks.district.engine import EngineStep, layouts_of
from rlyard.tasks.district.equipment import equipment_of, solar_of
from rlyard.tasks.district.observation_table import ObservationTable
from rlyard.tasks.district.physics import CAPACITY as BATTERY_CAPACITY
from rlyard.tasks.district.physics import Batteries
from rlyard.tasks.district.rules import CHALLENGE_2022, CHALLENGE_2023, EngineName, Rules
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal import laws
from rlyard.tasks.district.thermal.coverage import COOLING_DEVICE
from rlyard.tasks.district.thermal.devices import (
    CAPACITY,
    COOLING,
    HOT_WATER,
    INITIAL,
    POWER,
    USES,
    ThermalDevices,
)
from rlyard.tasks.district.thermal.lstm import TEMPERATURE
from rlyard.tasks.district.thermal.outages import outages_of
from rlyard.tasks.district.thermal.temperature import IndoorTemperature

# These names are in the order in which `laws` takes its actions and gives its results.
_ACTIONS = (*(f"{use}_storage" for use in USES), BATTERY, COOLING_DEVICE)
_SIMULATED_2022 = (NET, CHARGE, *(f"{use}_storage_soc" for use in USES))
_SIMULATED_2023 = (
    *_SIMULATED_2022,
    *(f"{use}_demand" for use in USES),
    TEMPERATURE,
    "power_outage",
)


class _ThermalEngine:
    """The base of the two engines for buildings with heat pumps, heaters and tanks."""

    name: EngineName = "fast"
    idle_net: np.ndarray

    def __init__(
        self, district: District, rules: Rules, copies: int, simulated: tuple[str, ...]
    ) -> None:
        self._copies, self._devices = copies, ThermalDevices.of(district, rules)
        sizes = self._devices.values[:, [COOLING, HOT_WATER], [POWER, CAPACITY]].tolist()
        self.equipment = [
            equipment_of(district, name, rules).with_thermal(*own)
            for name, own in zip(district.buildings, sizes, strict=True)
        ]
        self._batteries = Batteries.of(self.equipment, rules)
        self.observations, self.actions = layouts_of(district)
        self._load = district.series("non_shiftable_load")
        self._solar = solar_of(district, self.equipment)
        self._table = ObservationTable(district, self.observations, simulated, self._solar)
        # (action, place in `_ACTIONS`)
        self._places = np.equal.outer(np.array(self.actions.names, str), _ACTIONS).astype(float)
        limits = np.ones((len(self.equipment), len(_ACTIONS)))
        limits[:, : len(USES)] = self._devices.action_limits()
        if rules is CHALLENGE_2023:
            limits[:, laws.BATTERY_ACTION] = [e.power / (e.capacity or 1) for e in self.equipment]
        is_active = self.actions.spread([[1.0] * len(own) for own in self.actions.columns])
        self.action_high = limits.astype(np.float32) @ self._places.T * is_active
        self.action_low = -self.action_high * (1 - self._places[:, laws.COOLING_ACTION])

    def _start(self, row: int) -> np.ndarray:
        """Fill the stores as at the start, and return the results of a row with no control."""
        tanks, self._state = self._devices.values, self._batteries.new_state(self._copies)
        self._levels = np.tile(tanks[..., INITIAL], (self._copies, 1, 1))
        results = self._new_results()
        results[laws.NET] = self.idle_net[row]
        results[laws.CHARGE] = self._state[0] / np.maximum(self._state[1], 1e-12)
        shares = tanks[..., INITIAL] / np.maximum(tanks[..., CAPACITY], 1e-6)
        results[laws.TANKS : laws.DELIVERED] = shares.T[:, None]
        return results

    def _new_results(self) -> np.ndarray:
        return np.zeros((laws.RESULTS, self._copies, len(self.equipment)))

    def _in_places(self, actions: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(actions, self.action_low), self.action_high) @ self._places

    def close(self) -> None:
        """Do nothing, since this engine holds no process or file."""


class TankEngine(_ThermalEngine):
    """Simulates heat pumps, heaters and tanks beside the batteries, by challenge-2022 rules."""

    def __init__(self, district: District, copies: int) -> None:
        super().__init__(district, CHALLENGE_2022, copies, _SIMULATED_2022)
        devices, self._electric = self._devices, self._load - self._solar
        self.idle_net = self._electric + devices.idle_electricity()
        if (devices.demand > devices.values[..., POWER] * devices.limiting_cop + 1e-9).any():
            self._play_idle()

    def _play_idle(self) -> None:
        """Set `idle_net` by playing an episode of zero actions.

        That is needed where a source is too small, since its tank then makes up for it unasked.
        """
        self.reset()
        idle = np.zeros((self._copies, *self.action_low.shape))
        for step in range(len(self.idle_net) - 1):
            self.idle_net[step + 1] = self.step(step, idle).net[0]

    def reset(self, step: int = 0) -> np.ndarray:
        return self._table.observe(step, self._start(step))

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        row, own, results = step + 1, self._in_places(actions), self._new_results()
        asked = np.ascontiguousarray(own[..., laws.BATTERY_ACTION])
        results[: laws.TANKS] = self._batteries.step(self._state, asked)
        results[laws.NET] += self._electric[row]
        laws.tanks_2022(*self._devices, row, self._levels, own, results)
        return EngineStep(
            self._table.observe(row, results), results[laws.NET], self._state[0].copy()
        )


class ComfortEngine(_ThermalEngine):
    """Simulates whole buildings with cooling, indoor temperature and outages, by 2023's rules."""

    def __init__(self, district: District, copies: int) -> None:
        super().__init__(district, CHALLENGE_2023, copies, _SIMULATED_2023)
        self.idle_net = self._load - self._solar + self._devices.idle_electricity()
        self._outages, self._temperature = outages_of(district), IndoorTemperature(district, copies)
        is_controlled = (self.action_high @ self._places)[:, laws.COOLING_ACTION] > 0
        power = self._devices.values[:, COOLING, POWER] * (district.series("hvac_mode") == 1)
        self._cooling_power = np.where(is_controlled, power, np.nan)  # (rows, buildings)
        self._as_recorded = np.full(len(self.equipment), np.nan)

    def reset(self, step: int = 0) -> np.ndarray:
        results, demand = self._start(step), self._devices.demand[step]
        efficiency = np.sqrt([[each.rated_efficiency for each in self.equipment]] * self._copies)
        self._state = np.concatenate([self._state, efficiency[None]])
        results[laws.DELIVERED : laws.TEMPERATURE] = demand.T[:, None]
        results[laws.TEMPERATURE] = self._temperature.reset(step)
        results[laws.OUTAGE] = self._outages[step]
        results[[laws.EXPECTED, laws.SERVED]] = demand.sum(axis=1) + self._load[step]
        results[[laws.NET, laws.BASELINE]] = self.idle_net[step] * (1 - self._outages[step])
        self.comfort = results[laws.TEMPERATURE :]
        return self._table.observe(step, results)

    def step(self, step: int, actions: np.ndarray) -> EngineStep:
        row, results = step + 1, self._new_results()
        devices, batteries = self._devices, self._batteries
        power = self._cooling_power[row] if self._temperature.is_simulated else self._as_recorded
        laws.buildings_2023(
            *(devices.values, devices.demand[row], devices.cop[row]),
            *(batteries.values, batteries.curves),
            *(self._load[row], self._solar[row], self._outages[row], power),
            *(self._levels, self._state, self._in_places(actions), results),
        )
        results[laws.TEMPERATURE] = self._temperature.step(row, results[laws.DELIVERED + COOLING])
        self.comfort = results[laws.TEMPERATURE :]
        charge = results[laws.CHARGE] * batteries.values[:, BATTERY_CAPACITY]
        return EngineStep(self._table.observe(row, results), results[laws.NET], charge)
