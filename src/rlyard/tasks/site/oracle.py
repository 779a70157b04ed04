"""The lowest cost that any controller could reach, by dynamic programming with perfect foresight.

The cost still to come is a piecewise-linear function of the charge, and is kept as its corners, so
the charge is not rounded to a grid. Unlike a linear programme, this is exact at negative prices
too, where one would charge and discharge at once.

With a peak charge, a linear programme picks each month's peak. A slower search, which is not exact,
picks it where an import price is negative or below the export price, or the load passes the limit.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from numba import njit

from rlyard.system.counting import Progress, no_progress
from rlyard.tasks.site.actions import actions_of
from rlyard.tasks.site.bills import daily_costs
from rlyard.tasks.site.description import (
    CAPACITY,
    IMPORT_LIMIT,
    INITIAL,
    POWER,
    RESERVE,
    STANDBY,
    Site,
)
from rlyard.tasks.site.inverter import CEILING, CHARGE, FLOOR, MOST_PV, SELF_CONSUMPTION, step
from rlyard.tasks.site.peaks import best_peaks, search_peak
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.step_costs import MOST_CORNERS, Terms, corners, cost_of
from rlyard.tasks.site.task import SiteTask

Curve = tuple[np.ndarray, np.ndarray]  # Rising charges, and the cost to come at each.
# A corner that matters less than this share of a full battery's worth is dropped. The share grows
# where a curve would otherwise have too many, which needs exports that pay more than imports cost.
_TOLERANCE, _MOST_POINTS = 1e-10, 150

_compiled = njit(error_model="numpy")  # Not cached, since it has another file's functions in it.


def solve(
    task: SiteTask, split: str, on_progress: Progress = no_progress
) -> tuple[np.ndarray, float]:
    """Return the best actions for a split, as (time, homes, 5), and their score."""
    site, period = task.site, task.period[task.rows(split)]
    equipment = site.equipment()
    plans = []
    for index, home in enumerate(equipment):
        plans.append(_plan(site, period, home, index))
        on_progress(len(plans), len(equipment))
    settings, flows = (np.stack(parts, axis=1) for parts in zip(*plans, strict=True))
    score = daily_costs(site, period, flows, equipment)["cost"].sum(axis=1).mean()
    return actions_of(settings, equipment[:, CAPACITY]), float(score)


def _plan(site: Site, period: Period, home: np.ndarray, index: int) -> tuple[np.ndarray, ...]:
    load, pv = period.load[:, index].tolist(), period.pv[:, index].tolist()
    buy, sell = period.import_price + site.carbon_price * period.carbon, period.export_price
    terms = np.stack([buy, sell, np.full(len(buy), np.inf), np.zeros(len(buy))], axis=1)
    tolerance = _TOLERANCE * home[CAPACITY] * max(np.abs(terms[:, :2]).max(), 1e-9)
    if site.peak_price:
        terms[:, 2], terms[:, 3] = best_peaks(site, period, home, index, buy)

    def conditions_at(t: int) -> tuple[np.ndarray, float, float, Terms, float]:
        return home, load[t], pv[t], tuple(terms[t].tolist()), site.hours

    def curves_over(rows: np.ndarray, later: Curve) -> list[Curve]:
        """Return the cost to come at the start of each row, with the last row's first."""
        curves = [later]
        for t in rows[::-1]:
            curves.append(_one_step_earlier(*conditions_at(t), curves[-1], tolerance))
        return curves[1:]

    def cost_with_peak(rows: np.ndarray, later: Curve, peak: float) -> float:
        terms[rows, 2] = peak
        return np.interp(home[INITIAL], *curves_over(rows, later)[-1]) + peak * terms[rows[0], 3]

    ends = np.unique([home[RESERVE], home[CAPACITY]])
    curves = [(ends, np.zeros_like(ends))]
    net = np.subtract(load, pv) + home[STANDBY]
    is_linear = (buy >= 0) & (sell <= buy) & (net <= home[IMPORT_LIMIT])
    for month in np.unique(period.month)[::-1]:
        rows = np.flatnonzero(period.month == month)
        if site.peak_price and not is_linear[rows].all():
            cost = partial(cost_with_peak, rows, curves[-1])
            highest = max(load) + home[STANDBY] + home[POWER]
            terms[rows, 2] = search_peak(cost, terms[rows[0], 2], highest)
        curves += curves_over(rows, curves[-1])
    curves.pop()

    settings = np.tile(SELF_CONSUMPTION, (len(period), 1))
    flows, charge = np.empty((len(period), 4)), home[INITIAL]
    for t, setting in enumerate(settings):
        change, curtailed = _best_move(*conditions_at(t), curves.pop(), charge)
        setting[FLOOR] = setting[CEILING] = charge + change
        if curtailed > 1e-9:
            setting[MOST_PV] = max(pv[t] - curtailed, 0.0)
        flows[t] = step(home, setting, charge, load[t], pv[t], site.hours)
        charge = flows[t, CHARGE]
    return settings, flows


