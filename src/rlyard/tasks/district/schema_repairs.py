"""Errors in the schemas that ship with CityLearn, or that were made from those, and their repair.

Each error has only one possible fix. The functions repair the schema in place, and return notes for
the user.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

from rlyard.tasks.district.columns import COOLING_SET_POINT, HEATING_SET_POINT, SET_POINT
from rlyard.tasks.district.thermal.lstm import inputs_of, models_of

_OLD_WEATHER, _WEATHER = "weather_data.csv", "weather.csv"
_SET_POINTS = (COOLING_SET_POINT, HEATING_SET_POINT)
_DEVICE_OF_COLUMN = {"heating_demand": "heating_device", "solar_generation": "pv"}


def repair_paths(schema: dict[str, Any], folder: Path) -> list[str]:
    """Point to the files in the schema's own `folder`, where the named ones don't exist."""
    notes, buildings = [], schema["buildings"].values()
    root = Path(schema["root_directory"])
    if not root.exists() and all((folder / b["energy_simulation"]).is_file() for b in buildings):
        notes.append(f"root_directory {root} does not exist, so the files beside it are used.")
        schema["root_directory"], root = str(folder), folder
    misnamed = [building for building in buildings if building["weather"] == _OLD_WEATHER]
    if misnamed and not (root / _OLD_WEATHER).exists() and (root / _WEATHER).is_file():
        notes.append(f"{_OLD_WEATHER} does not exist, so {_WEATHER} is used.")
        for building in misnamed:
            building["weather"] = _WEATHER
    return notes


def repair_end(schema: dict[str, Any], lengths: Collection[int]) -> list[str]:
    """Take a last step that equals every file's number of rows as a count, and not an index."""
    end = schema["simulation_end_time_step"]
    if set(lengths) != {end} or end - 1 <= schema["simulation_start_time_step"]:
        return []
    schema["simulation_end_time_step"] = end - 1
    return [f"simulation_end_time_step is one past the files' last row, so {end - 1} is used."]


def repair_set_point(schema: dict[str, Any], tables: dict[Any, dict[str, Any]]) -> list[str]:
    """Give release 3's two set points to LSTMs of its form that have release 2's single one."""
    buildings = schema["buildings"].values()
    with_one = [each for each in tables.values() if SET_POINT in each]
    if not with_one or any(map(models_of, buildings)) or not any(map(inputs_of, buildings)):
        return []
    for columns in with_one:
        set_point = columns.pop(SET_POINT)
        for name in _SET_POINTS:
            columns.setdefault(name, set_point)
    newer = {
        SET_POINT: COOLING_SET_POINT,
        "indoor_dry_bulb_temperature_delta": "indoor_dry_bulb_temperature_cooling_delta",
        **{f"{use}_device_cop": f"{use}_device_efficiency" for use in ("cooling", "heating")},
    }
    schema["observations"] = {newer.get(k, k): v for k, v in schema["observations"].items()}
    for building in buildings:
        inactive = building["inactive_observations"]
        building["inactive_observations"] = [newer.get(name, name) for name in inactive]
        if inputs := [newer.get(name, name) for name in inputs_of(building)]:
            building["dynamics"]["attributes"]["input_observation_names"] = inputs
    return [f"{SET_POINT} is used as both {' and '.join(_SET_POINTS)}."]


def unused_columns(schema: dict[str, Any], file: str) -> set[str]:
    """Return the columns of a building's file whose device none of its buildings has."""
    users = [each for each in schema["buildings"].values() if each["energy_simulation"] == file]
    return {
        column
        for column, device in _DEVICE_OF_COLUMN.items()
        if not any(building.get(device) for building in users)
    }
