"""Environments that take their time. A worker process imports them by name."""

import os
import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Drift(gymnasium.Env):
    """A noisy walk. Its episodes have unlike lengths, and one action is masked at a time."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(3)

    def __init__(self, seconds=0.002, luck="own", fails_at=None):
        self.seconds, self.luck, self.fails_at = seconds, luck, fails_at

    def _answer(self):
        draws = {"own": self.np_random.random, "global": np.random.random, "process": os.getpid}
        self.place += draws[self.luck]()
        return np.float32([self.place]), {"action_mask": np.arange(3) != self.steps % 3}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps, self.length = 0.0, 0, self.np_random.integers(15, 25)
        return self._answer()

    def step(self, action):
        time.sleep(self.seconds)
        self.steps, self.place = self.steps + 1, self.place - action / 2
        if self.steps == self.fails_at and self.np_random_seed % 2:
            raise ValueError("the pump has stalled")
        observation, info = self._answer()
        return observation, -abs(self.place), self.steps == self.length, False, info
