"""A task's training split as a vectorised environment of Stable-Baselines3."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.vec_env import VecEnv

from rlyard.agents.baselines.replaying import ReplayableEnvs
from rlyard.learning.scaling import ActionScale, Interface, ObservationFeatures
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv, Step

_NO_BOUND = 1e6  # Stable-Baselines3 refuses infinite ones.


class TaskVecEnv(VecEnv):
    """Presents a task's environments to Stable-Baselines3 as one `VecEnv`.

    Observations are the interface's features. Actions are from -1 to 1, or count from 0.
    """

    def __init__(self, envs: Sequence[BatchEnv], interface: Interface, seed: int) -> None:
        self._env = ReplayableEnvs(envs, self._next_seed)
        self._interface, self._seed = interface, seed
        self._features, scale = ObservationFeatures(interface), ActionScale(interface)
        self._centre, self._radius = scale.centre.numpy(), scale.radius.numpy()
        self._size = envs[0].context.batch_size
        self.episodes = 0  # Started so far. Each one's seed comes from its number.
        self.returns: list[float] = []  # Of finished episodes. The trainer empties this.
        # It gets the rewards of every step, and whether each stream terminated.
        self.on_rewards: Callable[[np.ndarray, np.ndarray], None] = lambda rewards, ends: None
        bound = 1 if scale.bounded else _NO_BOUND
        actions = Discrete(scale.size) if scale.choices else Box(-bound, bound, (scale.size,))
        super().__init__(
            len(envs) * self._size, Box(-np.inf, np.inf, (self._features.size,)), actions
        )

    def _next_seed(self) -> int:
        self.episodes += 1
        # Below 2**31, where the seeds of validation begin.
        return int(stream(self._seed, "environment", self.episodes).integers(2**31 - self._size))

    def _infos(self, step: Step, ended: np.ndarray) -> list[dict[str, Any]]:
        if not ended.any():
            return [{} for _ in ended]
        lasts = zip(self._to_features(step.observations), step.terminated, ended, strict=True)
        return [
            {"terminal_observation": last, "TimeLimit.truncated": not terminated} if done else {}
            for last, terminated, done in lasts
        ]

    def _to_features(self, observations: np.ndarray) -> np.ndarray:
        flat = observations.reshape(len(observations), -1).astype(np.float32)
        return self._features(torch.from_numpy(flat)).numpy()

    def reset(self) -> np.ndarray:
        self._earned = np.zeros(self.num_envs)
        return self._to_features(self._env.reset())

    def episodes_in_play(self) -> dict[str, np.ndarray]:
        """Return what `replay` needs."""
        return self._env.episodes() | {"earned": self._earned.copy()}

    def replay(self, episodes: Mapping[str, np.ndarray]) -> np.ndarray:
        """Go back to the middle of stored episodes, and return the observations there."""
        self._earned = episodes["earned"].copy()
        return self._to_features(self._env.replay(episodes))

    def step_async(self, actions: np.ndarray) -> None:
        if choices := self._interface.action_choices:
            self._actions = actions + choices[0]
        else:
            self._actions = self._centre + self._radius * actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self._env.step(self._actions.reshape(self.num_envs, *self._interface.action_shape))
        rewards, dones = step.rewards.astype(float), step.terminated | step.truncated
        self.on_rewards(rewards, step.terminated)
        observations, infos = self._env.restart_ended(), self._infos(step, dones)
        self._earned += rewards
        self.returns += self._earned[dones].tolist()
        self._earned[dones] = 0
        return self._to_features(observations), rewards, dones, infos

    @property
    def has_mask(self) -> bool:
        return self._env.context.action_mask() is not None

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        assert method_name == "action_masks" and self._interface.action_choices
        mask, choices = self._env.context.action_mask(), self._interface.action_choices[1]
        return list(np.ones((self.num_envs, choices), bool) if mask is None else mask)

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "action_masks"

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs  # Only `render_mode` is asked for.

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        """Do nothing, since the job closes the environments."""
