"""The report's figures, from what `SiteScorer` stored.

All that stand side by side are for the same days. The chosen controller's figure is
self-consumption's, changed by what it did differently on the test days among those.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from rlyard.tasks.site.calendar import date_of, month_of
from rlyard.tasks.site.spans import Span, Spans

NONE, UNAIDED = "no_battery", "self_consumption"
FEWEST_WEEKS = 4


@dataclass(frozen=True)
class Certainty:
    """How sure the saving over self-consumption is, from how the test's weeks differ."""

    weeks: int
    weeks_ahead: int
    interval: tuple[float, float] | None = None  # 95%. None with too few weeks.


@dataclass(frozen=True)
class Month:
    name: str
    days: int
    costs: dict[str, float | None]  # By controller. None for a month with no test day.


@dataclass(frozen=True)
class Benefit:
    """The saving and the payback of a battery of one size, under one controller."""

    saving: float  # Over the span `for_sizing`.
    payback: float | None  # In years, and infinite if it saves nothing. None without a year.


@dataclass(frozen=True)
class Size:
    capacity: float
    price: float
    # By controller, `unaided` or `chosen`: with the user's own battery, and with typical losses.
    own: dict[str, Benefit]
    typical: dict[str, Benefit]
    curtailing: float  # The part of the controller's saving that needs no battery. It is left out.


class Figures:
    def __init__(self, details: Mapping[str, Any], chosen: str) -> None:
        self._details, self.chosen = details, chosen
        self.agents = list(dict.fromkeys([NONE, UNAIDED, chosen]))
        self.has_controller = chosen not in (NONE, UNAIDED)
        self.spans = Spans(np.array(details["year_days"]), np.array(details["test_days"]))
        self.span = self.spans.tested
        self.test_days = self.spans.test_days[self.spans.is_counted]

    def _outcomes(self, agent: str) -> list[Mapping[str, Any]]:
        return [each for each in self._details["outcomes"] if each["agent"] == agent]

    def on_test(self, agent: str, key: str) -> np.ndarray:
        """Return the amount of each test day that counts, as the mean over the seeds."""
        days = np.mean([each["days"][key] for each in self._outcomes(agent)], axis=0)
        return days[self.spans.is_counted]

    def _change(self, key: str) -> np.ndarray:
        return self.on_test(self.chosen, key) - self.on_test(UNAIDED, key)

    def of_baseline(self, agent: str, key: str, span: Span) -> float:
        is_within = np.isin(self.spans.recent_days, span.days)
        return span.length * float(np.mean(self._details["year"][agent][key], where=is_within))

    def total(self, agent: str, key: str) -> float:
        """Return an amount for the days that the test stands for."""
        if agent in (NONE, UNAIDED):
            return self.of_baseline(agent, key, self.span)
        estimate = self.total(UNAIDED, key) + self.span.length * float(self._change(key).mean())
        return max(estimate, 0.0) if key.endswith(("_kwh", "_kg")) else estimate

    @property
    def saving(self) -> float:
        return self.total(UNAIDED, "cost") - self.total(self.chosen, "cost")

    def shown_saving(self, before: str, after: str) -> float:
        """Return the difference of two costs as they are printed, which is whole above 10."""
        costs = self.total(before, "cost"), self.total(after, "cost")
        exact = costs[0] - costs[1]
        return round(costs[0]) - round(costs[1]) if abs(exact) >= 11 else exact

    def typical(self) -> dict[str, float | None] | None:
        """Return the typical losses that were assumed, and the two savings with them."""
        if not (typical := self._details.get("typical")):
            return None
        return typical | {key: self.span.length * typical[key] for key in ("unaided", "gain")}

    def self_sufficiency(self, agent: str) -> float:
        return 1 - self.total(agent, "imported_kwh") / (self.total(agent, "load_kwh") or np.inf)

    def cycles(self, agent: str) -> float:
        return self.total(agent, "discharged_kwh") / self._details["capacity"]

    def certainty(self) -> Certainty:
        # Counted back from the end, as the split's blocks are. Days left over join the first week.
        savings = -self._change("cost")
        count = max(len(savings) // 7, 1)
        week = np.minimum(np.arange(len(savings))[::-1] // 7, count - 1)
        sums, days = np.bincount(week, savings), np.bincount(week)
        ahead = int(np.sum(sums > 1e-7))
        if count < FEWEST_WEEKS:
            return Certainty(count, ahead)
        errors = (sums - days * savings.mean()) / days.mean()
        margin = stdtrit(count - 1, 0.975) * errors.std(ddof=1) / np.sqrt(count) * self.span.length
        # A baseline that is chosen has its own figure, so the interval is put around that.
        return Certainty(count, ahead, (float(self.saving - margin), float(self.saving + margin)))

    def months(self) -> list[Month]:
        days, months = self.spans.recent_days, []
        for month in np.unique(month_of(days)):
            own, tested = month_of(days) == month, month_of(self.test_days) == month
            costs: dict[str, float | None] = {
                agent: float(np.sum(self._details["year"][agent]["cost"], where=own))
                for agent in (NONE, UNAIDED)
            }
            if self.has_controller:
                change = own.sum() * self._change("cost")[tested].mean() if tested.any() else None
                costs[self.chosen] = None if change is None else float(costs[UNAIDED] + change)
            months.append(Month(f"{date_of(days[own][0]):%b %Y}", int(own.sum()), costs))
        return months

    def homes(self) -> list[tuple[str, list[float]]]:
        """Return each home's cost under each controller, scaled up from the test days alone."""
        costs = [
            np.mean([each["homes"] for each in self._outcomes(a)], axis=0) for a in self.agents
        ]
        names = [home["name"] for home in self._details["site"]["homes"]]
        return list(zip(names, (self.span.length * np.transpose(costs)).tolist(), strict=True))

    def sizes(self) -> list[Size]:
        """Return each size's savings. The controller has one only if the test spans their days."""
        span = self.spans.for_sizing
        is_tested = self.has_controller and self.spans.is_sizing_tested
        keys = ["unaided", "chosen"] if is_tested else ["unaided"]

        def returns(price: float, daily: Mapping[str, float]) -> dict[str, Benefit]:
            savings = {key: span.length * daily[key] for key in keys if key in daily}
            return {
                key: Benefit(each, _payback(price, each) if span.is_a_year else None)
                for key, each in savings.items()
            }

        return [
            Size(
                capacity=size["capacity"],
                price=size["price"],
                own=returns(size["price"], size),
                typical=returns(size["price"], size.get("typical", {})),
                curtailing=span.length * size.get("curtailing", 0) if "chosen" in keys else 0,
            )
            for size in self._details["sizes"]
        ]

    def week(self) -> dict[str, Any]:
        return self._details["week"] | self._outcomes(self.chosen)[0]["week"]


def _payback(price: float, yearly_saving: float) -> float:
    return price / yearly_saving if yearly_saving > 1e-9 else np.inf
