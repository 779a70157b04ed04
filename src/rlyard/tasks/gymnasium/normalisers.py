"""Switching off Gymnasium's `NormalizeObservation` and `NormalizeReward`.

Their running statistics differ in every copy of an environment, and no policy stores them. rlyard's
learners scale their own inputs and store that scale, so they get the raw values instead. A clip
above a normaliser is meant for normalised values, and is switched off with it.
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from rlyard.tasks.gymnasium.rewards import as_number
from rlyard.tasks.gymnasium.spaces import layers


class _NoStatistics:
    """This replaces a normaliser's running statistics, so that the normaliser changes nothing."""

    mean, var, count = 0.0, 1.0, 1.0

    def update(self, values: Any) -> None:
        pass


class OwnRewards(gymnasium.Wrapper):
    """This wrapper sits beneath a `NormalizeReward`, and adds up the raw rewards."""

    total = 0.0

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.total += (number := as_number(reward, self.env))
        return observation, number, terminated, truncated, info


def observation_normalisers(env: gymnasium.Env) -> list[Any]:
    """Return the observation normalisers whose statistics would change, innermost first.

    A normaliser that the user has frozen is left out, since its scale is the same in every copy.
    """
    found = (each for each in reversed(layers(env)) if isinstance(each, NormalizeObservation))
    return [each for each in found if each.update_running_mean]


def reward_normalisers(env: gymnasium.Env) -> list[Any]:
    """Return the reward normalisers, innermost first."""
    return [each for each in reversed(layers(env)) if isinstance(each, NormalizeReward)]


def switch_off_observation_normalisers(env: gymnasium.Env) -> None:
    """Make the normalisers, and any clips above them, pass observations on as they are."""
    normalisers, chain = observation_normalisers(env), layers(env)
    for each in normalisers:
        each.obs_rms, each.epsilon = _NoStatistics(), 0.0
    for layer in chain[: chain.index(normalisers[0]) + 1] if normalisers else ():
        if _is_clip(layer):
            layer.observation = np.float32


def switch_off_reward_normalisers(env: gymnasium.Env) -> OwnRewards | None:
    """Make the normalisers pass rewards on, and return the wrapper that sums the raw rewards."""
    normalisers = reward_normalisers(env)
    for each in normalisers:
        each.return_rms, each.epsilon = _NoStatistics(), 0.0
    if not normalisers:
        return None
    if not isinstance(normalisers[0].env, OwnRewards):
        normalisers[0].env = OwnRewards(normalisers[0].env)
    return normalisers[0].env


def _is_clip(layer: Any) -> bool:
    """Return whether a wrapper passes small observations unchanged, and limits huge ones."""
    if not isinstance(layer, gymnasium.ObservationWrapper):
        return False
    given, made = layer.env.observation_space, layer.observation_space
    if not (isinstance(given, Box) and isinstance(made, Box) and given.shape == made.shape):
        return False
    small = np.linspace(-0.9, 0.8, given.low.size, dtype=np.float32).reshape(given.shape)
    try:
        kept, huge, huger = (layer.observation(small + shift) for shift in (0, 1e6, 2e6))
    except (AttributeError, TypeError):  # It needs what a reset sets, which no clip does.
        return False
    return np.array_equal(kept, small) and np.array_equal(huge, huger)
