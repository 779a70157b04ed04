"""A car that leaves short counts in the score and in the reward."""

import json
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import edit_json
from with_cars import write_district_with_cars

from rlyard.agents.rules.district.hourly import HourlyRule
from rlyard.agents.rules.simple import GreedyRule
from rlyard.system.side_envs import side_python
from rlyard.tasks.district.cars import Cars, Shortfall, Stay
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.rollout import play

CARS = [
    {"building": 1, "capacity": 40, "power": 4},
    {"building": 2, "capacity": 100, "power": 1, "required": 90},  # It can't get that much.
    {"building": 2, "capacity": 10, "power": 7, "comes": 20, "leaves": 6},
]
# Plays one action on every charger, and prints CityLearn's own account of the departures.
IN_CITYLEARN = """
import json, sys
from citylearn.citylearn import CityLearnEnv
env = CityLearnEnv(sys.argv[1], offline=True)
env.reset()
power = float(sys.argv[2])
while not env.terminated:
    env.step([[power * ("vehicle" in a) for a in b.active_actions] for b in env.buildings])
first = env._kpi_service._compute_ev_metrics(env.buildings[0])
print(json.dumps({"deficit": first["departure_deficit_sum"], "count": first["departures_total"],
                  "socs": [car.battery.soc.tolist() for car in env.electric_vehicles]}))
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    schema = write_district_with_cars(tmp_path_factory.mktemp("cars") / "district", CARS)
    with DistrictEnv(schema, "citylearn-3") as env:
        yield env


def played(env, action_at, reward="score"):
    """Returns the results, and the rewards (steps, buildings)."""
    env.reward = Reward(name=reward)
    is_car = np.array([["vehicle" in name for name in env.context.action_names]] * 2)
    env.reset()
    rewards = [env.step(action_at(step) * is_car).rewards for step in range(env.steps)]
    return env.results()[0], np.array(rewards)


@pytest.mark.parametrize("reward", ["score", "citylearn"])
def test_leaving_cars_short_ranks_last_in_the_score_and_the_reward(env, reward):
    assert not any("vehicle" in name for name in env.context.observation_names)
    results, rewards = zip(
        *(played(env, lambda _, a=a: a, reward) for a in (1, 0, -0.3)), strict=True
    )
    charges, idle, drains = results
    assert charges["score"] < idle["score"] < drains["score"]
    assert rewards[0].sum() > rewards[1].sum() > rewards[2].sum()
    assert (charges["kwh_short"], charges["cars"]) == (0, 0)  # Even the car that can't be filled.
    assert [stay.is_out_of_reach for stay in env.cars.stays if stay.charger == 1][:2] == [True] * 2
    assert env.formulas.reward is None


@pytest.mark.parametrize("rule", [GreedyRule(), HourlyRule(np.zeros(24))])
def test_the_battery_rules_leave_no_car_short(env, rule):
    assert play(env, rule).results[0]["cars_short"] == 0


def test_the_shortfall_is_what_citylearn_s_cars_lack(env, tmp_path):
    schema = env.district.write(tmp_path)
    command = [side_python("citylearn"), "-c", IN_CITYLEARN, schema, "0.1"]
    real = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    result, _ = played(env, lambda _: 0.1)
    stays = env.cars.stays
    lacking = {s: max(s.due - real["socs"][s.charger][s.last] * s.capacity, 0) for s in stays}
    assert result["kwh_short"] == pytest.approx(sum(lacking.values()), abs=0.01)
    assert result["cars_short"] == sum(kwh > 0.01 for kwh in lacking.values()) >= 4
    left = [stay for stay in stays if stay.charger == 0 and not stay.steps_left]
    assert len(left) == real["count"] == 2
    assert sum(lacking[stay] for stay in left) == pytest.approx(40 * real["deficit"], abs=0.01)


def test_energy_may_be_borrowed_from_a_car_but_not_kept(env):
    returned, _ = played(env, lambda step: np.array([1, -1, 1, 1]) if step == 19 else 1)
    assert returned["kwh_short"] == 0
    kept, rewards = played(env, lambda step: -1 if step >= 42 else 1)  # The last evening.
    assert kept["cars_short"] == 3
    assert rewards[42:].sum() < 0


def test_a_car_with_no_arrival_charge_or_requirement_gives_the_same_score_each_time(tmp_path):
    car = {"building": 2, "capacity": 40, "power": 4, "required": "", "arrival": ""}
    schema = write_district_with_cars(tmp_path / "district", [car], days=3)
    edit_json(schema, lambda values: values.update(simulation_start_time_step=12))
    with DistrictEnv(schema, "citylearn-3") as env:
        assert [(s.first, s.last) for s in env.cars.stays] == [(6, 19), (30, 43), (54, 58)]
        assert played(env, lambda _: 0)[0]["score"] == pytest.approx(1, abs=1e-4)
        first, second = (played(env, lambda _: -0.1)[0] for _ in range(2))
    assert first == second
    assert first["score"] > 1 and first["cars_short"]


@given(
    st.integers(0, 1000),
    *(st.sampled_from([1e-3, 1.0, 1e3]) for _ in range(3)),
    st.sampled_from(["score", "citylearn"]),
)
def test_going_without_a_kwh_never_pays_whatever_the_sizes(seed, home, car, price, name):
    rng, rows = np.random.default_rng(seed), 48
    idle, served = home * rng.uniform(-0.5, 2, (2, rows, 2))
    prices = price * rng.exponential(size=(rows, 2)) ** 3 - 0.1 * price
    scorer = Scorer(idle, prices, rng.uniform(0, 1, (rows, 2)))
    missing = np.zeros((rows, 2))
    missing[rng.choice([prices[:, 0].argmax(), served.sum(axis=1).argmax()]), 0] = car
    served += missing
    short = scorer.score_with_needs(served - missing, Shortfall(car, car, 0.0, 1))
    assert short["score"] > scorer.score_with_needs(served, Shortfall(0, 0, 0, 0))["score"]

    reward = Reward.fitted(name, scorer)
    with_it, without = (
        sum(reward.of_row(scorer, t, net[t, None], net[t - 1, None]).sum() for t in range(rows))
        for net in (served, served - missing)
    )
    assert without - car * reward.cost_of_shortfall(scorer) < with_it


def test_a_shortfall_falls_on_the_steps_that_make_it_unavoidable():
    sizes = {"capacity": 40, "arrival": 10, "required": 20, "reached": 20, "most_a_step": 5}
    stay = Stay(building=1, charger=0, first=0, last=3, steps_left=0, efficiency=0.5, **sizes)
    cars = Cars([stay], steps=5, buildings=2)
    cars.reset(copies=1)
    added = [cars.step(row, np.array([[held]]))[0] for row, held in enumerate([10, 10, 10, 12, 0])]
    np.testing.assert_allclose(added, [[0, 0], [0, 0], [0, 10], [0, 6], [0, 0]], atol=1e-3)
    assert cars.shortfall(0) == pytest.approx((8, 16, 0.4, 1), abs=1e-3)
