"""Actions that are one of a few listed values, such as the set points 18, 20 and 22."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

ACTION_VALUES = "action_values"  # The key in task.json, and in a policy's conditions.


class Choices:
    def __init__(self, values: Sequence[Sequence[float]]) -> None:
        self.values = np.array(values, np.float32)  # (choice, action)
        spread = np.ptp(self.values, axis=0)
        self._scale = np.where(spread > 0, spread, 1)

    def nearest(self, actions: np.ndarray) -> np.ndarray:
        """Return the number of the choice that is nearest to each action of a batch."""
        differences = (actions.reshape(len(actions), 1, -1) - self.values) / self._scale
        return np.asarray(np.square(differences).sum(axis=-1).argmin(axis=-1))
