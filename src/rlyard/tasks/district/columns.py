"""The columns of CityLearn's CSV files, in both of its spellings.

We use the names of release 3 throughout. Each table below maps such a name to the header of the
earlier releases, in the order in which release 1.3.6 reads columns.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np

from rlyard.system.errors import UserError

FORECAST_HOURS = {1: 6, 2: 12, 3: 24}


def _with_forecasts(headers: dict[str, str]) -> dict[str, str]:
    return headers | {
        f"{name}_predicted_{number}": f"{hours}h Prediction {header}"
        for name, header in headers.items()
        for number, hours in FORECAST_HOURS.items()
    }


# By the key under which a building's schema names the file.
OLD_HEADERS = {
    "energy_simulation": {
        "month": "Month",
        "hour": "Hour",
        "day_type": "Day Type",
        "daylight_savings_status": "Daylight Savings Status",
        "indoor_dry_bulb_temperature": "Indoor Temperature [C]",
        "average_unmet_cooling_setpoint_difference": (
            "Average Unmet Cooling Setpoint Difference [C]"
        ),
        "indoor_relative_humidity": "Indoor Relative Humidity [%]",
        "non_shiftable_load": "Equipment Electric Power [kWh]",
        "dhw_demand": "DHW Heating [kWh]",
        "cooling_demand": "Cooling Load [kWh]",
        "heating_demand": "Heating Load [kWh]",
        "solar_generation": "Solar Generation [W/kW]",
    },
    "weather": _with_forecasts(
        {
            "outdoor_dry_bulb_temperature": "Outdoor Drybulb Temperature [C]",
            "outdoor_relative_humidity": "Relative Humidity [%]",
            "diffuse_solar_irradiance": "Diffuse Solar Radiation [W/m2]",
            "direct_solar_irradiance": "Direct Solar Radiation [W/m2]",
        }
    ),
    "carbon_intensity": {"carbon_intensity": "kg_CO2/kWh"},
    "pricing": _with_forecasts({"electricity_pricing": "Electricity Pricing [$/kWh]"}),
}
# The data set baeda_3dem forecasts its prices 1, 2 and 3 hours ahead.
_HOURLY_PRICES = {
    f"electricity_pricing_predicted_{hours}": f"{hours}h Prediction Electricity Pricing"
    for hours in (1, 2, 3)
}
SET_POINT = "indoor_dry_bulb_temperature_set_point"
# Release 3 has two set points in place of the single one.
COOLING_SET_POINT = "indoor_dry_bulb_temperature_cooling_set_point"
HEATING_SET_POINT = "indoor_dry_bulb_temperature_heating_set_point"
# Release 2.1b12 reads these after a building's other columns, in this order.
HEADERS_OF_2023 = {
    "occupant_count": "Occupant Count [people]",
    SET_POINT: "Temperature Set Point [C]",
    "hvac_mode": "HVAC Mode [Off/Cooling/Heating]",
    "power_outage": "Power Outage",
}
# Columns of a building's file that release 3 reads, and 1.3.6 doesn't.
NEWER_COLUMNS = (
    "minutes",
    "seconds",
    "occupant_count",
    "hvac_mode",
    "power_outage",
    "comfort_band",
    COOLING_SET_POINT,
    HEATING_SET_POINT,
)
# Left empty in the 2022 data. They matter only if a schema observes them.
MAY_BE_BLANK = (
    "daylight_savings_status",
    "indoor_dry_bulb_temperature",
    "average_unmet_cooling_setpoint_difference",
    "indoor_relative_humidity",
)
_RANGES = {"month": (1, 12), "hour": (0, 24), "day_type": (1, 8)}


def new_observation_name(name: str) -> str:
    for number, hours in FORECAST_HOURS.items():
        name = name.replace(f"_predicted_{hours}h", f"_predicted_{number}")
    return name


def old_observation_name(name: str) -> str:
    return re.sub(r"(?<=_predicted_)[123]$", lambda m: f"{FORECAST_HOURS[int(m[0])]}h", name)


@lru_cache(maxsize=4096)
def _normalised(header: str) -> str:
    """Return a header without its unit or filler words, which differ between data sets."""
    from rlyard.readers.tables import plain_name

    name = new_observation_name(plain_name(re.sub(r"\[.*?\]|\(.*?\)", "", header)))
    return name.replace("prediction_", "").replace("outdoor_", "").replace("_", "")


def read_columns(
    path: Path, kind: str, observed: set[str], unused: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Read and check one of a district's files. Columns are found by name, in any order.

    A column in `unused` that is blank throughout is read as zeros.
    """
    from rlyard.readers.tables import read_table  # Here, so that the simulators need no Arrow.

    headers = OLD_HEADERS[kind]
    optional = dict.fromkeys(NEWER_COLUMNS, "") | HEADERS_OF_2023
    optional = optional if kind == "energy_simulation" else {}
    names = {_normalised(name): name for name in (*headers, *optional)}
    names |= {_normalised(header): name for name, header in (optional | headers).items() if header}
    first = next(iter(headers))
    table = read_table(
        path,
        lambda cell: _normalised(cell) in names,
        f"columns such as '{headers[first]}' or {first}",
    )
    if kind == "pricing" and not any(header.startswith("6h") for header in table.header):
        names = {_normalised(header): name for name, header in _HOURLY_PRICES.items()} | names
    found: dict[str, np.ndarray] = {}
    for index, header in enumerate(table.header):
        name = names.get(_normalised(header))
        if name is None:
            continue
        if name in found:
            raise UserError(f"{path}: two columns hold {name}. Remove one.")
        if name in unused and not any(map(str.strip, table.cells(index))):
            found[name] = np.zeros(len(table.rows))
            continue
        values = table.numbers(index, allow_blank=name in MAY_BE_BLANK and name not in observed)
        if name in _RANGES:
            low, high = _RANGES[name]
            if (invalid := ~np.isin(values, range(low, high + 1))).any():
                row = int(invalid.argmax())
                raise UserError(
                    f"{table.where(index, row)}: {values[row]:g} is not a whole number "
                    f"from {low} to {high}."
                )
        found[name] = values
    for name, header in headers.items():
        if name not in found and (name not in MAY_BE_BLANK or name in observed):
            raise UserError(f"{path}: the column '{header}' (or {name}) is missing.")
    blank = np.full(len(table.rows), np.nan)
    return {name: found.get(name, blank) for name in headers} | found
