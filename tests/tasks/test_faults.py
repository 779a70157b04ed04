"""An environment or a controller that misbehaves is named, with what it did."""

import sys

import numpy as np
import pytest
import team_toys
import toys

from rlyard.agents.loading import make_policy
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import describe
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.task import prepare
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.rollout import play
from rlyard.tasks.teams import episode_returns, random_actions


def broken(episode, step, reward=0.0, observation=0.0):
    class Broken(toys.Drift):
        def reset(self, *, seed=None, options=None):
            self.episode, (seen, info) = seed, super().reset(seed=seed)
            return seen + (observation if (seed, 0) == (episode, step) else 0), info

        def step(self, action):
            seen, earned, *rest = super().step(action)
            if (self.episode, self.time) == (episode, step):
                return seen + observation, earned + reward, *rest
            return seen, earned, *rest

    return Broken


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"step": 7, "reward": np.nan}, "nan as its reward, at step 7"),
        ({"step": 3, "observation": np.inf}, "inf as its observation[0], at step 3"),
        ({"step": 0, "observation": np.nan}, "nan as its observation[0], at the reset"),
    ],
)
def test_a_value_that_is_not_finite_is_the_environment_s_fault(fault, words):
    with pytest.raises(UserError) as error:
        play(GymBatch(broken(12, **fault), count=4), RandomActions(), seed=10)
    assert f"The environment Broken gave {words} of the episode with seed 12." in str(error.value)


def test_prepare_finds_a_nan_in_one_test_episode_before_any_training(tmp_path, monkeypatch):
    seed = FIRST_SEEDS["test"] + 5
    monkeypatch.setattr(toys, "make", broken(seed, 8, reward=np.nan), raising=False)
    with pytest.raises(UserError, match=f"toys:make gave nan as its reward, at step 8 .* {seed}"):
        prepare("mine", GymnasiumConfig(environments={"mine": "toys:make"}), tmp_path / "task")


def test_a_parallel_env_s_nan_names_the_agent_too():
    class Leaky(team_toys.Crew):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, rewards | ({"dial": np.nan} if self.time == 3 else {}), *rest

    team, rng = ParallelTeam(Leaky()), np.random.default_rng(0)
    with pytest.raises(UserError, match=r"Leaky gave nan as its reward of dial, at step 3 .* 9\."):
        episode_returns(team, [random_actions(role, rng) for role in team.roles], 9)


@pytest.mark.parametrize("method", ["__init__", "reset", "act"])
def test_a_controller_that_exits_is_named(method, monkeypatch):
    quitter = type("Quitter", (RandomActions,), {method: lambda *arguments: sys.exit(0)})
    monkeypatch.setattr(toys, "Quitter", quitter, raising=False)
    with pytest.raises(UserError, match=r"toys:Quitter called sys\.exit\(0\)"):
        play(GymBatch(toys.Drift), make_policy("toys:Quitter"))


def test_a_controller_whose_action_is_nan_is_named(monkeypatch):
    lost = type("Lost", (RandomActions,), {"act": lambda *arguments: [np.nan]})
    monkeypatch.setattr(toys, "Lost", lost, raising=False)
    with pytest.raises(UserError, match="toys:Lost: The action for stream 0 is"):
        play(GymBatch(toys.Drift), make_policy("toys:Lost"))


def test_collect_s_table_keeps_wide_numbers_apart():
    summaries = {"random": {"score": -1264.652, "episodes": 10}}
    lines = describe(summaries, {"sequences": 1, "steps": 1, "bytes": 1}).splitlines()
    assert lines[:2] == ["policy      score  episodes", "random  -1264.652        10"]
