"""The rule that takes the same battery action at the same hour of every day, and its tuning."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rlyard.agents.rules.cross_entropy import CrossEntropySearch, SearchConfig
from rlyard.agents.rules.simple import observation_column
from rlyard.learning.fit import fit
from rlyard.learning.metrics import Log, no_log
from rlyard.learning.stored_policy import StoredPolicy
from rlyard.learning.trainer import Metrics
from rlyard.learning.validation import Judge
from rlyard.system.errors import UserError
from rlyard.tasks.district.observations import always_on_mask, battery_mask
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.thermostats import Thermostats
from rlyard.tasks.interface import Context


class HourlyRule(StoredPolicy):
    """Takes a fixed action at each hour: `actions[h - 1]` on seeing hour h, from 1 to 24."""

    algorithm = "hourly_rule"
    ignores_rewards = True
    remembers = ("_thermostats",)

    def __init__(self, actions: np.ndarray, conditions: dict[str, Any] | None = None) -> None:
        super().__init__(conditions)
        self.actions = np.asarray(actions, dtype=float)
        if self.actions.shape != (24,):
            raise UserError(f"hourly_rule needs 24 actions, but got shape {self.actions.shape}.")

    def reset(self, context: Context) -> None:
        self._hour = observation_column(context, "hour", "hourly_rule")
        self._battery, self._always_on = battery_mask(context), always_on_mask(context)
        self._thermostats = Thermostats(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        actions = self.actions[observations[:, self._hour].astype(int) - 1, None] * self._battery
        return self._thermostats.added_to(np.where(self._always_on, 1, actions), observations)

    def to_stored(self) -> dict[str, Any]:
        return {"actions": self.actions.tolist()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        return cls(stored["actions"])


class HourlySearch(CrossEntropySearch):
    """Searches for the 24 actions with the lowest score on the training split."""

    def __init__(self, plant: Plant, config: SearchConfig) -> None:
        super().__init__(
            config, np.random.default_rng(config.seed), np.zeros(24), np.full(24, 0.06)
        )
        self._plant = plant
        self._actions, self._score = self.mean, self._score_of(self.mean)  # The best so far.

    def _score_of(self, actions: np.ndarray) -> float:
        return self._plant.score(actions[self._plant.hours - 1])

    def step(self) -> Metrics:
        candidates = np.clip(self.draw_candidates(), -1, 1)
        candidates[0] = self.mean
        scores = np.array([self._score_of(actions) for actions in candidates])
        best = np.argsort(scores, kind="stable")[0]
        if scores[best] < self._score:
            self._actions, self._score = candidates[best], float(scores[best])
        self.mean, spread = self.fit_elite(candidates, scores)
        self.deviation = 0.6 * self.deviation + 0.4 * spread
        self.position, self.env_steps = self.position + 1, self._plant.env_steps
        return {"score": self._score, "deviation": float(self.deviation.mean())}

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
    return fit(HourlySearch(plant, config), log=log or no_log).actions
