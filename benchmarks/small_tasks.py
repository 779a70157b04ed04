"""Small tasks that defeat a careless learner: by noise, by a rare loss, or by a distant goal."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

Outcome = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Shop(gymnasium.Env):
    """A shop orders 0 to 10 items a period, which come three periods later. Unmet demand is lost.

    Demand is Poisson with a mean of 5. An item that is left over costs 1, and a lost sale 9. The
    observation is the stock, and the two orders that are on their way. An episode has 100 periods.
    On the test episodes the optimal policy earns -656, and ordering up to 24 in all earns -686.
    """

    observation_space = Box(0, np.inf, (3,), np.float32)
    action_space = Discrete(11)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.pipeline, self.period = np.array([10, 5, 5], np.float32), 0
        return self.pipeline, {}

    def step(self, action: Any) -> Outcome:
        surplus = float(self.pipeline[0] - self.np_random.poisson(5.0))
        stock = max(surplus, 0) + self.pipeline[1]
        self.pipeline = np.array([stock, self.pipeline[2], action], np.float32)
        self.period += 1
        cost = surplus if surplus > 0 else -9 * surplus
        return self.pipeline, -cost, False, self.period == 100, {}


class Gamble(gymnasium.Env):
    """In each of 20 steps, take a safe 1, or a 5 that is -100 one time in ten.

    The observation is whether the last step lost, and the time. Always playing safe earns 20.
    """

    observation_space = Box(-1, 1, (2,), np.float32)
    action_space = Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> Outcome:
        self.time += 1
        reward = 1.0
        if action:
            reward = -100.0 if self.np_random.random() < 0.1 else 5.0
        seen = np.array([reward < 0, self.time / 20], np.float32)
        return seen, reward, False, self.time == 20, {}
