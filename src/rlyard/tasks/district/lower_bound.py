"""A score that no controller of the batteries can beat, proved by Lagrangian duality.

Each cost is at least its multiplier times the net consumption, for any multipliers within their
ranges. That sum is linear, so its least value over a polygon that holds every row a true battery
can have is at a corner. The solver only makes the bound tight: it is valid after any iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from statistics import fmean

import numpy as np

from rlyard.system.counting import Progress, counter, no_progress
from rlyard.tasks.district.coverage import beyond_fast_engine
from rlyard.tasks.district.physics import EFFICIENCY_CURVE, POWER_CURVE, look_up
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.programme import Programme
from rlyard.tasks.district.sets import parts_of
from rlyard.tasks.district.task import DistrictTask

_ITERATIONS, _STEP = 1500, 0.8
_ROUNDING = 1e-6  # Of a battery's capacity, in a row. Release 3 keeps its charge as float32.


def lower_bound(
    task: DistrictTask, split: str, on_progress: Progress = no_progress
) -> float | None:
    """Return a score that no controller can beat on this split.

    Returns None for a district that has more than batteries and PV.
    """
    with task.make_scoring_env(split) as env:
        if any(beyond_fast_engine(each.district) for each in parts_of(env)):
            return None
        plants = [Plant(each) for each in parts_of(env)]
    count = counter(on_progress, len(plants) * _ITERATIONS)
    return fmean(bound_of(plant, _ITERATIONS, count) for plant in plants)


def bound_of(
    plant: Plant, iterations: int = _ITERATIONS, on_iteration: Callable[[], None] = lambda: None
) -> float:
    programme = Programme(plant)
    most_power, worst, best = _limits(plant)
    programme.power, programme.efficiency = programme.power * most_power, best
    # Release 3 holds a battery at its minimum against standby loss, which gives it energy.
    free = (1 - programme.kept) * programme.minimum + _ROUNDING * programme.capacity
    constant = _bound_load_factor(programme, best, free)
    programme.iterate(iterations, _STEP, on_iteration)

    # In float64, and within the exact ranges, so that the solver's rounding can't matter.
    ramp = programme.ramp.astype(np.float64)
    programme.ramp = ramp.clip(-programme.ramping_cost, programme.ramping_cost)
    cost = programme.emission.clip(*programme.emission_range) + programme.cost_of_rows()
    cost += programme.price_share * programme.bill.clip(0, programme.price)
    balance = programme.balance.astype(np.float64)

    # A corner is the energy that is drawn and the change in charge, for each unit of power.
    corners = [(1, best), (1, worst), (-1, -1 / best), (-1, -1 / worst), (0, 0)]
    moving = np.min([cost * drawn - balance * change for drawn, change in corners], axis=0)
    holding = balance.copy()
    holding[:, :-1] -= programme.kept * balance[:, 1:]
    total = (
        constant
        + (cost * programme.idle).sum()
        + (moving * programme.power * programme.acts).sum()
        + np.minimum(holding * programme.minimum, holding * programme.capacity).sum()
        - (balance[:, :1] * programme.initial).sum()
        - (np.abs(balance) * free).sum()
    )
    return max(float(total) / programme.scale, 0.0)


def _limits(plant: Plant) -> np.ndarray:
    """Return each battery's largest share of its power, and its worst and best efficiency.

    The result is (3, buildings, 1).
    """
    values, curves, _, challenge, _ = plant.batteries

    def extremes(building: int, which: int, last: float) -> tuple[float, float]:
        """Return a curve's least and greatest value from 0 to `last`.

        A curve is straight between its points, and may jump at them.
        """
        points = curves[building, which, :, 0]
        inputs = np.concatenate([[0, last], points, np.nextafter(points, np.inf)]).clip(0, last)
        found = [look_up(values, curves, building, which, each, challenge) for each in inputs]
        return min(found), max(found)

    limits = []
    for building, each in enumerate(plant.equipment):
        # A worn battery may hold a little more than its capacity.
        most_power = max(extremes(building, POWER_CURVE, 1.1)[1], 0)
        efficiencies = extremes(building, EFFICIENCY_CURVE, most_power)
        exponent = each.efficiency_exponent if challenge else 0.5
        limits.append([most_power, *sorted(np.maximum(efficiencies, 1e-6) ** exponent)])
    return np.transpose(limits)[..., None]


def _bound_load_factor(programme: Programme, best: np.ndarray, free: np.ndarray) -> float:
    """Set each block's mean cost so that, with the constant returned, it is under 1 - mean / peak.

    The batteries can give only so much in any span of hours, so the peak has a floor. Where that
    is no use, the block counts as 0, which is the least that it can cost.
    """
    if (best > 1).any():  # Such a battery makes energy, so the peak has no floor.
        return 0.0
    constant, has_power = 0.0, programme.power > 0
    stock, inflow = ((best * has_power * each).sum() for each in (programme.capacity, free))
    for number, block in enumerate(programme.blocks):
        sums = np.cumsum([0, *programme.idle[:, block].sum(axis=0)])
        spans = np.arange(1, len(sums))
        relief = np.minimum(programme.power.sum(), stock / spans + inflow)
        highest_means = np.array([(sums[n:] - sums[:-n]).max() / n for n in spans]) - relief
        least_peak, least_mean = highest_means.max(), highest_means[-1]
        # For a mean m of at least `least_mean`, max(m, 0) is at most m + `shortfall`.
        shortfall = max(-least_mean, 0)
        if least_peak > max(sums[-1] / spans[-1] + shortfall, 0):
            programme.mean_costs[number] = -programme.block_weight / least_peak
            constant += programme.block_weight * (1 - shortfall / least_peak)
    return constant
