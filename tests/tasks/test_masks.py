"""An `action_masks()` method is obeyed, and a mask that can't be obeyed stops `prepare`."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from api_toys import SHORT
from env_toys import STEPS, Boiler, boiler_with, prepared
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.wrappers import ActionMasker

import rlyard
from rlyard.agents.rules.simple import NoControl, RandomActions
from rlyard.data.collection import record
from rlyard.export.onnx_graph import export_policy
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.wrappers import FlatSpaces
from rlyard.tasks.rollout import play


class Locks(Boiler):
    """One value of each choice is locked at each step. It pays 1, or 100 for a broken lock."""

    def __init__(self, space):
        self.action_space = space
        if isinstance(space, MultiBinary):
            self.counts = [2] * space.n
        else:
            self.counts = [space.n] if isinstance(space, Discrete) else space.nvec

    def observe(self):
        self.locked = self.np_random.integers(self.counts)
        return super().observe()

    def allowed(self):
        return np.concatenate(
            [np.arange(n) != k for n, k in zip(self.counts, self.locked, strict=True)]
        )

    def pay(self, action):
        assert action in self.action_space
        return 100 if np.any(action - getattr(self.action_space, "start", 0) == self.locked) else 1


class MaskedLocks(Locks):
    action_masks = Locks.allowed


SPACES = [Discrete(3, start=-1), MultiDiscrete([3, 2]), MultiBinary(3), MultiDiscrete([7, 7, 7])]


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("action_repeat", [1, 3])
def test_no_controller_breaks_a_lock(space, action_repeat, tmp_path):
    options = {"wrappers": ["RecordEpisodeStatistics"], "action_repeat": action_repeat}
    task, _ = prepared(tmp_path, lambda: MaskedLocks(space), **options)
    for controller in (RandomActions(), NoControl()):
        assert play(task.make_env("test"), controller).returns.tolist() == [STEPS] * 8


@pytest.mark.parametrize(
    ("algorithm", "more"),
    [("dt", {"horizon": 2}), ("dt", {"horizon": None}), ("mbmpo", {}), ("dreamer", {})],
)
def test_an_exported_policy_obeys_the_mask(algorithm, more, tmp_path):
    env = rlyard.make_env(lambda: MaskedLocks(Discrete(3, start=-1)), episodes={"validation": 1})
    rlyard.train(algorithm, env, progress=False, **SHORT[algorithm] | more).save(tmp_path / "own")
    export_policy(tmp_path / "own", tmp_path / "own.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "own.onnx")
    inputs = {e.name: np.zeros((3, *e.shape[1:]), np.float32) for e in session.get_inputs()}
    assert session.run(None, inputs | {"masks": np.eye(3, dtype=bool)})[0].tolist() == [-1, 0, 1]


def test_sb3_contrib_s_masker_is_obeyed_and_the_played_actions_are_recorded():
    env = GymBatch(lambda: ActionMasker(Locks(Discrete(2)), Locks.allowed), 8)
    episodes = record(env, NoControl())
    assert {reward for each in episodes for reward in each.rewards} == {1}
    assert {action for each in episodes for action in each.actions} == {0, 1}


def test_a_mask_in_a_flattened_observation_is_obeyed(tmp_path):
    class Told(Locks):
        observation_space = Dict(action_mask=MultiBinary(3), reading=Boiler.observation_space)

        def observe(self):
            return {"reading": super().observe(), "action_mask": self.allowed()}

    task, _ = prepared(tmp_path, lambda: wrappers.FlattenObservation(Told(Discrete(3))))
    assert play(task.make_env("test"), RandomActions()).returns.tolist() == [STEPS] * 8


@given(st.lists(st.integers(2, 9), min_size=1, max_size=4), st.integers(0, 99))
def test_any_compound_mask_is_obeyed(counts, seed):
    space = MultiDiscrete(counts, start=np.arange(len(counts)) - 1)
    env = GymBatch(lambda: FlatSpaces(MaskedLocks(space)))
    assert play(env, RandomActions(), seed).returns == STEPS


class Mirror(gymnasium.ActionWrapper):
    def action(self, action):
        return 2 - action


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        (boiler_with(action_masks=lambda _: [True] * 3), "must have 2 entries, not 3"),
        (boiler_with(action_masks=lambda _: [0, -np.inf]), "holds -inf"),
        (boiler_with(action_masks=lambda _: [False, False]), "allows no action"),
        (boiler_with(action_masks=lambda _: [1], action_space=Box(0, 1, (1,))), "continuous"),
        (boiler_with(action_masks=lambda _: [1] * 3, action_space=MultiBinary(3)), "two for each"),
        (lambda: Mirror(MaskedLocks(Discrete(3))), r"\(Mirror.*changes actions"),
        (lambda: wrappers.MaxAndSkipObservation(MaskedLocks(Discrete(3)), 2), "repeats actions"),
    ],
)
def test_a_mask_that_cannot_be_obeyed_stops_prepare(factory, words, tmp_path):
    with pytest.raises(UserError, match=words):
        prepared(tmp_path, factory)
