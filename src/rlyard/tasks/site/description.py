"""All that a controller may know of a site in advance. It is stored with each policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import Field

from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.settings import Settings
from rlyard.tasks.interface import Context
from rlyard.tasks.site.config import Battery
from rlyard.tasks.site.tariffs import Tariff

# The columns of `Site.equipment`. Energies are in kWh, and powers in kW.
CAPACITY, POWER, ONE_WAY_EFFICIENCY, RESERVE, INITIAL, WEAR = range(6)
CHARGE_FROM_GRID, EXPORT_TO_GRID, IMPORT_LIMIT, EXPORT_LIMIT, STANDBY = range(6, 11)


class Home(Settings):
    """The meters and the battery behind one connection to the grid."""

    name: str
    battery: Battery
    meters: int = 1  # With `billing: together`, how many meters and batteries it adds up.
    at_the_grid: bool = False  # True for a grid meter: its load and PV are import and export.
    most_power: float  # A load or PV above this many kW is taken to be a faulty reading.


class Site(Settings):
    homes: tuple[Home, ...]
    step: int  # Seconds.
    price_step: int  # Seconds: a multiple of the step, within which no price changes.
    timezone: str | None = None
    import_limit: float | None = None
    export_limit: float | None = None
    import_price: Tariff
    export_price: Tariff
    peak_price: float = 0.0
    carbon_price: float = 0.0
    # The training split's mean intensity in each hour, which stands in for a forecast.
    usual_carbon: tuple[float, ...] | None = None
    # For each price file: its mean absolute price in the training split, before markup and tax.
    usual_prices: dict[str, float] = Field(default_factory=dict)
    # For each price file: the seconds that one price lasts, which is a multiple of `price_step`.
    price_intervals: dict[str, int] = Field(default_factory=dict)
    step_cost: float = 1.0  # The cost of a typical step's load, which is the unit of rewards.

    @classmethod
    def of_conditions(cls, conditions: Mapping[str, Any]) -> Self:
        return cls.parse(conditions["site"], "The stored site")

    @property
    def hours(self) -> float:
        """Return the length of a step in hours."""
        return self.step / HOUR

    @property
    def steps_a_day(self) -> int:
        return DAY // self.step

    @property
    def prices_a_day(self) -> int:
        return DAY // self.price_step

    def check_steps(self, other: Site) -> None:
        """Refuse a site whose steps differ from those that a policy was made for."""
        if (self.step, self.price_step) != (other.step, other.price_step):
            raise UserError(
                f"The policy was made for steps of {self.step // 60} minutes and prices that last "
                f"{self.price_step // 60}, not {other.step // 60} and {other.price_step // 60}."
            )

    def with_batteries(self, batteries: list[Battery]) -> Site:
        pairs = zip(self.homes, batteries, strict=True)
        homes = tuple(home.model_copy(update={"battery": battery}) for home, battery in pairs)
        return self.model_copy(update={"homes": homes})

    def without_batteries(self) -> Site:
        return self.with_batteries([home.battery.resized(0, 0) for home in self.homes])

    def equipment(self) -> np.ndarray:
        """Return the batteries and limits as (homes, columns), for the compiled simulator."""
        limits = [np.inf if x is None else x for x in (self.import_limit, self.export_limit)]
        rows = []
        for home in self.homes:
            battery = home.battery
            capacity, one_way = battery.capacity * home.meters, battery.efficiency**0.5
            power = capacity / one_way / self.hours  # More could not be used within a step.
            if battery.power is not None:
                power = min(power, battery.power * home.meters)
            energies = battery.reserve * capacity, battery.initial * capacity
            switches = battery.charge_from_grid, battery.export_to_grid
            standby = battery.standby / 1000 * home.meters if battery.is_present else 0.0
            rows.append(
                [capacity, power, one_way, *energies, battery.wear, *switches, *limits, standby]
            )
        return np.array(rows, dtype=float)


@dataclass(frozen=True, kw_only=True)
class SiteContext(Context):
    site: Site
    equipment: np.ndarray  # (batch, columns). Copies of the site follow each other.

    def own_facts(self) -> dict[str, Any]:
        return self.site.model_dump(mode="json")

    @classmethod
    def with_own_facts(
        cls, plain: Context, facts: Mapping[str, Any], batteries: np.ndarray | None
    ) -> Context:
        """Return the context of the named homes, or else of all of the site's homes in order.

        `batteries` has each row's capacity in kWh and its power in kW.
        """
        site, rows = Site.parse(facts, "The stored site"), plain.batch_size
        by_name = {home.name: home for home in site.homes}
        if all(each.name in by_name for each in plain.buildings):
            homes = tuple(by_name[each.name] for each in plain.buildings)
        elif rows % len(site.homes) == 0 and all(each.is_nameless for each in plain.buildings):
            homes = site.homes * (rows // len(site.homes))
        else:
            return plain  # Only a policy that needs nothing of the site can play other homes.
        own = site.model_copy(update={"homes": homes})
        told = [(each.battery_capacity, each.battery_power) for each in plain.buildings]
        is_other = np.abs(own.equipment()[:, [CAPACITY, POWER]] - told) > 1e-6  # False for NaN.
        if is_other.any():
            raise UserError("On the site, give other sizes as `batteries`.")
        if batteries is not None:
            pairs = zip(homes, batteries, strict=True)
            own = own.with_batteries([h.battery.resized(*sizes / h.meters) for h, sizes in pairs])
        names = zip(plain.buildings, homes, strict=True)
        buildings = tuple(replace(each, name=home.name) for each, home in names)
        return cls(**vars(replace(plain, buildings=buildings)), site=own, equipment=own.equipment())


def site_context(context: Context, controller: str) -> SiteContext:
    if not isinstance(context, SiteContext):
        raise UnsupportedSpaceError(f"This {controller} is for the task site.")
    return context
