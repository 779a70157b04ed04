"""Two-stage stochastic planning: one setting now, and each scenario's own best plan after it.

For a scenario, the worth of one more stored kWh falls with the charge. Going back in time, the
charge at which it is worth a given price moves by what the battery would do at that price. The mean
over the scenarios then says up to which charge buying, holding, storing and selling each pay.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.site.description import CAPACITY, ONE_WAY_EFFICIENCY, RESERVE, WEAR
from rlyard.tasks.site.inverter import CEILING, FLOOR, MOST_EXPORT, MOST_PV, SELF_CONSUMPTION
from rlyard.tasks.site.step_costs import MOST_CORNERS, corners, cost_of, options

_PRICE_LEVELS = 24  # At most this many from the later hours. The present hour's are all kept.
_MARGIN = 1e-6  # In a tie, the inverter is left alone.


class Plan:
    """One home's plan, which gives the settings of its first `kept` steps."""

    def __init__(
        self,
        home: np.ndarray,
        load: np.ndarray,
        pv: np.ndarray,
        prices: np.ndarray,
        peak: tuple[float, float],
        hours: float,
        kept: int,
    ) -> None:
        """Solve the plan.

        `load` and `pv` are (scenarios, steps), and `prices` is (import and export, steps).
        """
        self._home, self._prices, self._peak, self._hours = home, prices, peak, hours
        self._load, self._pv = load[:, :kept].mean(axis=0), pv[:, :kept].mean(axis=0)
        self._thresholds = _thresholds(home, prices)
        later = np.unique(self._thresholds)
        later = later[np.linspace(0, len(later) - 1, _PRICE_LEVELS).round().astype(int)]
        at_the_end = max(self._thresholds[1].min(), 0.0)  # The cheapest import that it could save.
        dearest = later[-1] + peak[1] / hours
        self._levels = np.unique([*later, *self._thresholds[:, :kept].flat, at_the_end, dearest])
        between = (self._levels[1:] + self._levels[:-1]) / 2
        last = np.where(between < at_the_end, home[CAPACITY], home[RESERVE])
        bounds = home[RESERVE], home[CAPACITY]
        choices = options(home, load, pv, prices, peak, hours)
        self._charges = _charges_by_worth(*choices, between, last, bounds, kept)
        self._weights = np.tile(np.diff(self._levels) / len(load), len(load))

    def setting(self, step: int, charge: float) -> np.ndarray:
        home, setting = self._home, SELF_CONSUMPTION.copy()
        buy, sell = self._prices[:, step]
        if sell < 0:
            setting[MOST_EXPORT] = 0.0
        if sell > buy:
            return self._best_of_corners(step, charge, setting)
        charges = self._charges[step].ravel()
        order = np.argsort(-charges)
        worth = self._levels[0] + np.concatenate([[0.0], np.cumsum(self._weights[order])])
        bounds = np.concatenate([[home[CAPACITY]], charges[order], [home[RESERVE]]])
        wanted = self._thresholds[:, step] + _MARGIN * np.array([1, 1, -1, -1])
        buy_to, hold_at, store_to, sell_to = bounds[np.searchsorted(worth, wanted)]
        setting[FLOOR] = max(buy_to, min(charge, hold_at))
        setting[CEILING] = min(sell_to, max(charge, store_to))
        if buy < 0:
            setting[MOST_PV] = 0.0
        return setting

    def _best_of_corners(self, step: int, charge: float, setting: np.ndarray) -> np.ndarray:
        """Return the cheapest setting among the corners of the step's cost.

        This is for steps where exports pay more than imports cost, so that buying and selling may
        both pay.
        """
        home, load, pv = self._home, self._load[step], self._pv[step]
        buy, sell = self._prices[:, step]
        terms, changes = (buy, sell, *self._peak), np.empty(MOST_CORNERS)
        count, highest = corners(home, load, pv, self._peak[0], self._hours, changes)
        changes = np.minimum([*changes[:count], *np.linspace(changes[0], highest, 9)], highest)
        ends = np.clip(charge + changes, home[RESERVE], home[CAPACITY])
        costs, curtailed = np.transpose(
            [cost_of(home, load, pv, terms, end - charge, self._hours) for end in ends]
        )
        stored = np.minimum(ends[:, None], self._charges[step].ravel())
        best = np.argmin(costs - self._levels[0] * ends - stored @ self._weights)
        setting[FLOOR] = setting[CEILING] = ends[best]
        if buy < 0 and curtailed[best] > pv / 2:
            setting[MOST_PV] = 0.0
        return setting


def _thresholds(home: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Return the values of a stored kWh above which each of four choices pays, as (4, steps).

    The choices are to buy, to hold, to store PV, and not to sell.
    """
    (buy, sell), efficiency, wear = prices, home[ONE_WAY_EFFICIENCY], home[WEAR]
    pv_worth = np.minimum(np.maximum(sell, 0), buy)
    return np.array(
        [
            buy / efficiency,
            (buy - wear) * efficiency,
            pv_worth / efficiency,
            (sell - wear) * efficiency,
        ]
    )


@njit(cache=True, error_model="numpy")
def _charges_by_worth(
    changes: np.ndarray,
    costs: np.ndarray,
    counts: np.ndarray,
    worths: np.ndarray,
    last: np.ndarray,
    bounds: tuple[float, float],
    kept: int,
) -> np.ndarray:
    """Return the charge after each step below which a stored kWh is worth more than each value.

    The shape is (kept steps, scenarios, worths).
    """
    scenarios, steps = counts.shape
    charges = np.empty((kept, scenarios, len(worths)))
    best, least = np.empty(len(worths)), np.empty(len(worths))
    for k in range(scenarios):
        own = last.copy()
        for t in range(steps - 1, -1, -1):
            if t < kept:
                charges[t, k] = own
            least[:] = np.inf
            for i in range(counts[k, t]):
                change, cost = changes[k, t, i], costs[k, t, i]
                for w in range(len(worths)):
                    total = cost - worths[w] * change
                    best[w] = change if total < least[w] else best[w]
                    least[w] = min(total, least[w])
            for w in range(len(worths)):
                own[w] = min(max(own[w] - best[w], bounds[0]), bounds[1])
    return charges
