"""A task that takes one step's reasoning: repeat the cue that is shown."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

LENGTH = 10


class Cues(gymnasium.Env):
    """This pays 1 for each of ten steps on which the action is the cue. Random play earns 3.3."""

    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.int64, dict]:
        super().reset(seed=seed)
        self.time, self.cue = 0, self.np_random.integers(3)
        return self.cue, {}

    def step(self, action: int) -> tuple[np.int64, float, bool, bool, dict]:
        reward = float(action == self.cue)
        self.time, self.cue = self.time + 1, self.np_random.integers(3)
        return self.cue, reward, False, self.time == LENGTH, {}
