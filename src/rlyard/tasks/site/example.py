"""The home that is used when `site.data` is not set: Building 1 of the 2022 CityLearn challenge."""

from __future__ import annotations

from datetime import date

import numpy as np

from rlyard.readers.meters.exports import Readings
from rlyard.readers.meters.series import TimeSeries
from rlyard.system.durations import DAY, HOUR
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.site.calendar import day_number
from rlyard.tasks.site.config import Battery, SiteConfig
from rlyard.tasks.site.reading import read_files
from rlyard.tasks.site.tariffs import DAY_AHEAD_TIME, Tariff

_DATA_SET, _BUILDING = "citylearn_challenge_2022_phase_1", "Building_1"
_PV_KW, _BATTERY = 4.0, Battery(capacity=6.4, power=5.0)  # As its schema gives them.
_FIRST_ROW = day_number(date(2016, 8, 1)) * DAY - HOUR


def example_home(config: SiteConfig) -> tuple[SiteConfig, Readings, dict[str, TimeSeries]]:
    """Return the example's settings, its readings, and its series of prices and carbon.

    The home's own battery, prices and carbon fill in whatever `config` leaves out.
    """
    district = read_district(find_schema(_DATA_SET)).with_buildings([_BUILDING])
    clock = _FIRST_ROW + HOUR * np.arange(district.rows)

    def column(name: str, scale: float = 1.0) -> TimeSeries:
        values = scale * district.series(name)[:, 0].astype(float)
        return TimeSeries(clock, clock, values, False, _DATA_SET)

    read, series = read_files(config)
    read.names["building_1"] = _BUILDING
    read.energy["building_1", "load"] = column("non_shiftable_load")
    read.energy["building_1", "pv"] = column("solar_generation", _PV_KW / 1000)
    read.notes.append(f"site.data is not set, so this is {_BUILDING} of {_DATA_SET}.")
    filled: dict[str, object] = {"battery": config.battery or _BATTERY}
    for key, name in (("import_price", "electricity_pricing"), ("carbon", "carbon_intensity")):
        if getattr(config, key) is None:
            # Its prices follow a fixed schedule, so they are known in advance.
            filled[key] = Tariff(file=_DATA_SET, published=DAY_AHEAD_TIME)
            series[key] = column(name)
    return config.model_copy(update=filled), read, series
