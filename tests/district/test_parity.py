"""The fast engine against the real CityLearn, which is the referee."""

import numpy as np
import pytest
import torch
from made_up import BATTERIES, edit_json, write_district

from rlyard.agents.rules.simple import NoControl
from rlyard.tasks.district.differentiable import TorchBatteries
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.rollout import play

KWH = {"challenge-2022": 1e-6, "citylearn-3": 1e-3}
UNLIKE = [
    *BATTERIES,
    None,
    {"capacity": 8.0, "nominal_power": 2.0, "depth_of_discharge": 0.7, "initial_soc": 0.1},
    {
        "capacity": 5.0,
        "nominal_power": 6.0,
        "efficiency": 0.8,
        "power_efficiency_curve": [[0, 0.6], [0.5, 0.95], [1, 0.7]],
        "capacity_power_curve": [[0, 0.9], [0.3, 1], [0.6, 0.8], [1, 0.1]],
    },
]
# Spells of small, large and one-sided actions reach both the full and the empty battery.
SPELLS = [(-1, 1), (-0.2, 0.2), (0, 1), (-1, 0)]
both_rules = pytest.mark.parametrize("rules", KWH)


def assert_same_episode(fast, real, seed):
    rng, kwh = np.random.default_rng(seed), KWH[fast.rules.name]
    np.testing.assert_allclose(fast.reset(), real.reset(), rtol=2e-7, atol=1e-6)
    for step in range(fast.steps):
        actions = rng.uniform(*SPELLS[step // 7 % 4], (fast.context.batch_size, 1))
        ours, theirs = fast.step(actions), real.step(actions)
        np.testing.assert_allclose(fast.net, real.net, rtol=0, atol=kwh)
        np.testing.assert_allclose(fast.charge, real.charge, rtol=0, atol=kwh)
        np.testing.assert_allclose(ours.observations, theirs.observations, rtol=2e-7, atol=1e-5)
        np.testing.assert_array_equal(ours.truncated, theirs.truncated)
    for ours, theirs in zip(fast.results(), real.results(), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)


@both_rules
def test_unlike_batteries_match_through_two_episodes(tmp_path, rules):
    schema = write_district(tmp_path / "district", UNLIKE, days=5)
    edit_json(schema, lambda s: s["buildings"]["Building_2"].pop("pv"))
    with DistrictEnv(schema, rules) as fast, DistrictEnv(schema, rules, "citylearn") as real:
        assert (fast.engine.name, real.engine.name) == ("fast", "citylearn")
        assert fast.context.observation_names == real.context.observation_names
        assert_same_episode(fast, real, seed=0)
        assert_same_episode(fast, real, seed=1)  # Wear must not survive the reset on either.


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@both_rules
def test_the_differentiable_batteries_match(tmp_path, rules, device):
    with DistrictEnv(write_district(tmp_path / "d", UNLIKE, days=9), rules, "citylearn") as real:
        equipment = DistrictEnv(real.district, rules).engine.equipment
        batteries = TorchBatteries(equipment, real.rules, device, torch.float64)
        state, rng = batteries.new_state(), np.random.default_rng(0)
        charge = real.context.observation_names.index("electrical_storage_soc")
        real.reset()
        for step in range(real.steps - 1):
            actions = rng.uniform(*SPELLS[step // 7 % 4], len(UNLIKE))
            state, drawn = batteries.step(state, torch.tensor(actions, device=device))
            seen = real.step(actions).observations[:, charge]
            net = real.scorer.idle_net[step + real.rules.delay] + drawn.cpu().numpy()
            np.testing.assert_allclose(net, real.net[0], rtol=0, atol=KWH[rules])
            np.testing.assert_allclose(state.seen.cpu(), seen, rtol=0, atol=1e-5)


@both_rules
def test_the_2022_data_matches_and_idle_scores_exactly_one(rules):
    district = read_district(find_schema("citylearn_challenge_2022_phase_1")).first_days(35)
    with DistrictEnv(district, rules) as fast, DistrictEnv(district, rules, "citylearn") as real:
        assert fast.context.observation_space.shape == (28,)
        assert_same_episode(fast, real, seed=0)
        for env in (fast, real):
            assert set(play(env, NoControl()).results[0].values()) == {1.0}


@both_rules
def test_a_later_start_and_several_copies_match(schema, rules):
    edit_json(schema, lambda s: s.update(simulation_start_time_step=30))
    with (
        DistrictEnv(schema, rules, copies=2) as fast,
        DistrictEnv(schema, rules, "citylearn", copies=2) as real,
    ):
        assert fast.steps == 4 * 24 - 30 - 1
        assert_same_episode(fast, real, seed=0)
