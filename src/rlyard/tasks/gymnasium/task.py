"""A Gymnasium environment as the pipeline sees it. Its splits are episodes with different seeds."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import FlattenObservation, TimeLimit

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.plugins import source_hash
from rlyard.tasks.contract import Sizes, Task, read_task, write_task
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.env import GymBatch, env_maker
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.rollout import context_for_policy

_TRIAL_SECONDS = 2  # For each split.


@dataclass(frozen=True)
class GymnasiumTask(Task):
    name: str
    config: GymnasiumConfig
    lower_is_better: ClassVar[bool] = False

    @classmethod
    def load(cls, folder: Path) -> GymnasiumTask:
        stored = read_task(folder)
        return cls(stored["task"], GymnasiumConfig.parse(stored["config"], str(folder)))

    @property
    def environment(self) -> str:
        return self.config.environments.get(self.name, self.name)

    @property
    def conditions(self) -> dict[str, Any]:
        return {"task": self.name, "environment": self.environment}

    def _make(self) -> gymnasium.Env:
        env = env_maker(self.environment)()
        if not isinstance(env, gymnasium.Env):
            raise UserError(f"{self.environment} must give a gymnasium.Env, not {type(env)}.")
        if not isinstance(env.action_space, Box | Discrete):
            raise UnsupportedSpaceError(
                f"{self.name}: actions must be a Box or Discrete, not {env.action_space}."
            )
        if not (env.spec and env.spec.max_episode_steps):
            env = TimeLimit(env, self.config.time_limit)
        if not env.observation_space.is_np_flattenable:
            raise UnsupportedSpaceError(f"{self.name}: can't flatten {env.observation_space}.")
        return env if isinstance(env.observation_space, Box) else FlattenObservation(env)

    def make_env(self, split: str, copies: int = 1) -> GymBatch:
        count = getattr(self.config.episodes, split)
        return GymBatch(
            self._make, count, copies, first_seed=FIRST_SEEDS[split], name=self.environment
        )

    def make_training_env(self) -> GymBatch:
        return GymBatch(self._make, name=self.environment)


def _try_episodes(env: GymBatch, first_seed: int, count: int) -> None:
    """Play a split briefly with random actions, so that most errors appear before training."""
    deadline = time.monotonic() + _TRIAL_SECONDS
    for seed in range(first_seed, first_seed + count):
        actions, ended = context_for_policy(env.context, seed).action_space, False
        env.reset(seed)
        while not ended:
            step = env.step(np.array([actions.sample()]))
            ended = step.terminated[0] or step.truncated[0]
            if time.monotonic() > deadline:
                return


def prepare(name: str, config: GymnasiumConfig, folder: Path) -> Sizes:
    """Check the environment, and write the task to `folder`. Returns the splits' sizes."""
    own = {key: value for key, value in config.environments.items() if key == name}
    task = GymnasiumTask(name, config.model_copy(update={"environments": own}))
    with task.make_training_env() as env:
        for split, count in config.episodes:
            _try_episodes(env, FIRST_SEEDS[split], count)
    environment, code = task.environment, source_hash(task.environment)
    write_task(folder, name, config=task.config.model_dump(), environment=environment, code=code)
    return {split: {"episodes": count} for split, count in config.episodes}
