"""What a controller sees at the start of a step. The simulator and `rlyard control` share this."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeVar

import numpy as np
from gymnasium.spaces import Box

from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.interface import BuildingInfo, Quantity
from rlyard.tasks.site import description as columns
from rlyard.tasks.site.calendar import date_of
from rlyard.tasks.site.description import Site, SiteContext
from rlyard.tasks.site.inverter import SETTING
from rlyard.tasks.site.prices import PriceOutlook
from rlyard.tasks.site.tariffs import PRICES

Entry = TypeVar("Entry")
NAMES = ("hour", "weekday", "day_of_year", "load", "pv", "charge", "month_peak")
HOUR_OF_DAY, WEEKDAY, DAY_OF_YEAR, LOAD, PV, CHARGE, MONTH_PEAK, FIRST_PRICE = range(8)
PERIODS = MappingProxyType({"hour": 24, "weekday": 7, "day_of_year": 366})


def observation_names(site: Site) -> tuple[str, ...]:
    minutes = range(0, DAY // 60, site.price_step // 60)
    prices = (f"{key}_in_{ahead}_min" if ahead else key for key in PRICES for ahead in minutes)
    return (*NAMES, *prices)


def quantity_of(site: Site, name: str) -> Quantity:
    most_power = max(home.most_power for home in site.homes)
    is_forecast = any(name.startswith(key) and getattr(site, key).is_real_time for key in PRICES)
    price = "currency for a kWh, with markup and tax"
    price += ", as forecast from past prices" if is_forecast else ""
    return {
        "hour": Quantity("hours since local midnight, at the step's start", 0, 24, checked=True),
        "weekday": Quantity("days since Monday", 0, 6),
        "day_of_year": Quantity("day of the year", 1, 366),
        "load": Quantity("kW, the last step's mean", 0, most_power, checked=True),
        "pv": Quantity("kW, the last step's mean", 0, most_power, checked=True),
        "charge": Quantity("share of the battery's capacity", 0, 1, checked=True),
        "month_peak": Quantity("kW, the month's highest import so far", 0, None),
    }.get(name, Quantity(price))


def context_of(site: Site, copies: int = 1) -> SiteContext:
    names, equipment = observation_names(site), site.equipment()
    buildings = tuple(
        BuildingInfo(home.name, capacity, power, 0.0, capacity, names, SETTING)
        for home, (capacity, power, *_) in zip(site.homes, equipment.tolist(), strict=True)
    )
    return SiteContext(
        Box(-np.inf, np.inf, (len(names),), np.float32),
        Box(-1, 1, (len(SETTING),), np.float32),
        batch_size=copies * len(buildings),
        observation_names=names,
        action_names=SETTING,
        periods=dict(PERIODS),
        buildings=buildings * copies,
        is_random=False,
        site=site,
        equipment=np.tile(equipment, (copies, 1)),
    )


def own_entries(by_home: Mapping[str, Entry], context: SiteContext) -> list[Entry]:
    """Return what a policy has stored for each stream's home.

    A policy that was made for a single home uses that home's entry for every stream.
    """
    if len(by_home) == 1:
        return [*by_home.values()] * context.batch_size
    if unknown := [each.name for each in context.buildings if each.name not in by_home]:
        hint = suggestion(unknown[0], by_home)
        raise UserError(f"The policy was not made for the home {unknown[0]}. {hint}")
    return [by_home[each.name] for each in context.buildings]


class Reading(NamedTuple):
    """The state at a step's start. Each array is (batch,), and the powers are the last step's."""

    clock: int
    load: np.ndarray
    pv: np.ndarray
    grid: np.ndarray
    charge: np.ndarray  # kWh


class Observer:
    """Turns one reading after another into observations, and rewards for the last actions."""

    def __init__(self, context: SiteContext) -> None:
        self._site, self._equipment = context.site, context.equipment
        self._capacity = np.maximum(context.equipment[:, columns.CAPACITY], 1e-12)
        self._peak = np.zeros(context.batch_size)
        self._last: tuple[Reading, np.ndarray] | None = None
        self._is_real_time = any(getattr(self._site, key).is_real_time for key in PRICES)
        # The time, traded kWh and assumed prices of each step whose true price is not known yet.
        self._unsettled: list[tuple[int, np.ndarray, np.ndarray]] = []

    def observe(self, reading: Reading, outlook: PriceOutlook) -> tuple[np.ndarray, np.ndarray]:
        prices = outlook.at(reading.clock)
        today, rewards = date_of(reading.clock // DAY), np.zeros(len(self._peak))
        if self._last:
            last, last_prices = self._last
            peak = np.maximum(self._peak, reading.grid)
            saving = self._saving(last, reading, *last_prices[:, 0])
            if self._is_real_time:
                self._unsettled.append((last.clock, self._traded(reading), last_prices[:, 0]))
                saving += self._settle(outlook, last.clock + self._site.step)
            rewards = (saving - self._site.peak_price * (peak - self._peak)) / self._site.step_cost
            is_same_month = date_of(last.clock // DAY).replace(day=1) == today.replace(day=1)
            self._peak = peak if is_same_month else np.zeros_like(peak)
        self._last = reading, prices
        observations = np.empty((len(rewards), FIRST_PRICE + prices.size), np.float32)
        hour = reading.clock % DAY / HOUR
        observations[:, :LOAD] = hour, today.weekday(), today.timetuple().tm_yday
        observations[:, LOAD], observations[:, PV] = reading.load, reading.pv
        observations[:, CHARGE] = reading.charge / self._capacity
        observations[:, MONTH_PEAK] = self._peak
        observations[:, FIRST_PRICE:] = prices.ravel()
        return observations, rewards

    def _unaided(self, now: Reading) -> np.ndarray:
        """Return the last step's import with no battery, in kW."""
        return np.maximum(now.load - now.pv, -self._equipment[:, columns.EXPORT_LIMIT])

    def _traded(self, now: Reading) -> np.ndarray:
        """Return the kWh that the last step bought less, and sold more, than with no battery.

        The shape is (2, batch).
        """
        unaided = self._unaided(now)
        changes = [side(unaided, 0) - side(now.grid, 0) for side in (np.maximum, np.minimum)]
        return self._site.hours * np.array(changes)

    def _settle(self, outlook: PriceOutlook, now: int) -> np.ndarray:
        """Return what the true prices that are now known add to savings that used a forecast.

        A reward must not give a price away before it is known, so its correction comes later.
        """
        correction, waiting = np.zeros(len(self._peak)), []
        for clock, traded, assumed in self._unsettled:
            paid = outlook.paid(clock, now)
            best = np.where(np.isnan(paid), assumed, paid)
            correction += (best - assumed) @ traded
            if np.isnan(paid).any() and now - clock < HOUR:
                waiting.append((clock, traded, best))
        self._unsettled = waiting
        return correction

    def _saving(self, last: Reading, now: Reading, buy: float, sell: float) -> np.ndarray:
        """Return the money that the last step saved against having no battery, less the wear."""
        equipment, unaided = self._equipment, self._unaided(now)
        costs = [grid * np.where(grid > 0, buy, sell) for grid in (unaided, now.grid)]
        delivered = (
            np.maximum(last.charge - now.charge, 0) * equipment[:, columns.ONE_WAY_EFFICIENCY]
        )
        return self._site.hours * (costs[0] - costs[1]) - equipment[:, columns.WEAR] * delivered
