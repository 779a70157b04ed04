"""`rlyard.make_env`: one split of any task, behind Gymnasium's interface."""

from __future__ import annotations

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from rlyard.api.isolation import isolated
from rlyard.api.progress import showing_progress
from rlyard.api.sources import EnvLike, Source, SplitEnv, TeamSource, check_split, source_of
from rlyard.api.streams import StreamObservations, TotalReward
from rlyard.system.errors import UserError
from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.global_generators import CallerGenerators, OwnGenerators, make_repeatably
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.gymnasium.wrappers import adapter_of
from rlyard.tasks.interface import FIRST_SEEDS, Context
from rlyard.tasks.rollout import legal_actions

Info = dict[str, Any]


def make_env(env: EnvLike, split: str = "test", **settings: Any) -> gymnasium.Env:
    """Return one split of a task as a Gymnasium environment.

    `train` and `evaluate` accept the result, and so does a loop of your own. `train` always learns
    on the task's train split, whichever split this environment plays. `reset(seed=i)` starts the
    split's episode number i, and `reset()` starts the next one, so a loop meets the same episodes
    as `evaluate`.

    On `district`, `site` and `heat`, an observation and an action have a row for each building.
    The reward is the sum over the buildings, and `info["rewards"]` has each one's. The last step's
    info has the leaderboard's `score`.

    Args:
        env: A Gymnasium id, a `module:factory`, a task's name (such as `site` or `cage2`), an
            environment, a function that makes one, or a workspace's `data/TASK/prepared`. An
            environment is copied, and stays as it is. It may be a `gymnasium.vector.VectorEnv`,
            of which the result plays one episode at a time.
        split: `train`, `validation` or `test`.
        **settings: The keys of the task's block in params.yaml, such as `days=28` or
            `data="home.csv"`. For Gymnasium they are `wrappers`, `split_kwargs`, `action_repeat`,
            `seedable`, `time_limit` and `episodes`, and any other keyword goes to the environment.

    Raises:
        UserError: The settings are wrong, or the environment fails a check.

    Example:
        >>> env = rlyard.make_env("district", split="validation", days=28)
        >>> env = rlyard.make_env("Pendulum-v1", g=3.7)
    """
    check_split(split)
    # Only the returned environment renders, and not the copies that are checked or trained on.
    rendering = {"render_mode": settings.pop("render_mode")} if "render_mode" in settings else {}
    with isolated(), showing_progress("", is_shown=False):
        source = source_of(env, settings, is_brief=True)
    if isinstance(source, TeamSource):
        return source.make(**rendering)
    if isinstance(source.task, GymnasiumTask):
        return SingleEnv(source, source.task.with_kwargs(rendering), split)
    if rendering:
        raise UserError(f"{source.name} can't be rendered. Leave out render_mode.")
    return StreamsEnv(source, split)


class SingleEnv(SplitEnv):
    """This plays a Gymnasium environment in its own spaces, just as the pipeline plays it."""

    def __init__(self, source: Source, task: GymnasiumTask, split: str) -> None:
        self.source, self.split, self._task = source, split, task
        self._env = make_repeatably(functools.partial(task.make_copy, split))
        self._episode = -1
        with CallerGenerators():
            self._generators = OwnGenerators()
        own = adapter_of(self._env).env
        self.observation_space, self.action_space = own.observation_space, own.action_space
        self.metadata, self.render_mode, self.spec = own.metadata, own.render_mode, own.spec

    @property
    def unwrapped(self) -> gymnasium.Env:
        return self._env.unwrapped

    @property
    def allowed_mask(self) -> Any:
        """Return the latest action mask as the environment gave it, or None."""
        return adapter_of(self._env).unflattened[1].get("action_mask")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        if self._task.keeps_state and self._episode >= 0:
            self._env.close()
            self._env = make_repeatably(functools.partial(self._task.make_copy, self.split))
        self._episode = self._episode + 1 if seed is None else seed
        own_seed = FIRST_SEEDS[self.split] + self._episode
        extra = {} if options is None else {"options": options}
        with CallerGenerators():
            self._generators.reset(own_seed, lambda: self._env.reset(seed=own_seed, **extra))
        return adapter_of(self._env).unflattened

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        adapter = adapter_of(self._env)
        if adapter.actions:
            batch = concatenate(self.action_space, [action], create_empty_array(self.action_space))
            action = adapter.actions.flatten_steps(batch)[0]
        with CallerGenerators():
            _, reward, terminated, truncated, _ = self._generators.step(self._env.step, action)
        observation, info = adapter.unflattened
        return observation, float(reward), terminated, truncated, info

    def render(self) -> Any:
        with explaining_errors(self.source.name):
            return self._env.render()

    def close(self) -> None:
        self._env.close()


class StreamsEnv(SplitEnv):
    """This plays a task whose streams share one episode, as a district's buildings do."""

    def __init__(self, source: Source, split: str) -> None:
        assert source.task is not None
        self.source, self.split = source, split
        self._env, self._episode = source.task.make_scoring_env(split), -1
        context, actions = self.context, self.context.action_space
        if isinstance(actions, Box):  # The simulators take actions in double precision.
            actions = Box(actions.low.astype(float), actions.high.astype(float), dtype=np.float64)
        self.observation_space = batch_space(context.observation_space, context.batch_size)
        self.action_space = batch_space(actions, context.batch_size)

    @property
    def context(self) -> Context:
        """Return the names of the observations and actions, and the facts of each building."""
        return self._env.context

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._episode = self._episode + 1 if seed is None else seed
        observations = self._env.reset(self._episode)
        return StreamObservations.of(observations, self.context), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        step = self._env.step(legal_actions(action, self.context))
        info: Info = {"rewards": step.rewards}
        terminated = bool(step.terminated.all())
        if is_over := bool((step.terminated | step.truncated).all()):
            results = self._env.results()
            info |= results[0] if len(results) == 1 else {}
        observations = StreamObservations.of(step.observations, self.context)
        truncated = is_over and not terminated
        return observations, TotalReward.of(step.rewards), terminated, truncated, info

    def close(self) -> None:
        self._env.close()
