"""The same homes at 60, 30 and 15 minutes a row have the same physics."""

import numpy as np
import pytest
import torch
from made_up import edit_json, in_parts, write_district
from whole_buildings import with_comfort, with_tanks

from rlyard.agents.mpc.district.config import MPCConfig
from rlyard.agents.mpc.district.policy import FittedCosts, MPCPolicy
from rlyard.agents.rules.simple import GreedyRule
from rlyard.system.errors import UserError
from rlyard.tasks.district.differentiable import TorchBatteries
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.lower_bound import bound_of
from rlyard.tasks.district.oracle import plan
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.self_consumption import self_consumption_net
from rlyard.tasks.rollout import Replay, play

BATTERIES = [
    {"capacity": 8.0, "nominal_power": 2.0, "loss_coefficient": 0.02, "initial_soc": 0.5},
    {"capacity": 3.0, "nominal_power": 5.0},
]
both_rules = pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])


def homes(folder, parts=1, days=4, **options):
    schema = write_district(folder / str(parts), BATTERIES, days)
    return in_parts(schema, parts, **options) if parts > 1 else schema


def play_by_the_hour(env, actions):
    """Hold each hour's action through that hour. Returns each hour's net consumption."""
    parts = round(1 / env.district.hours_per_row)
    play(env, Replay(np.repeat(actions, parts, axis=0)[env.rules.delay :][: env.steps]))
    return env.net_consumption()[:, 0].reshape(len(actions), parts, -1).sum(axis=1)


@both_rules
@pytest.mark.parametrize("parts", [2, 4])
def test_a_battery_keeps_its_power_and_standby_loss(tmp_path, rules, parts):
    hourly, finer = (DistrictEnv(homes(tmp_path, each), rules) for each in (1, parts))
    charges = []
    for env in (hourly, finer):
        play_by_the_hour(env, np.zeros((96, 2, 1)))
        charges.append(env.charge[0, 0])
    assert charges[1] == pytest.approx(charges[0], rel=0.03)
    play_by_the_hour(finer, np.ones((96, 2, 1)))
    drawn = finer.net_consumption()[:, 0, 0] - finer.scorer.idle_net[:, 0]
    assert 1.85 < drawn.max() * parts <= 2 + 1e-6


@both_rules
def test_the_same_actions_give_the_same_energy_and_score(tmp_path, rules):
    hourly, quarters = (DistrictEnv(homes(tmp_path, each), rules) for each in (1, 4))
    actions = np.random.default_rng(0).uniform(-0.2, 0.2, (96, 2, 1))
    actions[[0, -1]] = 0
    nets = [play_by_the_hour(env, actions) for env in (hourly, quarters)]
    np.testing.assert_allclose(nets[1], nets[0], atol=0.06)
    assert quarters.results()[0]["score"] == pytest.approx(hourly.results()[0]["score"], abs=0.02)
    imports = [self_consumption_net(env).clip(0).sum() for env in (hourly, quarters)]
    assert imports[1] == pytest.approx(imports[0], rel=0.03)


@both_rules
def test_the_real_release_confirms_the_fast_engine(tmp_path, rules):
    def observe_minutes_and_start_late(values):
        values["observations"]["minutes"] = {"active": True}
        values |= {"simulation_start_time_step": 3, "solar_generation_unit": "Wh/kW"}

    edit_json(schema := homes(tmp_path, 4, days=1), observe_minutes_and_start_late)
    fast = DistrictEnv(schema, rules)
    actions = np.random.default_rng(1).uniform(-1, 1, (fast.steps, 2, 1))
    with DistrictEnv(schema, rules, "citylearn") as real:
        assert fast.engine.name == "fast"
        assert real.context.buildings == fast.context.buildings
        np.testing.assert_allclose(real.reset(), fast.reset(), atol=1e-5)
        play(fast, Replay(actions))
        score = confirm("random", fast, actions, real)
    assert score == pytest.approx(fast.results()[0]["score"], abs=1e-5)


@both_rules
def test_the_differentiable_battery_follows_the_engine(tmp_path, rules):
    env = DistrictEnv(homes(tmp_path, 4), rules)
    batteries = TorchBatteries(env.engine.equipment, env.rules, hours=0.25)
    state = batteries.new_state()
    env.reset()
    for step, actions in enumerate(np.random.default_rng(2).uniform(-1, 1, (40, 2))):
        env.step(actions[:, None])
        state, drawn = batteries.step(state, torch.tensor(actions).float())
        idle = env.scorer.idle_net[step + env.rules.delay]
        np.testing.assert_allclose(drawn, env.net[0] - idle, atol=1e-3)


