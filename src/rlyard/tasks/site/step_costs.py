"""What a step costs for each power of the battery, with PV curtailed where that pays.

The oracle and MPC plan with this. `terms` is the import price, the export price, an import above
which a penalty starts, and that penalty for each kW.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.site.description import (
    CHARGE_FROM_GRID,
    EXPORT_LIMIT,
    EXPORT_TO_GRID,
    IMPORT_LIMIT,
    ONE_WAY_EFFICIENCY,
    POWER,
    STANDBY,
    WEAR,
)

Terms = tuple[float, float, float, float]
MOST_CORNERS = 11

_compiled = njit(cache=True, error_model="numpy")


@_compiled
def _net_range(home: np.ndarray, load: float, pv: float) -> tuple[float, float]:
    """Return the net load with all the PV, and with as little as the import limit allows."""
    load += home[STANDBY]
    return load - pv, load - min(pv, max(load - home[IMPORT_LIMIT], 0.0))


@_compiled
def cost_of(
    home: np.ndarray, load: float, pv: float, terms: Terms, change: float, hours: float
) -> tuple[float, float]:
    """Return the least cost of a change in charge, and the kW of PV that this curtails."""
    buy, sell, free_import, penalty = terms
    efficiency = home[ONE_WAY_EFFICIENCY]
    power = (change / efficiency if change > 0 else change * efficiency) / hours
    net, most_net = _net_range(home, load, pv)
    low = max(net + power, -home[EXPORT_LIMIT])
    high = min(most_net + power, home[IMPORT_LIMIT])
    if power > 0 and not home[CHARGE_FROM_GRID]:
        high = min(high, 0.0)
    if power < 0 and not home[EXPORT_TO_GRID]:
        low = max(low, 0.0)
    least, best = np.inf, low
    for wanted in (low, 0.0, free_import, high):
        grid = max(min(wanted, high), low)
        cost = hours * grid * (buy if grid > 0 else sell) + penalty * max(grid - free_import, 0.0)
        if cost < least:
            least, best = cost, grid
    return least + hours * home[WEAR] * max(-power, 0.0), best - (net + power)


@_compiled
def corners(
    home: np.ndarray, load: float, pv: float, free_import: float, hours: float, out: np.ndarray
) -> tuple[int, float]:
    """Write to `out`, in rising order, the changes in charge at which the cost may bend upwards.

    Returns how many, and the greatest change that is allowed. That is negative if the import limit
    makes the battery discharge, for as long as it has charge.
    """
    net, most_net = _net_range(home, load, pv)
    most_export = home[EXPORT_LIMIT] if home[EXPORT_TO_GRID] else 0.0
    lowest = max(-home[POWER], -most_export - most_net)
    highest = max(min(home[POWER], home[IMPORT_LIMIT] - net), lowest)
    if not home[CHARGE_FROM_GRID]:
        highest = min(highest, max(-net, 0.0))
    out[0], out[1], out[2] = lowest, highest, 0.0
    for i, grid in enumerate((-home[EXPORT_LIMIT], 0.0, free_import, home[IMPORT_LIMIT])):
        out[3 + 2 * i], out[4 + 2 * i] = grid - net, grid - most_net

    efficiency, count = home[ONE_WAY_EFFICIENCY], 0
    for i in range(MOST_CORNERS):  # An insertion sort that drops repeats.
        power = min(max(out[i], lowest), max(highest, 0.0))
        change = hours * (power * efficiency if power > 0 else power / efficiency)
        place = count
        while place and out[place - 1] > change:
            place -= 1
        if not place or out[place - 1] < change:
            for j in range(count, place, -1):
                out[j] = out[j - 1]
            out[place], count = change, count + 1
    return count, hours * (highest * efficiency if highest > 0 else highest / efficiency)


@_compiled
def options(
    home: np.ndarray,
    load: np.ndarray,
    pv: np.ndarray,
    prices: np.ndarray,
    peak: tuple[float, float],
    hours: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each step's allowed changes in charge, their costs, and their number.

    `load` and `pv` are (scenarios, steps). The changes are the step's `corners`.
    """
    changes = np.zeros((*load.shape, MOST_CORNERS))
    costs, counts = np.zeros_like(changes), np.zeros(load.shape, np.int64)
    for k in range(load.shape[0]):
        for t in range(load.shape[1]):
            terms, own = (prices[0, t], prices[1, t], peak[0], peak[1]), changes[k, t]
            count, highest = corners(home, load[k, t], pv[k, t], peak[0], hours, own)
            while own[count - 1] > highest:
                count -= 1
            counts[k, t] = count
            for i in range(count):
                costs[k, t, i] = cost_of(home, load[k, t], pv[k, t], terms, own[i], hours)[0]
    return changes, costs, counts
