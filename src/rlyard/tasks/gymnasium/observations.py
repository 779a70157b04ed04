"""Giving observations the type and shape that their space declares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.wrappers import (
    DelayObservation,
    FilterObservation,
    FlattenObservation,
    FrameStackObservation,
    MaxAndSkipObservation,
)

from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.gymnasium.spaces import layers

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# These wrappers keep earlier observations without copying them, or drop the mask's key.
_NEED_TYPED_INPUT = (
    DelayObservation,
    FilterObservation,
    FlattenObservation,
    FrameStackObservation,
    MaxAndSkipObservation,
)


class Misfit(UserError):
    """An observation can't be given its space's type or shape without changing its meaning."""


def typed(space: Space, observation: Any) -> Any:
    """Return a copy of `observation` with the space's types. It may lie outside the bounds."""
    is_array = type(observation) is np.ndarray
    if is_array and observation.dtype == space.dtype and observation.shape == space.shape:
        return observation.copy()
    try:
        if isinstance(space, _ARRAY_SPACES):
            return _typed_array(space, observation)
        if isinstance(space, spaces.Dict):
            _check_keys(space, observation)
            return {key: typed(part, observation[key]) for key, part in space.spaces.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(typed(*pair) for pair in zip(space.spaces, observation, strict=True))
    except Misfit:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise _misfit(space, f"it is a {type(observation).__name__} ({error!r})") from None
    return observation


def _check_keys(space: spaces.Dict, observation: Any) -> None:
    if isinstance(observation, Mapping):
        for key in space.spaces:
            if key not in observation:
                raise _misfit(space, f"it has no key {key!r}")
    elif isinstance(observation, list | tuple) or (
        isinstance(observation, np.ndarray) and not observation.dtype.names
    ):
        raise _misfit(space, f"its type is {type(observation).__name__}, not dict")


def _typed_array(space: Any, observation: Any) -> np.ndarray:
    values = np.asarray(observation)
    if values.shape != space.shape:
        if values.squeeze().shape != tuple(size for size in space.shape if size != 1):
            raise _misfit(space, f"its shape is {values.shape}, not {space.shape}")
        values = values.reshape(space.shape)
    if values.dtype == space.dtype or space.dtype.kind == "f":
        return values.astype(space.dtype)
    with np.errstate(invalid="ignore"):
        whole = values.astype(space.dtype)
    if (lost := values[whole != values]).size:
        raise _misfit(space, f"{space.dtype} can't hold {lost[0]}. Declare a Box of float32")
    return whole


def _misfit(space: Space, reason: str) -> Misfit:
    return Misfit(
        f"An observation doesn't fit its space, {' '.join(str(space).split())}: {reason}."
    )


def with_mask_of(observation: Any, info: dict[str, Any]) -> dict[str, Any]:
    """Return the info, with the observation's `action_mask` if the info has none."""
    if isinstance(observation, Mapping) and MASK in observation:
        return {MASK: observation[MASK]} | info
    return info


class _TypedObservations(gymnasium.Wrapper):
    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return typed(self.observation_space, observation), with_mask_of(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = with_mask_of(observation, info)
        return typed(self.observation_space, observation), reward, terminated, truncated, info


def type_inputs_of_wrappers(env: gymnasium.Env) -> None:
    """Give typed copies of observations to those of Gymnasium's wrappers that need them.

    Otherwise a stack of frames from an environment that reuses one array holds a single frame.
    """
    for layer in layers(env):
        if type(layer) in _NEED_TYPED_INPUT and not isinstance(layer.env, _TypedObservations):
            layer.env = _TypedObservations(layer.env)