@_compiled
def _least_cost(
    conditions: tuple[np.ndarray, float, float, Terms, float],
    changes: np.ndarray,
    costs: np.ndarray,
    highest: float,
    later: Curve,
    charge: float,
) -> tuple[float, float]:
    """Return the least cost to come from a charge, and the change in charge that reaches it.

    The least of a piecewise-linear sum is at a corner of the step's cost, or of the later cost.
    """
    home, load, pv, terms, hours = conditions
    points, values = later
    least, best = np.inf, 0.0
    for i in range(len(changes)):
        end = charge + changes[i]
        if changes[i] <= highest and points[0] <= end <= points[-1]:
            j = min(np.searchsorted(points, end, side="right"), len(points) - 1)
            share = (end - points[j - 1]) / (points[j] - points[j - 1]) if j else 0.0
            total = costs[i] + values[j - 1] + share * (values[j] - values[j - 1])
            if total < least:
                least, best = total, changes[i]
    for j in range(np.searchsorted(points, charge + changes[0]), len(points)):
        change = points[j] - charge
        if j and change > highest:  # An empty battery is within reach, whatever the import limit.
            break
        total = cost_of(home, load, pv, terms, change, hours)[0] + values[j]
        if total < least:
            least, best = total, change
    return least, best


@_compiled
def _corner_costs(
    home: np.ndarray, load: float, pv: float, terms: Terms, hours: float
) -> tuple[np.ndarray, np.ndarray, float]:
    changes = np.empty(MOST_CORNERS)
    count, highest = corners(home, load, pv, terms[2], hours, changes)
    costs = np.array([cost_of(home, load, pv, terms, each, hours)[0] for each in changes[:count]])
    return changes[:count], costs, highest


@_compiled
def _best_move(
    home: np.ndarray,
    load: float,
    pv: float,
    terms: Terms,
    hours: float,
    later: Curve,
    charge: float,
) -> tuple[float, float]:
    """Return the best change in charge, and the kW of PV to curtail."""
    changes, costs, highest = _corner_costs(home, load, pv, terms, hours)
    conditions = home, load, pv, terms, hours
    change = _least_cost(conditions, changes, costs, highest, later, charge)[1]
    return change, cost_of(home, load, pv, terms, change, hours)[1]


@_compiled
def _one_step_earlier(
    home: np.ndarray,
    load: float,
    pv: float,
    terms: Terms,
    hours: float,
    later: Curve,
    tolerance: float,
) -> Curve:
    changes, costs, highest = _corner_costs(home, load, pv, terms, hours)
    conditions, empty, full = (home, load, pv, terms, hours), later[0][0], later[0][-1]
    # The new curve can bend upwards only at these charges. Between them it is concave.
    candidates = np.unique(np.clip(later[0].reshape(-1, 1) - changes, empty, full))
    points = [empty]
    values = [_least_cost(conditions, changes, costs, highest, later, empty)[0]]
    for candidate in candidates[1:]:
        pending = [
            (candidate, _least_cost(conditions, changes, costs, highest, later, candidate)[0])
        ]
        while pending:  # Halve each stretch until it is straight.
            point, value = pending[-1]
            middle = (points[-1] + point) / 2
            found = _least_cost(conditions, changes, costs, highest, later, middle)[0]
            if found - (values[-1] + value) / 2 > tolerance and point - middle > 1e-12 * full:
                pending.append((middle, found))
            else:
                points.append(point)
                values.append(value)
                pending.pop()
    curve = _simplified(np.array(points), np.array(values), tolerance)
    while len(curve[0]) > _MOST_POINTS:
        tolerance *= 4
        curve = _simplified(curve[0], curve[1], tolerance)
    return curve


@_compiled
def _simplified(points: np.ndarray, values: np.ndarray, tolerance: float) -> Curve:
    """Return the curve without the points that lie within `tolerance` of a straight line."""
    kept, start = np.ones(len(points), np.bool_), 0
    lowest, highest = -np.inf, np.inf  # The slopes from `start` that pass all points since.
    for i in range(1, len(points) - 1):
        run, rise = points[i] - points[start], values[i] - values[start]
        lowest, highest = (
            max(lowest, (rise - tolerance) / run),
            min(highest, (rise + tolerance) / run),
        )
        slope = (values[i + 1] - values[start]) / (points[i + 1] - points[start])
        if lowest <= slope <= highest:
            kept[i] = False
        else:
            start, lowest, highest = i, -np.inf, np.inf
    return points[kept], values[kept]
