"""Discomfort in buildings whose heating or cooling is controlled, under citylearn-3 rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.district.columns import COOLING_SET_POINT, HEATING_SET_POINT
from rlyard.tasks.district.schema import District

# The sign with which each action heats. The last one cools when it is negative.
HEATING_SIGNS = {"cooling_device": -1, "heating_device": 1, "cooling_or_heating_device": 1}
# A device at full power is taken to move the temperature by at least this many °C. So it takes at
# most its power divided by this to hold a building one degree warmer or cooler.
DEGREES_AT_FULL_POWER = 5.0
_COMFORT_BAND = 2.0  # °C. CityLearn 3 takes this where a file has no column `comfort_band`.
_AUTOMATIC = 3  # The `hvac_mode` in which a building may both cool and heat.
_USES = {"cooling": (1, COOLING_SET_POINT), "heating": (2, HEATING_SET_POINT)}


class Hvac(NamedTuple):
    """One building's controlled heating or cooling, as the real CityLearn describes it."""

    building: int
    power: float  # The kW of electricity that the larger controlled device takes at most.
    ideal_load: list[float]  # For each row, the action that meets the demand in the file.


class Discomfort(NamedTuple):
    """How far the occupied buildings were outside their comfort band in one episode."""

    degree_hours: float  # Summed over the buildings.
    share: float  # The share of the occupied time that was outside the band.
    grid_kwh: float  # A bound on the electricity that staying inside would have taken.


class Rooms:
    """Follows the indoor temperatures through an episode, in every copy of a district.

    As in CityLearn's own measure, a building is comfortable from its heating set point less the
    band, to its cooling set point plus the band. A set point that its file lacks is no limit.
    """

    def __init__(self, district: District, controlled: Sequence[Hvac]) -> None:
        self.controlled, self._hours = controlled, district.hours_per_row
        names = list(district.buildings)
        self._counts = np.zeros((district.rows, len(names)), bool)
        self._band = np.full(self._counts.shape, _COMFORT_BAND)
        self._kwh_a_degree_hour = np.zeros(len(names))
        self._has_cooling_limit = district.series(COOLING_SET_POINT).any(axis=0)
        self._has_heating_limit = district.series(HEATING_SET_POINT).any(axis=0)
        for number, power, _ in controlled:
            # A file that never shows anyone at home has no data on it, so every row counts.
            occupied = district.column(names[number], "occupant_count") > 0
            self._counts[:, number] = occupied if occupied.any() else True
            if district.file_of(names[number], "comfort_band"):
                self._band[:, number] = district.column(names[number], "comfort_band")
            self._kwh_a_degree_hour[number] = power / DEGREES_AT_FULL_POWER

    def reset(self, copies: int) -> None:
        self._totals = np.zeros((3, copies))  # Degree-hours, rows outside the band, and kWh.
        self._occupied_rows = 0

    def step(self, row: int, indoors: np.ndarray) -> np.ndarray:
        """Return a row's discomfort as kWh from the grid, (copies, buildings).

        `indoors` has the row's temperature, cooling set point and heating set point,
        (3, copies, buildings). The set points are not the file's where an occupant changed them.
        """
        temperature, cooling, heating = indoors
        too_hot = np.where(self._has_cooling_limit, temperature - cooling - self._band[row], 0)
        too_cold = np.where(self._has_heating_limit, heating - self._band[row] - temperature, 0)
        degrees = np.where(self._counts[row], np.maximum(too_hot, too_cold).clip(min=0), 0)
        kwh = degrees * self._hours * self._kwh_a_degree_hour
        self._totals += np.sum([degrees * self._hours, degrees > 0, kwh], axis=2)
        self._occupied_rows += int(self._counts[row].sum())
        return kwh

    def discomfort(self, copy: int) -> Discomfort:
        degree_hours, rows, kwh = self._totals[:, copy].tolist()
        return Discomfort(degree_hours, rows / max(self._occupied_rows, 1), kwh)


def check_comfort_columns(district: District) -> None:
    """Refuse controlled heating or cooling that would have no effect, or no set point to keep."""
    for name, building in district.buildings.items():
        actions = set(district.active("actions", name)) if building.get("dynamics") else set()
        source = f"{district.path}: buildings.{name}: {building['energy_simulation']}"
        has_modes = district.file_of(name, "hvac_mode") is not None
        for use, (mode, set_point) in _USES.items():
            is_controlled = actions & {f"{use}_device", "cooling_or_heating_device"}
            if not (is_controlled and building.get(f"{use}_device")):
                continue
            if use == "heating" and not has_modes:
                raise UserError(
                    f"{source} has no column hvac_mode, so CityLearn would never heat. Add it, "
                    "with 0 for off, 1 for cooling, 2 for heating or 3 for both."
                )
            modes = district.column(name, "hvac_mode")
            may_run = not has_modes or np.isin(modes, (mode, _AUTOMATIC)).any()
            if may_run and not district.column(name, set_point).any():
                raise UserError(
                    f"{source} has no values for {set_point}. The {use} is controlled, and the "
                    "score needs that column to tell whether the building is comfortable."
                )
