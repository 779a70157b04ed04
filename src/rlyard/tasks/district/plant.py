"""A district's batteries alone, for planners that try many whole years of actions."""

from __future__ import annotations

import numpy as np

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.district.coverage import BATTERY
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.physics import Batteries


class Plant:
    """A model of a district's batteries on top of its idle net consumption.

    It has no observations and no rewards, and is exact for batteries and PV. Any other equipment
    runs as it does in the idle net consumption. The powers and standby losses in `equipment` are
    those of a row.
    """

    def __init__(self, env: DistrictEnv) -> None:
        names = env.context.action_names
        if BATTERY not in names:
            raise UnsupportedSpaceError(
                f"{env.district.path}: the hourly rule and the oracle need an active {BATTERY} "
                "action."
            )
        self.scorer, self.rules, hours = env.scorer, env.rules, env.district.hours_per_row
        self.equipment = [each.in_rows_of(hours) for each in env.engine.equipment]
        self.batteries = Batteries.of(env.engine.equipment, env.rules, hours)
        self.controlled = env.engine.action_high[:, names.index(BATTERY)] > 0  # (buildings,)
        # The rows that actions apply to.
        self.rows = slice(env.rules.delay, env.steps + env.rules.delay)
        self.hours = env.district.series("hour")[:-1].astype(int)  # As seen before each action.
        self.env_steps = 0  # Building-steps scored so far.

    def score(self, actions: np.ndarray) -> float:
        """Return the score of these battery actions, (steps, buildings)."""
        self.env_steps += actions.size
        net = self.scorer.idle_net.copy()
        net[self.rows] += self.batteries.run(self.batteries.new_state(), actions * self.controlled)
        score = self.scorer.score(net)["score"]
        if score is None:
            raise UserError("The district has no price, carbon or load to score.")
        return score
