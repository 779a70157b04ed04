"""Converting Gymnasium's spaces to TF-Agents' specs, and values between the two."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from tf_agents.specs import BoundedArraySpec

from rlyard.system.errors import UnsupportedSpaceError, UserError


def spec_of(space: spaces.Space, name: str, finite: bool = False) -> Any:
    """Return a space's spec. Floats become float32, choices int32, and an integer Box stays.

    Actions need `finite` bounds, or TF-Agents can't draw random ones.
    """
    if isinstance(space, spaces.Dict):
        return {key: spec_of(part, f"{name}/{key}", finite) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(spec_of(part, f"{name}/{index}", finite) for index, part in enumerate(space))
    dtype: Any = np.int32
    low: Any
    high: Any
    if isinstance(space, spaces.Discrete):
        low, high = int(space.start), int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = 0, 1
    elif isinstance(space, spaces.Box):
        low, high = space.low, space.high
        if np.issubdtype(space.dtype, np.floating):
            dtype = np.float32
            with np.errstate(over="ignore"):  # A bound beyond float32's range becomes infinite.
                low, high = low.astype(dtype), high.astype(dtype)
            if finite:
                low, high = np.nan_to_num(low), np.nan_to_num(high)
        elif np.issubdtype(space.dtype, np.integer):
            dtype = space.dtype
    else:
        raise UnsupportedSpaceError(f"{name}: TF-Agents has no spec for {space}.")
    if np.unique(low).size == np.unique(high).size == 1:
        low, high = np.min(low), np.max(high)  # Some of TF-Agents' networks take only numbers.
    return BoundedArraySpec(space.shape, dtype, low, high, name)


def to_spec(value: Any, spec: Any) -> Any:
    """Return an observation with the spec's types. None gives the values nearest to zero."""
    if isinstance(spec, dict):
        return {key: to_spec(None if value is None else value[key], spec[key]) for key in spec}
    if isinstance(spec, tuple):
        parts = [None] * len(spec) if value is None else value
        return tuple(to_spec(*pair) for pair in zip(parts, spec, strict=True))
    if value is None:
        value = np.clip(np.zeros(spec.shape, spec.dtype), spec.minimum, spec.maximum)
    return np.array(value, dtype=spec.dtype).reshape(spec.shape)


def to_space(action: Any, space: spaces.Space) -> Any:
    """Return an action with the environment's types, clipped if its space is a Box."""
    if isinstance(space, spaces.Dict):
        return {key: to_space(action[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(to_space(*pair) for pair in zip(action, space, strict=True))
    given = np.reshape(action, space.shape or ())
    if isinstance(space, spaces.Box):
        return np.asarray(np.clip(given, space.low, space.high), dtype=space.dtype)
    values = given.astype(space.dtype)
    if (values != given).any() or not space.contains(values):
        raise UserError(f"The action {action} is not in {space}.")
    return int(values) if isinstance(space, spaces.Discrete) else values
