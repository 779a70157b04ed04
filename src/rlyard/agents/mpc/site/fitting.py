"""Making the site's MPC from the training split."""

from __future__ import annotations

import numpy as np

from rlyard.agents.mpc.site.config import SiteMPCConfig
from rlyard.agents.mpc.site.policy import MPCPolicy
from rlyard.learning.trainer import Metrics, OneStepTrainer
from rlyard.system.durations import DAY
from rlyard.tasks.rollout import play
from rlyard.tasks.site.calendar import day_of_year
from rlyard.tasks.site.task import SiteTask

_PEAK_QUANTILES = np.array([0.55, 0.7, 0.85, 0.95, 0.995])  # Of the scenarios' load.


class SiteMPCTrainer(OneStepTrainer):
    """Stores the training days as scenarios, and picks each home's target for its peak."""

    def __init__(self, task: SiteTask, config: SiteMPCConfig) -> None:
        super().__init__()
        self._env, self._config = task.make_env("train"), config

    def make_policy(self) -> tuple[MPCPolicy, Metrics]:
        site, period = self._env.site, self._env.period
        # For each day and time, its row. Where the clocks skip an hour, the next row fills it.
        times = period.days[:, None] * DAY + np.arange(0, DAY, site.step)
        rows = np.searchsorted(np.maximum.accumulate(period.clock), times).clip(max=len(period) - 1)
        days = np.stack([period.load[rows], period.pv[rows]]).transpose(1, 3, 0, 2)
        arrays = {
            "dates": day_of_year(period.days),
            "days": days.astype(np.float32, order="C"),
            "peak_quantiles": np.ones(len(site.homes)),
        }
        policy = MPCPolicy(self._config, [home.name for home in site.homes], arrays)
        if site.peak_price:
            costs = []
            for quantile in _PEAK_QUANTILES:
                arrays["peak_quantiles"][:] = quantile
                self.env_steps += play(self._env, policy).env_steps
                costs.append(self._env.mean_costs()[0])
            arrays["peak_quantiles"] = _PEAK_QUANTILES[np.argmin(costs, axis=0)]
        return policy, {"days": len(period.days)}
