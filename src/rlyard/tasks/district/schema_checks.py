"""Checks of a schema's keys that hold under all rules. Each message names the key with its path."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from rlyard.system.errors import UserError
from rlyard.system.settings import Settings

_DEVICES = (
    *(f"{use}_{part}" for use in ("cooling", "heating", "dhw") for part in ("device", "storage")),
    *("electrical_storage", "pv"),
)
# The keys that any release reads. They serve to spot misspellings: other keys are let through.
_SCHEMA_KEYS = (
    *("root_directory", "random_seed", "seconds_per_time_step", "solar_generation_unit"),
    *("simulation_start_time_step", "simulation_end_time_step"),
    *("observations", "actions", "buildings", "electric_vehicles_def", "reward_function"),
)
_OTHER_SCHEMA_KEYS = ("shared_observations", "observation_bundles")
_BUILDING_KEYS = (
    *("include", "type", "energy_simulation", "weather", "carbon_intensity", "pricing"),
    *("inactive_observations", "inactive_actions", "dynamics", "occupant", "power_outage"),
    *("chargers", "charging_constraints", "electrical_service", "deferrable_appliances", *_DEVICES),
)
_BLOCK_KEYS = ("type", "attributes", "autosize", "autosize_attributes", "charger_simulation")
_OUTAGE_KEYS = ("simulate_power_outage", "stochastic_power_outage", "stochastic_power_outage_model")
_BATTERY_SIZES = ("capacity", "nominal_power")
_FILE_KEYS = ("charger_simulation", "filename", "filepath")  # The endings of keys that name files.
_LIKENESS = 0.8


class OpenSettings(Settings):
    """The part of a block that we read. The rest passes through to the real CityLearn."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Any]


class _Block(OpenSettings):
    type: str
    attributes: dict[str, Any] | None = None
    autosize: bool | None = None
    autosize_attributes: dict[str, Any] | None = None


class _Charger(_Block):
    charger_simulation: str


class _Battery(OpenSettings):
    attributes: dict[str, Any]


class _Car(OpenSettings):
    include: bool = True
    battery: _Battery


class _Outage(OpenSettings):
    simulate_power_outage: bool | None = None
    stochastic_power_outage: bool | None = None
    stochastic_power_outage_model: _Block | None = None


class _Parts(OpenSettings):
    """The keys of a building that hold further blocks."""

    type: str | None = None
    chargers: dict[str, _Charger] | None = None
    power_outage: _Outage | None = None
    dynamics: dict[str, Any] | None = None


class _Cars(OpenSettings):
    electric_vehicles_def: dict[str, _Car] | None = None


def check_spelling(values: Any, file: Path) -> None:
    """Refuse a key that is nearly one which its block lacks. CityLearn would ignore most."""
    for key, block, known in _blocks_and_their_keys(values):
        absent = [name for name in known if name not in block]
        for name in (each for each in block if each not in (*known, *_OTHER_SCHEMA_KEYS)):
            if nearest := difflib.get_close_matches(name.lower(), absent, 1, _LIKENESS):
                raise UserError(f"{file}: unknown key {key}{name}. Did you mean {nearest[0]}?")


