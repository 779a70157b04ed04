"""The wrappers around an environment: the user's own, flat spaces, and an action repeat."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.system.errors import UserError, suggestion
from rlyard.system.plugins import import_factory
from rlyard.tasks.environment_errors import OLD_INTERFACE, explaining_errors
from rlyard.tasks.gymnasium import normalisers
from rlyard.tasks.gymnasium.masks import (
    MASK,
    MASK_METHOD,
    NO_ACTION,
    allowed_choices,
    allows_an_action,
)
from rlyard.tasks.gymnasium.observations import type_inputs_of_wrappers, typed, with_mask_of
from rlyard.tasks.gymnasium.rendering import mujoco_rendering
from rlyard.tasks.gymnasium.rewards import as_flag, as_number
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations, layers
from rlyard.tasks.interface import Context


def wrapper_named(name: str) -> Any:
    """Return one of `gymnasium.wrappers`, or the class that a `module:Class` names."""
    if ":" not in name and name not in gymnasium.wrappers.__all__:
        hint = suggestion(name, gymnasium.wrappers.__all__)
        raise UserError(f"{name} is neither in gymnasium.wrappers nor a module:Class. {hint}")
    with explaining_errors(name), mujoco_rendering():
        return import_factory(name) if ":" in name else getattr(gymnasium.wrappers, name)


class FlatSpaces(gymnasium.Wrapper):
    """This wrapper gives an environment the flat spaces that rlyard's controllers expect.

    Observations are in one `Box`, and have its type. Actions are in one `Box` or `Discrete`. A mask
    for a `Discrete` is in the info, and a mask for the choices within a `Box` is applied here. The
    wrapped environment's normalisers are switched off.
    """

    def __init__(self, env: gymnasium.Env, flattens_actions: bool = True) -> None:
        super().__init__(env)
        self._own_observations, self._own_actions = env.observation_space, env.action_space
        self.observations = self.actions = None
        if not isinstance(env.observation_space, Box):
            self.observations = FlatObservations(env.observation_space)
            self.observation_space = self.observations.space
        if flattens_actions and not isinstance(env.action_space, Box | Discrete):
            self.actions = FlatActions(env.action_space)
            self.action_space = self.actions.space
        normalisers.switch_off_observation_normalisers(env)
        self._own_rewards = normalisers.switch_off_reward_normalisers(env)
        type_inputs_of_wrappers(env)
        self.mask_owner = _mask_owner(env)
        self.allowed: np.ndarray | None = None  # The latest mask, from `allowed_choices`.
        # The latest observation and info before they were flattened, with any mask in the info.
        self.unflattened: tuple[Any, dict[str, Any]] = None, {}

    @property
    def context(self) -> Context:
        """Return the context for a policy that plays this environment as a batch of one."""
        return Context(
            self.observation_space,
            self.action_space,
            observation_parts=self.observations.parts if self.observations else (),
            action_mask=self._batch_mask,
        )

    def _batch_mask(self) -> np.ndarray | None:
        if self.allowed is None or not isinstance(self.action_space, Discrete):
            return None
        return self.allowed[None].copy()

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        answer = self.env.reset(**options)
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2
        if not (is_pair and isinstance(answer[1], dict | None)):
            raise UserError(f"{type(self.unwrapped).__name__} {OLD_INTERFACE}")
        return self._flat(answer[0], answer[1] or {}, is_over=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        own = self.actions.nested(action, self.allowed) if self.actions else action
        return self.step_unflattened(own)

    def step_unflattened(self, own: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take a step with an action that is in the wrapped environment's own space."""
        if self._own_rewards:
            self._own_rewards.total = 0.0
        observation, reward, terminated, truncated, info = self.env.step(own)
        reward = self._own_rewards.total if self._own_rewards else as_number(reward, self.env)
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated, truncated = as_flag(terminated, self.env), as_flag(truncated, self.env)
        observation, info = self._flat(observation, info or {}, terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _flat(
        self, observation: Any, info: dict[str, Any], is_over: bool
    ) -> tuple[Any, dict[str, Any]]:
        mask = (with_mask_of(observation, info) if self.observations else info).get(MASK)
        if self.mask_owner is not None and not is_over:
            method = getattr(self.mask_owner, MASK_METHOD)
            mask = method() if callable(method) else method
        self.allowed = None
        self.unflattened = observation, info if mask is None else info | {MASK: mask}
        if mask is not None:
            self.allowed = None if is_over else self._read_mask(mask)
            info = info | {MASK: self.allowed if isinstance(self.action_space, Discrete) else None}
        observation = typed(self._own_observations, observation)
        return self.observations.flatten(observation) if self.observations else observation, info

    def _read_mask(self, mask: Any) -> np.ndarray:
        allowed = allowed_choices(mask, self._own_actions, self.actions)
        if not allows_an_action(allowed, self.actions):
            raise UserError(NO_ACTION)
        return allowed


def _mask_owner(env: gymnasium.Env) -> Any:
    """Return the outermost layer with an `action_masks` method that no `FlatSpaces` reads yet."""
    for layer in layers(env):
        if isinstance(layer, FlatSpaces):
            break
        if hasattr(layer, MASK_METHOD):
            return layer
    return None


class ActionRepeat(gymnasium.Wrapper):
    """This wrapper repeats each action, unless a mask forbids it, and adds up the rewards."""

    env: FlatSpaces

    def __init__(self, env: FlatSpaces, steps: int) -> None:
        super().__init__(env)
        self._steps, self._first_action = steps, int(getattr(env.action_space, "start", 0))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._steps):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += reward
            mask = info.get(MASK)
            if terminated or truncated or not (mask is None or mask[action - self._first_action]):
                break
        return observation, total, terminated, truncated, info


def adapted(env: gymnasium.Env) -> FlatSpaces | ActionRepeat:
    """Wrap the environment in `FlatSpaces`, with its own action space, unless it already is."""
    if isinstance(env, FlatSpaces | ActionRepeat):
        return env
    return FlatSpaces(env, flattens_actions=False)


def adapter_of(env: FlatSpaces | ActionRepeat) -> FlatSpaces:
    """Return the `FlatSpaces` of an environment that `adapted` gave."""
    return env if isinstance(env, FlatSpaces) else env.env
