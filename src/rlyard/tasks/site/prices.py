"""The prices that a controller knows for the next 24 hours."""

from __future__ import annotations

import numpy as np

from rlyard.system.durations import DAY, HOUR
from rlyard.tasks.site.calendar import weekday_of
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.tariffs import MINUTES_A_DAY, Tariff, minute_of, step_means

PRICES = ("import_price", "export_price")


class KnownPrices:
    """One tariff's prices. A schedule is always known, and a file's once a day has been added."""

    def __init__(self, tariff: Tariff, price_step: int) -> None:
        self.tariff, self._price_step = tariff, price_step
        self._schedule = None if tariff.file else tariff.on_schedule(price_step)
        self._days: dict[int, np.ndarray] = {}

    def add_day(self, clock: np.ndarray, prices: np.ndarray) -> None:
        """Each price holds from its time until the next. In a repeated hour the later counts."""
        minutes, last = np.unique(clock[::-1] % DAY // 60, return_index=True)
        latest = np.searchsorted(minutes, np.arange(MINUTES_A_DAY), "right").clip(min=1) - 1
        by_minute = prices[::-1][last][latest]
        self._days[int(clock[0]) // DAY] = step_means(by_minute, self._price_step)

    def of_day(self, day: int) -> np.ndarray | None:
        if self._schedule is not None:
            return self._schedule[int(weekday_of(day) >= 5)]
        return self._days.get(day)

    def ahead(self, clock: int, knows_tomorrow: bool = True) -> np.ndarray:
        """From the present price on. Until tomorrow's are known, today's stand in for them."""
        day, place = clock // DAY, clock % DAY // self._price_step
        today, tomorrow = self.of_day(day), self.of_day(day + 1)
        assert today is not None
        if tomorrow is None or not knows_tomorrow:
            tomorrow = today
        return np.concatenate([today[place:], tomorrow[:place]])


class PriceOutlook:
    """Both tariffs. The import price includes what its carbon is expected to cost."""

    def __init__(self, site: Site) -> None:
        self.known = {key: KnownPrices(getattr(site, key), site.price_step) for key in PRICES}
        by_hour = site.carbon_price * np.array(site.usual_carbon or [0.0] * 24)
        self._carbon_cost = np.tile(np.repeat(by_hour, HOUR // site.price_step), 2)
        self._price_step = site.price_step
        self._published = dict.fromkeys(PRICES, 0)  # The second of the day, by tariff.

    @classmethod
    def of_period(cls, site: Site, period: Period) -> PriceOutlook:
        """It holds all of a file's prices, but shows each day's only from their publication."""
        outlook = cls(site)
        for key, known in outlook.known.items():
            if known.tariff.file:
                outlook._published[key] = 60 * minute_of(known.tariff.published)
                for rows in np.split(np.arange(len(period)), period.day_starts[1:]):
                    known.add_day(period.clock[rows], getattr(period, key)[rows])
        return outlook

    def at(self, clock: int) -> np.ndarray:
        """(2, prices a day): the import prices, then the export prices."""
        second = clock % DAY
        prices = np.array(
            [
                known.ahead(clock, second >= self._published[key])
                for key, known in self.known.items()
            ]
        )
        prices[0] += self._carbon_cost[second // self._price_step :][: prices.shape[1]]
        return prices
