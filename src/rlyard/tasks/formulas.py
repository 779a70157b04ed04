"""An environment's reward and termination functions, for a model-based learner's rollouts."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import (
    OrderEnforcing,
    PassiveEnvChecker,
    RecordEpisodeStatistics,
    TimeLimit,
)

# Maps batches of observations, actions and next observations to one value for each row.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
NAMES = ("reward", "termination")
_TRANSPARENT = (OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit)


class Formulas(NamedTuple):
    reward: Formula | None = None
    termination: Formula | None = None
    reads: tuple[str, ...] | None = None  # The observations that they use. None: any.
    exact: bool = True  # False if they only approximate what `step` gives.

    @classmethod
    def of(cls, env: gymnasium.Env) -> Formulas:
        """Return the environment's `reward` and `termination` methods, where it has them.

        A method is not taken from inside a wrapper that may change observations, actions or
        rewards.
        """
        while isinstance(env, _TRANSPARENT):
            env = env.env
        reward, termination = (_formula(getattr(env, name, None)) for name in NAMES)
        return cls(reward, termination)


def _formula(method: Formula | None) -> Formula | None:
    try:  # A RewardWrapper's `reward` takes one argument, and an attribute may be a number.
        inspect.signature(method).bind("obs", "action", "next_obs")  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return method
