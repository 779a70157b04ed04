"""A task's training split as a vectorised environment of Stable-Baselines3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.vec_env import VecEnv

from rlyard.learning.job import TrainingJob
from rlyard.learning.scaling import ActionScale, Interface, ObservationFeatures
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv, RestartableEnv, Step
from rlyard.tasks.rollout import legal_actions

_NO_BOUND = 1e6  # Stable-Baselines3 refuses infinite ones.


def training_envs(job: TrainingJob, streams: int) -> list[BatchEnv]:
    """Return training environments that have about this many streams in all."""
    first, task = job.training_env, job.simulator
    count = max(streams // first.context.batch_size, 1)
    if count > 1 and task.is_fast:
        return [job.keep_open(task.make_env("train", count))]
    if count > 1 and task.has_training_batch:
        return [job.keep_open(task.make_training_batch(count))]
    return [first, *(job.keep_open(task.make_training_env()) for _ in range(count - 1))]


class TaskVecEnv(VecEnv):
    """Presents a task's environments to Stable-Baselines3 as one `VecEnv`.

    Observations are the interface's features. Actions are from -1 to 1, or count from 0.

    When a stream ends, it starts a new episode: alone if it can, or else with its environment.
    """

    def __init__(self, envs: Sequence[BatchEnv], interface: Interface, seed: int) -> None:
        self._envs, self._interface, self._seed = envs, interface, seed
        self._features, scale = ObservationFeatures(interface), ActionScale(interface)
        self._centre, self._radius = scale.centre.numpy(), scale.radius.numpy()
        self._size = envs[0].context.batch_size
        self.episodes = 0  # Started so far. Each one's seed comes from its number.
        self.returns: list[float] = []  # Of finished episodes. The trainer empties this.
        bound = 1 if scale.bounded else _NO_BOUND
        actions = Discrete(scale.size) if scale.choices else Box(-bound, bound, (scale.size,))
        super().__init__(
            len(envs) * self._size, Box(-np.inf, np.inf, (self._features.size,)), actions
        )

    def _next_seed(self) -> int:
        self.episodes += 1
        # Below 2**31, where the seeds of validation begin.
        return int(stream(self._seed, "environment", self.episodes).integers(2**31 - self._size))

    def _restart_ended(self, env: BatchEnv, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """Restart any ended streams. Return the next observations, and which streams ended."""
        ended = step.terminated | step.truncated
        if not ended.any():
            return step.observations, ended
        if not isinstance(env, RestartableEnv):
            return env.reset(self._next_seed()), np.ones_like(ended)
        observations = step.observations.copy()
        for each in np.flatnonzero(ended).tolist():
            observations[each] = env.restart(each, self._next_seed())
        return observations, ended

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
        return self._to_features(
            np.concatenate([env.reset(self._next_seed()) for env in self._envs])
        )

    def step_async(self, actions: np.ndarray) -> None:
        if choices := self._interface.action_choices:
            self._actions = actions + choices[0]
        else:
            self._actions = self._centre + self._radius * actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards = [], np.zeros(self.num_envs)
        dones, infos = np.zeros(self.num_envs, bool), list[dict[str, Any]]()
        for place, env in enumerate(self._envs):
            own = slice(place * self._size, (place + 1) * self._size)
            actions = self._actions[own].reshape(self._size, *self._interface.action_shape)
            step = env.step(legal_actions(actions, env.context))
            rewards[own] = step.rewards
            following, dones[own] = self._restart_ended(env, step)
            observations.append(following)
            infos += self._infos(step, dones[own])
        self._earned += rewards
        self.returns += self._earned[dones].tolist()
        self._earned[dones] = 0
        return self._to_features(np.concatenate(observations)), rewards, dones, infos

    @property
    def has_mask(self) -> bool:
        return any(env.context.action_mask() is not None for env in self._envs)

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        assert method_name == "action_masks" and self._interface.action_choices
        all_allowed = np.ones((self._size, self._interface.action_choices[1]), bool)
        masks = (env.context.action_mask() for env in self._envs)
        return [row for mask in masks for row in (all_allowed if mask is None else mask)]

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
