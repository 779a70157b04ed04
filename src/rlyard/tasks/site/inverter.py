"""A battery's inverter, which follows the load within the bounds that a controller sets.

Powers are means over a step in kW, on the AC side. The battery's is positive when it charges, and
the grid's when the home imports. The battery's standby loss is a further load of the home.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.site.description import (
    CAPACITY,
    CHARGE_FROM_GRID,
    EXPORT_LIMIT,
    EXPORT_TO_GRID,
    IMPORT_LIMIT,
    INITIAL,
    ONE_WAY_EFFICIENCY,
    POWER,
    RESERVE,
    STANDBY,
)

# The columns of a setting: two bounds on the charge in kWh, and three limits in kW.
SETTING = ("floor", "ceiling", "import_limit", "export_limit", "pv_limit")
FLOOR, CEILING, MOST_IMPORT, MOST_EXPORT, MOST_PV = range(5)
SELF_CONSUMPTION = np.array([0.0, np.inf, np.inf, np.inf, np.inf])
# The columns of a step's flows. The charge is in kWh, at the step's end.
GRID, BATTERY, CURTAILED, CHARGE = range(4)

_compiled = njit(cache=True, error_model="numpy")


@_compiled
def _stored(power: float, efficiency: float, hours: float) -> float:
    """Return the change in charge, in kWh, that a battery's power makes in one step."""
    return hours * (power * efficiency if power > 0 else power / efficiency)


@_compiled
def power_for(change: float, efficiency: float, hours: float) -> float:
    """Return the battery's power that makes this change in charge in one step."""
    return (change / efficiency if change > 0 else change * efficiency) / hours


@_compiled
def step(
    home: np.ndarray, setting: np.ndarray, charge: float, load: float, pv: float, hours: float
) -> tuple[float, float, float, float]:
    """Return one home's flows in a step: the grid's, the battery's, curtailed PV, and the charge.

    Each bound outranks those that are applied before it, and the load is always met.
    """
    efficiency, load = home[ONE_WAY_EFFICIENCY], load + home[STANDBY]
    most_import = min(home[IMPORT_LIMIT], setting[MOST_IMPORT])
    most_export = min(home[EXPORT_LIMIT], setting[MOST_EXPORT])
    used_pv = min(pv, max(setting[MOST_PV], load - most_import))
    net = load - used_pv

    power = -net
    reached = charge + _stored(power, efficiency, hours)
    bounded = max(min(reached, setting[CEILING]), setting[FLOOR])
    if bounded != reached:
        power = power_for(bounded - charge, efficiency, hours)
    power = min(max(power, -most_export - net), most_import - net)
    if not home[CHARGE_FROM_GRID]:
        power = min(power, max(-net, 0.0))
    if not home[EXPORT_TO_GRID]:
        power = max(power, min(-net, 0.0))
    power = min(power, home[POWER], power_for(home[CAPACITY] - charge, efficiency, hours))
    power = max(power, -home[POWER], power_for(home[RESERVE] - charge, efficiency, hours))

    charge = min(max(charge + _stored(power, efficiency, hours), home[RESERVE]), home[CAPACITY])
    grid = max(net + power, -most_export)
    return grid, power, pv - used_pv + grid - (net + power), charge


@_compiled
def step_homes(
    homes: np.ndarray,
    settings: np.ndarray,
    charge: np.ndarray,
    load: np.ndarray,
    pv: np.ndarray,
    hours: float,
) -> np.ndarray:
    """Simulate one step of each home, and return the flows as (homes, flows)."""
    flows = np.empty((len(homes), 4))
    for i in range(len(homes)):
        flows[i] = step(homes[i], settings[i], charge[i], load[i], pv[i], hours)
    return flows


@_compiled
def follow_schedule(
    home: np.ndarray,
    settings: np.ndarray,
    rows: np.ndarray,
    months: np.ndarray,
    load: np.ndarray,
    pv: np.ndarray,
    hours: float,
) -> np.ndarray:
    """Simulate one home with `settings[rows[t]]` at each step t, and return (time, flows).

    An import limit rises to the month's peak so far, since that much is paid for already.
    """
    flows, setting = np.empty((len(load), 4)), np.empty(len(SETTING))
    charge, peak = home[INITIAL], 0.0
    for t in range(len(load)):
        if t and months[t] != months[t - 1]:
            peak = 0.0
        setting[:] = settings[rows[t]]
        setting[MOST_IMPORT] = max(setting[MOST_IMPORT], peak)
        flows[t] = step(home, setting, charge, load[t], pv[t], hours)
        charge, peak = flows[t, CHARGE], max(peak, flows[t, GRID])
    return flows
