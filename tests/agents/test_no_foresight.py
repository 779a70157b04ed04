"""No controller sees ahead: other rows in the future leave its earlier actions as they were."""

import numpy as np
import pytest
import torch
from made_up import read_csv, write_csv, write_district
from toys import tiny_mbmpo
from untrained import dreamer, restless_network, shaken

from rlyard.agents.apg.district.policy import APGPolicy
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.training import SteppedTrainer
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.agents.mbmpo.policy import Actor, MBMPOPolicy
from rlyard.agents.mpc.district.config import MPCConfig
from rlyard.agents.mpc.district.policy import FittedCosts, MPCPolicy
from rlyard.agents.rules.simple import GreedyRule
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.learning.scaling import Interface
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.oracle import plan
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.task import FEATURES
from rlyard.tasks.features.streams import FeatureEnv, FeaturePolicy
from rlyard.tasks.rollout import play

FIRST_CHANGED = 60  # Noon on the third day.
CALENDAR = ("month", "hour", "day_type", "daylight_savings_status")


def two_futures(folder, rules):
    """Loads, PV, weather, prices and carbon all differ from that row on, as do their forecasts."""
    for file in write_district(folder / "other").parent.glob("*.csv"):
        header, rows = read_csv(file)
        for row in rows[FIRST_CHANGED:]:
            row[:] = [
                v if k in CALENDAR else 1.7 * float(v) for k, v in zip(header, row, strict=True)
            ]
        write_csv(file, header, rows)
    return DistrictEnv(write_district(folder / "one"), rules), DistrictEnv(folder / "other", rules)


def data_of(env):
    context = env.context
    spaces = context.observation_space, context.action_space
    return Dataset(record(env, GreedyRule()), *spaces, context.observation_names, context.periods)


def dt(env):
    config = DecisionTransformerConfig(context=4, horizon=24, width=8, layers=1)
    return DecisionTransformerPolicy(
        shaken(SteppedTrainer(data_of(env), config, device="cpu").model), 2.0
    )


def mappo(env):
    return TeamPolicy(env.as_team(True).roles, RLlibConfig())


def mbmpo(env):
    actor = Actor(tiny_mbmpo(), Interface.of(data_of(env)))
    actor.features.fit(torch.tensor(data_of(env).episodes[0].observations))
    return MBMPOPolicy(actor)


CONTROLLERS = {
    "greedy_rule": lambda env: GreedyRule(),
    "mpc": lambda env: MPCPolicy(MPCConfig(), FittedCosts.on(env)),
    "apg": lambda env: APGPolicy(restless_network()),
    "dt": dt,
    "dreamer": lambda env: dreamer(env.context),
    "mbmpo": mbmpo,
    "mappo": mappo,
}


def with_features(make):
    return lambda env: FeaturePolicy(make(FeatureEnv(env, FEATURES)), FEATURES)


CONTROLLERS |= {
    f"{n} with features": with_features(CONTROLLERS[n]) for n in ("dt", "mbmpo", "mappo")
}
CONTROLLERS["dreamer with features"] = with_features(
    lambda env: dreamer(env.context, version=3, predicted=["electrical_storage_soc"])
)


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_no_feature_differs_before_a_changed_row_is_seen(tmp_path, rules):
    one, other = (
        record(FeatureEnv(env, FEATURES), GreedyRule())[0].observations[:, -len(FEATURES.names) :]
        for env in two_futures(tmp_path, rules)
    )
    np.testing.assert_array_equal(one[:FIRST_CHANGED], other[:FIRST_CHANGED])
    assert (one[FIRST_CHANGED:] != other[FIRST_CHANGED:]).any(axis=0).all()


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
@pytest.mark.parametrize("name", CONTROLLERS)
def test_actions_differ_only_once_a_changed_row_is_seen(tmp_path, name, rules):
    torch.manual_seed(0)
    envs = two_futures(tmp_path, rules)
    policy = CONTROLLERS[name](envs[0])
    one, other = (play(env, policy).actions for env in envs)
    np.testing.assert_array_equal(one[:FIRST_CHANGED], other[:FIRST_CHANGED])
    assert (one[FIRST_CHANGED:] != other[FIRST_CHANGED:]).any()


def test_the_oracle_which_does_see_ahead_is_caught(tmp_path):
    one, other = (plan(Plant(env)) for env in two_futures(tmp_path, "challenge-2022"))
    assert np.abs(one - other)[: FIRST_CHANGED - 1].max() > 0.01
