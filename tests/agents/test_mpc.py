"""Model-predictive control: its forecasts, its solver, and the whole."""

import os
import subprocess
import sys

import numpy as np
import pytest
from made_up import BATTERIES, write_district

from rlyard import load_policy
from rlyard.agents.mpc.district.config import MPCConfig
from rlyard.agents.mpc.district.forecasting import Forecaster
from rlyard.agents.mpc.district.planning import Problem, improve
from rlyard.agents.mpc.district.policy import FittedCosts, MPCPolicy
from rlyard.agents.rules.simple import GreedyRule
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.rollout import mean_score, play


def test_the_forecast_learns_a_daily_shape_and_how_long_a_surprise_lasts():
    rng, hours = np.random.default_rng(0), np.arange(24 * 60)
    drift = np.zeros(len(hours))
    for hour in hours[1:]:
        drift[hour] = 0.8 * drift[hour - 1] + rng.normal(0, 0.3)
    shape = 6 + 3 * (hours % 24 > 16)
    series = np.stack([shape + drift, shape + rng.normal(0, 0.3, len(hours))], axis=1)
    forecaster = Forecaster(np.array([False, False]))
    next_hour = np.array([forecaster.observe(row)[:, 0] for row in series])
    errors = (next_hour[:-1] - series[1:])[24 * 20 :].std(axis=0)
    assert (errors > 0.28).all()  # The noise can't be foreseen.
    assert (errors < 0.34).all()  # The shape alone would leave 0.5 of the first.


def plan(**changes):
    """Of one empty 4 kWh battery, before a load of 3 kWh in each of four hours."""
    problem = Problem(
        np.full((1, 4, 1), 3.0),
        *(np.array([1.0, 1.0, 1.0, 1.0]), np.zeros(4), 0.0, 0.0, 99.0, 3.0),
        *(np.zeros(1), np.full(1, 4.0), np.full(1, 9.0), 0.9),
    )
    return improve(np.zeros((1, 4)), problem._replace(**changes), 600)[0]


def test_the_plan_buys_cheaply_what_the_dear_hour_needs_if_that_pays_for_the_losses():
    np.testing.assert_allclose(plan(price=np.array([2, 1, 5, 0.5])), [0, 3.33, 0, 0], atol=0.15)
    np.testing.assert_allclose(plan(price=np.array([1, 1, 1.1, 1])), 0, atol=0.15)
    limited = plan(price=np.array([9, 1, 5, 0.5]), power=np.full(1, 2.0))
    assert 1.7 < limited[1] < 2.4


def test_the_plan_hedges_between_scenarios():
    idle = np.full((1, 4, 4), 3.0)
    idle[0, 2] = [1, 1, 1, 3]  # It pays to store for a load that comes one time in four,
    assert plan(idle=idle, price=np.array([9, 1, 8, 0.01]))[1] == pytest.approx(3.3, abs=0.25)
    # but only at a high enough price.
    assert plan(idle=idle, price=np.array([9, 1, 3, 0.01]))[1] == pytest.approx(1.1, abs=0.25)


RANDOM_PLAN = """
import numpy as np
from rlyard.agents.mpc.district.planning import Problem, improve
draw, one = np.random.default_rng(0).random, np.ones(5)
problem = Problem(draw((5, 24, 30)), draw(24), draw(24), 0.5, 0.1, 3.0, 1.0, one, 4 * one, one, 0.9)
print(improve(draw((5, 24)), problem, 30).tolist())
"""


def test_the_process_that_compiles_the_solver_plans_exactly_as_later_ones(tmp_path):
    command, env = [sys.executable, "-c", RANDOM_PLAN], os.environ | {"NUMBA_CACHE_DIR": tmp_path}
    first = subprocess.check_output(command, env=env)
    assert list(tmp_path.rglob("*.nbc")) and subprocess.check_output(command, env=env) == first


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_it_beats_the_greedy_rule_and_plans_for_each_copy_apart(tmp_path, rules):
    schema = write_district(tmp_path / "d", [*BATTERIES, None], days=10)
    env = DistrictEnv(schema, rules)
    MPCPolicy(MPCConfig(), FittedCosts.on(env)).save(tmp_path / "policy")
    alone = play(env, policy := load_policy(tmp_path / "policy"))
    assert alone.results[0]["score"] < mean_score(env, GreedyRule()) - 0.03
    assert not alone.actions[:, 3].any()
    both = play(DistrictEnv(schema, rules, copies=2), policy)
    np.testing.assert_allclose(both.actions[:, 4:], alone.actions, atol=1e-6)
