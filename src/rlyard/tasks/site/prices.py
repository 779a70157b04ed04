"""The prices that a controller knows for the next 24 hours."""

from __future__ import annotations

import numpy as np

from rlyard.system.durations import DAY, HOUR
from rlyard.tasks.site.calendar import weekday_of
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.real_time import RealTimePrices
from rlyard.tasks.site.tariffs import MINUTES_A_DAY, PRICES, Tariff, minute_of, step_means


class KnownPrices:
    """Prices that are known in advance: a schedule's, or a day-ahead file's once they are added."""

    def __init__(self, tariff: Tariff, price_step: int) -> None:
        self.tariff, self._price_step = tariff, price_step
        self._schedule = None if tariff.file else tariff.on_schedule(price_step)
        self._days: dict[int, np.ndarray] = {}
        self.published = 0  # The second of the day before which tomorrow's prices are not shown.

    def add_day(self, clock: np.ndarray, prices: np.ndarray) -> None:
        """Add one day's prices, each of which holds from its time until the next.

        In an hour that the clocks repeat, the later price counts.
        """
        minutes, last = np.unique(clock[::-1] % DAY // 60, return_index=True)
        latest = np.searchsorted(minutes, np.arange(MINUTES_A_DAY), "right").clip(min=1) - 1
        by_minute = prices[::-1][last][latest]
        self._days[int(clock[0]) // DAY] = step_means(by_minute, self._price_step)

    def of_day(self, day: int) -> np.ndarray | None:
        if self._schedule is not None:
            return self._schedule[int(weekday_of(day) >= 5)]
        return self._days.get(day)

    def paid(self, clock: int, now: int) -> float:
        """Return the price at `clock`, which is known whatever the time `now`."""
        prices = self.of_day(clock // DAY)
        assert prices is not None
        return float(prices[clock % DAY // self._price_step])

    def ahead(self, clock: int) -> np.ndarray:
        """Return the prices for 24 hours, from the present one on.

        Until tomorrow's prices are known, today's stand in for them.
        """
        day, place = clock // DAY, clock % DAY // self._price_step
        today, tomorrow = self.of_day(day), self.of_day(day + 1)
        assert today is not None
        if tomorrow is None or clock % DAY < self.published:
            tomorrow = today
        return np.concatenate([today[place:], tomorrow[:place]])


def _prices_of(site: Site, key: str) -> KnownPrices | RealTimePrices:
    tariff, step = getattr(site, key), site.price_step
    if tariff.is_real_time:
        return RealTimePrices(tariff, step, site.price_intervals.get(key, step))
    return KnownPrices(tariff, step)


class PriceOutlook:
    """What a controller knows of the import and export prices.

    The import price includes what its carbon is expected to cost.
    """

    def __init__(self, site: Site) -> None:
        self.known = {key: _prices_of(site, key) for key in PRICES}
        by_hour = site.carbon_price * np.array(site.usual_carbon or [0.0] * 24)
        self._carbon_cost = np.tile(np.repeat(by_hour, HOUR // site.price_step), 2)
        self._price_step = site.price_step

    @classmethod
    def of_period(cls, site: Site, period: Period) -> PriceOutlook:
        """Return an outlook with all of a period's prices, each shown only once it is known."""
        outlook = cls(site)
        for key, known in outlook.known.items():
            if known.tariff.file:
                if isinstance(known, KnownPrices):
                    known.published = 60 * minute_of(known.tariff.published)
                for rows in np.split(np.arange(len(period)), period.day_starts[1:]):
                    known.add_day(period.clock[rows], getattr(period, key)[rows])
        return outlook

    def at(self, clock: int) -> np.ndarray:
        """Return the import and export prices for the next 24 hours, as (2, prices a day)."""
        prices = np.array([known.ahead(clock) for known in self.known.values()])
        prices[0] += self._carbon_cost[clock % DAY // self._price_step :][: prices.shape[1]]
        return prices

    def paid(self, clock: int, now: int) -> np.ndarray:
        """Return the true import and export price at `clock`, or NaN if not known by `now`."""
        prices = np.array([known.paid(clock, now) for known in self.known.values()])
        prices[0] += self._carbon_cost[clock % DAY // self._price_step]
        return prices
