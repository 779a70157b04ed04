"""Prices that are known only afterwards, and the forecast that stands in for those to come."""

from __future__ import annotations

import numpy as np

from rlyard.system.durations import DAY, HOUR
from rlyard.tasks.site.tariffs import MINUTES_A_DAY, Tariff

REMEMBERED_DAYS = 7
LONGEST_WAIT = 2 * HOUR  # An older price says nothing of the present.
_SPIKE_SHARE = 0.02  # The highest and the lowest prices are left out of the usual day's shape.


class RealTimePrices:
    """One tariff with `published: never`. A price is known once its `interval` has ended."""

    def __init__(self, tariff: Tariff, price_step: int, interval: int) -> None:
        self.tariff, self.interval, self._price_step = tariff, interval, price_step
        self._given: dict[int, np.ndarray] = {}  # By day: a price at each minute that starts one.
        self._days: dict[int, np.ndarray] = {}  # By day: a price for each price step, or NaN.
        self._fits: dict[int, tuple[np.ndarray, float]] = {}

    def add_day(self, clock: np.ndarray, prices: np.ndarray) -> None:
        """Add some prices of one day. Each holds until the next, or the end of its interval.

        In a repeated hour the earlier counts, since the later would come from the future.
        """
        day = int(clock[0]) // DAY
        given = self._given.setdefault(day, np.full(MINUTES_A_DAY, np.nan))
        minutes, first = np.unique(clock % DAY // 60, return_index=True)
        given[minutes] = prices[first]
        parts = given.reshape(-1, self.interval // 60)
        latest = np.maximum.accumulate(~np.isnan(parts) * np.arange(parts.shape[1]), axis=1)
        held = np.take_along_axis(parts, latest, axis=1)
        self._days[day] = _mean(held.reshape(-1, self._price_step // 60), axis=1)
        self._fits.clear()

    def paid(self, clock: int, now: int) -> float:
        """Return the price at `clock`, or NaN if that is not known by `now`."""
        prices = self._days.get(clock // DAY)
        if prices is None or clock // self.interval >= now // self.interval:
            return np.nan
        return float(prices[clock % DAY // self._price_step])

    def latest(self, now: int) -> tuple[int, float] | None:
        """Return the time and the value of the last known price, if that is recent."""
        last = now // self.interval * self.interval - self._price_step
        for clock in range(last, last - LONGEST_WAIT - 1, -self._price_step):
            if not np.isnan(price := self.paid(clock, now)):
                return clock, price
        return None

    def ahead(self, clock: int) -> np.ndarray:
        """Return a forecast for 24 hours, from the present price on.

        It is the last week's usual day, plus a fading share of the last price's departure from it.
        """
        if (day := clock // DAY) not in self._fits:
            self._fits[day] = self._fit(day)
        usual, persistence = self._fits[day]
        then, price = self.latest(clock) or (clock, usual[clock % DAY // self.interval])
        intervals = np.arange(clock, clock + DAY, self._price_step) // self.interval
        surprise = price - usual[then % DAY // self.interval]
        fading = persistence ** (intervals - then // self.interval)
        return np.asarray(usual[intervals % len(usual)] + surprise * fading)

    def _fit(self, day: int) -> tuple[np.ndarray, float]:
        """Return the usual price in each interval, and the share of a departure that lasts one."""
        count = DAY // self.interval
        days = [self._days[d] for d in range(day - REMEMBERED_DAYS, day) if d in self._days]
        past = _mean(np.reshape(days, (len(days), count, self.interval // self._price_step)), 2)
        known = past[~np.isnan(past)]
        if len(known) < count:  # With less than a day to go by, the last price is taken to last.
            return np.zeros(count), 1.0
        past = past.clip(*np.quantile(known, [_SPIKE_SHARE, 1 - _SPIKE_SHARE]))
        level = float(np.nanmean(past))
        shape = np.nan_to_num(_mean(past, axis=0) - level)
        if len(days) > 1:  # The part of the shape that chance explains is not worth trading on.
            chance = np.nanvar(past - shape - _mean(past, axis=1)[:, None]) / (len(days) - 1)
            shape *= max(1 - chance / (shape.var() + 1e-30), 0.0)
        departures = np.nan_to_num(past - level - shape).ravel()
        persistence = departures[1:] @ departures[:-1] / (departures @ departures + 1e-30)
        return level + shape, max(float(persistence), 0.0)


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean of the values that are not NaN, or NaN where there is none."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.where(counts, np.nansum(values, axis=axis) / np.maximum(counts, 1), np.nan)
