"""The monthly peaks that the oracle should pay for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, minimize_scalar

from rlyard.tasks.site import description as columns
from rlyard.tasks.site.calendar import days_in
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.period import Period


def search_peak(cost_of: Callable[[float], float], start: float, highest: float) -> float:
    """Return the cheapest peak, by trying a few and then searching around the best."""
    peaks = np.unique([start, *np.linspace(0, highest, 6)])
    costs = [cost_of(peak) for peak in peaks]
    best = int(np.argmin(costs))
    bounds = peaks[max(best - 1, 0)], peaks[min(best + 1, len(peaks) - 1)]
    found = minimize_scalar(
        cost_of, bounds=bounds, options={"xatol": 1e-3 * highest, "maxiter": 14}
    )
    return float(found.x if found.fun < costs[best] else peaks[best])


def best_peaks(
    site: Site, period: Period, home: np.ndarray, index: int, buy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each step, its month's best peak by a linear programme, and a kW's price.

    The peaks are exact while no import price is negative or below the export price, and no net load
    is above the import limit. Otherwise they are only a start for `search_peak`.
    """
    months, month = np.unique(period.month, return_inverse=True)
    prices = site.peak_price * np.bincount(month[period.day_starts]) / days_in(months)
    steps, hours, efficiency = len(period), site.hours, home[columns.ONE_WAY_EFFICIENCY]
    pv = period.pv[:, index]
    net, power = period.load[:, index] + home[columns.STANDBY] - pv, home[columns.POWER]
    most_in = power if home[columns.CHARGE_FROM_GRID] else np.clip(-net, 0, power)
    most_out = power if home[columns.EXPORT_TO_GRID] else np.clip(net, 0, power)
    blocks = [  # Each step's variables: their cost, and their lowest and highest values.
        (hours * buy, 0, np.maximum(net, home[columns.IMPORT_LIMIT])),  # Imported,
        (-hours * np.minimum(period.export_price, buy), 0, home[columns.EXPORT_LIMIT]),  # exported,
        (0, 0, pv),  # curtailed,
        (0, 0, most_in),  # charged,
        (hours * home[columns.WEAR], 0, most_out),  # discharged,
        (0, home[columns.RESERVE], home[columns.CAPACITY]),  # and stored.
    ]
    table = np.hstack([[np.broadcast_to(part, steps) for part in block] for block in blocks])
    costs, *bounds = np.hstack([table, [prices, 0 * prices, np.full(len(prices), np.inf)]])

    one, none = sparse.eye_array(steps), sparse.coo_array((steps, steps))
    of_month = sparse.coo_array((np.ones(steps), (np.arange(steps), month)))
    storing = (
        -hours * efficiency * one,
        hours / efficiency * one,
        one - sparse.eye_array(steps, k=-1),
    )
    first_charge = np.eye(1, steps)[0] * home[columns.INITIAL]
    result = linprog(
        costs,
        A_ub=sparse.hstack([one, *[none] * 5, -of_month]),
        b_ub=np.zeros(steps),
        A_eq=sparse.block_array(
            [[one, -one, -one, -one, one, None, 0 * of_month], [None, None, None, *storing, None]]
        ),
        b_eq=np.concatenate([net, first_charge]),
        bounds=np.transpose(bounds),
    )
    if not result.success:
        raise RuntimeError(f"The oracle's linear programme failed: {result.message}")
    return result.x[-len(months) :][month], prices[month]
