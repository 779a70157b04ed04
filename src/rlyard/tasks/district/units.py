"""The unit and range of each of CityLearn's observations."""

from __future__ import annotations

import re

from rlyard.tasks.interface import Quantity

# By a pattern that the name contains. The first that matches counts.
_QUANTITIES = {
    r"^month$": Quantity("month", 1, 12),
    r"^hour$": Quantity("hour of the day, counted by its end", 1, 24),
    r"^day_type$": Quantity("day of the week from Monday, or 8 for a holiday", 1, 8),
    r"^(daylight_savings_status|power_outage)$": Quantity("0 or 1", 0, 1),
    r"_soc$": Quantity("share of the capacity", 0, 1, checked=True),
    r"temperature|set_?point|comfort_band": Quantity("°C"),
    r"humidity": Quantity("%", 0, 100),
    r"irradiance": Quantity("W/m²", 0),
    r"carbon_intensity": Quantity("kg for a kWh", 0, 3, checked=True),
    r"pricing": Quantity("currency for a kWh"),
    r"occupant_count": Quantity("people", 0),
    r"electricity_consumption": Quantity("kWh in the step"),
    r"load|generation|demand": Quantity("kWh in the step", 0),
}


def quantity_of(name: str) -> Quantity:
    found = (each for pattern, each in _QUANTITIES.items() if re.search(pattern, name))
    return next(found, Quantity())
