"""A district's heat pumps, heaters and tanks as arrays, sized as each release sizes them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rlyard.system.settings import Settings
from rlyard.tasks.district.rules import CHALLENGE_2022, Rules
from rlyard.tasks.district.schema import District

USES = ("cooling", "heating", "dhw")
COOLING, HEATING, HOT_WATER = range(3)
POWER, CAPACITY, EFFICIENCY, STANDBY_LOSS, INITIAL, MOST_IN, MOST_OUT = range(7)
HEAT_PUMP, HEATER, TANK = (
    f"citylearn.energy_model.{name}" for name in ("HeatPump", "ElectricHeater", "StorageTank")
)
_BEST_COP, _ZERO_CELSIUS = 20.0, 273.15
_PLACEHOLDER = 1e-5  # Release 1.3.6's size for a device that has none.


class Heater(Settings):
    nominal_power: float | None = Field(None, ge=0)  # kW of electricity
    efficiency: float | None = Field(None, gt=0)

    def cop(self, outdoor: np.ndarray, heats: bool) -> np.ndarray:
        """Return the kWh of heat for each kWh of electricity, in each row."""
        return np.full(len(outdoor), self.efficiency or 0.9)


class HeatPump(Heater):
    target_heating_temperature: float | None = None
    target_cooling_temperature: float | None = None

    def cop(self, outdoor: np.ndarray, heats: bool) -> np.ndarray:
        """Return the kWh of heat or cold for each kWh of electricity, as a share of Carnot's."""
        given = self.target_heating_temperature if heats else self.target_cooling_temperature
        target = (45.0 if heats else 8.0) if given is None else given
        lift = target - outdoor if heats else outdoor - target
        with np.errstate(divide="ignore"):
            cop = (self.efficiency or 0.2) * (target + _ZERO_CELSIUS) / lift
        return np.where((cop < 0) | (cop > _BEST_COP), _BEST_COP, cop)


class Tank(Settings):
    capacity: float | None = Field(None, ge=0)  # kWh of heat
    efficiency: float | None = Field(None, gt=0, le=1)  # Of a round trip.
    loss_coefficient: float | None = Field(None, ge=0, le=1)
    initial_soc: float | None = Field(None, ge=0)
    max_input_power: float | None = Field(None, ge=0)
    max_output_power: float | None = Field(None, ge=0)


ATTRIBUTES: dict[str, type[Settings]] = {HEAT_PUMP: HeatPump, HEATER: Heater, TANK: Tank}


class Sizing(Settings):
    safety_factor: float | None = Field(None, gt=0)


class ThermalDevices(NamedTuple):
    """The source of heat or cold, and its tank, for each building and use."""

    values: np.ndarray  # (buildings, use, 7), indexed by the constants above
    demand: np.ndarray  # (rows, buildings, use), in kWh of heat
    cop: np.ndarray  # (rows, buildings, use): gives the electricity that an output takes.
    limiting_cop: np.ndarray  # Gives the greatest output. Only in 1.3.6 does it differ from `cop`.

    @classmethod
    def of(cls, district: District, rules: Rules) -> ThermalDevices:
        values, *series = zip(
            *(_of_building(district, name, rules) for name in district.buildings), strict=True
        )
        by_row = (np.ascontiguousarray(np.transpose(each, (2, 0, 1))) for each in series)
        return cls(np.array(values), *by_row)

    def action_limits(self) -> np.ndarray:
        """Return each tank's largest action (buildings, use), which moves the peak demand."""
        capacity = np.maximum(self.values[..., CAPACITY], 1e-6)
        return np.minimum(self.demand.max(axis=0) / capacity, 1)

    def idle_electricity(self) -> np.ndarray:
        """Return the kWh (rows, buildings) that meet the recorded demand with no tank in use."""
        return (self.demand / self.cop).sum(axis=-1)


def _of_building(district: District, name: str, rules: Rules) -> tuple[list[Any], ...]:
    outdoor = district.column(name, "outdoor_dry_bulb_temperature")
    is_2022 = rules is CHALLENGE_2022
    values, demands, cops, limiting, sources = [], [], [], [], []
    for use in USES:
        usual = HEATER if use == "dhw" else HEAT_PUMP
        source, source_factor = _device(district, name, f"{use}_device", usual)
        tank, tank_factor = _device(district, name, f"{use}_storage", TANK)
        demand, cop = district.column(name, f"{use}_demand"), source.cop(outdoor, use != "cooling")
        power = source_factor * (demand / cop).max() if source_factor else source.nominal_power
        capacity = tank_factor * demand.max() if tank_factor else tank.capacity
        power, capacity = (size or (_PLACEHOLDER if is_2022 else 0.0) for size in (power, capacity))
        values.append([power, capacity, *_tank_values(tank, capacity, is_2022)])
        demands.append(demand)
        cops.append(cop.copy())
        # That release limits a heat pump's heating by its COP for cooling.
        limiting.append(source.cop(outdoor, heats=False) if is_2022 else cop)
        sources.append(source)
    if not isinstance(sources[HEATING], HeatPump):
        # A space heater gets the water heater's efficiency: in 2.1b12, only in the first row.
        rows = slice(None if is_2022 else 1)
        cops[HEATING][rows] = cops[HOT_WATER][rows]
    return values, demands, cops, limiting


def _device(district: District, name: str, key: str, usual_type: str) -> tuple[Any, float | None]:
    """Return a device's attributes, and its safety factor if it is sized from the demand."""
    device, source = district.buildings[name].get(key) or {}, str(district.path)
    key, kind = f"buildings.{name}.{key}", ATTRIBUTES[device.get("type", usual_type)]
    given = kind.parse(device.get("attributes") or {}, source, f"{key}.attributes")
    if not device.get("autosize"):
        return given, None
    sizing = device.get("autosize_attributes") or {}
    return given, Sizing.parse(sizing, source, f"{key}.autosize_attributes").safety_factor or 1.0


def _tank_values(tank: Tank, capacity: float, is_2022: bool) -> list[float]:
    one_way = math.sqrt(tank.efficiency or (0.9 if is_2022 else 1.0))
    loss = 0.006 if tank.loss_coefficient is None else tank.loss_coefficient
    initial = (tank.initial_soc or 0.0) * (1 if is_2022 else capacity)
    limits = (tank.max_input_power, tank.max_output_power)
    return [one_way, loss, initial, *(math.inf if each is None else each for each in limits)]
