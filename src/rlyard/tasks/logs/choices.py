"""Actions that are one of a few listed values, such as the set points 18, 20 and 22."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rlyard.tasks.contract import Task
from rlyard.tasks.interface import BatchEnv, Context, Policy, Step

ACTION_VALUES = "action_values"  # The key in task.json, and in a policy's conditions.


class Choices:
    def __init__(self, values: Sequence[Sequence[float]]) -> None:
        self.values = np.array(values, np.float32)  # (choice, action)
        self.space: Discrete = Discrete(len(self.values))  # The space of the choices' indices.
        spread = np.ptp(self.values, axis=0)
        self._scale = np.where(spread > 0, spread, 1)

    def nearest(self, actions: np.ndarray) -> np.ndarray:
        """Return the number of the choice that is nearest to each action of a batch."""
        differences = (actions.reshape(len(actions), 1, -1) - self.values) / self._scale
        return np.asarray(np.square(differences).sum(axis=-1).argmin(axis=-1))


class NumberedEnv:
    """This wraps an environment so that it takes a `Discrete` index into the listed actions."""

    def __init__(self, env: BatchEnv, choices: Choices) -> None:
        self._env, self._choices = env, choices
        self.context = replace(env.context, action_space=choices.space)
        self.reset, self.results, self.close = env.reset, env.results, env.close

    def step(self, actions: np.ndarray) -> Step:
        return self._env.step(self._choices.values[np.ravel(actions).astype(int)])


class NumberedTask:
    """This wraps a task so that its environments take indices. Other attributes pass through."""

    def __init__(self, task: Task, choices: Choices) -> None:
        self._task, self._choices = task, choices

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    def make_env(self, split: str, copies: int = 1) -> NumberedEnv:
        return NumberedEnv(self._task.make_env(split, copies), self._choices)

    def make_training_env(self) -> NumberedEnv:
        return NumberedEnv(self._task.make_training_env(), self._choices)

    def make_preview_env(self, copies: int = 1) -> NumberedEnv:
        return NumberedEnv(self._task.make_preview_env(copies), self._choices)


class ValuedPolicy:
    """This wraps a policy that picks indices, and returns the action values that they stand for."""

    remembers = ("policy",)

    def __init__(self, policy: Policy, choices: Choices) -> None:
        self.policy, self.choices = policy, choices
        self.conditions = getattr(policy, "conditions", {})
        self.needs_rewards = getattr(policy, "needs_rewards", False)

    def reset(self, context: Context) -> None:
        self._space = context.action_space
        self.policy.reset(replace(context, action_space=self.choices.space))

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        numbers = np.ravel(self.policy.act(observations, rewards)).astype(int)
        values = self.choices.values[numbers].reshape(len(numbers), *self._space.shape or ())
        return values.astype(self._space.dtype)
