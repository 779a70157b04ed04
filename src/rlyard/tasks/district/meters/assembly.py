"""Putting meter readings, a tariff, carbon and weather together as a CityLearn district."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.readers.meters.config import SeriesFile
from rlyard.readers.meters.exports import Readings, read_exports
from rlyard.readers.meters.headers import WEATHER
from rlyard.readers.meters.home_clock import HomeClock
from rlyard.readers.meters.joining import load_and_pv, shared_period
from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.meters.side_series import MOST_CARBON, read_series
from rlyard.readers.tables import natural_order, plain_name
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError
from rlyard.tasks.district.columns import OLD_HEADERS
from rlyard.tasks.district.config import CHANGED_BY_ACTIONS
from rlyard.tasks.district.meters.batteries import as_device, batteries_of
from rlyard.tasks.district.meters.config import KEY, Building, MetersConfig, Schedule
from rlyard.tasks.district.schema import District, checked_district

Columns = dict[str, np.ndarray]


def metered_district(files: Sequence[Path], config: MetersConfig) -> tuple[District, list[str]]:
    """Return a district of the hours that all meters cover, and notes on how they were read."""
    read = read_exports(files, config)
    series: dict[str, TimeSeries] = {}
    for key, name in config.files():
        if key != "batteries":
            source = own if isinstance(own := getattr(config, key), SeriesFile) else None
            series |= read_series(key, Path(name), config, read.notes, source)
    home = HomeClock.of(read, config)
    read.notes += home.notes
    starts, clock = shared_period(read, series.values(), config)
    days = clock // DAY
    calendar = {
        "month": clock.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1,
        "hour": clock % DAY // HOUR + 1,  # CityLearn counts hours by their ends.
        "day_type": (days + 3) % 7 + 1,  # From Monday. 1970 began on a Thursday.
    }
    shared = {name: hourly.during(starts) for name, hourly in series.items()}
    for key, term in (("tariff", "price"), ("carbon", "emission")):
        if isinstance(schedule := getattr(config, key), tuple):
            shared[key] = _on_schedule(key, schedule, calendar, home)
        if key not in shared:
            read.notes.append(f"{KEY}.{key} is not set, so the score leaves out {term}.")
    return _assemble(files[0], config, read, starts, calendar, shared), read.notes


def _on_schedule(key: str, schedule: Schedule, calendar: Columns, home: HomeClock) -> np.ndarray:
    values = np.array(schedule)
    home.check_schedule(f"{KEY}.{key}", values)
    if key == "carbon" and not 0 <= values.min() <= values.max() <= MOST_CARBON:
        raise UserError(f"{KEY}.carbon is in kg for a kWh, such as 0.35.")
    return values[(calendar["day_type"] > 5).astype(int), calendar["hour"] - 1]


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
    entries = {plain_name(name): entry for name, entry in config.buildings.items()}
    batteries = batteries_of(read.names, config)
    buildings: dict[str, Any] = {}
    for number, plain in enumerate(sorted(read.names, key=natural_order), start=1):
        load, pv = load_and_pv(read, plain, starts)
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
