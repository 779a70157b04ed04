"""A building's battery and PV, with the defaults that each release gives to what a schema omits."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from rlyard.system.errors import UserError
from rlyard.system.settings import Settings
from rlyard.tasks.district.rules import CHALLENGE_2022, CHALLENGE_2023, CITYLEARN_3, Rules
from rlyard.tasks.district.schema import District

Curve = list[tuple[float, float]]
_FLAT: Curve = [(0.0, 1.0), (1.0, 1.0)]


@dataclass(frozen=True)
class Equipment:
    capacity: float  # kWh, when new
    power: float  # kW
    standby_loss: float  # Share of the charge lost in an hour.
    wear: float  # Share of the capacity lost in a full cycle.
    initial_charge: float  # kWh
    minimum_charge: float  # kWh
    efficiency_exponent: float  # The one-way efficiency is the curve's value to this power.
    efficiency_curve: Curve  # Against the share of nominal power in use.
    power_curve: Curve  # The share of nominal power available, against the state of charge.
    pv_power: float  # kW
    rated_efficiency: float = 0.9  # Release 2.1b12 limits the first hour's discharge by it.
    cooling_power: float = 0.0  # kW of electricity
    hot_water_capacity: float = 0.0  # kWh of heat

    def action_energy(self, rules: Rules, hours: float = 1.0) -> float:
        """Return the kWh that action 1 asks for in a row of this many hours."""
        return (self.power if rules is CITYLEARN_3 else self.capacity) * hours

    def in_rows_of(self, hours: float) -> Equipment:
        """Return the same battery with its power and standby loss for a row, and not an hour."""
        return replace(self, power=self.power * hours, standby_loss=self.standby_loss * hours)

    def with_thermal(self, cooling_power: float, hot_water_capacity: float) -> Equipment:
        return replace(self, cooling_power=cooling_power, hot_water_capacity=hot_water_capacity)


class BatteryAttributes(Settings):
    capacity: float = Field(ge=0)
    nominal_power: float = Field(ge=0)
    efficiency: float | None = Field(None, gt=0, le=1)
    loss_coefficient: float | None = Field(None, ge=0, le=1)
    capacity_loss_coefficient: float | None = Field(None, ge=0, le=1)
    initial_soc: float | None = Field(None, ge=0)
    depth_of_discharge: float | None = Field(None, ge=0, le=1)
    efficiency_scaling: float | None = Field(None, gt=0)
    power_efficiency_curve: Curve | None = None
    capacity_power_curve: Curve | None = None
    random_seed: int | None = Field(None, ge=0, lt=2**32)

    @field_validator("power_efficiency_curve", "capacity_power_curve")
    @classmethod
    def _check_curve(cls, curve: Curve | None, info: Any) -> Curve | None:
        if curve is None:
            return None
        if len(curve) < 2 or any(left[0] >= right[0] for left, right in pairwise(curve)):
            raise ValueError("needs two or more [x, y] points with rising x")
        if any(y < 0 for _, y in curve):
            raise ValueError("must have no negative y")
        if info.field_name == "power_efficiency_curve" and not all(0 < y <= 1 for _, y in curve):
            raise ValueError("needs efficiencies above 0 and at most 1")
        return curve


class PVAttributes(Settings):
    nominal_power: float | None = Field(None, ge=0)
    efficiency: float | None = None  # Both releases use it only to size the panels.
    random_seed: int | None = None


def equipment_of(district: District, name: str, rules: Rules) -> Equipment:
    building = district.buildings[name]
    source, key = str(district.path), f"buildings.{name}"
    pv = PVAttributes.parse(
        (building["pv"] or {}).get("attributes") or {}, source, f"{key}.pv.attributes"
    )
    pv_power = pv.nominal_power or 0.0
    if rules is CHALLENGE_2022:
        pv_power = pv_power or 1e-5  # That release's placeholder for a building without PV.
    storage = building["electrical_storage"]
    key += ".electrical_storage.attributes"
    given = BatteryAttributes.parse(storage["attributes"] or {}, source, key) if storage else None
    if given is None or not given.capacity or not given.nominal_power:
        return Equipment(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.5, _FLAT, _FLAT, pv_power)
    fullest, unit = (given.capacity, "kWh") if rules is CHALLENGE_2022 else (1.0, "a share")
    if (given.initial_soc or 0.0) > fullest:
        raise UserError(
            f"{source}: {key}.initial_soc is {unit} under {rules.name} rules, "
            f"so at most {fullest:g}."
        )
    if rules is CHALLENGE_2022:
        return _challenge_battery(given, pv_power)
    if rules is CHALLENGE_2023:
        return _release_2_battery(given, pv_power)
    seed = given.random_seed
    if seed is None:
        seed = _battery_seed(name, building, district.schema["random_seed"])
    return _release_3_battery(given, pv_power, seed)


def solar_of(district: District, equipment: Sequence[Equipment]) -> np.ndarray:
    """Return the kWh that the PV generates, (rows, buildings)."""
    pv_power = np.array([each.pv_power for each in equipment])
    return pv_power * district.series("solar_generation") / 1000


def _or_default(value: float | None, default: float) -> float:
    return default if value is None else value


def _challenge_battery(given: BatteryAttributes, pv_power: float) -> Equipment:
    """Return the equipment as release 1.3.6 builds it, with fixed defaults.

    That release ignores `efficiency` and `depth_of_discharge`.
    """
    return Equipment(
        capacity=given.capacity,
        power=given.nominal_power,
        standby_loss=_or_default(given.loss_coefficient, 0.006),
        wear=_or_default(given.capacity_loss_coefficient, 1e-5),
        initial_charge=_or_default(given.initial_soc, 0.0),
        minimum_charge=0.0,
        efficiency_exponent=_or_default(given.efficiency_scaling, 0.5),
        efficiency_curve=given.power_efficiency_curve
        or [(0.0, 0.83), (0.3, 0.83), (0.7, 0.9), (0.8, 0.9), (1.0, 0.85)],
        power_curve=given.capacity_power_curve or [(0.0, 1.0), (0.8, 1.0), (1.0, 0.2)],
        pv_power=pv_power,
    )


def _release_2_battery(given: BatteryAttributes, pv_power: float) -> Equipment:
    """Return the equipment as release 2.1b12 builds it: 1.3.6's defaults, with a reserve."""
    reserve = 1.0 - _or_default(given.depth_of_discharge, 1.0)
    return replace(
        _challenge_battery(given, pv_power),
        initial_charge=_or_default(given.initial_soc, reserve) * given.capacity,
        minimum_charge=reserve * given.capacity,
        efficiency_exponent=0.5,
        rated_efficiency=_or_default(given.efficiency, 0.9),
    )


