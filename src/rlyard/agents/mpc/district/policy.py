"""The MPC policy. Each hour it forecasts, plans a day, and acts on the first hour."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rlyard.agents.mpc.district.config import MPCConfig
from rlyard.agents.mpc.district.forecasting import LEADS, Forecaster
from rlyard.agents.mpc.district.planning import Problem, improve
from rlyard.learning.stored_policy import StoredPolicy
from rlyard.learning.trainer import Metrics, OneStepTrainer
from rlyard.system.errors import UserError
from rlyard.system.settings import Settings
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.hourly_pace import HourlyPace
from rlyard.tasks.district.observations import Homes, Reading, homes_of
from rlyard.tasks.district.score import BLOCK_HOURS
from rlyard.tasks.interface import Context

_NEAR_PEAK = 0.85  # Above this share of the last fortnight's peak, a kWh may set the block's.


class FittedCosts(Settings):
    """What the controller takes from the training split. Costs are per kWh of one building."""

    price: float
    emission: float
    ramping: float
    peak: float
    efficiency: float
    delay: int

    @classmethod
    def on(cls, env: DistrictEnv) -> FittedCosts:
        homes_of(env, "mpc")
        scorer, idle = env.scorer, env.scorer.idle_net
        price, emission, ramping, load_factor = (each * idle.size for each in scorer.weights())
        district, blocks = idle.sum(axis=1), np.ceil(len(idle) / BLOCK_HOURS)
        peak = np.maximum.reduceat(district, np.arange(0, len(idle), BLOCK_HOURS)).mean()
        one_way = [
            each.efficiency_curve[0][1] ** each.efficiency_exponent
            for each in env.engine.equipment
            if each.capacity
        ]
        return cls(
            price=price,
            emission=emission,
            ramping=ramping,
            # The slope of 1 - mean / peak.
            peak=load_factor / blocks * max(district.mean(), 0) / max(peak, 1e-6) ** 2,
            efficiency=float(np.mean(one_way)),
            delay=env.rules.delay,
        )


class MPCPolicy(StoredPolicy):
    """Plans the district's batteries a day ahead at each hour, and takes the plan's first step."""

    algorithm = "mpc"
    ignores_rewards = True
    remembers = (
        *("_pace", "_forecaster", "_step", "_plans", "_idle_day"),
        *("_forecasts", "_errors", "_tariffs", "_nets"),
    )

    def __init__(
        self, config: MPCConfig, fitted: FittedCosts, conditions: dict[str, Any] | None = None
    ) -> None:
        super().__init__(conditions)
        self.config, self.fitted = config, fitted

    def reset(self, context: Context) -> None:
        self._homes = Homes(context, "mpc")
        if np.isnan(self._homes.power).any():
            raise UserError("mpc must be told the power of each of the batteries.")
        self._pace = HourlyPace(context, self.fitted.delay, self._act_on_hour)
        streams, days = context.batch_size, self.config.scenarios
        self._forecaster, self._step = Forecaster(np.repeat([False, True], streams)), 0
        self._plans = np.zeros((*self._homes.shape, self.config.horizon))
        # The last day, oldest first, and what was foreseen of it at the same hour of that day.
        self._idle_day = np.zeros((streams, LEADS))
        self._forecasts = np.zeros((24, streams, LEADS))
        self._errors = np.zeros((24, streams, LEADS, days))
        self._tariffs = np.zeros((2, self._homes.shape[0], 7 * 24))  # Price and carbon, by hour.
        self._nets = np.full((self._homes.shape[0], BLOCK_HOURS // 2), -np.inf)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return self._pace.act(self._homes.read(observations))

    def _act_on_hour(self, now: Reading) -> np.ndarray:
        config, fitted = self.config, self.fitted
        idle, (price, carbon) = self._scenarios(now), self._next_tariffs(now)
        net = now.net.sum(axis=1)
        self._nets[:, self._step % self._nets.shape[1]] = net
        self._step += 1
        capacity, power = self._homes.capacity, self._homes.power
        charge = now.charge * capacity
        for d, plan in enumerate(self._plans):
            problem = Problem(
                idle=np.ascontiguousarray(idle[d, :, : config.horizon]),
                price=fitted.price * price[d, : config.horizon],
                carbon=fitted.emission * carbon[d, : config.horizon],
                ramping=fitted.ramping,
                peak=fitted.peak * config.peak_weight,
                peak_so_far=_NEAR_PEAK * self._nets[d].max(),
                net_before=net[d],
                charge=charge[d],
                capacity=capacity[d],
                power=power[d],
                efficiency=fitted.efficiency,
            )
            plan[:, :-1] = plan[:, 1:]
            plan[:] = improve(plan, problem, config.iterations)
        change = self._plans[..., 0] - charge
        drawn = np.where(change > 0, change / fitted.efficiency, change * fitted.efficiency)
        return self._homes.actions(drawn)

    def _scenarios(self, now: Reading) -> np.ndarray:
        """Return net load scenarios: the forecast, plus the errors of each of the last days.

        The shape is (districts, buildings, hours, scenarios).

        A day's errors stay together, so neighbours err together as they really do.
        """
        day, hour = divmod(self._step, 24)
        idle = (now.load - now.solar).ravel()
        load, solar = np.split(self._forecaster.observe(np.append(now.load, now.solar)), 2)
        self._idle_day = np.concatenate([self._idle_day[:, 1:], idle[:, None]], axis=1)
        errors = self._errors[hour]
        if day > 1:  # The first day's forecasts had nothing to go on.
            errors[..., (day - 2) % errors.shape[-1]] = self._idle_day - self._forecasts[hour]
        self._forecasts[hour] = load - solar
        scenarios = (load - solar)[..., None] + self.config.spread * errors[..., : max(day - 1, 1)]
        if not self.fitted.delay:  # The action falls on the row that was just seen.
            seen = np.broadcast_to(idle[:, None, None], scenarios[:, :1].shape)
            scenarios = np.concatenate([seen, scenarios[:, :-1]], axis=1)
        return scenarios.reshape(*self._homes.shape, *scenarios.shape[1:])

    def _next_tariffs(self, now: Reading) -> tuple[np.ndarray, np.ndarray]:
        """Return the prices of a week ago and the carbon of a day ago, each (districts, hours)."""
        step, week, delay = self._step, self._tariffs.shape[-1], self.fitted.delay
        latest = np.stack([now.price, now.carbon]).mean(axis=-1, keepdims=True)
        if step < 24:  # The first day stands in for the week before it.
            self._tariffs[..., slice(step, None, 24 if step else 1)] = latest
        self._tariffs[..., step % week] = latest[..., 0]
        ahead = step + delay + np.arange(LEADS)
        prices, carbons = self._tariffs
        return prices[:, ahead % week], carbons[:, (ahead - 24 * (ahead > step)) % week]

    def to_stored(self) -> dict[str, Any]:
        return {"settings": self.config.model_dump(), "fitted": self.fitted.model_dump()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        config = MPCConfig.parse(stored["settings"], source)
        return cls(config, FittedCosts.parse(stored["fitted"], source))


class MPCTrainer(OneStepTrainer):
    """Makes the MPC policy from the score's weights and the batteries of the training split."""

    def __init__(self, env: DistrictEnv, config: MPCConfig) -> None:
        super().__init__()
        self._env, self._config = env, config

    def make_policy(self) -> tuple[MPCPolicy, Metrics]:
        fitted = FittedCosts.on(self._env)
        return MPCPolicy(self._config, fitted), fitted.model_dump()
