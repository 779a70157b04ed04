"""Scoring a controller on a site, and what the report needs of it."""

from __future__ import annotations

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import play
from rlyard.tasks.scorer import Played, Scorer
from rlyard.tasks.site.bills import Amounts, daily_amounts, unaided_amounts
from rlyard.tasks.site.config import SiteConfig, Sizing
from rlyard.tasks.site.description import CAPACITY, POWER, Site
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.inverter import CHARGE, GRID
from rlyard.tasks.site.splitting import YEAR
from rlyard.tasks.site.task import SiteTask

FORMAT_VERSION = 1


class SiteScorer(Scorer):
    task: SiteTask

    def __init__(self, task: SiteTask) -> None:
        super().__init__(task)
        # The last year of the data. The baselines learn nothing, so they can play all of it.
        self._year = task.period[task.period.rows_of(task.period.days[-YEAR:])]
        self._test = task.period[task.rows("test")]
        # Whole weeks of the test split, counted back from its end. The sample is the middle one.
        days = self._test.days
        last = len(days) - 7 * (len(days) // 14)
        self._week = self._test.rows_of(days[max(last - 7, 0) : last])

    def describe(self) -> dict[str, Any]:
        site, week = self.task.site, self._test[self._week]
        sites = {"no_battery": site.without_batteries(), "self_consumption": site}
        return {
            "format_version": FORMAT_VERSION,
            "site": site.model_dump(mode="json"),
            "capacity": float(site.equipment()[:, CAPACITY].sum()),
            "test_days": self._test.days.tolist(),
            "test_weights": self._weights().tolist(),
            "year_days": self._year.days.tolist(),
            "year": {n: _lists(self._unaided_year(each)) for n, each in sites.items()},
            "week": {
                "clock": week.clock.tolist(),
                "load": _rounded(week.load.sum(axis=1)),
                "pv": _rounded(week.pv.sum(axis=1)),
                "import_price": _rounded(week.import_price),
                "export_price": _rounded(week.export_price),
            },
        }

    def _unaided_year(self, site: Site) -> Amounts:
        return unaided_amounts(site, self._year, repeating=True)

    def _weights(self) -> np.ndarray:
        """Of the test days in a yearly figure. A season that the test spans twice counts once."""
        days = self._test.days
        spanned = np.arange(days[0], days[-1] + 1)
        weights = 1 / np.bincount(spanned % YEAR)[days % YEAR]
        return weights / weights.sum()

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        assert isinstance(env, SiteEnv)
        if not getattr(policy, "uses_battery", True):
            env = self._env(env.site.without_batteries(), split)
        (result,) = play(env, policy).results
        if split != "test":
            return Played(result)
        amounts, week = daily_amounts(env.site, env.period, env.flows), env.flows[self._week]
        details = {
            "days": _lists(amounts),
            "homes": (self._weights() @ amounts["cost"]).tolist(),
            "week": {
                "grid": _rounded(week[..., GRID].sum(1)),
                "charge": _rounded(week[..., CHARGE].sum(1)),
            },
        }
        return Played(result | {"bill": float(amounts["bill"].sum())}, details)

    def _env(self, site: Site, split: str) -> SiteEnv:
        return SiteEnv(site, self.task.period, self.task.rows(split))

    def conclude(self, config: SiteConfig, make_chosen: Callable[[], Policy]) -> dict[str, Any]:
        currency = config.currency or ("" if config.data else "$")
        sizes = self._sizes(config.sizing, make_chosen) if config.sizing else []
        return {"currency": currency, "sizes": sizes}

    def _sizes(self, sizing: Sizing, make_chosen: Callable[[], Policy]) -> list[dict[str, float]]:
        """For each size: its price, and the bill that it saves a day. Nothing is trained anew."""
        site, rows = self.task.site, []
        without = self._unaided_year(site.without_batteries())["bill"].sum(axis=1).mean()
        batteries = [home.battery for home in site.homes]
        has_one = (site.equipment()[:, POWER] > 0).tolist()  # A home with none stays so.
        meters = sum(home.meters for home in compress(site.homes, has_one))
        for capacity in sorted(set(sizing.capacities)):
            power = sizing.power_per_kwh and sizing.power_per_kwh * capacity
            pairs = zip(batteries, has_one, strict=True)
            sized = site.with_batteries(
                [
                    each.resized(capacity, power or each.power) if has else each
                    for each, has in pairs
                ]
            )
            play(env := self._env(sized, "test"), make_chosen())
            bills = unaided_amounts(sized, self._test), daily_amounts(sized, self._test, env.flows)
            extra = self._weights() @ (bills[0]["bill"] - bills[1]["bill"]).sum(axis=1)
            unaided = without - self._unaided_year(sized)["bill"].sum(axis=1).mean()
            price = meters * (sizing.fixed_cost + sizing.cost_per_kwh * capacity)
            savings = {"unaided": float(unaided), "chosen": float(unaided + extra)}
            rows.append({"capacity": capacity, "price": price} | savings)
        return rows


def _lists(amounts: Amounts) -> dict[str, list[float]]:
    """Each day's sums over the homes."""
    return {key: np.round(each.sum(axis=1), 9).tolist() for key, each in amounts.items()}


def _rounded(values: np.ndarray) -> list[float]:
    return np.round(values, 4).tolist()
