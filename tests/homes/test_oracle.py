"""The oracle is the lowest cost there is, and the inverter can follow its plan."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_sites import random_task
from scipy.optimize import LinearConstraint, milp

from rlyard.tasks.rollout import Replay, play
from rlyard.tasks.site.oracle import solve

pytestmark = pytest.mark.xdist_group("site_oracle")  # It is compiled once in each process.
seeds, LARGE = st.integers(0, 10**6), 100


def optimum(task):
    """By a mixed-integer programme, written from the docs and sharing no code with the oracle."""
    site, battery, period = task.site, task.site.homes[0].battery, task.period
    steps, hours, one_way = len(period), site.hours, battery.efficiency**0.5
    binaries = ["charging", "buying", "over", "empty", "flat_out"]
    names = ["bought", "sold", "curtailed", "into", "out", "stored", "peak", *binaries]
    v = dict(zip(names, np.eye(len(names) * steps).reshape(len(names), steps, -1), strict=True))
    load, pv = period.load[:, 0] + battery.standby / 1000, period.pv[:, 0]
    power = battery.power or LARGE
    limit, lowest = site.import_limit or LARGE, battery.reserve * battery.capacity
    before = np.vstack([0 * v["stored"][:1], v["stored"][:-1]])
    first = np.eye(steps)[0] * battery.initial * battery.capacity
    storing = v["stored"] - before - hours * (one_way * v["into"] - v["out"] / one_way)
    rows = [
        (v["bought"] - v["sold"] - v["curtailed"] - v["into"] + v["out"], load - pv, load - pv),
        (storing, first, first),
        (v["stored"], lowest, battery.capacity),
        (v["curtailed"], 0, np.minimum(pv, np.maximum(pv - load + limit, 0))),
        (v["sold"], 0, LARGE if site.export_limit is None else site.export_limit),
        (v["into"] - power * v["charging"], -np.inf, 0),
        (v["out"] + power * v["charging"], -np.inf, power),
        (v["bought"] - 2 * LARGE * v["buying"], -np.inf, 0),
        (v["sold"] + 2 * LARGE * v["buying"], -np.inf, 2 * LARGE),
        (v["bought"] - v["peak"][0], -np.inf, 0),
        # The import limit is passed only by the load, with the battery empty or at full power.
        (v["bought"] - np.maximum(load - pv - limit, 0)[:, None] * v["over"], -np.inf, limit),
        (v["over"] - v["empty"] - v["flat_out"], -np.inf, 0),
        (v["stored"] + LARGE * v["empty"], -np.inf, lowest + LARGE),
        (v["out"] - power * v["flat_out"], 0, np.inf),
    ]
    if not battery.charge_from_grid:
        rows.append((v["buying"] + v["charging"], 0, 1))
    if not battery.export_to_grid:
        rows.append((v["buying"] + v["charging"], 1, 2))
    buy = period.import_price + site.carbon_price * period.carbon
    cost = hours * (
        buy @ v["bought"] - period.export_price @ v["sold"] + battery.wear * v["out"].sum(0)
    )
    is_binary = sum(v[name].sum(0) for name in binaries)
    return milp(
        cost + site.peak_price / 31 * v["peak"][0],
        constraints=list(itertools.starmap(LinearConstraint, rows)),
        integrality=is_binary,
        bounds=(0, np.where(is_binary, 1, np.inf)),
        options={"mip_rel_gap": 0},
    ).fun


@given(seeds)
def test_it_is_exact_at_any_prices_and_limits(seed):
    task = random_task(seed, steps=8)
    actions, score = solve(task, "test")
    assert score == pytest.approx(optimum(task), abs=1e-4)
    assert play(task.make_env("test"), Replay(actions)).results[0]["score"] == pytest.approx(score)


@settings(max_examples=25)
@given(seeds)
def test_it_is_exact_with_a_peak_charge(seed):
    task = random_task(seed, steps=10, ordinary=True, peak_price=8.0)
    assert solve(task, "test")[1] == pytest.approx(optimum(task), abs=1e-4)


@settings(max_examples=25)
@given(seeds)
def test_with_a_peak_charge_at_any_prices_its_search_comes_close(seed):
    task = random_task(seed, steps=8, peak_price=4.0)
    assert -1e-4 < solve(task, "test")[1] - optimum(task) < 0.01


@given(seeds)
def test_nothing_beats_it_not_even_a_small_change_to_its_own_plan(seed):
    task, rng = random_task(seed), np.random.default_rng(seed)
    best, score = solve(task, "test")
    changes = rng.normal(size=(12, 40, 5)) * np.geomspace(1e-3, 1, 40)[:, None]
    actions = best + changes * (rng.random(changes.shape) < 0.2)
    actions[:, 0] = 0
    results = play(task.make_env("test", copies=40), Replay(actions)).results
    assert min(each["score"] for each in results) >= score - 1e-8
