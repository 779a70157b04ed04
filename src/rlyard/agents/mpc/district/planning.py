"""Finds the one plan of stored energy that does best on average over the scenarios.

The cost is the score's own terms, with their corners rounded. In terms of stored energy the only
constraints are bounds, so accelerated projected gradient descent (FISTA) solves it. It starts
from the last hour's plan, so a few iterations are enough. A battery's power is held by a penalty.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

_ROUNDING = 0.05  # The half-width of a rounded corner, as a share of the mean capacity.


class Problem(NamedTuple):
    """The planning problem of one district's next hours. Energies are in kWh, and costs per kWh."""

    idle: np.ndarray  # (buildings, hours, scenarios): net consumption with idle batteries
    price: np.ndarray  # (hours,): the cost of the district's imports
    carbon: np.ndarray  # (hours,): the cost of each building's imports
    ramping: float
    peak: float  # The cost of each kWh by which the district's load passes `peak_so_far`.
    peak_so_far: float
    net_before: float  # The district's net load in the hour before.
    charge: np.ndarray  # (buildings,)
    capacity: np.ndarray
    power: np.ndarray
    efficiency: float  # One way.


@njit(cache=True, fastmath=True, error_model="numpy")
def improve(stored: np.ndarray, problem: Problem, iterations: int) -> np.ndarray:
    """Improve the plan `stored`, which is (buildings, hours)."""
    width = _ROUNDING * problem.capacity.mean()
    step = width / _steepest(problem)
    total = problem.idle.sum(axis=0)
    stored, ahead = stored.copy(), stored.copy()
    for iteration in range(iterations):
        slope = gradient(ahead, problem, total, width)
        momentum = iteration / (iteration + 3)
        for b in range(stored.shape[0]):
            for h in range(stored.shape[1]):
                new = min(max(ahead[b, h] - step * slope[b, h], 0.0), problem.capacity[b])
                ahead[b, h], stored[b, h] = new + momentum * (new - stored[b, h]), new
    return stored


# Inlined: as a call, it rounds differently in the process that compiles it and in those after it.
@njit(fastmath=True, error_model="numpy", forceinline=True)
def gradient(stored: np.ndarray, problem: Problem, total: np.ndarray, width: float) -> np.ndarray:
    """Return the gradient of the mean cost in the planned stored energy.

    `total` is the district's net load with idle batteries, (hours, scenarios).
    """
    buildings, hours, scenarios = problem.idle.shape
    drawn, rate = np.empty_like(stored), np.empty_like(stored)
    cheap, dear = problem.efficiency, 1 / problem.efficiency
    for b in range(buildings):
        for h in range(hours):
            change = stored[b, h] - (stored[b, h - 1] if h else problem.charge[b])
            drawn[b, h] = change * (dear if change > 0 else cheap)
            rate[b, h] = cheap + (dear - cheap) * _above(change, width / 2)

    together, shared, wide = drawn.sum(axis=0), np.zeros(hours), width * buildings
    for h in range(hours):
        imports = rises = peaks = 0.0
        for s in range(scenarios):
            net = total[h, s] + together[h]
            before = total[h - 1, s] + together[h - 1] if h else problem.net_before
            imports += _above(net, wide)
            rises += 2 * _above(net - before, wide) - 1
            peaks += _above(net - problem.peak_so_far, 2 * wide)
        shared[h] += problem.price[h] * imports + problem.ramping * rises + problem.peak * peaks
        if h:
            shared[h - 1] -= problem.ramping * rises

    slope, penalty = np.zeros_like(stored), _steepest(problem) / (4 * width)
    for b in range(buildings):
        for h in range(hours):
            imports = 0.0
            for s in range(scenarios):
                imports += _above(problem.idle[b, h, s] + drawn[b, h], width)
            cost = (shared[h] + problem.carbon[h] * imports) / scenarios
            beyond = drawn[b, h] - min(max(drawn[b, h], -problem.power[b]), problem.power[b])
            cost = cost * rate[b, h] + penalty * beyond
            slope[b, h] += cost
            if h:
                slope[b, h - 1] -= cost
    return slope


@njit(inline="always")
def _steepest(problem: Problem) -> float:
    return 4 * problem.ramping + problem.price.max() + problem.carbon.max() + 1e-12


@njit(inline="always")
def _above(value: float, width: float) -> float:
    """Return the slope of max(value, 0), with its corner rounded."""
    return min(max(0.5 + value * (0.5 / width), 0.0), 1.0)
