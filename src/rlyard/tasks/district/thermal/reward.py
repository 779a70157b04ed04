"""The reward that a whole building gets for an hour, under challenge-2023 rules."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import Field

from rlyard.tasks.district.columns import SET_POINT
from rlyard.tasks.district.coverage import NET
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.rules import RewardName, Rules
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.district.thermal.lstm import TEMPERATURE
from rlyard.tasks.district.thermal.score import COMFORT_BAND, WEIGHTS, Comfort, ComfortScorer
from rlyard.tasks.formulas import Formulas

_READS = (TEMPERATURE, SET_POINT, "occupant_count", "power_outage", "carbon_intensity", NET)
_EDGE, _SLOPE = 0.3, 0.1  # The band's edge is a ramp of ± this many °C, with a slope beyond it.
_WITH_NO_HOURLY_SHARE = 0.15  # The score's weight of the load factor and half of the peaks.


class ComfortReward(Reward):
    """The reward for a whole building, under challenge-2023 rules.

    `score` is a constant less the building's own hourly share of the 2023 score's terms. The
    weights are fitted to the training data. The defaults are those of the 2023 training set.
    """

    price: float = Field(0.0, ge=0)
    emission: float = Field(0.179, ge=0)
    ramping: float = Field(0.129, ge=0)
    peak: float = Field(0.0269, ge=0)  # The weight of the imports squared.
    outage: float = Field(3.0, ge=0)  # The outages' weights, if a twentieth of all hours have one.

    @classmethod
    def fitted(cls, name: RewardName, scorer: Scorer) -> ComfortReward:
        idle = scorer.idle_net
        costs = {
            "emission": np.maximum(scorer.carbon * idle, 0).mean(),
            "ramping": np.abs(np.diff(idle, axis=0)).mean(),
            "peak": np.square(np.maximum(idle, 0)).mean(),
        }
        weights = {key: WEIGHTS[key] / cost if cost else 0.0 for key, cost in costs.items()}
        return cls(name=name, **weights)

    def of_comfort(
        self, scorer: ComfortScorer, row: int, net: np.ndarray, before: np.ndarray, comfort: Comfort
    ) -> np.ndarray:
        """Return the rewards for the net consumption `net` and the `comfort` in `row`.

        `before` is the previous row's net consumption. All arrays are (copies, buildings).
        """
        if self.name == "citylearn":
            return -np.maximum(net, 0.0)
        gap = (comfort.temperature - scorer.set_point[row]) * scorer.occupied[row]
        unserved = 1 - comfort.served / np.maximum(comfort.expected, 1e-9)
        reward = self._observable(gap, comfort.outage, scorer.carbon[row], net, before)
        return reward - self.outage * unserved * comfort.outage * (comfort.expected > 0)

    def _observable(self, gap: Any, outage: Any, carbon: Any, net: Any, before: Any) -> np.ndarray:
        beyond, imports = np.abs(gap) - COMFORT_BAND, np.maximum(net, 0)
        outside = np.clip(0.5 + beyond / (2 * _EDGE), 0, 1)
        slope = _SLOPE * np.maximum(beyond - _EDGE, 0) * (1 - outage)
        cost = WEIGHTS["discomfort"] * (outside + slope) + self.outage * outage * outside
        cost += (self.emission * carbon + self.peak * imports) * imports
        return 1 - _WITH_NO_HOURLY_SHARE - cost - self.ramping * np.abs(net - before)

    def formulas(self, names: tuple[str, ...], rules: Rules) -> Formulas:
        """Return a formula for the reward, without unserved energy, which no observation shows."""
        if self.name == "citylearn":
            return super().formulas(names, rules)
        if not set(_READS) <= set(names):
            return Formulas()
        columns = [names.index(name) for name in _READS]

        def reward(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
            temperature, set_point, occupants, outage, carbon, net = next_obs[:, columns].T
            gap = (temperature - set_point) * (occupants > 0)
            return self._observable(gap, outage, carbon, net, obs[:, columns[-1]])

        return Formulas(reward, reads=_READS, exact=False)
