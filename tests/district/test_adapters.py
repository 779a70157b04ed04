import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from made_up import edit_json
from pettingzoo.test import parallel_api_test, parallel_seed_test

from rlyard.agents.rules.simple import NoControl
from rlyard.system.errors import UserError
from rlyard.tasks.district.adapters import (
    DistrictCentralEnv,
    DistrictParallelEnv,
    DistrictVectorEnv,
)
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.rollout import play


@pytest.mark.filterwarnings("ignore:.*Box observation space m.* value is .*infinity")
def test_the_central_env_passes_gymnasium_s_check(schema):
    env = DistrictCentralEnv(DistrictEnv(schema))
    check_env(env, skip_render_check=True)
    assert env.action_space.shape == (3,)


def test_the_vector_env_keeps_gymnasium_s_contract_under_its_wrappers(schema):
    from gymnasium.wrappers.vector import RecordEpisodeStatistics

    env = RecordEpisodeStatistics(DistrictVectorEnv(DistrictEnv(schema, copies=2)))
    first, _ = env.reset(seed=0)
    env.action_space.seed(0)
    total = np.zeros(6)
    for _ in range(95):
        observations, rewards, terminated, truncated, info = env.step(env.action_space.sample())
        assert observations in env.observation_space
        total += rewards
    assert truncated.all() and not terminated.any()
    assert info["episode"]["l"].tolist() == [95] * 6
    np.testing.assert_allclose(info["episode"]["r"], total)
    observations, rewards, _, truncated, _ = env.step(env.action_space.sample())
    np.testing.assert_array_equal(observations, first)
    assert not rewards.any() and not truncated.any()


def test_the_parallel_env_passes_pettingzoo_s_checks_with_unlike_observations(schema):
    edit_json(schema, lambda s: s["buildings"]["Building_2"].update(inactive_observations=["hour"]))
    env = DistrictParallelEnv(DistrictEnv(schema))
    parallel_api_test(env, num_cycles=200)
    parallel_seed_test(lambda: DistrictParallelEnv(DistrictEnv(schema)))
    assert [len(each) for each in env.reset()[0].values()] == [28, 27, 28]


@pytest.mark.parametrize(
    ("rules", "engine"), [("challenge-2022", "fast"), ("citylearn-3", "citylearn")]
)
def test_tanks_play_on_the_fast_engine_or_on_the_real_one_with_a_notice(rules, engine, caplog):
    district = read_district(find_schema("citylearn_challenge_2021")).first_days(2)
    with DistrictEnv(district, rules, "fast") as inner:
        assert inner.engine.name == engine
        if engine == "fast":
            assert not caplog.text
        else:
            assert "The fast engine doesn't cover" in caplog.text
        env = DistrictParallelEnv(inner)
        assert {space.shape for space in env.action_spaces.values()} == {(2,), (3,)}
        parallel_api_test(env, num_cycles=50)
        assert play(inner, NoControl()).results[0]["score"] == 1


def test_what_release_1_would_ignore_is_refused(schema):
    outage = {"simulate_power_outage": True}
    edit_json(schema, lambda s: s["buildings"]["Building_1"].update(power_outage=outage))
    with pytest.raises(UserError, match=r"power_outage, which CityLearn 1\.3\.6 would ignore"):
        DistrictEnv(schema)
