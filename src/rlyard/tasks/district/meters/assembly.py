"""Putting meter readings, a tariff, carbon and weather together as a CityLearn district."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.tables import natural_order, plain_name
from rlyard.system.timestamps import DAY, HOUR, as_text
from rlyard.tasks.district.columns import OLD_HEADERS
from rlyard.tasks.district.config import CHANGED_BY_ACTIONS
from rlyard.tasks.district.meters.batteries import as_device, batteries_of
from rlyard.tasks.district.meters.config import KEY, Building, MetersConfig, Schedule
from rlyard.tasks.district.meters.exports import Readings, read_meters
from rlyard.tasks.district.meters.headers import WEATHER
from rlyard.tasks.district.meters.side_series import MOST_CARBON, read_series
from rlyard.tasks.district.meters.timeline import Hourly
from rlyard.tasks.district.schema import District, checked_district

Columns = dict[str, np.ndarray]


def metered_district(files: Sequence[Path], config: MetersConfig) -> tuple[District, list[str]]:
    """The hours that all meters cover, and notes on how the files were read."""
    read = Readings()
    for file in files:
        read_meters(file, config, read)
    series: dict[str, Hourly] = {}
    for key, name in config.files():
        if key != "batteries":
            series |= read_series(key, Path(name), config, read.notes)
    for (owner, _), hourly in read.energy.items():
        if (owner, "load") not in read.energy:
            raise UserError(
                f"{hourly.source} is the PV of {read.names[owner]}, which has no load. Name each "
                f"building's headers in {KEY}.buildings, as NAME: {{load: ..., pv: ...}}."
            )
    starts, clock = _period(read, series)
    days = clock // DAY
    calendar = {
        "month": clock.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1,
        "hour": clock % DAY // HOUR + 1,  # CityLearn counts hours by their ends.
        "day_type": (days + 3) % 7 + 1,  # From Monday. 1970 began on a Thursday.
    }
    shared = {name: hourly.during(starts) for name, hourly in series.items()}
    for key, term in (("tariff", "price"), ("carbon", "emission")):
        if isinstance(schedule := getattr(config, key), tuple):
            shared[key] = _on_schedule(key, schedule, calendar, read)
        if key not in shared:
            read.notes.append(f"{KEY}.{key} is not set, so the score leaves out {term}.")
    return _assemble(files[0], config, read, starts, calendar, shared), read.notes


def _period(read: Readings, series: dict[str, Hourly]) -> tuple[np.ndarray, np.ndarray]:
    meters = list(read.energy.values())
    kinds = {each.anchored: each for each in (*meters, *series.values())}
    if len(kinds) > 1:
        raise UserError(
            f"{kinds[True].source} has times with an offset from UTC, but {kinds[False].source} "
            f"has none. Set {KEY}.timezone to that file's."
        )
    last_in, first_out = (
        max(meters, key=lambda each: each.starts[0]),
        min(meters, key=lambda each: each.starts[-1]),
    )
    shared = last_in.starts <= first_out.starts[-1]
    if shared.sum() < 48:
        raise UserError(
            f"{last_in.source} starts on {as_text(last_in.clock[0])} and {first_out.source} ends "
            f"on {as_text(first_out.clock[-1])}, so the meters share less than two days. "
            "Each file is a building of its own: join those of one building."
        )
    starts, clock = last_in.starts[shared], last_in.clock[shared]
    for each in meters:
        if (each.clock[np.isin(each.starts, starts)].tolist()) != clock.tolist():
            raise UserError(
                f"{each.source} is on another clock than {last_in.source}. Set {KEY}.timezone."
            )
    if read.only_utc:
        read.notes.append(f"Hours and days go by UTC, since {KEY}.timezone is not set.")
    was_cut = any(len(meter.starts) > len(starts) for meter in meters)
    cut = ", which is all that the meters share" if was_cut else ""
    read.notes.append(f"{len(starts):,} hours from {as_text(clock[0])}{cut}.")
    return starts, clock


def _on_schedule(key: str, schedule: Schedule, calendar: Columns, read: Readings) -> np.ndarray:
    values = np.array(schedule)
    if read.only_utc and np.ptp(values):
        raise UserError(
            f"{read.only_utc} has its times in UTC, but {KEY}.{key} goes by the local clock. "
            f"Set {KEY}.timezone."
        )
    if key == "carbon" and not 0 <= values.min() <= values.max() <= MOST_CARBON:
        raise UserError(f"{KEY}.carbon is in kg for a kWh, such as 0.35.")
    return values[(calendar["day_type"] > 5).astype(int), calendar["hour"] - 1]


def _entries(config: MetersConfig, read: Readings) -> dict[str, Building]:
    """The configured buildings by plain name, after checking that their named columns exist."""
    for name, entry in config.buildings.items():
        for quantity in ("load", "pv") if plain_name(name) in read.names else ():
            if (header := getattr(entry, quantity)) and (
                plain_name(name),
                quantity,
            ) not in read.named:
                raise UserError(
                    f"{KEY}.buildings.{name}.{quantity}: there is no column '{header}'."
                )
    return {plain_name(name): entry for name, entry in config.buildings.items()}


def _assemble(
    path: Path,
    config: MetersConfig,
    read: Readings,
    starts: np.ndarray,
    calendar: Columns,
    shared: Columns,
) -> District:
    zeros, tables = np.zeros(len(starts)), {}

    def add(kind: str, file: str, columns: Columns) -> dict[str, str]:
        tables[kind, file] = {name: columns.get(name, zeros) for name in OLD_HEADERS[kind]}
        return {kind: file}

    files = add("weather", "weather.csv", shared)
    files |= add("pricing", "pricing.csv", {"electricity_pricing": shared.get("tariff", zeros)})
    files |= add(
        "carbon_intensity", "carbon.csv", {"carbon_intensity": shared.get("carbon", zeros)}
    )
    entries, batteries = _entries(config, read), batteries_of(read.names, config)
    buildings: dict[str, Any] = {}
    for number, plain in enumerate(sorted(read.names, key=natural_order), start=1):
        load, pv = (
            read.energy[plain, each].during(starts) if (plain, each) in read.energy else zeros
            for each in ("load", "pv")
        )
        # CityLearn allows no negative load or PV. Moving each to the other keeps the same net.
        load, pv = np.maximum(load, 0) - np.minimum(pv, 0), np.maximum(pv, 0) - np.minimum(load, 0)
        # CityLearn takes PV per kW installed. Scaling by the data's peak would leak the future.
        installed = entries.get(plain, Building()).pv_power or 1.0
        own = {"non_shiftable_load": load, "solar_generation": pv * 1000 / installed}
        battery = batteries[plain]
        buildings[read.names[plain]] = {
            **files,
            **add("energy_simulation", f"building_{number}.csv", calendar | own),
            "inactive_actions": [],
            "electrical_storage": as_device(battery) if battery.capacity * battery.power else None,
            "pv": {
                "type": "citylearn.energy_model.PV",
                "autosize": False,
                "attributes": {"nominal_power": installed},
            },
        }
    # No forecasts: derived from these files, they would be the true future values.
    observations = [*calendar, *(name for name in WEATHER if name in shared)]
    observations += ["carbon_intensity", "non_shiftable_load", "solar_generation"]
    observations += [*CHANGED_BY_ACTIONS, "electricity_pricing"]
    schema = {
        "meter_exports": True,
        "simulation_end_time_step": len(starts) - 1,
        "observations": {name: {"active": True} for name in observations},
        "actions": {"electrical_storage": {"active": True}},
        "buildings": buildings,
    }
    district = checked_district(schema, path)
    district.tables.update(tables)
    return district
