"""The prices that a site sends: which are taken, which are refused, and what the state keeps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError
from rlyard.tasks.site.calendar import date_of, day_number
from rlyard.tasks.site.control.price_checks import Fault, PriceCheck
from rlyard.tasks.site.control.readings import is_whole_day, local_clock
from rlyard.tasks.site.prices import KnownPrices
from rlyard.tasks.site.real_time import LONGEST_WAIT, RealTimePrices

Sent = dict[datetime, float]  # Prices before markup and tax, by the time from which each holds.
_LIKE = {"large": "for a MWh or in cents", "small": "divided by 1,000 twice"}


class PriceFeed(ABC):
    """Checks the prices that are sent for one tariff, and adds the good ones to `known`."""

    def __init__(
        self, key: str, known: KnownPrices | RealTimePrices, check: PriceCheck, zone: str | None
    ) -> None:
        self._key, self._known, self._check, self._zone = key, known, check, zone
        self.refused: dict[int, Fault] = {}  # By day, until its prices are sent properly.
        # Prices that the state file may hold, and that have turned out to be bad.
        self.withdrawn: set[tuple[datetime, float]] = set()

    def take(self, prices: Sent, are_stored: bool) -> Sent:
        """Take or refuse each day of these prices. Return those that were taken and are news."""
        days: dict[int, Sent] = defaultdict(dict)
        for time in sorted(prices, key=lambda time: time.replace(tzinfo=time.tzinfo or UTC)):
            days[local_clock(time, self._zone) // DAY][time] = prices[time]
        news: Sent = {}
        for day, own in days.items():
            news |= self._take_day(day, own)
            if are_stored and day in self.refused:
                self.withdrawn |= own.items() - news.items()
        return news

    @abstractmethod
    def _take_day(self, day: int, prices: Sent) -> Sent:
        """Take or refuse one day's prices, and return those that were taken and are news."""

    @abstractmethod
    def require(self, clock: int) -> None:
        """Raise the reason why the step at `clock` can't be controlled, if there is one."""

    def reason(self, day: int) -> str:
        """Return why a day's prices were refused."""
        fault = self.refused[day]
        return (
            f"{self._key} for {date_of(day)} is far too {fault}, as if {_LIKE[fault]}. Send it "
            f"again as the price of a kWh, which is usually about {self._check.usual:.2g}."
        )

    def stored_refusals(self) -> dict[str, Fault]:
        return {str(date_of(day)): fault for day, fault in self.refused.items()}

    def restore_refusals(self, stored: Mapping[str, Any]) -> None:
        self.refused = {day_number(date.fromisoformat(day)): each for day, each in stored.items()}

    def _arrays(self, prices: Sent) -> tuple[np.ndarray, np.ndarray]:
        clock = np.array([local_clock(time, self._zone) for time in prices], dtype=np.int64)
        return clock, np.array(list(prices.values()), dtype=float)


class DayAheadFeed(PriceFeed):
    """A feed of day-ahead prices, which takes only whole days."""

    _known: KnownPrices

    def _take_day(self, day: int, prices: Sent) -> Sent:
        clock, values = self._arrays(prices)
        if not is_whole_day(clock, self._zone):
            return {}
        if fault := self._check.fault_of(values, 24 / len(values)):
            self.refused[day] = fault
            return {}
        self.refused.pop(day, None)
        before = self._known.of_day(day)
        self._known.add_day(clock, self._known.tariff.charged(values))
        return {} if np.array_equal(before, self._known.of_day(day)) else prices  # type: ignore[arg-type]

    def require(self, clock: int) -> None:
        today = clock // DAY
        for day in (today, today + 1):
            if day in self.refused:
                raise UserError(self.reason(day))
        if self._known.of_day(today) is None:
            raise UserError(f"No {self._key} has been given for the whole of {date_of(today)}.")


class RealTimeFeed(PriceFeed):
    """A feed of real-time prices, which judges new ones together with the 24 hours before."""

    _known: RealTimePrices

    def __init__(
        self, key: str, known: RealTimePrices, check: PriceCheck, zone: str | None
    ) -> None:
        super().__init__(key, known, check, zone)
        self._taken: dict[int, dict[int, tuple[datetime, float]]] = defaultdict(dict)  # By day.

    def _take_day(self, day: int, prices: Sent) -> Sent:
        clock, values = self._arrays(prices)
        sent = dict(zip(clock.tolist(), prices.items(), strict=True))
        taken = self._taken[day - 1] | self._taken[day]
        recent = {then: each for then, each in taken.items() if 0 <= max(sent) - then < DAY}
        # After a refusal, the good prices from before it no longer vouch for a spike.
        fault = self._fault_of(sent if self.refused else recent | sent)
        if "small" in self.refused.values() and self._check.are_suspect(values, "small").all():
            fault = "small"
        if fault and self._check.are_suspect(values, fault).any():
            self.refused = {day: fault}
            self._withdraw(recent, fault)
            return {}
        self.refused = {}
        self._taken[day] |= sent
        self._known.add_day(clock, self._known.tariff.charged(values))
        return dict(each for then, each in sent.items() if taken.get(then) != each)

    def _fault_of(self, prices: dict[int, tuple[datetime, float]]) -> Fault | None:
        seconds = np.diff(sorted(prices)).min(initial=self._known.interval)
        return self._check.fault_of(np.array([each for _, each in prices.values()]), seconds / HOUR)

    def _withdraw(self, recent: dict[int, tuple[datetime, float]], fault: Fault) -> None:
        """Forget the recent prices that looked possible until the wrong unit became clear."""
        for then, (time, price) in recent.items():
            if self._check.are_suspect(np.array(price), fault):
                del self._taken[then // DAY][then]
                self._known.add_day(np.array([then]), np.array([np.nan]))
                self.withdrawn.add((time, price))

    def require(self, clock: int) -> None:
        if self.refused:
            raise UserError(self.reason(min(self.refused)))
        if self._known.latest(clock) is None:
            raise UserError(
                f"No {self._key} has been given for the last {LONGEST_WAIT // HOUR} hours."
            )


def feed_of(
    key: str, known: KnownPrices | RealTimePrices, check: PriceCheck, zone: str | None
) -> PriceFeed:
    if isinstance(known, RealTimePrices):
        return RealTimeFeed(key, known, check, zone)
    return DayAheadFeed(key, known, check, zone)
