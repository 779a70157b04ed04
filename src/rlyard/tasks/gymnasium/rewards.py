"""Checking that a single-agent environment gives one number as reward, and one bool as flag."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlyard.system.errors import UserError

_NUMBERS = (float, int, np.floating, np.integer)


def as_number(reward: Any, env: gymnasium.Env) -> float:
    """Return a reward as a float. Raise with advice if it is not one number."""
    if isinstance(reward, _NUMBERS):
        return float(reward)
    values = np.ravel(list(reward.values()) if isinstance(reward, Mapping) else reward)
    name = type(env.unwrapped).__name__
    if values.dtype.kind not in "biuf" or not values.size:
        raise UserError(f"{name} gives {reward!r} as its reward, which must be a number.")
    if values.size == 1:
        return float(values[0])
    if isinstance(env.action_space, spaces.Tuple | spaces.Dict):
        raise UserError(
            f"{name} gives a reward for each of several agents. Train it as a team: take it out of "
            "tasks, list a NAME in train_marl.tasks, and set train_marl.NAME.environment to its "
            "id or module:factory. From Python, train mappo or ippo. See "
            "docs/guides/multi-agent.md."
        )
    raise UserError(
        f"{name} gives a list of {values.size} rewards. If they are one agent's objectives, "
        "combine them into one number with a wrapper. If they are several agents', train it with "
        "train_marl, mappo or ippo. See docs/guides/multi-agent.md."
    )


def as_flag(end: Any, env: gymnasium.Env) -> bool:
    """Return `terminated` or `truncated` as a bool. Refuse a list, which would count as true."""
    if np.size(end) == 1 and not isinstance(end, Mapping):
        return bool(np.ravel(end)[0])
    raise UserError(
        f"{type(env.unwrapped).__name__} gives {end} as terminated or truncated, which must be one "
        "bool. If it has several agents, train it with train_marl. See docs/guides/multi-agent.md."
    )
