"""The score as a linear programme over linear batteries, solved by a primal-dual method.

The method is Chambolle and Pock's (2011), with their diagonal step sizes. An iteration visits each
building and row a fixed number of times, so its cost is linear in both.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rlyard.tasks.district.plant import Plant


class Programme:
    """The linear programme of a district's score, and its present solution.

    Arrays are (buildings, rows) or (rows,), and energies are in multiples of `unit` kWh. Every cost
    is a maximum over a multiplier: max(price * net, 0), for example, is the largest multiplier *
    net for a multiplier from 0 to the price. Costs are `scale` times the score's.
    """

    def __init__(self, plant: Plant) -> None:
        scorer, weights, equipment = plant.scorer, plant.scorer.weights(), plant.equipment
        self.unit = float(np.abs(scorer.idle_net).mean()) or 1.0
        self.scale = scorer.idle_net.size
        self.idle = scorer.idle_net.T / self.unit
        buildings, rows = self.idle.shape
        self.blocks = [slice(i, i + scorer.block_rows) for i in range(0, rows, scorer.block_rows)]

        per_unit = self.scale * self.unit
        carbon, price = scorer.carbon.T * weights.emission, scorer.price.T * weights.price
        self.emission_range = per_unit * np.minimum(carbon, 0), per_unit * np.maximum(carbon, 0)
        highest = np.abs(price).max(axis=0)
        self.price, self.price_share = per_unit * highest, price / np.where(highest, highest, 1)
        self.ramping_cost = per_unit * weights.ramping
        self.block_weight = self.scale * weights.load_factor / len(self.blocks)
        # The load factor is not linear. In its place are the costs of each block's mean and peak.
        self.mean_costs, self.peak_costs = np.zeros((2, len(self.blocks)))

        def of_each(name: str) -> np.ndarray:
            return np.array([[getattr(each, name)] for each in equipment], dtype=np.float64)

        self.kept = 1 - of_each("standby_loss")
        self.capacity, self.power = of_each("capacity") / self.unit, of_each("power") / self.unit
        self.power *= plant.controlled[:, None] & (self.capacity > 0)
        self.minimum = of_each("minimum_charge") / self.unit * (not plant.batteries.challenge)
        self.initial = np.maximum(of_each("initial_charge") / self.unit, self.minimum)
        self.acts = np.zeros(rows, bool)
        self.acts[plant.rows] = True
        self.may_charge = self.may_discharge = self.acts
        self.efficiency = np.ones((buildings, 1))

        self.charge, self.discharge, self.stored = np.zeros((3, buildings, rows), np.float32)
        # The multipliers. `balance` is that of each battery's energy balance.
        self.balance, self.emission = np.zeros((2, buildings, rows), np.float32)
        self.bill, self.ramp, self.peak = np.zeros((3, rows), np.float32)

    @property
    def drawn(self) -> np.ndarray:
        """Return the kWh that each battery draws, (rows, buildings)."""
        return (self.charge - self.discharge).T.astype(np.float64) * self.unit

    def cost_of_rows(self) -> np.ndarray:
        """Return what ramping and the load factor charge for a unit of energy in each row."""
        cost = self.ramp - np.append(self.ramp[1:], np.float32(0)) + self.peak
        for block, mean_cost in zip(self.blocks, self.mean_costs.tolist(), strict=True):
            cost[block] += mean_cost / len(cost[block])
        return cost

    def iterate(self, iterations: int, step: float, on_iteration: Callable[[], None]) -> None:
        """Improve the present solution by this many iterations.

        `step` multiplies the primal step sizes, and divides the dual ones.
        """
        given = (
            *(self.idle, self.efficiency, self.kept, self.capacity, self.price_share),
            *(self.power * self.may_charge, self.power * self.may_discharge),
            # Standby loss may take a battery that can't charge below its minimum.
            self.minimum * (self.power > 0),
            *self.emission_range,
        )
        single = (np.ascontiguousarray(each, np.float32) for each in given)
        idle, efficiency, kept, capacity, share, most_in, most_out, least, *emission = single
        buildings, primal, dual = len(idle), step, 1 / step
        for _ in range(iterations):
            cost = self.emission + share * self.bill + self.cost_of_rows()
            charge = self.charge - primal / 6 * (cost - efficiency * self.balance)
            discharge = self.discharge - primal / 6 * (self.balance / efficiency - cost)
            stored = self.stored - primal / 2 * self.balance
            stored[:, :-1] += primal / 2 * kept * self.balance[:, 1:]
            new = (
                _clip(charge, 0, most_in),
                _clip(discharge, 0, most_out),
                _clip(stored, least, capacity),
            )
            old = self.charge, self.discharge, self.stored
            self.charge, self.discharge, self.stored = new

            # The multipliers answer a point as far again beyond the new one.
            charge, discharge, stored = (2 * now - was for now, was in zip(new, old, strict=True))
            excess = stored - efficiency * charge + discharge / efficiency
            excess[:, 1:] -= kept * stored[:, :-1]
            excess[:, :1] -= self.initial
            self.balance += dual / 4 * excess
            net = idle + charge - discharge
            self.emission = _clip(self.emission + dual / 2 * net, *emission)
            billed, district = (share * net).sum(0) / buildings, net.sum(0) / buildings
            self.bill = _clip(self.bill + dual / 2 * billed, 0, self.price)
            self.ramp[1:] += dual / 4 * (district[1:] - district[:-1])
            _clip(self.ramp, -self.ramping_cost, self.ramping_cost)
            for block, total in zip(self.blocks, self.peak_costs.tolist(), strict=True):
                if total:
                    self.peak[block] = _on_simplex(
                        self.peak[block] + dual / 2 * district[block], total
                    )
            on_iteration()


def _clip(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """Clip `values` in place. With arrays for limits, this is much faster than `np.clip`."""
    return np.minimum(np.maximum(values, low, out=values), high, out=values)


def _on_simplex(values: np.ndarray, total: float) -> np.ndarray:
    """Return the nearest values that are not negative and add up to `total`."""
    ordered = np.sort(values)[::-1]
    level = ((ordered.cumsum() - total) / np.arange(1, len(values) + 1, dtype=np.float32)).max()
    return np.maximum(values - level, 0)
