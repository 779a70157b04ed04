"""A controller's actions, and the inverter's settings that they stand for.

Each action is from -1 to 1, and at 0 or below it leaves its bound off. So zeros are plain
self-consumption.
"""

from __future__ import annotations

import numpy as np

LIMIT_HOURS = 4  # Action 0.5 is the power that would move the battery's capacity in this time.


def _half_way_power(capacity: np.ndarray) -> np.ndarray:
    return np.maximum(capacity, 1.0)[..., None] / LIMIT_HOURS


def settings_of(actions: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Return the inverters' settings for actions of shape (..., homes, 5)."""
    actions = np.maximum(actions, 0.0)
    settings = np.full(actions.shape, np.inf)
    settings[..., 0] = actions[..., 0] * capacity
    settings[..., 1] = (1 - actions[..., 1]) * capacity
    limits = actions[..., 2:]
    powers = _half_way_power(capacity) * (1 - limits)
    np.divide(powers, limits, out=settings[..., 2:], where=limits > 1e-12)
    return settings


def actions_of(settings: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Return the actions that give these settings. This is the inverse of `settings_of`."""
    actions, power = np.empty(settings.shape), _half_way_power(capacity)
    actions[..., :2] = np.clip(settings[..., :2] / np.maximum(capacity, 1e-12)[..., None], 0, 1)
    actions[..., 1] = 1 - actions[..., 1]
    actions[..., 2:] = power / (power + np.maximum(settings[..., 2:], 0))
    return actions
