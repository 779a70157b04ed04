"""An agent of the 2022 challenge's starter kit."""

import numpy as np
import pytest
from kit_agent import BY_HOUR, TOLD, Agent
from toys import Match

from rlyard.agents.loading import make_policy
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play


def test_it_is_told_what_the_challenge_told_it_and_its_actions_are_played(schema):
    env = DistrictEnv(schema, copies=2)
    Agent.hour = hour = env.context.observation_names.index("hour")
    actions = play(env, make_policy("kit_agent:Agent")).actions
    hours = (env.reset()[0, hour].astype(int) - 1 + np.arange(len(actions))) % 24 + 1
    np.testing.assert_allclose(actions[..., 0], np.tile(np.take(BY_HOUR, hours)[:, None], 6))

    told, buildings = TOLD[-1], env.context.buildings[:3]
    np.testing.assert_array_equal(told["observation"], env.reset()[:3])
    assert [each["solar_power"] for each in told["building_info"]] == [
        b.pv_power for b in buildings
    ]
    assert told["action_space"][0]["shape"] == told["action_space"][0].high.shape == (1,)
    assert told["observation_space"][2]["high"][hour] >= 24


def test_on_another_task_it_is_refused():
    with pytest.raises(UserError, match="plays only the district"):
        play(GymBatch(Match), make_policy("kit_agent:Agent"))
