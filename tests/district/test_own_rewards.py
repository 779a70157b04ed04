"""The user's reward classes get what the real CityLearn gives them, and none is dropped unsaid."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from made_up import edit_json, write_splits

from rlyard.agents.rules.simple import GreedyRule
from rlyard.system.errors import UserError
from rlyard.system.side_envs import side_python
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.own_rewards.choosing import choose_reward
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.scoring import play_as_trained
from rlyard.tasks.district.sources import DATA_SETS, find_schema
from rlyard.tasks.district.task import DistrictTask

BUILT_IN = "citylearn.reward_function."
FOR_CITYLEARN = """
import numpy as np
from citylearn.reward_function import RewardFunction

class Spare(RewardFunction):
    def __init__(self, env_metadata, wear=1.0):
        super().__init__(env_metadata)
        self.wear, self.steps = wear, 0

    def reset(self):
        self.steps = 0

    def calculate(self, observations):
        self.steps += 1
        sizes = [b["electrical_storage"]["capacity"] for b in self.env_metadata["buildings"]]
        rewards = [
            -o["net_electricity_consumption"] * o["electricity_pricing"] + o["hour"] + self.steps
            - self.wear * abs(o.get("electrical_storage_electricity_consumption", 1)) / size
            + o["electrical_storage_soc"] + o["cooling_storage_soc"]
            for o, size in zip(observations, sizes)
        ]
        return [sum(rewards)] if self.central_agent else rewards

class Old(RewardFunction):
    def calculate(self):
        return (-self.kwargs["factor"] * np.array(self.electricity_price)).tolist()

class Late(RewardFunction):
    def calculate(self, observations):
        return [o["hour"] if o["hour"] < 20 else o["mood"] for o in observations]

class Single(RewardFunction):
    def calculate(self, observations):
        return [0.0]
"""
IN_OUR_FORM = """
from rlyard.tasks.district.reward import Reward
from squares_power import POWER

class Squares(Reward):
    factor: float = 1.0

    def of_row(self, scorer, row, net, before):
        return -self.factor * net**POWER
