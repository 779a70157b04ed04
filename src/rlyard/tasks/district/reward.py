"""The reward that a building gets for a step."""

from __future__ import annotations

import numpy as np
from numba import njit
from pydantic import Field

from rlyard.system.settings import Settings
from rlyard.tasks.district.cars import PENALTY
from rlyard.tasks.district.coverage import NET
from rlyard.tasks.district.rules import RewardName, Rules
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.formulas import Formulas

_READS = ("non_shiftable_load", "solar_generation", "electricity_pricing", "carbon_intensity", NET)


class Reward(Settings):
    """One of rlyard's two rewards for a building, chosen by `name`.

    `citylearn` is -max(net, 0). `score` is the building's share of what the district saved over
    idle batteries in the same row, in price, emission and ramping. Its mean over buildings and rows
    is close to 1 - score, but not equal, since the load factor can't be divided among rows.
    Measuring against idle batteries doesn't change the best policy, and removes most of the noise.

    The weights are constants fitted to the training data, because a district's own yearly totals
    would leak future information to a controller. The defaults are those of the 2022 training
    buildings.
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
        """Return the rewards for the net consumption `net` in `row`.

        `before` is the previous row's net consumption. All three arrays are (copies, buildings).
        """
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

    def cost_of_shortfall(self, scorer: Scorer) -> float:
        """Return what a building loses for each kWh that it failed to draw for one of its needs.

        That is more than the kWh would have cost the district's rewards, in whichever row.
        """
        if self.name == "citylearn":
            return PENALTY
        price, carbon = scorer.highest_rates
        return PENALTY * (self.price * price + self.emission * carbon + 2 * self.ramping)

    def formulas(self, names: tuple[str, ...], rules: Rules) -> Formulas:
        """Return a formula for the reward that a building would get with no neighbours.

        The formula reads the building's own observations. Where they don't give the idle cost
        exactly, the error is independent of the action.
        """
        reads = _READS if self.name == "score" else (NET,)
        if not set(reads) <= set(names):
            return Formulas()
        columns = [names.index(name) for name in reads]

        def alone(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
            before, after = obs[:, columns].T, next_obs[:, columns].T
            if self.name == "citylearn":
                return -np.maximum(after[-1], 0.0)
            load, solar, price, carbon, _ = after if rules.delay else before

            def cost(net: np.ndarray, earlier: np.ndarray) -> np.ndarray:
                bill, emission = np.maximum(price * net, 0), np.maximum(carbon * net, 0)
                ramp = np.abs(net - earlier)
                return self.price * bill + self.emission * emission + self.ramping * ramp

            return cost(load - solar, before[0] - before[1]) - cost(after[-1], before[-1])

        return Formulas(alone, reads=reads, exact=False)


@njit(cache=True, inline="always")
def _grid_cost(bill: float, ramp: float, ramping: float) -> float:
    return max(bill, 0.0) + ramping * abs(ramp)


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
    """Split the district's saving among its buildings, so that their rewards add up to it exactly.

    Each building gets what it would have saved as a district of its own, plus an equal share of the
    difference between those savings' sum and the real district's saving.

    A proportional split would add up too, but a building's best action would then depend on what
    the others do, and learners that share a policy would overshoot together.
    """
    rewards, buildings = np.empty_like(net), len(idle)
    idle_alone = np.maximum(price * idle, 0.0) + ramping * np.abs(idle - idle_before)
    idle_emission = np.maximum(carbon * idle, 0.0)
    idle_together = _grid_cost((price * idle).sum(), (idle - idle_before).sum(), ramping)
    for c in range(len(net)):
        bill = ramp = saved_alone = 0.0
        for b in range(buildings):
            own_bill, own_ramp = price[b] * net[c, b], net[c, b] - before[c, b]
            saved = idle_alone[b] - _grid_cost(own_bill, own_ramp, ramping)
            rewards[c, b] = saved + idle_emission[b] - max(carbon[b] * net[c, b], 0.0)
            bill, ramp, saved_alone = bill + own_bill, ramp + own_ramp, saved_alone + saved
        share = (idle_together - _grid_cost(bill, ramp, ramping) - saved_alone) / buildings
        for b in range(buildings):
            rewards[c, b] += share
    return rewards
