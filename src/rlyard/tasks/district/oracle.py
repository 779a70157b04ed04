"""The oracle: battery actions planned with perfect foresight. A reference, not a controller."""

from __future__ import annotations

from collections.abc import Callable
from statistics import fmean

import numpy as np

from rlyard.system.counting import Progress, counter, no_progress
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.district.observations import battery_mask
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.programme import Programme
from rlyard.tasks.district.sets import parts_of
from rlyard.tasks.district.task import DistrictTask

_ITERATIONS = 450  # For each draft, and for each correction.
# Short steps burn less energy. Long ones get further where batteries are large beside the load.
_STEPS = (0.4, 2.0)


def solve(
    task: DistrictTask, split: str, on_progress: Progress = no_progress
) -> tuple[np.ndarray, float]:
    """Return the oracle's actions for a split (steps, buildings, action), and their score."""
    with task.make_scoring_env(split) as env:
        if any(each.needs for each in parts_of(env)):
            raise UnsupportedSpaceError(
                "The oracle plans batteries alone, and no cars, heating, cooling or appliances."
            )
        plants = [Plant(each) for each in parts_of(env)]
    count = counter(on_progress, len(plants) * 2 * len(_STEPS) * _ITERATIONS)
    plans = [plan(plant, count) for plant in plants]
    score = fmean(plant.score(own) for plant, own in zip(plants, plans, strict=True))
    return np.concatenate(plans, axis=1)[..., None] * battery_mask(env.context), score


def plan(plant: Plant, on_iteration: Callable[[], None] = lambda: None) -> np.ndarray:
    """Return battery actions (steps, buildings) from a linear programme of the whole period.

    A linear battery may charge and discharge at once, burning energy to smooth a ramp, and has one
    efficiency. So after a draft, each row keeps its direction and gets the efficiency of its load.
    That is done with two sizes of step, and the better plan on the true batteries is kept.
    """
    programme, plans = Programme(plant), []
    for step in _STEPS:
        for is_draft in (True, False):
            drawn = programme.drawn
            programme.efficiency = _efficiency(plant, drawn)
            _linearise_load_factor(programme)
            programme.may_charge = programme.acts & (is_draft | (drawn.T > 0))
            programme.may_discharge = programme.acts & (is_draft | (drawn.T <= 0))
            programme.iterate(_ITERATIONS, step, on_iteration)
        plans.append(_actions_for(plant, programme.drawn[plant.rows]))
    return min(plans, key=plant.score)


def _efficiency(plant: Plant, drawn: np.ndarray) -> np.ndarray:
    """Return the one-way efficiency (buildings, rows) of batteries that draw these kWh."""
    rows = []
    for own, each in zip(drawn.T, plant.equipment, strict=True):
        load = np.abs(own) / max(each.power, 1e-9)
        curve = np.interp(load, *np.transpose(each.efficiency_curve))
        rows.append(curve**each.efficiency_exponent)
    return np.array(rows)


def _linearise_load_factor(programme: Programme) -> None:
    """Take the slopes of 1 - mean / peak at the present solution."""
    district = (programme.idle + programme.charge - programme.discharge).sum(axis=0)
    for number, block in enumerate(programme.blocks):
        mean, peak = district[block].mean(), district[block].max()
        weight = programme.block_weight * (peak > 0)
        peak = max(peak, 0.1 * len(programme.idle))  # Near zero the slopes say nothing.
        programme.mean_costs[number] = -weight / peak
        programme.peak_costs[number] = weight * max(mean, 0) / peak**2


def _actions_for(plant: Plant, drawn: np.ndarray) -> np.ndarray:
    """Return the actions that ask the true batteries, as they wear, for these kWh."""
    batteries, state = plant.batteries, plant.batteries.new_state()
    actions = []
    for day in np.split(drawn, range(24, len(drawn), 24)):
        energy = batteries.action_energy(state)[0]
        actions.append(np.clip(day / np.maximum(energy, 1e-9), -1, 1))
        batteries.run(state, actions[-1])
    return np.concatenate(actions)
