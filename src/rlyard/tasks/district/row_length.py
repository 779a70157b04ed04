"""Rows that are not an hour long: checking their length, and settling what the PV column means.

CityLearn 1.3.6 reads `solar_generation` as the row's energy, and 3.0.2 as a power. For hourly rows
those are the same number. A `District` always holds the energy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rlyard.system.errors import UserError

if TYPE_CHECKING:
    from rlyard.tasks.district.schema import District

PV_UNIT = "solar_generation_unit"  # A key of our own in the schema.
POWER, ENERGY = "W/kW", "Wh/kW"
_PV = "solar_generation"
_HIGHEST_PEAK = 1250  # W for each kW installed. No panels give more.
_LOWEST_SUNNY_PEAK = 550  # Panels give more than this at some time in a sunny season.
_LONG_DAY_HOURS, _LEAST_LONG_DAYS = 10.5, 3
_DULL_IRRADIANCE = (50, 700)  # W/m². A highest value in this range shows a dull period.


def check_row_length(district: District) -> None:
    """Refuse a `seconds_per_time_step` that the buildings' column of hours contradicts."""
    for name, building in district.buildings.items():
        advances = np.diff(district.column(name, "hour")) % 24
        if not advances.any():
            continue
        usual = np.median(advances[advances > 0])
        by_clock = usual * np.count_nonzero(advances)
        by_schema = len(advances) * district.hours_per_row
        if abs(by_clock - by_schema) > usual + 0.2 * by_schema:
            turns = np.flatnonzero(advances)
            rows_a_turn = np.median(np.diff(turns)) if len(turns) > 1 else len(advances)
            raise UserError(
                f"{district.path}: seconds_per_time_step is {3600 * district.hours_per_row:g}, "
                f"but by the column of hours in {building['energy_simulation']} a row lasts "
                f"{3600 * usual / rows_a_turn:g} seconds. Set it to the length of a row."
            )


def settle_pv_unit(district: District) -> list[str]:
    """Turn the PV columns into each row's energy, in place. Returns notes for the user."""
    hours, files, notes = district.hours_per_row, _files_of_pv_per_kw(district), []
    if hours == 1 or not any(district.tables[file][_PV].any() for file in files):
        return []
    unit = district.schema.get(PV_UNIT)
    if unit is None:
        unit, peak = _unit_shown_by_data(district, files)
        meaning = "a power" if unit == POWER else "each row's energy"
        notes.append(
            f"{_PV} is read as {meaning} ({unit}), so that the panels peak at {peak / 1000:.0%} "
            f"of their nominal power. The key {PV_UNIT} settles this."
        )
    if unit == POWER:
        for file in files:
            district.tables[file][_PV] = district.tables[file][_PV] * hours
    district.schema[PV_UNIT] = ENERGY
    return notes


def with_pv_as_power(district: District) -> District:
    """Return a copy whose PV columns are as release 3.0.2 reads them."""
    if district.hours_per_row == 1:
        return district
    tables = dict(district.tables)
    for file in _files_of_pv_per_kw(district):
        tables[file] = tables[file] | {_PV: tables[file][_PV] / district.hours_per_row}
    return replace(district, schema=district.schema | {PV_UNIT: POWER}, tables=tables)


def _files_of_pv_per_kw(district: District) -> set[tuple[str, str]]:
    """Return the tables of the buildings with PV, apart from those that give it in kWh."""
    files = set()
    for building in district.buildings.values():
        mode = ((building["pv"] or {}).get("attributes") or {}).get("generation_mode") or "profile"
        if building["pv"] and str(mode).strip().lower().endswith(("kw", "profile")):
            files.add(("energy_simulation", building["energy_simulation"]))
    return files


def _unit_shown_by_data(district: District, files: set[tuple[str, str]]) -> tuple[str, float]:
    """Return the only unit that gives the panels a believable peak, and that peak in W/kW."""
    highest = max(np.abs(district.tables[file][_PV]).max() for file in files)
    peaks = {POWER: highest, ENERGY: highest / district.hours_per_row}
    units = [unit for unit in peaks if peaks[unit] <= _HIGHEST_PEAK]
    if len(units) > 1 and _has_sunny_season(district, files):
        units = [unit for unit in units if peaks[unit] >= _LOWEST_SUNNY_PEAK]
    if len(units) != 1:
        raise UserError(
            f"{district.path}: with rows of {60 * district.hours_per_row:g} minutes, is {_PV} a "
            f'power or each row\'s energy? Add "{PV_UNIT}": "{POWER}" to the schema if the panels '
            f'peak at {peaks[POWER] / 1000:.0%} of their nominal power, or "{PV_UNIT}": '
            f'"{ENERGY}" if they peak at {peaks[ENERGY] / 1000:.0%}.'
        )
    return units[0], peaks[units[0]]


def _has_sunny_season(district: District, files: set[tuple[str, str]]) -> bool:
    """Return whether the PV shows several long days, and the weather doesn't show them dull."""
    for (kind, _), columns in district.tables.items():
        if kind == "weather":
            sun = columns["direct_solar_irradiance"] + columns["diffuse_solar_irradiance"]
            has_nights = sun.min() < 5  # Otherwise the columns are placeholders.
            if has_nights and _DULL_IRRADIANCE[0] < sun.max() < _DULL_IRRADIANCE[1]:
                return False
    rows_a_day = max(round(24 / district.hours_per_row), 1)
    for file in files:
        pv = np.abs(district.tables[file][_PV])
        is_light = pv > 0.005 * pv.max()
        light_rows = np.add.reduceat(is_light.astype(int), np.arange(0, len(pv), rows_a_day))
        if (light_rows * district.hours_per_row >= _LONG_DAY_HOURS).sum() >= _LEAST_LONG_DAYS:
            return True
    return False
