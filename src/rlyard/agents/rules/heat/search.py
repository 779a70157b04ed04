"""Tuning the thermostat by the cross-entropy method, on a new made-up district each generation."""

from __future__ import annotations

import numpy as np

from rlyard.agents.rules.cross_entropy import SearchConfig
from rlyard.agents.rules.heat.thermostat import PLAIN, SPREAD, Thermostat
from rlyard.learning.trainer import Intervals, Metrics, Trainer
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.rollout import play

_RATE, _VALIDATIONS = 0.4, 4  # One district is a noisy guide, so each moves the mean only so far.


class ThermostatSearch(Trainer):
    """`env` has a copy for each of the population."""

    unit = "generation"

    def __init__(self, env: BatchEnv, config: SearchConfig) -> None:
        super().__init__()
        self._env, self._config, self._generations, self._steps = env, config, 0, 0
        self._rng, self._mean, self._deviation = stream(config.seed, "sampler"), PLAIN, SPREAD
        self.intervals = Intervals(validate=config.generations // _VALIDATIONS)

    @property
    def position(self) -> int:
        return self._generations

    @property
    def total(self) -> int:
        return self._config.generations

    @property
    def env_steps(self) -> int:
        return self._steps

    def step(self) -> Metrics:
        population = self._config.population
        candidates = self._mean + self._deviation * self._rng.standard_normal(
            (population, len(PLAIN))
        )
        rule = Thermostat(candidates.repeat(self._env.context.batch_size // population, axis=0))
        outcome = play(self._env, rule, int(self._rng.integers(2**31)))
        scores = np.array([result["score"] for result in outcome.results])
        elite = candidates[np.argsort(scores, kind="stable")[: max(2, population // 5)]]
        spread = np.sqrt(np.mean((elite - self._mean) ** 2, axis=0))
        self._mean = self._mean + _RATE * (elite.mean(axis=0) - self._mean)
        self._deviation = self._deviation + _RATE * (spread - self._deviation)
        self._generations, self._steps = self._generations + 1, self._steps + outcome.env_steps
        return {"score": float(scores.mean())}

    def current_policy(self) -> Thermostat:
        return Thermostat(self._mean)
