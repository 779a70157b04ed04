"""What goes around an environment: the user's wrappers, an action repeat, and flat spaces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.spaces import Box, Discrete

from rlyard.system.errors import UserError, suggestion
from rlyard.system.plugins import import_factory
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations

MASK = "action_mask"


def wrapper_named(name: str) -> Any:
    """One of `gymnasium.wrappers`, or a `module:Class`."""
    if ":" in name:
        return import_factory(name)
    if name not in gymnasium.wrappers.__all__:
        hint = suggestion(name, gymnasium.wrappers.__all__)
        raise UserError(f"{name} is neither in gymnasium.wrappers nor a module:Class. {hint}")
    return getattr(gymnasium.wrappers, name)


class ActionRepeat(gymnasium.Wrapper):
    """Holds each action for several steps, and adds up their rewards."""

    def __init__(self, env: gymnasium.Env, steps: int) -> None:
        super().__init__(env)
        self._steps = steps

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._steps):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def has_flat_spaces(env: gymnasium.Env) -> bool:
    return isinstance(env.observation_space, Box) and isinstance(env.action_space, Box | Discrete)


class FlatSpaces(gymnasium.Wrapper):
    """Observations in one `Box`, actions in one `Box` or `Discrete`, and any mask in the info."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observations = self.actions = None
        if not isinstance(env.observation_space, Box):
            self.observations = FlatObservations(env.observation_space)
            self.observation_space = self.observations.space
        if not isinstance(env.action_space, Box | Discrete):
            self.actions = FlatActions(env.action_space)
            self.action_space = self.actions.space

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        return self._flat(*self.env.reset(**options))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        own = self.actions.nested(action) if self.actions else action
        observation, reward, terminated, truncated, info = self.env.step(own)
        observation, info = self._flat(observation, info)
        return observation, reward, terminated, truncated, info

    def _flat(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if isinstance(observation, Mapping) and MASK in observation:
            info = info | {MASK: observation[MASK]}
        if self.actions and info.get(MASK) is not None:
            joint = self.actions.joint_mask(info[MASK])
            info = info if joint is None else info | {MASK: joint}
        return self.observations.flatten(observation) if self.observations else observation, info
