"""The report's figures, from what `SiteScorer` stored.

A yearly figure of a baseline comes from the data's last year. The chosen controller's is
self-consumption's, changed by what it did differently on the test days.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlyard.tasks.site.calendar import date_of, month_of
from rlyard.tasks.site.splitting import YEAR

NONE, UNAIDED = "no_battery", "self_consumption"
FEWEST_WEEKS, RESAMPLES = 4, 9_999


@dataclass(frozen=True)
class Certainty:
    """Of the yearly saving over self-consumption, by resampling the test's weeks."""

    weeks: int
    weeks_ahead: int
    interval: tuple[float, float] | None = None  # 95%. None with too few weeks.


@dataclass(frozen=True)
class Month:
    name: str
    days: int
    costs: dict[str, float | None]  # By controller. None for a month with no test day.


class Figures:
    def __init__(self, details: Mapping[str, Any], chosen: str) -> None:
        self._details, self.chosen = details, chosen
        self.agents = list(dict.fromkeys([NONE, UNAIDED, chosen]))
        self._weights = np.array(details["test_weights"])
        self.test_days, self.year_days = (np.array(details[f"{n}_days"]) for n in ("test", "year"))

    def _outcomes(self, agent: str) -> list[Mapping[str, Any]]:
        return [each for each in self._details["outcomes"] if each["agent"] == agent]

    def on_test(self, agent: str, key: str) -> np.ndarray:
        """Each test day's amount, as the mean over the seeds."""
        return np.mean([each["days"][key] for each in self._outcomes(agent)], axis=0)

    def _change(self, key: str) -> np.ndarray:
        return self.on_test(self.chosen, key) - self.on_test(UNAIDED, key)

    def yearly(self, agent: str, key: str) -> float:
        if agent in (NONE, UNAIDED):
            return YEAR * float(np.mean(self._details["year"][agent][key]))
        estimate = self.yearly(UNAIDED, key) + YEAR * float(self._weights @ self._change(key))
        return max(estimate, 0.0) if key.endswith(("_kwh", "_kg")) else estimate

    @property
    def saving(self) -> float:
        return self.yearly(UNAIDED, "cost") - self.yearly(self.chosen, "cost")

    def shown_saving(self, before: str, after: str) -> float:
        """The difference of two yearly costs as they are printed, which is whole above 10."""
        costs = self.yearly(before, "cost"), self.yearly(after, "cost")
        exact = costs[0] - costs[1]
        return round(costs[0]) - round(costs[1]) if abs(exact) >= 11 else exact

    def self_sufficiency(self, agent: str) -> float:
        return 1 - self.yearly(agent, "imported_kwh") / (self.yearly(agent, "load_kwh") or np.inf)

    def cycles(self, agent: str) -> float:
        return self.yearly(agent, "discharged_kwh") / self._details["capacity"]

    def certainty(self) -> Certainty:
        # Counted back from the end, as the split's blocks are. Days left over join the first week.
        count = max(len(self._weights) // 7, 1)
        week = np.minimum(np.arange(len(self._weights))[::-1] // 7, count - 1)
        sums = np.bincount(week, -self._change("cost") * self._weights)
        shares, ahead = np.bincount(week, self._weights), int(np.sum(sums > 1e-9))
        if count < FEWEST_WEEKS:
            return Certainty(count, ahead)
        drawn = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
        means = sums[drawn].sum(axis=1) / shares[drawn].sum(axis=1)
        # A baseline that is chosen has its own yearly figure, so the interval is put around that.
        low, high = self.saving + YEAR * (np.quantile(means, [0.025, 0.975]) - sums.sum())
        return Certainty(count, ahead, (float(low), float(high)))

    def months(self) -> list[Month]:
        of_year, of_test, months = month_of(self.year_days), month_of(self.test_days), []
        for month in np.unique(of_year):
            own, tested = of_year == month, of_test % 12 == month % 12
            costs: dict[str, float | None] = {
                agent: float(np.sum(self._details["year"][agent]["cost"], where=own))
                for agent in (NONE, UNAIDED)
            }
            if self.chosen not in costs:
                change = own.sum() * self._change("cost")[tested].mean() if tested.any() else None
                costs[self.chosen] = None if change is None else float(costs[UNAIDED] + change)
            months.append(Month(f"{date_of(self.year_days[own][0]):%b %Y}", int(own.sum()), costs))
        return months

    def homes(self) -> list[tuple[str, list[float]]]:
        """Each home's yearly cost under each controller, from the test days alone."""
        costs = [
            np.mean([each["homes"] for each in self._outcomes(a)], axis=0) for a in self.agents
        ]
        names = [home["name"] for home in self._details["site"]["homes"]]
        return list(zip(names, (YEAR * np.transpose(costs)).tolist(), strict=True))

    def sizes(self) -> list[dict[str, Any]]:
        """Yearly savings, and paybacks in years. A size that saves nothing has no payback."""
        rows = []
        for size in self._details["sizes"]:
            savings = {key: YEAR * size[key] for key in ("unaided", "chosen")}
            if self.chosen in (NONE, UNAIDED):
                savings["chosen"] = savings["unaided"]
            paybacks = {
                key: size["price"] / each if each > 0 else None for key, each in savings.items()
            }
            rows.append(size | {"savings": savings, "paybacks": paybacks})
        return rows

    def week(self) -> dict[str, Any]:
        return self._details["week"] | self._outcomes(self.chosen)[0]["week"]
