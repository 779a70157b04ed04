"""Tuning the thermostat by the cross-entropy method, on a new made-up district each generation."""

from __future__ import annotations

import numpy as np

from rlyard.agents.rules.cross_entropy import CrossEntropySearch, SearchConfig
from rlyard.agents.rules.heat.thermostat import PLAIN, SPREAD, Thermostat
from rlyard.learning.trainer import Intervals, Metrics
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.rollout import play

_RATE, _VALIDATIONS = 0.4, 4  # One district is a noisy guide, so each moves the mean only so far.


class ThermostatSearch(CrossEntropySearch):
    """Searches for the thermostat's settings. `env` has a copy of the task for each candidate."""

    def __init__(self, env: BatchEnv, config: SearchConfig) -> None:
        super().__init__(config, stream(config.seed, "sampler"), PLAIN, SPREAD)
        self._env = env
        self.intervals = Intervals(validate=config.generations // _VALIDATIONS)

    def step(self) -> Metrics:
        candidates = self.draw_candidates()
        buildings = self._env.context.batch_size // self.population
        rule = Thermostat(candidates.repeat(buildings, axis=0))
        outcome = play(self._env, rule, int(self.rng.integers(2**31)))
        scores = np.array([result["score"] for result in outcome.results])
        mean, spread = self.fit_elite(candidates, scores)
        self.mean = self.mean + _RATE * (mean - self.mean)
        self.deviation = self.deviation + _RATE * (spread - self.deviation)
        self.position += 1
        self.env_steps += outcome.env_steps
        return {"score": float(scores.mean())}

    def current_policy(self) -> Thermostat:
        return Thermostat(self.mean)
