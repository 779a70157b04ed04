"""A floor and a ceiling on the charge for each time of day, tuned by coordinate descent."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np

from rlyard.learning.stored_policy import StoredPolicy
from rlyard.learning.trainer import Metrics, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.durations import DAY, HOUR
from rlyard.tasks.interface import Context
from rlyard.tasks.site.actions import actions_of
from rlyard.tasks.site.bills import daily_costs
from rlyard.tasks.site.description import CAPACITY, RESERVE, site_context
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.inverter import (
    CEILING,
    FLOOR,
    MOST_IMPORT,
    SELF_CONSUMPTION,
    follow_schedule,
)
from rlyard.tasks.site.observations import HOUR_OF_DAY, MONTH_PEAK, own_entries

_FULL = 1e9  # A setting that is off, or a floor that fills a battery of any size.
# Each round's spans of the day in hours, and its number of levels from empty to full.
_ROUNDS = (((6, 3), 5), ((3, 1), 9), ((1,), 17))
# A change must save this share of the load's cost, so that the rule doesn't fit single days.
_LEAST_GAIN = 2e-4
_LOAD_MARGIN = 1.25


class TargetRule(StoredPolicy):
    """Sets each home's floor and ceiling on the charge from a table, by the time of day."""

    algorithm = "site_rule"
    remembers = ()

    def __init__(
        self, settings: Mapping[str, Any], conditions: dict[str, Any] | None = None
    ) -> None:
        """Take each home's table, with an inverter setting for each equal part of the day."""
        super().__init__(conditions)
        self.settings = {name: np.array(table) for name, table in settings.items()}

    def reset(self, context: Context) -> None:
        context = site_context(context, "rule")
        self._tables = np.stack(own_entries(self.settings, context), axis=1)
        self._tables[self._tables >= _FULL] = np.inf
        self._capacity = context.equipment[:, CAPACITY]

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        second = round(float(observations[0, HOUR_OF_DAY]) * HOUR)
        settings = self._tables[second * len(self._tables) // DAY].copy()
        settings[:, MOST_IMPORT] = np.maximum(settings[:, MOST_IMPORT], observations[:, MONTH_PEAK])
        return actions_of(settings, self._capacity)

    def to_stored(self) -> dict[str, Any]:
        return {"settings": {name: table.tolist() for name, table in self.settings.items()}}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        return cls(stored["settings"])


class TargetSearch(Trainer):
    """Starts from self-consumption, and keeps each change that lowers a home's cost on train."""

    unit, total = "round", len(_ROUNDS)

    def __init__(self, env: SiteEnv) -> None:
        super().__init__()
        self._site, self._homes = env.site, env.site.equipment()
        self._period = replace(env.period, both_ways=None)  # No rule changes what those cost.
        schedules = [
            each for each in (env.site.import_price, env.site.export_price) if not each.file
        ]
        interval = max(math.gcd(HOUR, *(each.interval for each in schedules)), env.site.price_step)
        self._parts = env.period.clock % DAY // interval
        neutral = np.minimum(SELF_CONSUMPTION, _FULL)
        self._tables = np.tile(neutral, (len(self._homes), DAY // interval, 1))

    def step(self) -> Metrics:
        costs = [self._improve(home, *_ROUNDS[self.position]) for home in range(len(self._homes))]
        self.position += 1
        return {"score": sum(costs)}

    def _improve(self, index: int, spans: tuple[int, ...], count: int) -> float:
        period, home, table = self._period, self._homes[index], self._tables[index]
        load, pv = period.load[:, index].copy(), period.pv[:, index].copy()
        # A peak is set by one day, so a limit that just suits these days would fail on others.
        loads = [load, _LOAD_MARGIN * load] if self._site.peak_price else [load]

        def cost_with(table: np.ndarray) -> float:
            self.env_steps += len(loads) * len(load)
            schedule = home, table, self._parts, period.month
            flows = np.stack(
                [follow_schedule(*schedule, x, pv, self._site.hours) for x in loads], 1
            )
            return float(daily_costs(self._site, period, flows, home[None])["cost"].mean())

        levels = [*np.linspace(home[RESERVE], home[CAPACITY], count)[:-1], _FULL]
        parts_an_hour = len(table) // 24
        lengths = [span * parts_an_hour for span in spans]
        lengths += [1] if spans[-1] == 1 < parts_an_hour else []
        # Each move has some parts of the day, some columns of the setting, and values to try.
        moves: list[tuple[slice, list[int], Sequence[Any]]] = [
            (slice(start, start + length), [column], levels)
            for column in (FLOOR, CEILING)
            for length in lengths
            for start in reversed(range(0, len(table), length))
        ]
        if self._site.peak_price:
            limits = [*np.linspace(load.mean(), load.max(), 3 * count), _FULL]
            moves.insert(0, (slice(None), [MOST_IMPORT], limits))
            if not self.position:  # A limit needs charge to hold it, so they start as pairs.
                moves.insert(0, (slice(None), [FLOOR, MOST_IMPORT], [*product(levels, limits)]))
        least = cost_with(table)
        least_gain = _LEAST_GAIN * np.abs(period.import_price).mean() * load.mean() * 24
        for parts, columns, values in moves:
            trial, costs = table.copy(), []
            for value in values:
                trial[parts, columns] = value
                costs.append(cost_with(trial))
            if min(costs) < least - least_gain:
                least, table[parts, columns] = min(costs), values[int(np.argmin(costs))]
        return least

    def validate(self, judge: Judge | None) -> Metrics:
        return {}

    def current_policy(self) -> TargetRule:
        names = (home.name for home in self._site.homes)
        return TargetRule(dict(zip(names, self._tables, strict=True)))
