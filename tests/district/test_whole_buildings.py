"""Heat pumps, tanks, indoor temperature and outages, against the real CityLearn."""

import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import edit_json
from whole_buildings import TRAIN, with_comfort, with_tanks

from rlyard.agents.loading import make_policy
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.referee import Disagreement, confirm
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.district.thermal.differentiable import TorchBuildings
from rlyard.tasks.heat.made_up import made_up
from rlyard.tasks.rollout import Replay, play

HEAT = "challenge-2023"


def random_actions(env, seed=0):
    """Spells of large, small and zero actions, so that stores fill, empty and rest."""
    rng, space = np.random.default_rng(seed), env.context.action_space
    shape = env.steps, env.context.batch_size, *space.shape
    lean = np.sin(np.arange(env.steps) / 4)[:, None, None] * (space.low < 0)
    return (rng.uniform(space.low, space.high, shape) + lean / 2) * rng.choice([0, 0.3, 1], shape)


def assert_same_as_real(district, rules, kwh):
    with DistrictEnv(district, rules) as fast, DistrictEnv(district, rules, "citylearn") as real:
        assert fast.engine.name == "fast"
        assert fast.context.observation_names == real.context.observation_names
        np.testing.assert_allclose(fast.engine.action_low, real.engine.action_low, atol=1e-6)
        np.testing.assert_allclose(fast.engine.action_high, real.engine.action_high, atol=1e-6)
        np.testing.assert_allclose(fast.engine.idle_net, real.engine.idle_net, atol=kwh, rtol=0)
        np.testing.assert_allclose(fast.reset(), real.reset(), rtol=1e-6, atol=1e-5)
        for actions in random_actions(fast):
            ours, theirs = fast.step(actions), real.step(actions)
            np.testing.assert_allclose(ours.observations, theirs.observations, 1e-6, 1e-4)
            np.testing.assert_allclose(ours.rewards, theirs.rewards, atol=1e-3)
            np.testing.assert_allclose(fast.net, real.net, rtol=0, atol=kwh)
            np.testing.assert_allclose(fast.charge, real.charge, rtol=0, atol=kwh)
        assert fast.results()[0] == pytest.approx(real.results()[0], abs=1e-5)
        if rules == HEAT:
            np.testing.assert_allclose(fast.comfort()[:4], real.comfort()[:4], rtol=0, atol=kwh)
            assert fast.results()[0]["unserved_energy"] > 0.05


def test_unlike_tanks_match_release_1(tmp_path):
    assert_same_as_real(with_tanks(tmp_path / "district"), "challenge-2022", 1e-6)


def test_the_2021_set_matches_release_1():
    district = read_district(find_schema("citylearn_challenge_2021")).first_days(4)
    assert_same_as_real(district, "challenge-2022", 1e-6)


def test_unlike_buildings_and_outages_match_release_2(tmp_path):
    assert_same_as_real(with_comfort(tmp_path / "district"), HEAT, 1e-4)


def test_the_2023_set_matches_release_2_through_its_outage():
    assert_same_as_real(read_district(find_schema(TRAIN)).first_days(30), HEAT, 1e-4)


def test_the_referee_refuses_other_temperatures(tmp_path):
    ours = DistrictEnv(schema := with_comfort(tmp_path / "district", days=2), HEAT)
    play(ours, Replay(actions := random_actions(ours)))
    with DistrictEnv(schema, HEAT, "citylearn") as real:
        assert confirm("x", ours, actions, real) == pytest.approx(ours.results()[0]["score"], 1e-5)
        ours.comfort().temperature[20, 0] += 0.02
        with pytest.raises(Disagreement):
            confirm("x", ours, actions, real)


@pytest.fixture(scope="module")
def comfort(tmp_path_factory):
    return read_district(with_comfort(tmp_path_factory.mktemp("comfort") / "district", days=3))


@given(seed=st.integers(0, 2**32 - 1))
def test_energy_is_never_made_and_copies_are_independent(comfort, seed):
    pair, single = DistrictEnv(comfort, HEAT, copies=2), DistrictEnv(comfort, HEAT)
    actions, names = random_actions(pair, seed), pair.context.observation_names
    stores = [i for i, name in enumerate(names) if name.endswith("_soc")]
    pair.reset(), single.reset()
    for each in actions:
        observations = pair.step(each).observations
        np.testing.assert_array_equal(observations[3:], single.step(each[3:]).observations)
        assert observations[:, stores].min() >= 0 and observations[:, stores].max() <= 1
    record = pair.comfort(1)
    assert (record.served <= record.expected + 1e-9).all()
    np.testing.assert_allclose(*(each[record.outage == 0] for each in record[2:4]), atol=1e-9)
    assert not pair.net_consumption()[:, 1][record.outage > 0].any()


