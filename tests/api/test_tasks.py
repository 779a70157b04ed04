"""The public API on rlyard's own tasks, on teams, and on the policies of earlier releases."""

import sys

import gymnasium
import numpy as np
import pytest
from api_toys import SHORT, by_hand
from gymnasium.spaces import Discrete, Tuple
from made_up import write_splits
from released_2 import STORED, TASKS, read
from team_toys import Crew
from toys import Match

import rlyard
from rlyard.system.errors import UserError
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.loading import load_task

TEACHERS = {"episodes": 2, "mix": {"a": {"policy": "greedy_rule"}, "b": {"policy": "mpc"}}}


def train(algorithm, env, **changes):
    return rlyard.train(algorithm, env, **{"progress": False} | SHORT[algorithm] | changes)


@pytest.fixture(scope="module")
def district(tmp_path_factory):
    return rlyard.make_env("district", **write_splits(tmp_path_factory.mktemp("splits")))


@pytest.mark.parametrize(
    "algorithm",
    ["apg", "mpc", "hourly_rule", "dt", pytest.param("mappo", marks=pytest.mark.system)],
)
def test_a_district_is_played_by_the_usual_loop(algorithm, district, tmp_path):
    policy = train(algorithm, district, **{"collect": TEACHERS} if algorithm == "dt" else {})
    policy.save(tmp_path)
    for env in (district, rlyard.make_env(district, split="validation")):
        returns = rlyard.evaluate(policy, env)
        assert by_hand(rlyard.load_policy(tmp_path), env, 1) == pytest.approx(returns)


@pytest.mark.parametrize(
    ("task", "algorithm", "settings", "variant"),
    [
        ("site", "apg", SHORT["apg"], "site_apg"),
        ("site", "mpc", SHORT["mpc"], "site_mpc"),
        ("site", "hourly_rule", {}, "site_rule"),
        pytest.param("heat", "apg", SHORT["apg"], "heat_apg", marks=pytest.mark.system),
        pytest.param(
            "heat",
            "hourly_rule",
            SHORT["hourly_rule"],
            "tuned_thermostat",
            marks=pytest.mark.system,
        ),
    ],
)
def test_a_task_gets_its_own_variant(task, algorithm, settings, variant, tmp_path):
    env = rlyard.make_env(TASKS / task / "prepared")
    (policy := rlyard.train(algorithm, env, progress=False, **settings)).save(tmp_path)
    assert read(tmp_path / "config.json")["algorithm"] == variant
    assert by_hand(policy, env, 1) == pytest.approx(rlyard.evaluate(tmp_path, env))


def test_the_score_is_the_leaderboard_s_and_ends_the_last_info(district):
    assert rlyard.evaluate("no_control", district, measure="score") == pytest.approx([1])
    with pytest.raises(UserError, match="Did you mean score"):
        rlyard.evaluate("no_control", district, measure="scor")
    district.reset()
    truncated = False
    while not truncated:
        _, reward, _, truncated, info = district.step(np.zeros(district.action_space.shape))
    assert info["score"] == pytest.approx(1) and reward == info["rewards"].sum()


def test_an_environment_from_make_env_is_evaluated_on_its_own_split(district):
    validation = rlyard.make_env(district, split="validation")
    returns = rlyard.evaluate("greedy_rule", validation)
    assert returns == rlyard.evaluate("greedy_rule", district, split="validation")
    assert returns != rlyard.evaluate("greedy_rule", district)


def test_plain_arrays_and_numbers_are_refused_where_they_say_too_little():
    env = rlyard.make_env(TASKS / "district/prepared")
    policy = rlyard.load_policy(TASKS / "district/policies/dt")
    plain = np.array(env.reset()[0])
    with pytest.raises(UserError, match=r"policy\.reset\(env\)"):
        policy.predict(plain)
    policy.reset(env)
    _, reward, *_, info = env.step(policy.predict(plain))
    with pytest.raises(UserError, match="a reward for each"):
        policy.predict(plain, float(reward))
    assert policy.predict(plain, info["rewards"]) in env.action_space


@pytest.fixture
def released_code(monkeypatch):
    monkeypatch.chdir(STORED / "code")
    yield
    for module in ("plants", "cross_entropy"):
        sys.modules.pop(module, None)


@pytest.mark.usefixtures("released_code")
@pytest.mark.parametrize("task", ["continuous", "discrete", "plant", "district", "site", "heat"])
def test_a_released_policy_predicts_the_action_that_it_took(task):
    env, expected = rlyard.make_env(TASKS / task / "prepared"), read(TASKS / task / "actions.json")
    for folder in sorted((TASKS / task / "policies").iterdir()):
        policy, (observation, _) = rlyard.load_policy(folder), env.reset(seed=0)
        if folder.name == "cem" and task in ("continuous", "discrete"):
            with pytest.raises(UserError, match=r"policy\.reset\(env\)"):
                policy.predict(observation)
            policy.reset(env)
        action = np.ravel(policy.predict(observation))
        assert action == pytest.approx(expected[folder.name][: len(action)], abs=1e-3), folder


@pytest.mark.parametrize("algorithm", ["dt", "dreamer"])
def test_the_first_release_s_policies_predict_with_no_environment(algorithm):
    policy = rlyard.load_policy(STORED.parent / "1" / algorithm)
    expected = read(STORED.parent / "1/actions.json")[algorithm]
    assert policy.predict(Match().reset(seed=0)[0]) == pytest.approx(expected[:1], abs=1e-3)


def test_a_policy_that_saw_normalised_observations_is_not_evaluated_on_raw_ones(released_code):
    options = load_task(TASKS / "normalised/prepared").conditions
    env = rlyard.make_env(options["environment"], wrappers=options["wrappers"])
    with pytest.raises(UserError, match="trained under NormalizeObservation"):
        rlyard.evaluate(TASKS / "normalised/policies/ppo", env)


@pytest.mark.system
def test_a_team_is_trained_and_played_with_dicts_by_agent(tmp_path):
    train("ippo", lambda: Crew()).save(tmp_path)
    policy, env = rlyard.load_policy(tmp_path), Crew()
    (observations, infos), total = env.reset(seed=FIRST_SEEDS["test"]), 0
    policy.reset(env)
    while env.agents:
        masks = {agent: info["action_mask"] for agent, info in infos.items()}
        observations, rewards, *_, infos = env.step(policy.predict(observations, mask=masks))
        total += sum(rewards.values())
    assert rlyard.evaluate(policy, Crew(), episodes=1) == pytest.approx([total], abs=1e-4)
    assert rlyard.load_policy(tmp_path).predict(env.reset()[0]).keys() == {*env.possible_agents}
    with pytest.raises(UserError, match="train it with mappo or ippo"):
        train("ppo", Crew)


class Pair(gymnasium.Env):
    """Two agents behind Gymnasium's interface. Each earns 1 for naming what it sees."""

    observation_space = action_space = Tuple([Discrete(2), Discrete(2)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = tuple(self.np_random.integers(2, size=2))
        return self.seen, {}

    def step(self, action):
        return self.seen, np.equal(action, self.seen).astype(float).tolist(), True, False, {}


@pytest.mark.system
def test_a_team_behind_gymnasium_s_interface_is_played_with_tuples():
    policy, env = train("mappo", Pair()), Pair()
    by_loop = []
    for number in range(8):
        action = policy.predict(env.reset(seed=FIRST_SEEDS["test"] + number)[0])
        assert action in env.action_space
        by_loop.append(sum(env.step(action)[1]))
    assert rlyard.evaluate(policy, Pair, episodes=8).tolist() == by_loop
