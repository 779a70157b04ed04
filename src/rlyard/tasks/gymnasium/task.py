"""A Gymnasium environment as the pipeline sees it. Its splits are episodes with different seeds."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.plugins import source_hash
from rlyard.tasks.contract import Sizes, Task, read_task, write_task
from rlyard.tasks.gymnasium.config import Environment, GymnasiumConfig
from rlyard.tasks.gymnasium.env import GymBatch, env_maker
from rlyard.tasks.gymnasium.wrappers import (
    MASK,
    ActionRepeat,
    FlatSpaces,
    has_flat_spaces,
    wrapper_named,
)
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.rollout import context_for_policy

log = logging.getLogger(__name__)

_TRIAL_SECONDS = 2  # For each split.
_PREVIEW_EPISODES = 5


@dataclass(frozen=True)
class GymnasiumTask(Task):
    name: str
    config: GymnasiumConfig
    has_mask: bool = False
    lower_is_better: ClassVar[bool] = False
    has_training_batch: ClassVar[bool] = True

    @classmethod
    def load(cls, folder: Path) -> GymnasiumTask:
        stored = read_task(folder)
        config = GymnasiumConfig.parse(stored["config"], str(folder))
        return cls(stored["task"], config, stored.get(MASK, False))

    @property
    def environment(self) -> str:
        return self._options.id

    @property
    def _options(self) -> Environment:
        return self.config.environment(self.name)

    @property
    def conditions(self) -> dict[str, Any]:
        options = self._options.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
        mask = {MASK: True} if self.has_mask else {}
        return {"task": self.name, "environment": self.environment} | options | mask

    @property
    def action_repeat(self) -> int:
        return self._options.action_repeat

    def _make(self) -> gymnasium.Env:
        options = self._options
        env = _called(self.environment, env_maker(self.environment), **options.kwargs)
        if not isinstance(env, gymnasium.Env):
            raise UserError(f"{self.environment} must give a gymnasium.Env, not {type(env)}.")
        if not (env.spec and env.spec.max_episode_steps):
            env = TimeLimit(env, self.config.time_limit)
        for name, arguments in options.each_wrapper():
            env = _called(name, partial(wrapper_named(name), env), **arguments)
        if options.action_repeat > 1:
            env = ActionRepeat(env, options.action_repeat)
        try:
            return env if has_flat_spaces(env) else FlatSpaces(env)
        except UnsupportedSpaceError as error:
            raise UnsupportedSpaceError(f"{self.name}: {error}") from None

    def _batch(self, split: str, count: int, copies: int = 1) -> GymBatch:
        return GymBatch(
            *(self._make, count, copies),
            first_seed=FIRST_SEEDS[split],
            name=self.environment,
            may_use_workers=self.config.workers,
        )

    def make_env(self, split: str, copies: int = 1) -> GymBatch:
        return self._batch(split, getattr(self.config.episodes, split), copies)

    def make_training_env(self) -> GymBatch:
        return GymBatch(self._make, name=self.environment)

    def make_training_batch(self, streams: int) -> GymBatch:
        workers = self.config.workers
        return GymBatch(self._make, streams, name=self.environment, may_use_workers=workers)

    def make_preview_env(self, copies: int = 1) -> GymBatch:
        """The first episodes of validation."""
        count = min(self.config.episodes.validation, _PREVIEW_EPISODES)
        return self._batch("validation", count, copies)


def _called(name: str, make: Callable[..., Any], /, **arguments: Any) -> Any:
    try:
        return make(**arguments)
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise UserError(f"{name} doesn't take the arguments {arguments}: {error}") from None


def _try_episodes(env: GymBatch, first_seed: int, count: int) -> None:
    """Play a split briefly with random actions, so that most errors appear before training."""
    deadline = time.monotonic() + _TRIAL_SECONDS
    for seed in range(first_seed, first_seed + count):
        actions, ended = context_for_policy(env.context, seed).action_space, False
        env.reset(seed)
        while not ended:
            mask = env.context.action_mask()
            action = actions.sample() if mask is None else actions.sample(mask[0].astype(np.int8))
            step = env.step(np.array([action]))
            ended = step.terminated[0] or step.truncated[0]
            if time.monotonic() > deadline:
                return


def _say_what_is_adapted(task: GymnasiumTask, env: GymBatch) -> None:
    first = env.first
    if isinstance(first, FlatSpaces) and first.observations and first.observations.texts:
        log.warning("Text is left out of the observation: %s.", ", ".join(first.observations.texts))
    if isinstance(first, FlatSpaces) and first.actions:
        form = "their combinations" if first.actions.is_joint else "with a score for each choice"
        log.warning(
            "Learners act in %s, %s, for %s.", first.action_space, form, first.env.action_space
        )
    if env.context.action_mask() is not None:
        log.warning("%s has an action_mask, which rlyard's controllers obey.", task.name)
    elif env.has_unused_mask:
        log.warning(
            "%s has an action_mask that doesn't fit its actions, and is ignored.", task.name
        )


def prepare(name: str, config: GymnasiumConfig, folder: Path) -> Sizes:
    """Check the environment, and write the task to `folder`. Returns the splits' sizes."""
    own = {key: value for key, value in config.environments.items() if key == name}
    task = GymnasiumTask(name, config.model_copy(update={"environments": own}))
    with task.make_training_env() as env:
        for split, count in config.episodes:
            _try_episodes(env, FIRST_SEEDS[split], count)
        _say_what_is_adapted(task, env)
    wrappers = [source_hash(wrapper) for wrapper, _ in config.environment(name).each_wrapper()]
    stored: dict[str, Any] = {
        "environment": task.environment,
        "code": source_hash(task.environment),
    }
    stored |= {"wrappers_code": wrappers, MASK: env.context.action_mask() is not None}
    write_task(folder, name, config=task.config.model_dump(mode="json"), **stored)
    return {split: {"episodes": count} for split, count in config.episodes}
