"""Which schemas each engine simulates correctly. Any unknown feature counts as unsupported."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rlyard.tasks.district.columns import OLD_HEADERS
from rlyard.tasks.district.equipment import BatteryAttributes, PVAttributes
from rlyard.tasks.district.row_length import PV_UNIT
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal.lstm import models_of

CHARGE, NET = "electrical_storage_soc", "net_electricity_consumption"
BATTERY = "electrical_storage"

_SCHEMA_KEYS = {
    *("root_directory", "random_seed", "seconds_per_time_step", "start_date", "agent"),
    *("simulation_start_time_step", "simulation_end_time_step", "reward_function"),
    *("observations", "actions", "buildings"),
    "episodes",  # How often CityLearn's own training loop plays the period.
    "meter_exports",  # Ours: see `District.is_metered`.
    PV_UNIT,
}
_BUILDING_KEYS = {*OLD_HEADERS, "include", "inactive_observations", "inactive_actions"}
_PLAIN_BUILDINGS = ("citylearn.building.Building", "citylearn.citylearn.Building")
_THERMAL = {
    f"{use}_{part}" for use in ("cooling", "heating", "dhw") for part in ("device", "storage")
}
_DEVICES: dict[str, tuple[str, Any]] = {
    BATTERY: ("citylearn.energy_model.Battery", BatteryAttributes),
    "pv": ("citylearn.energy_model.PV", PVAttributes),
}
_OBSERVATIONS = {CHARGE, NET}.union(*OLD_HEADERS.values())


def beyond_release_1(district: District) -> list[str]:
    """Return the schema's features that CityLearn 1.3.6 would silently ignore."""
    return list(keys_beyond_release_1(district))


def keys_beyond_release_1(district: District) -> dict[str, str]:
    """Return each feature that 1.3.6 would ignore, with the first key that uses it."""
    found = {
        key: key for key, value in district.schema.items() if value and key not in _SCHEMA_KEYS
    }
    for name, building in district.buildings.items():
        for key, value in building.items():
            harmless = (
                key in _BUILDING_KEYS | _THERMAL | set(_DEVICES)
                or (key == "type" and value in _PLAIN_BUILDINGS)
                or (key == "power_outage" and not (value or {}).get("simulate_power_outage"))
            )
            if value and not harmless:
                feature = f"the building type {value}" if key == "type" else key
                found.setdefault(feature, f"buildings.{name}.{key}")
    return found


def needs_hourly_rows(district: District) -> Iterator[str]:
    """Yield the keys of the devices that challenge-2022 rules simulate only by the hour."""
    for name, building in district.buildings.items():
        yield from (f"buildings.{name}.{key}" for key in sorted(_THERMAL) if building.get(key))
        for key in _DEVICES:
            if (building[key] or {}).get("autosize"):
                yield f"buildings.{name}.{key}.autosize"


def has_release_2_dynamics(district: District) -> bool:
    """Return whether a building has a temperature model for each HVAC mode.

    That is the form of release 2.1. Release 3 takes just one model.
    """
    return any(map(models_of, district.buildings.values()))


def beyond_fast_engine(district: District) -> list[str]:
    """Return the district's features that the simulator of batteries and PV doesn't cover."""
    found = beyond_release_1(district)
    for name in district.buildings:
        found.extend(_building_gaps(district, name))
    return list(dict.fromkeys(found))


def _building_gaps(district: District, name: str) -> Iterator[str]:
    building = district.buildings[name]
    yield from (key for key in sorted(_THERMAL) if building.get(key))
    for column in ("cooling_demand", "heating_demand", "dhw_demand"):
        if district.column(name, column).any():
            yield column
    for key, (kind, attributes) in _DEVICES.items():
        device = building[key] or {"type": kind, "attributes": None}
        if device["type"] != kind:
            yield device["type"]
        if device.get("autosize"):
            yield f"{key} autosize"
        given = device["attributes"] or {}
        yield from (f"{key} {item}" for item in given if item not in attributes.model_fields)
    known = _OBSERVATIONS | ({"minutes"} if district.file_of(name, "minutes") else set())
    observations = district.active("observations", name)
    yield from (f"observation {item}" for item in observations if item not in known)
    yield from (f"action {item}" for item in district.active("actions", name) if item != BATTERY)
