"""Made-up districts to train on, from the training set's own data and LSTMs alone.

Thirty days of three buildings hold one month's weather and one outage. A made-up district has other
weather, other occupants, buildings that respond a little differently, and many outages.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from rlyard.tasks.district.columns import FORECAST_HOURS, OLD_HEADERS, SET_POINT
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal.lstm import COOLING_DEMAND, TEMPERATURE, WAVES, models_of

OUTAGES_A_DAY, OUTAGE_HOURS = 0.1, (2, 24)  # An outage's length is uniform in that range.
_OF_OCCUPANTS = ("day_type", "non_shiftable_load", "dhw_demand", "occupant_count", SET_POINT)
_OUTDOOR = "outdoor_dry_bulb_temperature"
Columns = dict[str, np.ndarray]


def made_up(
    district: District,
    rng: np.random.Generator,
    rows: int | None = None,
    size: int | None = None,
    outages_a_day: float = OUTAGES_A_DAY,
) -> District:
    """Return a random variation of the district, with other weather, occupants and outages.

    With a `size`, it has that many buildings, taken from the district's in turn, and their
    equipment gets other sizes too.
    """
    rows, names = rows or district.rows, list(district.buildings)
    period = max(district.rows // 24 * 24, 24)
    times = (rng.integers(period) + np.arange(rows)) % period % district.rows
    # The warming in °C is a shift of the whole period plus one a day, as far as forecasts look.
    by_day = rng.normal(0.5, 1.3) + rng.normal(0, 1.3, rows // 24 + 3)
    warmer = np.interp(np.arange(rows + 24) / 24, range(len(by_day)), by_day)
    sunnier = _factor(rng, 0.06)
    month, outages = rng.choice(_known_months(district)), _outages(rng, rows, outages_a_day)

    tables: dict[tuple[str, str], Columns] = {}
    for key in district.tables:
        if key[0] != "energy_simulation":
            tables[key] = _rows_of(district, key, times)
            if key[0] == "weather":
                _change_weather(tables[key], warmer, sunnier)
    buildings = {}
    for number in range(size or len(names)):
        source = names[number % len(names)]
        name = f"Building_{number + 1}" if size else source
        building = copy.deepcopy(district.buildings[source])
        own = _rows_of(district, ("energy_simulation", building["energy_simulation"]), times)
        later = (times + 24 * rng.integers(period // 24)) % period % district.rows
        own |= _occupants(district, source, rng, later)
        own |= {"month": np.full(rows, month), "power_outage": outages}
        own["solar_generation"] = own["solar_generation"] * sunnier
        building["energy_simulation"] = f"{name}.csv"
        building["power_outage"] = {"simulate_power_outage": True, "stochastic_power_outage": False}
        _change_response(building, rng)
        if size:
            _resize(building, rng)
        buildings[name], tables["energy_simulation", f"{name}.csv"] = building, own
    changes = {"simulation_start_time_step": 0, "simulation_end_time_step": rows - 1}
    return replace(
        district, schema=district.schema | changes | {"buildings": buildings}, tables=tables
    )


def _factor(rng: np.random.Generator, deviation: float) -> float:
    return float(np.exp(rng.normal(0, deviation)))


def _rows_of(district: District, key: tuple[str, str], times: np.ndarray) -> Columns:
    return {name: column[district.window][times] for name, column in district.tables[key].items()}


def _known_months(district: District) -> list[int]:
    """Return the data's months, and any other within the ranges of every LSTM's inputs."""
    months, is_known = np.arange(1, 13), np.ones(12, bool)
    for building in district.buildings.values():
        for name, (low, high) in _ranges(building).items():
            if name.startswith("month_"):
                values = WAVES[name][2](2 * np.pi * months / 12)
                is_known &= (low - 1e-4 <= values) & (values <= high + 1e-4)
    return sorted({*months[is_known].tolist(), *district.series("month").astype(int).flat})


def _ranges(building: dict[str, Any]) -> dict[str, tuple[float, float]]:
    lstm = models_of(building)["cooling"]["attributes"]
    ranges = zip(
        lstm["input_normalization_minimum"], lstm["input_normalization_maximum"], strict=True
    )
    return dict(zip(lstm["input_observation_names"], ranges, strict=True))


def _outages(rng: np.random.Generator, rows: int, rate: float) -> np.ndarray:
    signal = np.zeros(rows)
    for start in 24 + np.flatnonzero(rng.random(max(rows - 24, 0)) < rate / 24):
        signal[start : start + rng.integers(*OUTAGE_HOURS, endpoint=True)] = 1
    return signal


def _change_weather(weather: Columns, warmer: np.ndarray, sunnier: float) -> None:
    rows = len(weather[_OUTDOOR])
    weather[_OUTDOOR] += warmer[:rows]
    for number, hours in FORECAST_HOURS.items():
        weather[f"{_OUTDOOR}_predicted_{number}"] += warmer[hours : hours + rows]
    for name in OLD_HEADERS["weather"]:
        if "irradiance" in name:
            weather[name] *= sunnier


def _occupants(
    district: District, name: str, rng: np.random.Generator, times: np.ndarray
) -> Columns:
    """Return varied columns for a building's occupants, from the rows at `times`.

    They come from the building's own file, or half the time from a random building's.
    """
    source = name if rng.random() < 0.5 else str(rng.choice(list(district.buildings)))
    columns = {each: district.column(source, each)[times] for each in _OF_OCCUPANTS}
    most, usual = (district.column(each, "occupant_count").max() for each in (name, source))
    columns["occupant_count"] = np.ceil(columns["occupant_count"] * most / (usual or 1))
    columns[SET_POINT] += rng.uniform(-1.2, 0.8)
    columns["non_shiftable_load"] *= _factor(rng, 0.3)
    hot_water = columns["dhw_demand"] * _factor(rng, 0.3)
    columns["dhw_demand"] = np.minimum(hot_water, district.column(name, "dhw_demand").max())
    return columns


def _change_response(building: dict[str, Any], rng: np.random.Generator) -> None:
    """Stretch an LSTM's ranges, so that its building is warmer or cools more readily."""
    lstm, ranges = models_of(building)["cooling"]["attributes"], _ranges(building)
    if COOLING_DEMAND in ranges:
        ranges[COOLING_DEMAND] = (
            ranges[COOLING_DEMAND][0],
            ranges[COOLING_DEMAND][1] * _factor(rng, 0.2),
        )
    (low, high), stretch, shift = ranges[TEMPERATURE], _factor(rng, 0.15), rng.normal(0, 0.5)
    middle = 24.0  # About where set points are.
    ranges[TEMPERATURE] = (
        middle + shift + stretch * (low - middle),
        middle + shift + stretch * (high - middle),
    )
    lows, highs = zip(*ranges.values(), strict=True)
    lstm["input_normalization_minimum"], lstm["input_normalization_maximum"] = [*lows], [*highs]


def _resize(building: dict[str, Any], rng: np.random.Generator) -> None:
    for device, attribute, deviation in (
        ("electrical_storage", "capacity", 0.2),
        ("electrical_storage", "nominal_power", 0.25),
        ("pv", "nominal_power", 0.3),
        ("cooling_device", "nominal_power", 0.15),
        ("cooling_device", "efficiency", 0.08),
        ("dhw_storage", "capacity", 0.25),
    ):
        attributes = (building.get(device) or {}).get("attributes") or {}
        if attributes.get(attribute):
            attributes[attribute] *= _factor(rng, deviation)
