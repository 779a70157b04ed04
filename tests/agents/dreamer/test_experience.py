"""What reaches the replay, and what comes out of it, on an environment that counts."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Count, tiny_dreamer

from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.config import BatchShape, ReplayConfig
from rlyard.agents.dreamer.experience import Recorder, from_recording
from rlyard.agents.dreamer.open_loop import Prediction
from rlyard.agents.dreamer.replay import Replay
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import record
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch


class Echo(gymnasium.Env):
    """Observes the time, the last action and the episode's length. Pays the time."""

    observation_space = Box(-9.0, 99.0, (3,), np.float32)
    action_space = Box(-1.0, 3.0, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.time, self.length = 0, 3 + seed % 9
        return np.float32([0, 1, self.length]), {}

    def step(self, action):
        self.time += 1
        ends, odd = self.time == self.length, self.length % 2 == 1
        return np.float32([self.time, action[0], self.length]), self.time, ends and odd, ends, {}


def model_for(env, **changes):
    return Agent(tiny_dreamer(**changes), env.context, torch.device("cpu")).model


def recorded(streams=3, steps=60, **changes):
    env, pieces, logs = GymBatch(Echo, streams), [], []
    recorder = Recorder(env, model_for(env, **changes), 0, pieces.append, logs.append)
    rng = np.random.default_rng(0)
    while recorder.tally.steps < steps or not recorder.between_episodes:
        if recorder.between_episodes:
            recorder.reset(film=False)
        recorder.step(rng.uniform(-1, 1, (streams, 1)).astype(np.float32))
    return pieces, [log.summary() for log in logs], recorder.tally


@settings(max_examples=25)
@given(
    piece=st.integers(1, 12),
    length=st.integers(2, 14),
    minlen=st.integers(1, 8),
    ends=st.booleans(),
    offline=st.booleans(),
)
def test_sequences_stay_aligned(tmp_path_factory, piece, length, minlen, ends, offline):
    replay = Replay(tmp_path_factory.mktemp("r"), ReplayConfig(minlen=minlen, prioritize_ends=ends))
    pieces, _, tally = recorded(replay={"piece": piece})
    assert sum(len(each["reward"]) - 1 for each in pieces) == tally.steps
    if offline:
        env = GymBatch(Echo, 9)
        cut = [part for each in record(env, RandomActions()) for part in each.pieces(piece)]
        model = model_for(env)
        pieces = [from_recording(model, part) for part in cut]
    for each in pieces:
        replay.add(each)
    batch = replay.sample(BatchShape(batch=20, length=length), np.random.default_rng(0))
    time, action, episode_length = np.moveaxis(batch["vector"], -1, 0)
    goes_on = ~batch["is_first"]
    assert not goes_on[0].any() and not goes_on[time == 0].any()
    assert (np.diff(time, axis=0)[goes_on[1:]] == 1).all()
    assert (batch["reward"] == time)[goes_on].all()
    assert (1 + 2 * batch["action"][..., 0])[goes_on] == pytest.approx(action[goes_on], abs=1e-6)
    # A time limit is no termination, so the critic still bootstraps there.
    assert (batch["is_terminal"] == ((time == episode_length) & (time % 2 == 1))).all()


def test_an_action_is_repeated_and_the_time_limit_counts_decisions():
    pieces, logs, tally = recorded(streams=1, action_repeat=2, time_limit=4)
    for piece, log in zip(pieces, logs, strict=True):
        time, length = piece["vector"][:, 0], int(piece["vector"][0, 2])
        assert time.tolist() == [*range(0, min(length, 8), 2), min(length, 8)]
        assert piece["reward"].sum() == log["return"] == sum(range(min(length, 8) + 1))
        assert piece["is_terminal"][-1] == (length in (3, 5, 7)) and piece["is_last"][-1]
    assert tally.frames == sum(piece["vector"][-1, 0] for piece in pieces) > tally.steps


def test_nothing_leaks_from_one_episode_into_the_next():
    model = model_for(GymBatch(Count))

    def last_states(before):
        batch = {"vector": torch.ones(6, 1, 2), "action": torch.zeros(6, 1, 1)}
        batch["is_first"] = torch.arange(6)[:, None] % 3 == 0
        batch["vector"][:3], batch["action"][:4] = before, before
        states = model.observe(batch, model.scaled(batch), torch.Generator().manual_seed(0))[0]
        return states.deterministic.detach()

    quiet, wild = last_states(0.0), last_states(1000.0)
    assert not torch.equal(quiet[2], wild[2]) and torch.equal(quiet[3:], wild[3:])


def test_a_full_replay_drops_its_oldest_and_reopens_as_it_was(tmp_path):
    config, (pieces, _, _) = ReplayConfig(capacity=25), recorded()
    replay = Replay(tmp_path, config)
    (tmp_path / "mine.npz").touch()
    for piece in pieces:
        replay.add(piece)
        assert replay.steps <= 25
    replay.delete_unused_files()
    files = sorted(tmp_path.glob("episode-*"))
    assert 1 < len(files) == len(replay.episodes) < len(pieces) and (tmp_path / "mine.npz").exists()
    np.testing.assert_equal(Replay(tmp_path, config, replay.span).episodes, pieces[-len(files) :])
    files[0].write_bytes(b"cut short")
    with pytest.raises(UserError, match=f"{files[0].name} is missing or damaged"):
        Replay(tmp_path, config, replay.span)


@pytest.mark.parametrize(
    ("share", "online", "expected"),
    [(0.0, 2, 0.2), (0.6, 2, 0.6), (0.6, 8, 0.8), (0.6, 0, 0.0), (1.0, 1, 1.0)],
)
def test_its_own_episodes_get_at_least_their_share_of_a_batch(tmp_path, share, online, expected):
    replay = Replay(tmp_path, ReplayConfig(capacity=10, online_share=share))  # It holds ten.
    for number in range(15):
        own = float(number >= 15 - online)
        replay.add({"reward": np.full(2, own), "is_first": np.array([True, False])})
    shape, rng = BatchShape(batch=2000, length=2), np.random.default_rng(0)
    drawn = replay.sample(shape, rng, offline=15 - online)["reward"]
    assert drawn.mean() == pytest.approx(expected, abs=0.03)


def test_open_loop_errors_against_worked_values():
    real = np.arange(4.0)[:, None, None].repeat(2, 1)  # Two sequences that count 0 to 3.
    predicted = real + np.array([0.5, 1.0])[:, None]
    unbroken = np.array([[True, True], [True, False]])
    model, repeating = Prediction({"x": real}, {"x": predicted}, 2, unbroken).errors()
    assert model.tolist() == [(0.25 + 1) / 2, 0.25] and repeating.tolist() == [1, 4]
