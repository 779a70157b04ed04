"""HalfCheetah as the MB-MPO paper has it: 200 steps, with the reward given as a formula."""

from __future__ import annotations

import gymnasium
import numpy as np

_FORWARD_SPEED = 8  # The index of that speed in an observation.


class Cheetah(gymnasium.Wrapper):
    """This adds a reward formula to HalfCheetah, from the mean speed over the step."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("HalfCheetah-v5", max_episode_steps=200))

    def reward(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        speed = (obs[:, _FORWARD_SPEED] + next_obs[:, _FORWARD_SPEED]) / 2
        return speed - 0.1 * np.square(action).sum(axis=1)
