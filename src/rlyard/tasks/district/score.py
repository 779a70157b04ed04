"""The score of the 2022 CityLearn challenge. Lower is better, and idle batteries get 1."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlyard.tasks.district.appliances import MissedCycles
from rlyard.tasks.district.cars import PENALTY, Shortfall
from rlyard.tasks.district.rooms import Discomfort

BLOCK_HOURS = 730  # A twelfth of a year.


class Costs(NamedTuple):
    price: float
    emission: float
    ramping: float
    load_factor: float  # The mean over blocks of 1 - mean / peak.


class Scorer:
    """Scores a district's net consumption. All arrays are (rows, buildings)."""

    def __init__(
        self, idle_net: np.ndarray, price: np.ndarray, carbon: np.ndarray, hours_per_row: float = 1
    ) -> None:
        self.idle_net, self.price, self.carbon = map(
            np.ascontiguousarray, (idle_net, price, carbon)
        )
        self.block_rows = round(BLOCK_HOURS / hours_per_row)
        self.idle = self.costs(self.idle_net)

    def costs(self, net: np.ndarray) -> Costs:
        net = np.ascontiguousarray(net)  # The order of a sum, and so its rounding, follows layout.
        district = np.einsum("tb->t", net)
        return Costs(
            price=float(np.maximum(np.einsum("tb,tb->t", self.price, net), 0).sum()),
            emission=float(np.maximum(self.carbon * net, 0).sum()),
            ramping=float(np.abs(np.diff(district)).sum()),
            load_factor=float(np.mean(1 - self._load_factors(district))),
        )

    def _load_factors(self, district: np.ndarray) -> np.ndarray:
        starts = np.arange(0, len(district), self.block_rows)
        means = np.add.reduceat(district, starts) / np.diff(starts, append=len(district))
        peaks = np.maximum.reduceat(district, starts)
        # A block in which the district never imports has no load factor, and costs nothing.
        return np.divide(means, peaks, out=np.ones_like(means), where=peaks > 0)

    def score(self, net: np.ndarray) -> dict[str, float | None]:
        """Return the score and its terms, each of which is a cost divided by its idle value.

        A term whose idle value is zero is None, and is left out of the score.
        """
        price, emission, ramping, load_factor = (
            cost / idle if idle > 0 else None
            for cost, idle in zip(self.costs(net), self.idle, strict=True)
        )
        terms = {"price": price, "emission": emission, "grid": _mean(ramping, load_factor)}
        return terms | {"score": _mean(*terms.values())}

    def by_row(self, net: np.ndarray) -> np.ndarray:
        """Return what each row adds to the score. A block's load factor falls on its first row."""
        weights, district = self.weights(), net.sum(axis=1)
        parts = weights.price * np.maximum((self.price * net).sum(axis=1), 0)
        parts += weights.emission * np.maximum(self.carbon * net, 0).sum(axis=1)
        parts[1:] += weights.ramping * np.abs(np.diff(district))
        losses = 1 - self._load_factors(district)
        parts[:: self.block_rows] += weights.load_factor * losses / len(losses)
        return parts

    def score_with_needs(
        self,
        net: np.ndarray,
        cars: Shortfall | None,
        rooms: Discomfort | None = None,
        appliances: MissedCycles | None = None,
    ) -> dict[str, float | None]:
        """Return the score and its terms, with a term added for each need that went unmet.

        Each such term is more than drawing the missing energy could have added to the other terms.
        `cars` and `appliances` also have the share of what was due that went missing.
        """
        terms, added, counts = self.score(net), dict[str, float](), dict[str, float]()
        if cars is not None:
            added["cars"] = cars.share + PENALTY * self._most_added_by(cars.grid_kwh, net)
            counts |= {"kwh_short": cars.kwh, "cars_short": cars.stays}
        if rooms is not None:
            added["comfort"] = PENALTY * self._most_added_by(rooms.grid_kwh, net)
            counts |= {"degree_hours": rooms.degree_hours, "time_outside_band": rooms.share}
        if appliances is not None:
            unbought = self._most_added_by(appliances.kwh, net)
            added["appliances"] = appliances.share + PENALTY * unbought
            counts["cycles_missed"] = appliances.cycles
        return terms | added | {"score": (terms["score"] or 0) + sum(added.values())} | counts

    def _most_added_by(self, kwh: float, net: np.ndarray) -> float:
        """Return a bound on the rise of the score if `kwh` more are drawn, in whichever rows."""
        weights, (price, carbon) = self.weights(), self.highest_rates
        peaks = np.maximum.reduceat(net.sum(axis=1), np.arange(0, len(net), self.block_rows))
        # A block's 1 - mean / peak rises by at most the share by which its peak does, and to 1.
        rise = min(kwh / max(len(peaks) * peaks.min(), 1e-9), 1.0)
        for_a_kwh = weights.price * price + weights.emission * carbon + 2 * weights.ramping
        return float(kwh * for_a_kwh + weights.load_factor * rise)

    @cached_property
    def highest_rates(self) -> tuple[float, float]:
        """Return the highest price and the highest carbon intensity, or zero if that is more."""
        return float(self.price.max(initial=0)), float(self.carbon.max(initial=0))

    def weights(self) -> Costs:
        """Return what one unit of each cost adds to the score."""
        present = np.array(self.idle) > 0
        shares = present / np.array([1, 1, *[max(present[2:].sum(), 1)] * 2])
        shares /= max(shares.sum(), 1)
        return Costs(*(shares / np.where(present, self.idle, 1)).tolist())


def _mean(*values: float | None) -> float | None:
    present = [value for value in values if value is not None]
    return sum(present) / len(present) if present else None
