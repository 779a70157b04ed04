"""The rule that takes the same battery action at the same hour of every day, and its tuning."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.rules.cross_entropy import SearchConfig
from rlyard.agents.rules.simple import observation_column
from rlyard.learning.fit import Log, fit, no_log
from rlyard.learning.policy_folders import policy_folder
from rlyard.learning.trainer import Metrics, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.errors import UserError
from rlyard.tasks.district.observations import battery_mask, charger_mask
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.interface import Context


class HourlyRule:
    """A fixed action for each hour: `actions[h - 1]` on seeing hour h, from 1 to 24."""

    ignores_rewards = True

    def __init__(self, actions: np.ndarray, conditions: dict[str, Any] | None = None) -> None:
        self.actions, self.conditions = np.asarray(actions, dtype=float), conditions or {}
        if self.actions.shape != (24,):
            raise UserError(f"hourly_rule needs 24 actions, but got shape {self.actions.shape}.")

    def reset(self, context: Context) -> None:
        self._hour = observation_column(context, "hour", "hourly_rule")
        self._battery, self._chargers = battery_mask(context), charger_mask(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        actions = self.actions[observations[:, self._hour].astype(int) - 1, None] * self._battery
        return np.where(self._chargers, 1, actions)

    def save(self, path: str | os.PathLike[str]) -> None:
        config = {"actions": self.actions.tolist(), "conditions": self.conditions}
        with policy_folder(path, "hourly_rule", config):
            pass  # A rule has no weights.


def load(folder: Path, config: dict[str, Any], device: str) -> HourlyRule:
    return HourlyRule(config["actions"], config["conditions"])


class CrossEntropySearch(Trainer):
    """Searches for the 24 actions with the lowest score on the training split.

    The score is full of kinks and flats (an empty battery ignores its action), which stall
    methods that follow a gradient.
    """

    unit = "generation"

    def __init__(self, plant: Plant, config: SearchConfig) -> None:
        super().__init__()
        self._plant, self._config, self._generations = plant, config, 0
        self._rng = np.random.default_rng(config.seed)
        self._mean, self._deviation = np.zeros(24), np.full(24, 0.06)
        self._actions, self._score = self._mean, self._score_of(self._mean)

    @property
    def position(self) -> int:
        return self._generations

    @property
    def total(self) -> int:
        return self._config.generations

    @property
    def env_steps(self) -> int:
        return self._plant.env_steps

    def _score_of(self, actions: np.ndarray) -> float:
        return self._plant.score(actions[self._plant.hours - 1])

    def step(self) -> Metrics:
        mean, population = self._mean, self._config.population
        noise = self._rng.standard_normal((population, 24))
        candidates = np.clip(mean + self._deviation * noise, -1, 1)
        candidates[0] = mean
        scores = np.array([self._score_of(actions) for actions in candidates])
        order = np.argsort(scores, kind="stable")
        if scores[order[0]] < self._score:
            self._actions, self._score = candidates[order[0]], float(scores[order[0]])
        elite = candidates[order[: max(2, population // 5)]]
        # Spread is measured from the old mean, so that it stays wide while the mean still moves.
        spread = np.sqrt(np.mean((elite - mean) ** 2, axis=0))
        self._mean, self._deviation = elite.mean(axis=0), 0.6 * self._deviation + 0.4 * spread
        self._generations += 1
        return {"score": self._score, "deviation": float(self._deviation.mean())}

    def current_policy(self) -> HourlyRule:
        return HourlyRule(self._actions)

    def validate(self, judge: Judge | None) -> Metrics:
        return {}  # The rule is chosen on train alone.

    def write_results(self, policy: HourlyRule, job: Any) -> None:
        print(f"The rule scores {self._score:.3f} on train")


def tune_hourly_rule(
    plant: Plant, generations: int = 60, population: int = 40, seed: int = 0, log: Log | None = None
) -> np.ndarray:
    config = SearchConfig(generations=generations, population=population, seed=seed)
    return fit(CrossEntropySearch(plant, config), log=log or no_log).actions
