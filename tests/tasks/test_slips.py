"""Observations take their space's type, and answers that can't be used get a message."""

import importlib

import gymnasium
import numpy as np
import pytest
from env_toys import Boiler, boiler_with, prepared
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

from rlyard.agents.rules.simple import NoControl
from rlyard.data.collection import record
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.observations import typed


def test_a_reset_of_whole_numbers_cuts_no_later_observation():
    counting = boiler_with(observe=lambda self: [self.time / 4] if self.time else np.array([0]))
    (episode,) = record(GymBatch(counting), NoControl())
    assert episode.observations.dtype == np.float32
    assert episode.observations.ravel().tolist() == [0, 0.25, 0.5, 0.75, 1]


@given(st.integers(0, 255), st.sampled_from([int, float, np.int64, np.float16]))
def test_a_number_of_any_type_keeps_its_value_in_any_space(number, kind):
    space = Dict(a=Box(0, 255, (1,), np.uint8), b=Tuple([Discrete(256), Box(0, 255, ())]))
    value = kind(number)
    found = typed(space, {"a": value, "b": [value, [value]]})
    assert found in space and [found["a"][0], *found["b"]] == [number] * 3


def test_an_array_that_the_environment_reuses_is_stacked_as_separate_frames():
    class Reusing(Boiler):
        buffer = np.zeros(1, np.float32)

        def observe(self):
            self.buffer[0] = self.time
            return self.buffer

    env = GymBatch(lambda: gymnasium.wrappers.FrameStackObservation(Reusing(), 2))
    (episode,) = record(env, NoControl())
    assert episode.observations[..., 0].tolist() == [[0, 0], [0, 1], [1, 2], [2, 3], [3, 4]]


def lacking(*_, **__):
    importlib.import_module("a_package_that_nobody_has")


def not_installed(*_):
    raise gymnasium.error.DependencyNotInstalled("moviepy is not installed,\nrun pip")


class WithoutSeed(Boiler):
    def reset(self):
        return np.zeros(1)


PAIR = Tuple([Discrete(2)] * 2)
FAULTS = {
    "fraction": (boiler_with(observation_space=Box(0, 99, (1,), int)), "int64 can't hold"),
    "shape": (boiler_with(observation_space=Box(0, 99, (2,))), r"shape is \(1,\), not \(2,\)"),
    "agents": (boiler_with(action_space=PAIR, pay=lambda _, a: list(a)), "several agents.*marl"),
    "objectives": (boiler_with(pay=lambda *_: np.ones(3)), "list of 3 rewards"),
    "ends": (boiler_with(step=lambda self, _: (self.observe(), 0, [0, 0], 0, {})), "one bool"),
    "beneath a wrapper": (
        lambda: gymnasium.wrappers.RecordEpisodeStatistics(FAULTS["agents"][0]()),
        "several agents",
    ),
    "no answer": (boiler_with(step=lambda *_: None), "its step must return"),
    "no reward": (boiler_with(pay=lambda *_: None), "None as its reward"),
    "four values": (boiler_with(step=lambda self, _: (self.observe(), 0, True, {})), "old Gym"),
    "no info": (boiler_with(reset=lambda *_, **__: np.zeros(2)), "old Gym"),
    "no seed": (WithoutSeed, "old Gym"),
    "no spaces": (gymnasium.Env, "must have Gymnasium's spaces"),
    "factory": (lacking, "not installed: No module named 'a_package_that_nobody_has'"),
    "reset": (boiler_with(start=lacking), "not installed: No module named"),
    "step": (boiler_with(pay=not_installed), "not installed: moviepy"),
}


@pytest.mark.parametrize(("factory", "words"), FAULTS.values(), ids=FAULTS)
def test_an_answer_that_cannot_be_used_gets_a_message_of_one_line(factory, words, tmp_path):
    with pytest.raises(UserError, match=words) as error:
        prepared(tmp_path, factory)
    assert "\n" not in str(error.value)


def test_a_wrapper_s_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("env_toys.Lacking", lacking, raising=False)
    with pytest.raises(UserError, match="No module named 'a_package_that_nobody_has'"):
        prepared(tmp_path, Boiler, wrappers=["env_toys:Lacking"])