@both_rules
@pytest.mark.system
def test_the_oracle_lies_between_the_bound_and_the_greedy_rule(tmp_path, rules):
    hourly, halves = (DistrictEnv(homes(tmp_path, each), rules) for each in (1, 2))
    plant = Plant(halves)
    score = play(halves, Replay(plan(plant)[..., None])).results[0]["score"]
    assert bound_of(plant, 300) <= score < play(halves, GreedyRule()).results[0]["score"]
    assert score == pytest.approx(Plant(hourly).score(plan(Plant(hourly))), abs=0.03)


@both_rules
def test_mpc_scores_about_the_same_on_quarter_hours(tmp_path, rules):
    hourly, quarters = (DistrictEnv(homes(tmp_path, each), rules) for each in (1, 4))
    policy = MPCPolicy(MPCConfig(), FittedCosts.on(hourly))
    scores = [play(env, policy).results[0]["score"] for env in (hourly, quarters)]
    assert scores[0] < 0.95
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


@pytest.mark.parametrize("parts", [2, 4])
@pytest.mark.parametrize("pv_factor", [None, 1], ids=["energy", "power"])
def test_pv_gives_the_same_energy_in_either_unit(tmp_path, caplog, parts, pv_factor):
    hourly = read_district(homes(tmp_path))
    finer = read_district(homes(tmp_path, parts, pv_factor=pv_factor))
    assert ("read as a power" if pv_factor else "read as each row's energy") in caplog.text
    (tmp_path / "copy").mkdir()
    for district in (finer, read_district(finer.write(tmp_path / "copy"))):
        total = district.series("solar_generation").sum()
        assert total == pytest.approx(hourly.series("solar_generation").sum())


def test_pv_that_may_be_either_is_asked_about(tmp_path):
    schema = homes(tmp_path, 2, pv_factor=0.75)
    with pytest.raises(UserError, match=r'"solar_generation_unit": "W/kW" .* peak at 58%'):
        read_district(schema)
    totals = {}
    for unit in ("W/kW", "Wh/kW"):
        edit_json(schema, lambda values, unit=unit: values.update(solar_generation_unit=unit))
        totals[unit] = read_district(schema).series("solar_generation").sum()
    assert totals["Wh/kW"] == pytest.approx(2 * totals["W/kW"])


@pytest.mark.parametrize(("parts", "given"), [(4, 3600), (1, 900), (2, 900)])
def test_a_step_that_the_clock_contradicts_is_refused(tmp_path, parts, given):
    schema = homes(tmp_path, parts, minutes=False)
    edit_json(schema, lambda values: values.update(seconds_per_time_step=given))
    with pytest.raises(UserError, match=f"step is {given}, .* lasts {3600 // parts} seconds"):
        read_district(schema)


def test_heat_pumps_and_tanks_run_under_the_rules_that_the_others_name(tmp_path):
    halves = in_parts(with_tanks(tmp_path / "halves", days=3), 2)
    for rules in ("challenge-2022", "challenge-2023"):
        with pytest.raises(UserError, match="Use the citylearn-3 rules"):
            DistrictEnv(halves, rules)
    nets, limits = [], []
    for schema in (with_tanks(tmp_path / "hours", days=3), halves):
        with DistrictEnv(schema, "citylearn-3") as env:
            actions = np.zeros((72, *env.engine.action_high.shape))
            actions[1:-1:6, :, :3] = 1  # The heat pumps' power limits this charging of the tanks.
            nets.append(play_by_the_hour(env, actions)[1:-1])
            limits.append(env.engine.action_high)
    np.testing.assert_allclose(limits[1], limits[0], rtol=1e-5)
    np.testing.assert_allclose(nets[1], nets[0], atol=0.1)


def test_the_2023_challenge_s_lstms_need_hourly_rows(tmp_path):
    schema = in_parts(with_comfort(tmp_path / "district", days=3), 2)
    with pytest.raises(UserError, match=r"seconds_per_time_step is 1800, .* citylearn-3 rules"):
        DistrictEnv(schema, "challenge-2023")
