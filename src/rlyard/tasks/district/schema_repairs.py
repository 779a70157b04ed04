"""Errors in the 2020 and 2021 schemas that ship with CityLearn 1.3.6, and their repair.

Each error has only one possible fix. The functions repair the schema in place, and return notes for
the user.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

_OLD_WEATHER, _WEATHER = "weather_data.csv", "weather.csv"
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


def unused_columns(schema: dict[str, Any], file: str) -> set[str]:
    """The columns of a building's file whose device no building with that file has."""
    users = [each for each in schema["buildings"].values() if each["energy_simulation"] == file]
    return {
        column
        for column, device in _DEVICE_OF_COLUMN.items()
        if not any(building.get(device) for building in users)
    }
