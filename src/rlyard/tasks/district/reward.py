"""The reward that a building gets for a step."""

from __future__ import annotations

import numpy as np
from numba import njit
from pydantic import Field

from rlyard.system.settings import Settings
from rlyard.tasks.district.rules import RewardName
from rlyard.tasks.district.score import Scorer


class Reward(Settings):
    """`citylearn` is -max(net, 0). `score` is the building's part in the district's saving.

    The saving is over idle batteries in the same row, in price, emission and ramping. Its mean
    over buildings and rows is close to 1 - score. The weights are constants, fitted to the
    training data, because a district's own yearly totals would tell a controller of the future.
    The defaults are those of the 2022 training buildings.
    """

    name: RewardName = "score"
    price: float = Field(1.764, ge=0)
    emission: float = Field(3.155, ge=0)
    ramping: float = Field(0.493, ge=0)

    @classmethod
    def fitted(cls, name: RewardName, scorer: Scorer) -> Reward:
        weights = (weight * scorer.idle_net.size for weight in scorer.weights())
        price, emission, ramping, _ = weights
        return cls(name=name, price=price, emission=emission, ramping=ramping)

    def of_row(self, scorer: Scorer, row: int, net: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Rewards for `net` in `row`, given that of the row `before`; all (copies, buildings)."""
        if self.name == "citylearn":
            return -np.maximum(net, 0.0)
        idle, idle_before = scorer.idle_net[row], scorer.idle_net[max(row - 1, 0)]
        return _saving(
            net,
            before if row else net,  # The first row has no ramp.
            idle,
            idle_before,
            self.price * scorer.price[row],
            self.emission * scorer.carbon[row],
            self.ramping,
        )


@njit(cache=True, inline="always")
def _import_slope(idle: float, actual: float) -> float:
    """The slope of max(x, 0) between two points."""
    if idle == actual:
        return 1.0 if idle > 0 else 0.0
    return (max(actual, 0.0) - max(idle, 0.0)) / (actual - idle)


@njit(cache=True)
def _saving(
    net: np.ndarray,
    before: np.ndarray,
    idle: np.ndarray,
    idle_before: np.ndarray,
    price: np.ndarray,
    carbon: np.ndarray,
    ramping: float,
) -> np.ndarray:
    """The district's bill and ramp are shared in proportion to what each battery added to them
    (Aumann-Shapley prices), so the buildings' rewards add up to the district's saving exactly.
    """
    rewards = np.empty_like(net)
    idle_bill, idle_ramp = (price * idle).sum(), (idle - idle_before).sum()
    for c in range(len(net)):
        bill = ramp = 0.0
        for b in range(len(idle)):
            bill += price[b] * net[c, b]
            ramp += net[c, b] - before[c, b]
        bill_slope = _import_slope(idle_bill, bill)
        ramp_slope = 2.0 * _import_slope(idle_ramp, ramp) - 1.0  # |x| = 2 max(x, 0) - x
        for b in range(len(idle)):
            drawn = net[c, b] - idle[b]
            rewards[c, b] = (
                max(carbon[b] * idle[b], 0.0)
                - max(carbon[b] * net[c, b], 0.0)
                - bill_slope * price[b] * drawn
                - ramp_slope * ramping * (drawn - (before[c, b] - idle_before[b]))
            )
    return rewards
