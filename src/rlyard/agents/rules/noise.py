"""Variations on a controller, which give offline data its range of returns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.agents.rules.simple import RandomActions
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.interface import Context, Policy


class Perturbed:
    """Wraps a controller, and adds noise to its actions.

    Continuous actions get Gaussian noise, with `noise` as its deviation in half-widths of the
    space (1 where it has no bounds), and are first multiplied by a factor drawn uniformly from
    `scale`. The factor is drawn for each stream, anew every `hold` steps. A discrete action is
    replaced by a random one with probability `noise`.
    """

    def __init__(
        self,
        policy: Policy,
        noise: float = 0.0,
        scale: tuple[float, float] = (1.0, 1.0),
        hold: int = 24,
    ) -> None:
        self._policy, self._noise, self._scale, self._hold = policy, noise, scale, hold
        self._random = RandomActions()

    def reset(self, context: Context) -> None:
        self._policy.reset(context)
        self._random.reset(replace(context, seed=stream_seed(context.seed, "noise")))
        self._space, self._step = context.action_space, 0
        self._shape = (context.batch_size, *(self._space.shape or ()))
        self._rng = stream(context.seed, "noise")

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        actions = np.reshape(self._policy.act(observations, rewards), self._shape)
        if isinstance(self._space, Discrete):
            replaced = self._rng.random(self._shape) < self._noise
            return np.where(replaced, self._random.act(observations, rewards), actions)
        assert isinstance(self._space, Box)
        if self._step % self._hold == 0:
            one_a_stream = (len(actions),) + (1,) * (actions.ndim - 1)
            self._factor = self._rng.uniform(*self._scale, one_a_stream)
        self._step += 1
        width = self._space.high - self._space.low
        deviation = self._noise * np.where(np.isfinite(width), width, 2) / 2
        return actions * self._factor + deviation * self._rng.standard_normal(self._shape)