def _inner_blocks(block: Any, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and content of each block in use under these nested keys."""
    for key in keys:
        block = block.get(key) if isinstance(block, dict) else None
    for name, inner in block.items() if isinstance(block, dict) else ():
        if isinstance(inner, dict) and inner.get("include") is not False:
            yield name, inner


def _blocks_and_their_keys(values: Any) -> Iterator[tuple[str, dict[str, Any], Collection[str]]]:
    if not isinstance(values, dict):
        return
    yield "", values, _SCHEMA_KEYS
    for name, building in _inner_blocks(values, "buildings"):
        key = f"buildings.{name}."
        yield key, building, _BUILDING_KEYS
        for part, block in _inner_blocks(building):
            if part in (*_DEVICES, "dynamics"):
                yield f"{key}{part}.", block, _BLOCK_KEYS
            elif part == "power_outage":
                yield f"{key}{part}.", block, _OUTAGE_KEYS
        for part, block in _inner_blocks(building, "chargers"):
            yield f"{key}chargers.{part}.", block, _BLOCK_KEYS
        for part, block in _inner_blocks(building, "electrical_storage"):
            if part == "attributes":
                yield f"{key}electrical_storage.attributes.", block, _BATTERY_SIZES


def check_blocks(schema: dict[str, Any], file: Path) -> None:
    """Check the form of the devices, models and cars, whose attributes only CityLearn knows."""
    source = str(file)
    _Cars.parse(schema, source)
    for name, car in _inner_blocks(schema, "electric_vehicles_def"):
        _check_battery_sizes(car["battery"], file, f"electric_vehicles_def.{name}.battery")
    for name, building in schema["buildings"].items():
        key = f"buildings.{name}"
        _Parts.parse(building, source, key)
        blocks = {part: building.get(part) for part in (*_DEVICES, "occupant")}
        modes = dict(_inner_blocks(building, "dynamics")).keys() & {"cooling", "heating"}
        blocks |= {f"dynamics.{mode}": building["dynamics"][mode] for mode in sorted(modes)}
        blocks["dynamics"] = None if modes else building.get("dynamics")
        for part, block in blocks.items():
            if block is not None:
                _Block.parse(block, source, f"{key}.{part}")
        if (battery := building["electrical_storage"]) and not battery.get("autosize"):
            _check_battery_sizes(battery, file, f"{key}.electrical_storage")
        _check_dynamics_suit_type(building, file, key)
    for key, block, name in _leaves(schema):
        if ".attributes." in key and not name.endswith("_id") and _is_quoted_number(block[name]):
            raise UserError(
                f"{file}: {key} is {block[name]!r}, but should be a number, without quotes."
            )


def _check_battery_sizes(battery: dict[str, Any], file: Path, key: str) -> None:
    sizes = [(battery["attributes"] or {}).get(name) for name in _BATTERY_SIZES]
    if None in sizes and 0 not in sizes:
        raise UserError(f"{file}: {key}.attributes.{_BATTERY_SIZES[sizes.index(None)]} is missing.")


def _check_dynamics_suit_type(building: dict[str, Any], file: Path, key: str) -> None:
    kind = building.get("type") or "citylearn.building.Building"
    if building.get("dynamics") and kind.startswith("citylearn.") and kind.endswith(".Building"):
        raise UserError(
            f"{file}: {key}.type must be citylearn.building.LSTMDynamicsBuilding, or CityLearn "
            f"would ignore {key}.dynamics."
        )
    if not building.get("dynamics") and kind.endswith("DynamicsBuilding"):
        raise UserError(f"{file}: {key}.dynamics is missing, and a {kind} needs it.")


def _is_quoted_number(value: Any) -> bool:
    try:
        return isinstance(value, str) and float(value) is not None
    except ValueError:
        return False


def _leaves(schema: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield the dotted key, block and name of every plain value of the buildings and cars."""
    parts = ("buildings", "electric_vehicles_def")
    blocks = [(f"{p}.{name}", each) for p in parts for name, each in _inner_blocks(schema, p)]
    for key, block in blocks:
        blocks += [(f"{key}.{name}", inner) for name, inner in _inner_blocks(block)]
        yield from ((f"{key}.{n}", block, n) for n in block if not isinstance(block[n], dict))


def other_files(schema: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield the dotted key, block and name of each file that only the real CityLearn reads."""
    for key, block, name in _leaves(schema):
        is_unused = ".autosize_attributes." in key or not isinstance(block[name], str)
        if name.endswith(_FILE_KEYS) and not is_unused:
            yield key, block, name


def check_other_files(schema: dict[str, Any], file: Path) -> None:
    """Check that the schema's other files exist, and that a charger's has a row for each step."""
    needed = schema["simulation_end_time_step"] + 1
    for key, block, name in other_files(schema):
        path = Path(schema["root_directory"], block[name])
        if not path.is_file():
            raise UserError(f"{file}: {key}: {path}: no such file.")
        may_be_shorter = schema.get("topology_mode") == "dynamic"
        if name == "charger_simulation" and path.suffix == ".csv" and not may_be_shorter:
            rows = sum(bool(line.strip()) for line in path.read_bytes().splitlines()) - 1
            if rows < needed:
                raise UserError(
                    f"{file}: {key}: {path} has {rows} rows of data, but "
                    f"simulation_end_time_step needs {needed}."
                )
