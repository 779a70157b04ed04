"""Scoring a controller on a site, and what the report needs of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import play
from rlyard.tasks.scorer import Played, Sample, Scorer
from rlyard.tasks.site.bills import Amounts, daily_amounts, daily_costs, unaided_amounts
from rlyard.tasks.site.calendar import month_of
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.description import CAPACITY, Site
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.inverter import CHARGE, GRID
from rlyard.tasks.site.sizing import BatteryComparison
from rlyard.tasks.site.spans import Spans
from rlyard.tasks.site.splitting import YEAR
from rlyard.tasks.site.task import SiteTask

FORMAT_VERSION = 2
_FEWEST_MONTHS = 4


class SiteScorer(Scorer):
    task: SiteTask

    def __init__(self, task: SiteTask) -> None:
        super().__init__(task)
        # The last year of the data. The baselines learn nothing, so they can play all of it.
        self._year = task.period[task.period.rows_of(task.period.days[-YEAR:])]
        self._test = task.period[task.rows("test")]
        self._spans = Spans(self._year.days, self._test.days)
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
            "has_both_ways": self._year.both_ways is not None,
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

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        assert isinstance(env, SiteEnv)
        if not getattr(policy, "uses_battery", True):
            env = SiteEnv(env.site.without_batteries(), self.task.period, self.task.rows(split))
        (result,) = play(env, policy).results
        if split != "test":
            return Played(result, sample=_costs_in_parts(env))
        amounts, week = daily_amounts(env.site, env.period, env.flows), env.flows[self._week]
        details = {
            "days": _lists(amounts),
            "homes": amounts["cost"][self._spans.is_counted].mean(axis=0).tolist(),
            "week": {
                "grid": _rounded(week[..., GRID].sum(1)),
                "charge": _rounded(week[..., CHARGE].sum(1)),
            },
        }
        measures = result | {"bill": float(amounts["bill"].sum())}
        return Played(measures, details, sample=_costs_in_parts(env))

    def sample(self, env: BatchEnv, policy: Policy) -> Sample:
        """Return the validation cost in parts, on the site as it is, with its batteries."""
        assert isinstance(env, SiteEnv)
        play(env, policy)
        return _costs_in_parts(env)

    def training_labels(self) -> Sequence[int]:
        return self.task.days["train"].tolist()

    def equipment_facts(self) -> list[Any]:
        site = self.task.site
        return [[home.name for home in site.homes], site.equipment().tolist(), site.peak_price]

    def conclude(self, config: SiteConfig, make_chosen: Callable[[], Policy]) -> dict[str, Any]:
        currency = config.currency or ("" if config.data else "$")
        comparison = BatteryComparison(self.task, self._spans, make_chosen)
        sizes = comparison.sizes(config.sizing) if config.sizing else []
        return {"currency": currency, "sizes": sizes, "typical": comparison.typical()}


def _costs_in_parts(env: SiteEnv) -> Sample:
    """Return the cost of each day of the finished episode.

    A month's peak charge is one event. So months are the parts if there are enough of them,
    and otherwise the whole charge falls on its month's first day.
    """
    costs = daily_costs(env.site, env.period, env.flows, env.context.equipment)
    total, peaks = costs["cost"].sum(axis=1), costs["peak_charge"].sum(axis=1)
    days = env.period.days
    firsts = np.unique(month_of(days), return_index=True)[1]
    if env.site.peak_price and len(firsts) >= _FEWEST_MONTHS:
        months = np.add.reduceat(total, firsts) * len(firsts) / len(days)
        return Sample(months, "months", days[firsts].tolist())
    total -= peaks
    total[firsts] += np.add.reduceat(peaks, firsts)
    return Sample(total, "days", days.tolist())


def _lists(amounts: Amounts) -> dict[str, list[float]]:
    """Return each amount as a list of daily sums over the homes."""
    return {key: np.round(each.sum(axis=1), 9).tolist() for key, each in amounts.items()}


def _rounded(values: np.ndarray) -> list[float]:
    return np.round(values, 4).tolist()