def _battery_seed(name: str, building: dict[str, Any], schema_seed: int) -> int:
    """Return release 3's seed for a battery, made from MD5s of the prefixes of its identity."""
    identity = [
        name,
        building.get("type") or "citylearn.citylearn.Building",
        "electrical_storage",
        building["electrical_storage"]["type"],
    ]
    prefixes = ("".join(identity[:count]).encode() for count in range(1, 5))
    total = sum(int.from_bytes(hashlib.md5(p, usedforsecurity=False).digest()) for p in prefixes)
    return int(str(total * (schema_seed + 1))[:9])


def _release_3_battery(given: BatteryAttributes, pv_power: float, seed: int) -> Equipment:
    """Return the equipment as release 3.0.2 builds it, with defaults drawn from `seed`.

    That release reseeds before each draw, so one random number places every default in its range.
    """
    share = np.random.RandomState(seed).random_sample()

    def between(low: float, high: float) -> float:
        return low + share * (high - low)

    best = _or_default(given.efficiency, between(0.9, 0.98))
    reserve = 1.0 - _or_default(given.depth_of_discharge, 1.0)
    return Equipment(
        capacity=given.capacity,
        power=given.nominal_power,
        standby_loss=_or_default(given.loss_coefficient, between(0.001, 0.009)),
        wear=_or_default(given.capacity_loss_coefficient, between(1e-5, 1e-4)),
        initial_charge=max(given.initial_soc or 0.0, reserve) * given.capacity,
        minimum_charge=reserve * given.capacity,
        efficiency_exponent=0.5,
        efficiency_curve=given.power_efficiency_curve
        or [
            (0.0, best * between(0.85, 0.9)),
            (between(0.25, 0.35), best * between(0.9, 0.95)),
            (between(0.65, 0.75), best * between(0.98, 1.0)),
            (between(0.75, 0.85), best),
            (1.0, best * between(0.95, 0.98)),
        ],
        power_curve=given.capacity_power_curve
        or [
            (0.0, between(0.95, 1.0)),
            (between(0.75, 0.85), between(0.9, 0.95)),
            (1.0, between(0.2, 0.3)),
        ],
        pv_power=pv_power,
    )
