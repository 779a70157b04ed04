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
from rlyard.system.files import atomic_folder, read_versioned, write_json
from rlyard.system.plugins import source_hash
from rlyard.tasks.gymnasium import GymBatch, env_maker
from rlyard.tasks.gymnasium_config import GymnasiumConfig
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.rollout import context_for_policy

FORMAT_VERSION = 1
_TRIAL_SECONDS = 2  # For each split.


@dataclass(frozen=True)
class GymnasiumTask:
    name: str
    config: GymnasiumConfig
    lower_is_better: ClassVar[bool] = False

    @classmethod
    def load(cls, folder: Path) -> GymnasiumTask:
        stored = read_versioned(folder / "task.json", FORMAT_VERSION)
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

    def make_preview_env(self, copies: int = 1) -> GymBatch:
        return self.make_env("validation", copies)


def _try_episodes(env: GymBatch, first_seed: int, count: int) -> None:
    """Play a split at random for a moment, so that most faults show before any training."""
    deadline = time.monotonic() + _TRIAL_SECONDS
    for seed in range(first_seed, first_seed + count):
        actions, ended = context_for_policy(env.context, seed).action_space, False
        env.reset(seed)
        while not ended:
            step = env.step(np.array([actions.sample()]))
            ended = step.terminated[0] or step.truncated[0]
            if time.monotonic() > deadline:
                return


def prepare(name: str, config: GymnasiumConfig, folder: Path) -> dict[str, dict[str, int]]:
    """Check the environment, and write the task to `folder`. Returns the splits' sizes."""
    own = {key: value for key, value in config.environments.items() if key == name}
    task = GymnasiumTask(name, config.model_copy(update={"environments": own}))
    with task.make_training_env() as env:
        for split, count in config.episodes:
            _try_episodes(env, FIRST_SEEDS[split], count)
    stored = {"format_version": FORMAT_VERSION, "config": task.config.model_dump()}
    with atomic_folder(folder, marker="task.json") as draft:
        write_json(
            draft / "task.json", stored | task.conditions | {"code": source_hash(task.environment)}
        )
    return {split: {"episodes": count} for split, count in config.episodes}