"""
# Plays the actions on a schema, with nothing of ours, and prints CityLearn's rewards.
IN_CITYLEARN = """
import json, sys
import numpy as np
from citylearn.citylearn import CityLearnEnv
from importlib.metadata import version
env = CityLearnEnv(sys.argv[1], **({"offline": True} if version("citylearn") > "3" else {}))
env.reset()
shaped = lambda own: [sum(own, [])] if env.central_agent else own
print(json.dumps([np.ravel(env.step(shaped(own))[1]).tolist() for own in json.load(sys.stdin)]))
"""


def name_reward(schema, kind, attributes=None, **more):
    block = {"reward_function": {"type": kind, "attributes": attributes}}
    edit_json(schema, lambda values: values.update(block | more))
    (schema.parent / "my_rewards.py").write_text(FOR_CITYLEARN)
    return schema


def random_actions(env, steps=30):
    space = env.context.action_space
    return np.random.default_rng(0).uniform(
        -0.1, 0.2, (steps, env.context.batch_size, *space.shape)
    )


def rewards_of(env, actions):
    env.reset()
    return np.array([env.step(each).rewards for each in actions])


def rewards_in_citylearn(schema, env, actions, folder):
    written = env.district.write(folder, old_spelling=env.rules.name != "citylearn-3")
    given = json.loads(schema.read_text())
    own = {key: given.get(key, False) for key in ("reward_function", "central_agent")}
    edit_json(written, lambda values: values.update(own, root_directory=str(folder)))
    command = [side_python(env.rules.side_environment), "-c", IN_CITYLEARN, written]
    lines = subprocess.check_output(
        command, input=json.dumps(actions.tolist()), text=True, cwd=schema.parent
    )
    return np.array(json.loads(lines.splitlines()[-1]))


EACH_ITS_OWN = {"default": f"{BUILT_IN}SolarPenaltyReward", "Building_2": "my_rewards.Spare"}


@pytest.mark.parametrize(
    ("rules", "engine", "kind", "attributes", "central"),
    [
        ("challenge-2022", "fast", "my_rewards.Old", {"factor": 2}, False),
        *(
            pytest.param(*case, marks=pytest.mark.system)
            for case in [
                ("citylearn-3", "fast", "my_rewards.Spare", {"wear": 3}, False),
                ("citylearn-3", "citylearn", f"{BUILT_IN}MARL", None, True),
                (
                    "citylearn-3",
                    "fast",
                    EACH_ITS_OWN,
                    {"default": {}, "Building_2": {"wear": 2}},
                    False,
                ),
                ("challenge-2022", "citylearn", "my_rewards.Old", {"factor": 2}, True),
            ]
        ),
    ],
)
def test_a_schema_s_reward_is_citylearn_s(
    schema, tmp_path, rules, engine, kind, attributes, central
):
    name_reward(schema, kind, attributes, central_agent=central)
    with DistrictEnv(schema, rules, engine, copies=2) as env:
        actions = random_actions(env)
        rewards_of(env, actions[:3])  # An earlier episode leaves nothing behind.
        ours = rewards_of(env, actions)
        real = rewards_in_citylearn(schema, env, actions[:, 3:], tmp_path / "real")
    np.testing.assert_array_equal(ours[:, 3:], np.broadcast_to(real, (30, 3)))
    assert real.std() > 0 and (ours[:, :3] != ours[:, 3:]).any()


@pytest.mark.system
def test_a_reward_is_citylearn_s_under_the_2023_rules(tmp_path):
    folder = shutil.copytree(find_schema("citylearn_challenge_2023_phase_1"), tmp_path / "mine")
    schema = name_reward(folder / "schema.json", "my_rewards.Spare", central_agent=False)
    with DistrictEnv(read_district(schema).first_days(2), "challenge-2023") as env:
        actions = np.abs(random_actions(env))
        real = rewards_in_citylearn(schema, env, actions, tmp_path / "real")
        np.testing.assert_array_equal(rewards_of(env, actions), real)


def test_a_class_of_today_gets_the_state_of_the_2022_rules(schema):
    with DistrictEnv(name_reward(schema, "my_rewards.Spare", {"wear": 3})) as env:
        names, sizes = env.context.observation_names, [e.capacity for e in env.engine.equipment]
        env.reset()
        for count, actions in enumerate(random_actions(env, env.steps), 1):
            step = env.step(actions)
            seen = dict(zip(names, step.observations.T, strict=True))
            used = np.abs(env.net[0] - env.scorer.idle_net[count]) / sizes
            bill = env.net[0] * seen["electricity_pricing"]
            expected = -bill + seen["hour"] + count - 3 * used + seen["electrical_storage_soc"]
            np.testing.assert_allclose(step.rewards, expected, atol=1e-4)


@pytest.fixture
def splits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return write_splits(tmp_path)


@pytest.mark.parametrize(
    ("kind", "rules", "message"),
    [
        ("absent.Spare", "citylearn-3", "absent:Spare can't be used: there is no module named"),
        *(
            pytest.param(*case, marks=pytest.mark.system)
            for case in [
                (
                    "my_rewards.Late",
                    "citylearn-3",
                    r"my_rewards:Late failed .*mood.*my_rewards.py, line",
                ),
                ("absent.Spare", "challenge-2022", "absent:Spare can't be used"),
                ("my_rewards.Spar", "challenge-2022", "has no class Spar .*Spare"),
                ("my_rewards.Old", "citylearn-3", "my_rewards:Old has the interface of .* 1.3.6"),
                ("my_rewards.Single", "citylearn-3", "a number for each of the 3 buildings"),
            ]
        ),
    ],
)
def test_a_class_that_is_missing_or_fails_stops_prepare(splits, tmp_path, kind, rules, message):
    name_reward(tmp_path / "train" / "schema.json", kind)
    with pytest.raises(UserError, match=message):
        prepare(DistrictConfig(**splits, rules=rules), tmp_path / "prepared")
    assert not (tmp_path / "prepared").exists()


@pytest.mark.parametrize(
    ("kind", "attributes", "setting", "chosen"),
    [
        (f"{BUILT_IN}RewardFunction", None, "auto", "score"),
        (f"{BUILT_IN}Electric_Vehicles_Reward_Function", {}, "auto", "score"),
        (f"{BUILT_IN}RewardFunction", {"exponent": 2}, "auto", "RewardFunction"),
        (f"{BUILT_IN}IndependentSACReward", None, "auto", "IndependentSACReward"),
        ("absent.Spare", None, "score", "score"),
        ("absent.Spare", None, "citylearn", "citylearn"),
        ("absent.Spare", None, "my_rewards:Late", "Late"),
    ],
)
def test_the_user_is_told_what_becomes_of_a_schema_s_reward(
    schema, kind, attributes, setting, chosen
):
    district = read_district(name_reward(schema, kind, attributes))
    reward, notice = choose_reward(setting, district)
    assert (reward if isinstance(reward, str) else reward.title.partition(":")[2]) == chosen
    assert kind.rpartition(".")[2] in notice
    assert choose_reward("schema", district).reward.title.replace(":", ".") == kind


@pytest.mark.parametrize("name", [DATA_SETS[0], DATA_SETS[5], DATA_SETS[9]])
def test_the_shipped_sets_keep_our_reward(name):
    assert choose_reward("auto", read_district(find_schema(name))) == ("score", "")


class FedRewards(GreedyRule):
    ignores_rewards = False


def test_a_class_in_our_form_is_stored_carried_and_checked(splits, tmp_path):
    beside = tmp_path / "train"
    (beside / "squares.py").write_text(IN_OUR_FORM)
    (beside / "squares_power.py").write_text("POWER = 2\n")
    name_reward(beside / "schema.json", "squares.Squares", {"factor": 3})
    prepare(DistrictConfig(**splits), tmp_path / "prepared")
    task = DistrictTask.load(tmp_path / "prepared")
    env, policy = task.make_env("test"), FedRewards()
    policy.conditions = json.loads(json.dumps(task.conditions))
    rewards = rewards_of(env, random_actions(env, 1))
    np.testing.assert_array_equal(rewards, -3 * env.net**2)
    assert task.is_fast and env.formulas.reward is None

    plain = DistrictEnv(splits["test"])
    returns = play_as_trained(plain, policy).returns
    np.testing.assert_allclose(returns, -3 * np.square(plain.net_consumption()[1:, 0]).sum(axis=0))
    (beside / "squares_power.py").write_text("POWER = 2  # A comment changes nothing.\n")
    play_as_trained(plain, policy)

    maker = pickle.dumps(task.env_maker("test"))
    (beside / "squares_power.py").write_text("POWER = 4\n")
    with pytest.raises(UserError, match=r"squares:Squares, whose code .* has changed"):
        play_as_trained(plain, policy)
    policy.ignores_rewards = True
    play_as_trained(plain, policy)

    shutil.rmtree(beside)
    code = "import pickle, sys; e = pickle.load(sys.stdin.buffer)(); e.reset()"
    code += "; assert (e.step([[0.1]] * 3).rewards == -3 * e.net[0] ** 2).all()"
    subprocess.run([sys.executable, "-c", code], input=maker, check=True)


def test_the_reward_of_a_later_split_is_mentioned(splits, tmp_path, caplog):
    name_reward(tmp_path / "test" / "schema.json", f"{BUILT_IN}MARL")
    prepare(DistrictConfig(**splits), tmp_path / "prepared")
    assert DistrictTask.load(tmp_path / "prepared").reward.name == "score"
    assert "test/schema.json names another reward" in caplog.text


def test_training_sets_must_agree_on_their_reward(splits, tmp_path):
    other = write_splits(tmp_path / "more")["train"]
    name_reward(tmp_path / "more" / "train" / "schema.json", f"{BUILT_IN}MARL")
    config = DistrictConfig(**splits | {"train": (splits["train"], other)})
    with pytest.raises(UserError, match="name different rewards"):
        prepare(config, tmp_path / "prepared")
