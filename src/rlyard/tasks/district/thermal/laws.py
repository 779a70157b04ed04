"""One hour of whole buildings under each set of rules, compiled with Numba. Energies are kWh."""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.district import physics
from rlyard.tasks.district.physics import EFFICIENCY_CURVE, POWER_CURVE, look_up
from rlyard.tasks.district.thermal.devices import (
    CAPACITY,
    COOLING,
    EFFICIENCY,
    MOST_IN,
    MOST_OUT,
    POWER,
    STANDBY_LOSS,
)

# An action's place. The first three are the tanks, in the order of `USES`.
BATTERY_ACTION, COOLING_ACTION = 3, 4
# The rows of an hour's results. `TANKS` and `DELIVERED` each start one for every use.
NET, CHARGE, TANKS, DELIVERED = 0, 1, 2, 5
TEMPERATURE, OUTAGE, EXPECTED, SERVED, BASELINE = range(8, 13)
RESULTS = 13

_compiled = njit(cache=True, error_model="numpy")
_inlined = njit(error_model="numpy", forceinline=True)


@_inlined
def _store(kept: float, capacity: float, efficiency: float, energy: float) -> tuple[float, float]:
    """Return a store's new level, and the energy that it took in (negative if it gave)."""
    if energy >= 0:
        level = min(kept + energy * efficiency, capacity)
    else:
        level = max(kept + energy / efficiency, 0.0)
    return level, (level - kept) / efficiency if level >= kept else (level - kept) * efficiency


@_inlined
def _tank(values: np.ndarray, b: int, use: int, level: float, energy: float) -> tuple[float, float]:
    energy = min(max(energy, -values[b, use, MOST_OUT]), values[b, use, MOST_IN])
    kept = level * (1.0 - values[b, use, STANDBY_LOSS])
    return _store(kept, values[b, use, CAPACITY], values[b, use, EFFICIENCY], energy)


@_inlined
def _battery(
    values: np.ndarray, curves: np.ndarray, state: np.ndarray, c: int, b: int, energy: float
) -> float:
    """Step one battery as release 2.1b12 does, and return the kWh that it drew.

    `state` has the charge, the worn capacity and the last efficiency.
    """
    size, power = values[b, physics.CAPACITY], values[b, physics.POWER]
    if size == 0.0:
        return 0.0
    charge, capacity = state[0, c, b], state[1, c, b]
    kept = charge * (1.0 - values[b, physics.STANDBY_LOSS])
    limit = power * look_up(values, curves, b, POWER_CURVE, kept / size, True)
    if energy >= 0:
        energy = min(energy, limit, power, capacity - kept)
    else:
        usable = max(charge - values[b, physics.MINIMUM], 0.0) * state[2, c, b]
        energy = max(energy, -limit, -usable)
    efficiency = np.sqrt(look_up(values, curves, b, EFFICIENCY_CURVE, abs(energy) / power, True))
    state[0, c, b], drawn = _store(kept, size, efficiency, energy)
    worn = values[b, physics.WEAR] * size * abs(drawn) / (2.0 * max(capacity, 1e-6))
    state[1, c, b], state[2, c, b] = max(capacity - worn, 0.0), efficiency
    return drawn


@_compiled
def tanks_2022(
    values: np.ndarray,
    demand: np.ndarray,
    cop: np.ndarray,
    limiting_cop: np.ndarray,
    row: int,
    levels: np.ndarray,
    actions: np.ndarray,
    results: np.ndarray,
) -> None:
    """Step the tanks as release 1.3.6 does, and add their electricity to `results`.

    A tank is limited by the demand of the row before, and its flow is added to this row's demand.
    """
    for c in range(len(levels)):
        for b in range(levels.shape[1]):
            for use in range(3):
                before, capacity = demand[row - 1, b, use], values[b, use, CAPACITY]
                spare = values[b, use, POWER] * limiting_cop[row - 1, b, use] - before
                energy = max(-before, min(spare, actions[c, b, use] * capacity))
                levels[c, b, use], taken = _tank(values, b, use, levels[c, b, use], energy)
                results[NET, c, b] += (demand[row, b, use] + taken) / cop[row, b, use]
                results[TANKS + use, c, b] = levels[c, b, use] / capacity


@_compiled
def buildings_2023(
    values: np.ndarray,
    demand: np.ndarray,
    cop: np.ndarray,
    battery_values: np.ndarray,
    curves: np.ndarray,
    load: np.ndarray,
    solar: np.ndarray,
    outage: np.ndarray,
    cooling_power: np.ndarray,
    levels: np.ndarray,
    batteries: np.ndarray,
    actions: np.ndarray,
    results: np.ndarray,
) -> None:
    """Step whole buildings through one row as release 2.1b12 does, and fill `results`.

    `cooling_power` is NaN where cooling is as recorded. In an outage, what the PV and the battery
    supply goes to cooling, heating, hot water, the other load and the battery, in that order.
    """
    for c in range(len(levels)):
        for b in range(levels.shape[1]):
            supply = solar[b] if outage[b] else np.inf
            asked = actions[c, b, BATTERY_ACTION] * battery_values[b, physics.CAPACITY]
            # Electricity: all of it, and the part that the score's baseline would not use.
            used = extra = (
                _battery(battery_values, curves, batteries, c, b, asked) if asked < 0 else 0.0
            )
            expected, served = load[b], 0.0
            for use in range(3):
                wanted, power, ratio = demand[b, use], values[b, use, POWER], cop[b, use]
                if use == COOLING and not np.isnan(cooling_power[b]):
                    wanted = actions[c, b, COOLING_ACTION] * cooling_power[b] * ratio
                energy = actions[c, b, use] * values[b, use, CAPACITY]
                most = min(max(supply - used, 0.0), power) * ratio
                spare = most - min(wanted, most)
                energy = min(max(energy, -wanted), spare)
                levels[c, b, use], taken = _tank(values, b, use, levels[c, b, use], energy)
                given = max(-taken, 0.0)
                output = min(wanted - given, most)
                used += (max(output, 0.0) + max(taken, 0.0)) / ratio
                extra += (taken + wanted - demand[b, use]) / ratio
                expected, served = expected + wanted, served + output + given
                results[DELIVERED + use, c, b] = output + given
                results[TANKS + use, c, b] = levels[c, b, use] / max(values[b, use, CAPACITY], 1e-6)
            met = min(load[b], max(supply - used, 0.0))
            used += met
            if asked >= 0:
                asked = min(asked, max(supply - used, 0.0))
                drawn = _battery(battery_values, curves, batteries, c, b, asked)
                used, extra = used + drawn, extra + drawn
            results[NET, c, b] = net = 0.0 if outage[b] else used - solar[b]
            size = max(battery_values[b, physics.CAPACITY], 1e-6)
            results[CHARGE, c, b], results[OUTAGE, c, b] = batteries[0, c, b] / size, outage[b]
            results[EXPECTED, c, b], results[SERVED, c, b] = expected, served + met
            results[BASELINE, c, b] = net - extra
