"""Self-consumption: what a battery's inverter does with no controller."""

from __future__ import annotations

import numpy as np

from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.physics import Batteries


def self_consumption_net(env: DistrictEnv) -> np.ndarray:
    """Return the net consumption (rows, buildings) if each battery offsets its own building.

    The batteries are the environment's, with their limits, losses and wear. An inverter follows the
    meter as it runs, so the rules' delay does not apply, and this is not a `Policy`.
    """
    batteries = Batteries.of(env.engine.equipment, env.rules, env.district.hours_per_row)
    state, net = batteries.new_state(), env.scorer.idle_net.astype(np.float64)
    for row in net:
        full = batteries.action_energy(state)
        actions = np.divide(-row, full, out=np.zeros_like(full), where=full > 0)
        row += batteries.step(state, actions)[0, 0]
    return net
