"""A batch's observations arranged by district and home, for battery and PV controllers."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.district.coverage import BATTERY, CHARGE, NET
from rlyard.tasks.interface import Context

if TYPE_CHECKING:
    from rlyard.tasks.district.env import DistrictEnv

NEEDED = ("non_shiftable_load", "solar_generation", CHARGE, NET, "hour")
OPTIONAL = ("electricity_pricing", "carbon_intensity")  # Taken to be 1 if they are not observed.


def battery_mask(context: Context) -> np.ndarray:
    """Return a mask over the actions that is 1 for the battery, and 0 for any other device."""
    return np.array([name == BATTERY for name in context.action_names], dtype=float)


def always_on_mask(context: Context) -> np.ndarray:
    """Return a mask of the actions that the battery rules hold at 1: chargers and appliances."""
    prefixes = ("electric_vehicle_storage", "deferrable_appliance_")
    return np.array([name.startswith(prefixes) for name in context.action_names])


class Reading(NamedTuple):
    """The observations of one row. Each field is (districts, buildings)."""

    load: np.ndarray
    solar: np.ndarray
    charge: np.ndarray  # From 0 to 1.
    net: np.ndarray
    hour: np.ndarray
    price: np.ndarray
    carbon: np.ndarray


class Homes:
    """The homes in a batch. Copies of a district are recognised by repeated building names."""

    def __init__(self, context: Context, controller: str) -> None:
        names, buildings = context.observation_names, context.buildings
        if not buildings or BATTERY not in context.action_names:
            raise UnsupportedSpaceError(f"{controller} is for districts with an {BATTERY} action.")
        if missing := [name for name in NEEDED if name not in names]:
            raise UnsupportedSpaceError(f"{controller} needs the observation {missing[0]}.")
        size = len({building.name for building in buildings})
        self.shape = (len(buildings) // size, size)
        self.columns = [names.index(n) if n in names else None for n in (*NEEDED, *OPTIONAL)]
        self._battery = battery_mask(context)
        usable = [BATTERY in (each.action_names or (BATTERY,)) for each in buildings]
        hours = context.hours_per_step  # These controllers ask for an hour's energy.
        facts = [(b.battery_capacity, b.battery_power, b.action_energy / hours) for b in buildings]
        self.capacity, self.power, self.action_energy = np.reshape(
            np.transpose(facts) * usable, (3, *self.shape)
        ).astype(float, "C")
        if not np.isfinite([self.capacity, self.action_energy]).all():
            raise UserError(f"{controller} must be told the size of each of the batteries.")
        if not self.capacity.any():
            raise UnsupportedSpaceError(f"{controller} needs a battery.")

    def read(self, observations: np.ndarray) -> Reading:
        table = observations.astype(float).reshape(*self.shape, -1)
        return Reading(*(np.ones(self.shape) if c is None else table[..., c] for c in self.columns))

    def actions(self, drawn: np.ndarray) -> np.ndarray:
        """Return the actions that ask the batteries to draw these kWh, (districts, buildings)."""
        shares = drawn / np.where(self.action_energy > 0, self.action_energy, np.inf)
        return np.clip(shares, -1, 1).reshape(-1, 1) * self._battery


def homes_of(env: DistrictEnv, controller: str) -> Homes:
    """Return the environment's homes, or raise unless it is hourly with only batteries and PV."""
    if env.district.hours_per_row != 1:
        raise UnsupportedSpaceError(f"{controller} needs hourly rows.")
    thermal = (env.district.series(f"{use}_demand") for use in ("cooling", "heating", "dhw"))
    if env.context.action_names != (BATTERY,) or any(demand.any() for demand in thermal):
        raise UnsupportedSpaceError(f"{controller} is for districts of batteries and PV alone.")
    return Homes(env.context, controller)
