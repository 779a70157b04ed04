"""The site as a batch of environments: one stream for each home."""

from __future__ import annotations

from typing import Self

import numpy as np

from rlyard.tasks.interface import Step
from rlyard.tasks.site.actions import settings_of
from rlyard.tasks.site.bills import daily_costs
from rlyard.tasks.site.description import CAPACITY, INITIAL, Site
from rlyard.tasks.site.inverter import CHARGE, GRID, step_homes
from rlyard.tasks.site.observations import Observer, Reading, context_of
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.prices import PriceOutlook


class SiteEnv:
    """The simulator, over some `rows` of the `whole` period.

    Where the rows leave days out, the battery's charge is carried across the gap.
    """

    def __init__(self, site: Site, whole: Period, rows: np.ndarray, copies: int = 1) -> None:
        self.site, self.period, self.copies = site, whole[rows], copies
        self.context = context_of(site, copies)
        self._prices = PriceOutlook.of_period(site, whole)
        self._homes = np.tile(np.arange(len(site.homes)), copies)
        self._before = whole[max(rows[0] - 1, 0) : rows[0]]  # The step before the first, if any.

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._observer, self._steps = Observer(self.context), 0
        # (time, batch, flows), of the steps so far.
        self.flows = np.zeros((len(self.period), self.context.batch_size, 4))
        load, pv = (each.sum(axis=0)[self._homes] for each in (self._before.load, self._before.pv))
        charge = self.context.equipment[:, INITIAL].copy()
        self.reading = Reading(int(self.period.clock[0]), load, pv, load - pv, charge)
        return self._observer.observe(self.reading, self._prices)[0]

    def step(self, actions: np.ndarray) -> Step:
        capacity = self.context.equipment[:, CAPACITY]
        return self.step_with(settings_of(np.minimum(actions, 1.0), capacity))

    def step_with(self, settings: np.ndarray) -> Step:
        """Take a step with (batch, 5) settings of the inverters."""
        now, period = self._steps, self.period
        load, pv = period.load[now, self._homes], period.pv[now, self._homes]
        flows = self.flows[now] = step_homes(
            self.context.equipment, settings, self.reading.charge, load, pv, self.site.hours
        )
        self._steps += 1
        is_over = self._steps == len(period)
        clock = int(period.clock[now if is_over else now + 1])
        self.reading = Reading(clock, load, pv, flows[:, GRID], flows[:, CHARGE].copy())
        observations, rewards = self._observer.observe(self.reading, self._prices)
        ended = np.full(len(rewards), is_over)
        return Step(observations, rewards, np.zeros_like(ended), ended)

    def mean_costs(self) -> np.ndarray:
        """Return the finished episode's mean cost a day, as (copies, homes)."""
        costs = daily_costs(self.site, self.period, self.flows, self.context.equipment)
        return costs["cost"].mean(axis=0).reshape(self.copies, -1)

    def results(self) -> list[dict[str, float | None]]:
        return [{"score": score} for score in self.mean_costs().sum(axis=1).tolist()]

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
