"""Reads the heating and cooling of a real CityLearn 3 district. Runs in the side environment."""

from __future__ import annotations

from typing import Any

import numpy as np

_BOTH = "cooling_or_heating_device"


def controlled_buildings(env: Any) -> list[dict[str, Any]]:
    """Return the fields of `rooms.Hvac` for each building whose temperature an action moves.

    The environment must have just been reset.
    """
    found = []
    for number, building in enumerate(env.buildings):
        actions = set(building.active_actions) if hasattr(building, "dynamics") else set()
        uses = [use for use in ("cooling", "heating") if actions & {f"{use}_device", _BOTH}]
        if not uses:
            continue
        shares = {use: _share_of_power(building, use) for use in uses}
        load = shares["heating"] - shares["cooling"] if _BOTH in actions else shares[uses[0]]
        # `release_adjustments` has turned each device's power into the kWh of a row.
        kwh = max(getattr(building, f"{use}_device").nominal_power for use in uses)
        power = kwh * 3600 / building.seconds_per_time_step
        found.append({"building": number, "power": power, "ideal_load": load})
    return found


def _share_of_power(building: Any, use: str) -> np.ndarray:
    """Return the share of a device's power that the file's demand takes in each row."""
    device = getattr(building, f"{use}_device")
    demand = getattr(building.energy_simulation, f"{use}_demand_without_control")
    outdoor = building.weather.outdoor_dry_bulb_temperature
    conditions = (outdoor, use == "heating") if hasattr(device, "get_cop") else ()
    electricity = np.asarray(device.get_input_power(demand, *conditions), float)
    return np.clip(electricity / max(device.nominal_power, 1e-9), 0, 1)


def idle_actions(env: Any, controlled: list[dict[str, Any]], row: int) -> list[dict[str, float]]:
    """Return each building's actions by name: the ideal load, 1 for appliances, and else zero."""
    actions = [
        {name: float(name.startswith("deferrable_appliance_")) for name in building.active_actions}
        for building in env.buildings
    ]
    for each in controlled:
        own = actions[each["building"]]
        for name in own.keys() & {"cooling_device", "heating_device", _BOTH}:
            own[name] = float(each["ideal_load"][row])
    return actions


def indoors(env: Any, row: int) -> list[list[float]]:
    """Return the buildings' temperatures in a row, and their cooling and heating set points."""
    name = "indoor_dry_bulb_temperature"
    return [
        [float(getattr(building.energy_simulation, column)[row]) for building in env.buildings]
        for column in (name, f"{name}_cooling_set_point", f"{name}_heating_set_point")
    ]
