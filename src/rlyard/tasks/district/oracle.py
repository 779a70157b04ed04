"""The oracle: battery actions planned with perfect foresight. A reference, not a controller."""

from __future__ import annotations

from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from rlyard.tasks.district.observations import battery_mask
from rlyard.tasks.district.physics import Batteries
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.sets import parts_of
from rlyard.tasks.district.task import DistrictTask

LOOKAHEAD_ROWS = 24  # Planned past a block's end, so that the batteries end it in a useful state.


def solve(task: DistrictTask, split: str) -> tuple[np.ndarray, float]:
    """The split's actions (steps, buildings, action), and their score."""
    with task.make_scoring_env(split) as env:
        plants = [Plant(each) for each in parts_of(env)]
    plans = [plan(plant) for plant in plants]
    score = fmean(plant.score(own) for plant, own in zip(plants, plans, strict=True))
    return np.concatenate(plans, axis=1)[..., None] * battery_mask(env.context), score


def plan(plant: Plant) -> np.ndarray:
    """Battery actions (steps, buildings) from one linear programme for each block of the score.

    The programme models the battery as linear. Each block's plan is run on the true battery model,
    and the next block starts from the resulting charge and wear.
    """
    scorer, batteries = plant.scorer, plant.batteries
    state, net = batteries.new_state(), scorer.idle_net.copy()
    actions = []
    for block_start in range(0, plant.rows.stop, scorer.block_rows):
        first = max(block_start, plant.rows.start)
        end = min(block_start + scorer.block_rows, plant.rows.stop)
        rows = slice(first, min(end + LOOKAHEAD_ROWS, plant.rows.stop))
        start = (state[:, 0], net[max(first - 1, 0)].sum())
        wanted = _solve(plant, rows, *start, draft=_solve(plant, rows, *start))[: end - first]
        actions.append(np.clip(wanted / _action_energy(plant, batteries, state), -1, 1))
        net[first:end] += batteries.run(state, actions[-1])
    return np.concatenate(actions)


def _action_energy(plant: Plant, batteries: Batteries, state: np.ndarray) -> np.ndarray:
    energy = state[1, 0] if batteries.challenge else [each.power for each in plant.equipment]
    return np.maximum(energy, 1e-9)


def _solve(
    plant: Plant, rows: slice, state: np.ndarray, net_before: float, draft: np.ndarray | None = None
) -> np.ndarray:
    """The energy (rows, buildings) that each battery should draw.

    A linear battery may charge and discharge at once, burning energy to smooth a ramp, and has one
    efficiency. Given a `draft` solution, each hour keeps the draft's direction and its efficiency.
    """
    scorer, equipment, weights = plant.scorer, plant.equipment, plant.scorer.weights()
    idle, price, carbon = scorer.idle_net[rows], scorer.price[rows], scorer.carbon[rows]
    (hours, buildings), cells, district = idle.shape, idle.size, idle.sum(axis=1)
    efficiency = np.empty_like(idle)
    for b, each in enumerate(equipment):
        load = 0.0 if draft is None else np.abs(draft[:, b]) / max(each.power, 1e-9)
        curve = np.interp(load, *np.transpose(each.efficiency_curve))
        efficiency[:, b] = curve**each.efficiency_exponent
    may_charge, may_discharge = (True, True) if draft is None else (draft > 0, draft <= 0)
    kept = np.array([1 - each.standby_loss for each in equipment])
    power = np.array([each.power for each in equipment]) * plant.controlled
    # Standby loss can take an unusable battery below its minimum, so its minimum is not enforced.
    minimum = np.minimum([each.minimum_charge for each in equipment], state[1]) * (power > 0)

    # 1 - mean / peak is not linear: use its slopes at the idle district's mean and peak.
    peak = max(district.max(), 1e-6)
    per_block = weights.load_factor / np.ceil(len(scorer.idle_net) / scorer.block_rows)
    mean_cost, peak_cost = -per_block / peak / hours, per_block * max(district.mean(), 0) / peak**2

    def per_cell(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, idle.shape).ravel()

    # Each variable's count, cost, and lower and upper bound. All are in order of time.
    variables: dict[str, tuple[Any, ...]] = {
        "charge": (cells, mean_cost, 0, per_cell(power * may_charge)),
        "discharge": (cells, -mean_cost, 0, per_cell(power * may_discharge)),
        "stored": (cells, 0, per_cell(minimum), per_cell(np.maximum(*state))),
        "emitted": (cells, weights.emission, 0, np.inf),
        "bill": (hours, weights.price, 0, np.inf),
        "rise": (hours, weights.ramping, 0, np.inf),
        "fall": (hours, weights.ramping, 0, np.inf),
        "peak": (1, peak_cost, 0, np.inf),
    }

    def constraint(drawn: sparse.sparray | None = None, **blocks: sparse.sparray) -> sparse.sparray:
        """Rows of coefficients, by variable. `drawn` stands for charge minus discharge."""
        if drawn is not None:
            blocks |= {"charge": drawn, "discharge": -drawn}
        height = next(iter(blocks.values())).shape[0]
        return sparse.hstack(
            [blocks.get(name, sparse.csr_array((height, v[0]))) for name, v in variables.items()]
        )

    def times(values: np.ndarray) -> sparse.sparray:
        return sparse.diags_array(per_cell(values))

    each_cell, each_hour = sparse.eye_array(cells), sparse.eye_array(hours)
    total = sparse.kron(each_hour, np.ones((1, buildings)))  # Sums over the district.
    carried = times(kept) @ sparse.eye_array(cells, k=-buildings)
    equal = [
        (
            constraint(
                stored=each_cell - carried,
                charge=-times(efficiency),
                discharge=times(1 / efficiency),
            ),
            np.concatenate([kept * state[0], np.zeros(cells - buildings)]),
        ),
        (
            constraint(
                (each_hour - sparse.eye_array(hours, k=-1)) @ total, rise=-each_hour, fall=each_hour
            ),
            -np.diff(district, prepend=net_before),
        ),
    ]
    at_most = [
        (constraint(times(carbon), emitted=-each_cell), -(carbon * idle).ravel()),
        (
            constraint(total @ times(price), bill=-each_hour),
            -(price * idle).sum(axis=1),
        ),
        (constraint(total, peak=sparse.csr_array(-np.ones((hours, 1)))), -district),
    ]
    cost, low, high = (
        np.concatenate([np.broadcast_to(v[part], v[0]) for v in variables.values()])
        for part in (1, 2, 3)
    )
    solution = linprog(
        cost * scorer.idle_net.size,  # Costs near 1 suit the solver's tolerances.
        A_ub=sparse.vstack([matrix for matrix, _ in at_most]),
        b_ub=np.concatenate([bound for _, bound in at_most]),
        A_eq=sparse.vstack([matrix for matrix, _ in equal]),
        b_eq=np.concatenate([bound for _, bound in equal]),
        bounds=np.stack([low, high], axis=1),
        method="highs-ds",
    )
    if not solution.success:
        raise RuntimeError(f"The oracle's programme failed at row {rows.start}: {solution.message}")
    charge, discharge = solution.x[: 2 * cells].reshape(2, hours, buildings)
    return charge - discharge
