"""The site's baselines: a home with no controller, with and without its battery."""

from __future__ import annotations

import numpy as np

from rlyard.tasks.interface import Context
from rlyard.tasks.site.description import site_context


class SelfConsumption:
    """Sets no bound, so the battery stores spare PV and covers the load."""

    remembers = ()

    def reset(self, context: Context) -> None:
        site_context(context, "baseline")
        self._actions = np.zeros((context.batch_size, len(context.action_names)))

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return self._actions.copy()


class NoBattery:
    """Holds the charge where it is. It is scored on the site with its batteries taken out."""

    uses_battery = False
    remembers = ()

    def reset(self, context: Context) -> None:
        names = site_context(context, "baseline").observation_names
        self._charge, self._width = names.index("charge"), len(context.action_names)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        actions = np.zeros((len(observations), self._width))
        actions[:, 0] = observations[:, self._charge]
        actions[:, 1] = 1 - actions[:, 0]
        return actions
