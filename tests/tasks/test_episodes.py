"""Episodes follow their seed, are the same for every controller, and are counted as they are."""

import random

import numpy as np
import pytest
from env_toys import STEPS, Boiler, GlobalLuck, Series, Thermometer, boiler_with, prepared
from gymnasium.spaces import Box

from rlyard.agents.rules.simple import NoControl
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.task import prepare
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.rollout import mean_score, play


def warning_of(task):
    return scorer_for(task).describe().get("warning", "")


class Unseeded(Boiler):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class OwnGenerator(Boiler):
    def __init__(self, seed=None):
        self.rng = np.random.default_rng(seed)

    def observe(self):
        return np.float32([self.rng.random()])


class SeededInInit(OwnGenerator):
    def __init__(self):
        super().__init__(seed=1)

    def start(self):
        self.is_hot = 0


class NextDay(Boiler):
    day = 0

    def start(self):
        self.day, self.is_hot = self.day + 1, self.day % 2


class SharedClock(Boiler):
    clock = [0]  # noqa: RUF012

    def start(self):
        self.is_hot = self.clock[0] = 0

    def pay(self, action):
        self.clock[0] += 1
        return self.clock[0]


ONE = Boiler()


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        (Unseeded, r"must call super\(\).reset\(seed=seed\)"),
        (OwnGenerator, "different episodes from one seed.*seedable to false"),
        (boiler_with(pay=lambda *_: np.random.default_rng().random()), "different episodes"),
        (SeededInInit, "seed has no effect"),
        (NextDay, "depends on the resets before it"),
        (SharedClock, "share state"),
        (lambda: ONE, "the same object each time"),
    ],
)
def test_episodes_that_do_not_follow_their_seed_stop_prepare(factory, words, tmp_path):
    with pytest.raises(UserError, match=words):
        prepared(tmp_path, factory)


def test_one_that_is_declared_unseedable_is_reported_as_not_repeating(tmp_path):
    task, _ = prepared(tmp_path, OwnGenerator, seedable=False)
    assert warning_of(task) == "The environment can't be seeded, so these results won't repeat."


@pytest.mark.parametrize("repeats", [False, True])
def test_draws_from_the_global_generators_follow_the_episode_s_seed_alone(repeats):
    together = play(GymBatch(GlobalLuck, 5, repeats=repeats), NoControl(), 7).returns
    alone = [play(GymBatch(GlobalLuck), NoControl(), 7 + n).returns[0] for n in range(5)]
    assert together.tolist() == alone and len(set(alone)) == 5


def test_one_that_seeds_the_global_generators_gets_its_usual_numbers_and_disturbs_nobody():
    class Legacy(Boiler):
        def reset(self, *, seed=None, options=None):
            np.random.seed(seed), random.seed(seed)
            return super().reset(seed=seed)

        def pay(self, action):
            return np.random.normal() + random.gauss()

    (env := Legacy()).reset(seed=1)
    expected = sum(env.step(0)[1] for _ in range(STEPS))
    before = random.getstate(), np.random.get_state()[1].tolist()
    assert play(GymBatch(Legacy, 3), NoControl()).returns[1] == expected
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


class Wearing(Boiler):
    """Each right action wears it, and no reset repairs that. New, it pays 25, 24, 23 and 22."""

    wear = 0

    def pay(self, action):
        self.wear += action == self.is_hot
        return (26.0 - self.wear) * (action == self.is_hot)


def test_each_controller_validation_and_training_episode_gets_an_unworn_copy(tmp_path):
    task, _ = prepared(tmp_path, Wearing)
    twins = [Entrant(name, lambda split: Thermometer()) for name in "ab"]
    assert [record["score"] for record in score_entrants(task, twins)] == [94] * 6
    for env in (task.make_env("validation"), task.make_training_env()):
        assert [mean_score(env, Thermometer()) for _ in range(2)] == [94, 94]


def test_one_episode_for_every_seed_counts_as_one_that_training_has_seen(tmp_path):
    task, sizes = prepared(tmp_path, Series)
    assert sizes["test"] == {"episodes": 1, "seen in training": 1}
    assert "one episode, which training has seen" in warning_of(task)


def test_each_split_can_have_its_own_data(tmp_path):
    own = {"validation": {"first": 10}, "test": {"first": 20}}
    task, sizes = prepared(tmp_path, Series, kwargs={"first": 5}, split_kwargs=own)
    envs = task.make_training_env(), task.make_env("validation"), task.make_env("test")
    assert [env.reset(0)[0, 0] for env in envs] == [5, 10, 20] and sizes["test"] == {"episodes": 1}
    assert warning_of(task) == "The test split is one episode, which training has not seen."


def test_test_episodes_that_training_draws_from_a_small_pool_are_counted(tmp_path):
    own = {"test": {"first": 4}}  # Training draws series 0 to 5, and test 4 to 9.
    task, sizes = prepared(tmp_path, Series, (2, 2, 30), kwargs={"choices": 6}, split_kwargs=own)
    assert sizes["test"] == {"episodes": 6, "seen in training": 2}
    assert "6 distinct episodes, and training has seen at least 2" in warning_of(task)


def test_episodes_that_differ_only_in_their_last_step_are_distinct(tmp_path):
    task, sizes = prepared(tmp_path, GlobalLuck)
    assert sizes["test"] == {"episodes": 8} and not warning_of(task)


def test_a_split_with_other_spaces_is_refused(tmp_path):
    def wide(size=1):
        space = Box(0, 1, (size,))
        return boiler_with(observation_space=space, observe=lambda _: space.low)()

    with pytest.raises(UserError, match="gives test other spaces"):
        prepared(tmp_path, wide, split_kwargs={"test": {"size": 2}})


SLOW = ["Acrobot-v1", "Taxi-v3", "LunarLander-v3", "BipedalWalker-v3", "Hopper-v5"]


@pytest.mark.parametrize(
    "name", ["FrozenLake-v1", *(pytest.param(each, marks=pytest.mark.system) for each in SLOW)]
)
def test_ordinary_environments_pass_with_all_their_episodes(name, tmp_path):
    config = GymnasiumConfig(episodes={"train": 2, "validation": 2, "test": 6})
    assert prepare(name, config, tmp_path / "task")["test"] == {"episodes": 6}