def test_no_outage_is_known_before_it_begins(tmp_path):
    with_one = DistrictEnv(schema := with_comfort(tmp_path / "district"), HEAT)
    edit_json(schema, lambda s: s["buildings"]["Building_2"].pop("power_outage"))
    without, steps = DistrictEnv(schema, HEAT), 0
    assert with_one.context == without.context
    np.testing.assert_array_equal(with_one.reset(), without.reset())
    for actions in random_actions(without):
        ours, other = with_one.step(actions), without.step(actions)
        if not all(map(np.array_equal, ours, other)):
            break
        steps += 1
    assert steps + 1 == 29  # The row in which that building's first outage begins.


def test_the_differentiable_buildings_match_and_have_a_gradient():
    rng, source = np.random.default_rng(0), read_district(find_schema(TRAIN))
    district = made_up(source, rng, 120, size=6, outages_a_day=1)
    env, twin = DistrictEnv(district, HEAT), TorchBuildings([district], 3, torch.device("cpu"))
    actions = random_actions(env).clip(env.engine.action_low, env.engine.action_high)
    actions[: twin.lookback] = 0
    sizes = torch.stack([twin.tank_capacity, twin.capacity, twin.cooling_power], -1)
    # The release's cooling is as recorded for one more row.
    cop = env.engine._devices.cop[twin.lookback + 1, :, 0]
    recorded = district.series("cooling_demand")[twin.lookback + 1] / cop
    actions[twin.lookback, :, 2] = recorded / twin.cooling_power.numpy()
    play(env, Replay(actions))
    energies, (state, _), hours = (
        (torch.tensor(actions).float() * sizes).requires_grad_(),
        twin.start(),
        [],
    )
    for row in range(twin.lookback + 1, district.rows):
        state, hour = twin.step(state, row, energies[row - 1], twin.outage[row])
        hours.append(hour)
    record, rows = env.comfort(), slice(twin.lookback + 1, None)
    assert record.outage.any()
    for name, true in {"net": env.net_consumption()[:, 0], **record._asdict()}.items():
        if name != "baseline":
            ours = torch.stack([getattr(each, name) for each in hours]).detach()
            np.testing.assert_allclose(ours, true[rows], atol=0.03, err_msg=name)
    torch.stack([each.temperature for each in hours]).sum().backward()
    assert energies.grad[..., 2].sum() < -10  # Cooling lowers the temperature.


def test_a_thermostat_s_reward_tracks_its_score_and_its_formula():
    env, scores, returns = DistrictEnv(TRAIN, HEAT), [], []
    thermostat = play(env, make_policy("thermostat")).actions
    for share in (1, 0.8, 0.5):
        outcome = play(env, Replay(thermostat * share))
        scores.append(outcome.results[0]["score"])
        returns.append(outcome.returns.mean())
    assert scores == sorted(scores) and returns == sorted(returns, reverse=True)
    before = env.reset()
    for actions in thermostat[:48]:  # Before the outage, whose unserved energy is not observed.
        after, rewards, *_ = env.step(actions)
        np.testing.assert_allclose(env.formulas.reward(before, actions, after), rewards, atol=1e-4)
        before = after


class Payload:
    def __reduce__(self):
        return os.mkdir, ("made-by-the-file",)


def test_a_file_of_weights_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schema = with_comfort(tmp_path / "district")
    for content in (pickle.dumps(Payload(), 2), b"", b"text"):
        schema.with_name("2.pth").write_bytes(content)
        with pytest.raises(UserError, match=r"2\.pth is not a file of torch weights alone"):
            DistrictEnv(schema, HEAT)
    assert not (tmp_path / "made-by-the-file").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b.pop("dynamics"), "buildings.Building_1.dynamics is missing"),
        (lambda b: b["dynamics"]["cooling"]["attributes"].update(hidden_size=7), "other sizes"),
        (lambda b: b["dynamics"]["cooling"]["attributes"].update(filename="x.pth"), "no such file"),
        (lambda b: b["power_outage"].pop("stochastic_power_outage_model"), "a random_seed"),
        (lambda b: b["dhw_storage"]["attributes"].update(capacity=-1), "dhw_storage.*capacity"),
    ],
)
def test_a_schema_s_fault_is_named(tmp_path, change, message):
    schema = with_comfort(tmp_path / "district", days=2)
    edit_json(
        schema,
        lambda values: (
            [*map(change, values["buildings"].values())]
            if "sizes" in message
            else change(values["buildings"]["Building_1"])
        ),
    )
    with pytest.raises(UserError, match=message):
        DistrictEnv(schema, HEAT)


def test_what_the_fast_engine_lacks_goes_to_the_real_one(tmp_path, caplog):
    schema = with_comfort(tmp_path / "district", days=2)
    edit_json(schema, lambda s: s["observations"].update(cooling_device_cop={"active": True}))
    with DistrictEnv(schema, rules=None) as env:
        assert (env.rules.name, env.engine.name) == (HEAT, "citylearn")
        assert "doesn't cover observation cooling_device_cop" in caplog.text
        assert 0 < play(env, make_policy("thermostat")).results[0]["score"] < 2
