"""The controller: it plans each hour, or at each real-time price, and sets the inverter."""

from __future__ import annotations

from itertools import starmap
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from rlyard.agents.mpc.site.config import SiteMPCConfig
from rlyard.agents.mpc.site.planning import Plan
from rlyard.agents.mpc.site.scenarios import Scenarios
from rlyard.learning.stored_policy import StoredPolicy
from rlyard.system.durations import HOUR
from rlyard.system.errors import DamagedFileError, UserError
from rlyard.tasks.interface import Context
from rlyard.tasks.site import observations as seen
from rlyard.tasks.site.actions import actions_of
from rlyard.tasks.site.description import CAPACITY, site_context
from rlyard.tasks.site.inverter import MOST_IMPORT


class MPCPolicy(StoredPolicy):
    """Plans each home's battery over scenarios of the next day, and sets its inverter."""

    algorithm = "site_mpc"
    # The plans are left out, since they follow from the last four.
    remembers = (
        *("_scenarios", "_targets", "_planned", "_first"),
        *("_second", "_prices", "_paths", "_most_import"),
    )

    def __init__(
        self, config: SiteMPCConfig, names: list[str], arrays: dict[str, np.ndarray]
    ) -> None:
        """Take `arrays` with the training `days`, their `dates`, and homes' `peak_quantiles`."""
        super().__init__()
        self.config, self.names, self.arrays = config, names, arrays

    def reset(self, context: Context) -> None:
        context = site_context(context, "mpc")
        self._site, self._homes, days = context.site, context.equipment, self.arrays["days"]
        if days.shape[-1] != self._site.steps_a_day:
            raise UserError(f"This mpc was made for steps of {1440 // days.shape[-1]} minutes.")
        own = seen.own_entries({name: i for i, name in enumerate(self.names)}, context)
        self._scenarios = Scenarios(self.arrays["dates"], days[:, own])
        self._quantiles, self._targets = (
            self.arrays["peak_quantiles"][own],
            np.full(len(own), np.inf),
        )
        intervals = self._site.price_intervals.items()
        real_time = [each for key, each in intervals if getattr(self._site, key).is_real_time]
        self._plan_seconds = min([HOUR, *real_time])
        self._planned, self._first = (-1, -1), 0
        steps = len(range(0, self.config.horizon * HOUR, self._site.step))
        self._second, self._prices, self._most_import = 0, np.zeros((2, steps)), np.zeros(len(own))
        self._paths = np.zeros((0, len(own), 2, steps))  # (scenarios, batch, load and PV, steps)
        self._plans: list[Plan] = []

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        site, now = self._site, observations.astype(float)
        date, second = int(now[0, seen.DAY_OF_YEAR]), round(now[0, seen.HOUR_OF_DAY] * HOUR)
        place, powers = second // site.step, now[:, [seen.LOAD, seen.PV]]
        self._scenarios.observe(date, place, powers, self.config.scenarios)
        if site.peak_price and date != self._planned[0]:
            self._targets[:] = [*starmap(self._scenarios.usual_load, enumerate(self._quantiles))]
        most_import = np.maximum(self._targets, now[:, seen.MONTH_PEAK])
        if (date, second // self._plan_seconds) != self._planned or place <= self._first:
            self._planned, self._first = (date, second // self._plan_seconds), place
            self._look_ahead(second, now[0, seen.FIRST_PRICE :], most_import)
        self._plans = self._plans or [self._plan(stream) for stream in range(len(self._homes))]
        capacity = self._homes[:, CAPACITY]
        charges = zip(self._plans, now[:, seen.CHARGE] * capacity, strict=True)
        settings = np.array([plan.setting(place - self._first, charge) for plan, charge in charges])
        settings[:, MOST_IMPORT] = most_import
        return actions_of(settings, capacity)

    def _look_ahead(self, second: int, prices: np.ndarray, most_import: np.ndarray) -> None:
        """Note all that the next plans are made from, and drop the last ones."""
        site, steps = self._site, self._prices.shape[1]
        ahead = np.arange(steps) * site.step + second % site.price_step
        self._prices = prices.reshape(2, -1).take(ahead // site.price_step, axis=1, mode="clip")
        paths = [self._scenarios.ahead(stream, steps) for stream in range(len(self._homes))]
        self._paths = np.moveaxis(np.array(paths), 2, 0)
        self._second, self._most_import, self._plans = second, most_import, []

    def _plan(self, stream: int) -> Plan:
        site, (load, pv) = self._site, self._paths[:, stream].swapaxes(0, 1).copy()
        kept = (self._plan_seconds - self._second % self._plan_seconds) // site.step
        penalty = site.peak_price * site.hours  # As if a peak lasted an hour.
        peak = float(self._most_import[stream]), penalty
        return Plan(self._homes[stream], load, pv, self._prices, peak, site.hours, kept)

    def to_stored(self) -> dict[str, Any]:
        return {"settings": self.config.model_dump(), "homes": self.names}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        return cls(SiteMPCConfig.parse(stored["settings"], source), stored["homes"], arrays={})

    def write_weights(self, file: Path) -> None:
        file.write_bytes(save(self.arrays))

    def read_weights(self, file: Path, device: str) -> None:
        try:
            self.arrays = load_file(file)
        except (FileNotFoundError, SafetensorError) as error:
            raise DamagedFileError(file, error) from None
