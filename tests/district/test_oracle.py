"""The oracle's plan, and the score that nothing can beat."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import BATTERIES, write_district, write_splits
from scipy.optimize import differential_evolution

from rlyard.agents.rules.district.hourly import HourlyRule, tune_hourly_rule
from rlyard.agents.rules.simple import GreedyRule
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.lower_bound import bound_of, lower_bound
from rlyard.tasks.district.oracle import plan, solve
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.rollout import Replay, play

RULES = ["challenge-2022", "citylearn-3"]


@pytest.mark.parametrize("rules", RULES)
def test_the_oracle_beats_the_rules_and_the_bound_is_close_under_it(schema, rules):
    env = DistrictEnv(schema, rules)
    oracle, hourly = Replay(plan(Plant(env))[..., None]), HourlyRule(tune_hourly_rule(Plant(env)))
    best, *others = (play(env, p).results[0]["score"] for p in (oracle, hourly, GreedyRule()))
    assert best < min(others) - 0.05
    assert best - 0.2 < bound_of(Plant(env)) < best


@settings(max_examples=12)
@given(st.sampled_from(RULES), st.integers(0, 1000), st.sampled_from([0, 30, 600]))
def test_a_search_over_a_few_odd_hours_finds_nothing_under_the_bound(
    tmp_path_factory, rules, seed, iterations
):
    """With negative prices and exports. The actions are few enough to search well."""
    rng = np.random.default_rng(seed)
    batteries = [BATTERIES[each] for each in rng.choice(len(BATTERIES), 2, replace=False)]
    plant = Plant(
        DistrictEnv(write_district(tmp_path_factory.mktemp("d") / "d", batteries, 1), rules)
    )
    idle, price = rng.uniform(-2, 6, (5, 2)), rng.uniform(-0.1, 0.5, (5, 2))
    plant.scorer = Scorer(idle, price, rng.uniform(0.1, 0.3, (5, 2)))
    plant.rows = slice(plant.rules.delay, 4 + plant.rules.delay)
    found = differential_evolution(
        lambda actions: plant.score(actions.reshape(4, 2)),
        [(-1, 1)] * 8,
        **{"maxiter": 40, "popsize": 6, "polish": False, "rng": seed},
    )
    assert bound_of(plant, iterations) <= min(found.fun, plant.score(plan(plant)))


def test_with_no_battery_to_move_the_bound_is_the_idle_score(tmp_path):
    plant = Plant(DistrictEnv(write_district(tmp_path / "d")))
    plant.controlled = np.zeros_like(plant.controlled)
    assert 0.995 < bound_of(plant) <= 1 + 1e-9


def test_both_report_their_progress(tmp_path):
    prepare(DistrictConfig(**write_splits(tmp_path)), tmp_path / "task")
    for work in (solve, lower_bound):
        shares = []
        work(DistrictTask.load(tmp_path / "task"), "test", lambda a, b: shares.append(a / b))  # noqa: B023
        assert len(shares) > 10 and shares == sorted(shares) and shares[-1] == 1
