import base64
import contextlib
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium
import lz4.frame
import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from walks import read as read_log

from rlyard.data.rllib_json import read_rllib_json
from rlyard.data.safe_pickle import load_arrays
from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context

SPACES = Box(-np.inf, np.inf, (2,)), Box(1.0, 5.0, (1,))
REAL_FILES = Path(__file__).parents[3] / "shared/data/rllib"


def packed(value, protocol=5):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value, protocol))).decode()


def batch(steps, **columns):
    """`steps` are (episode, time) pairs, which the observations repeat."""
    return {
        "type": "SampleBatch",
        "obs": [[episode, time] for episode, time in steps],
        "new_obs": [[episode, time + 1] for episode, time in steps],
        "actions": [[0.5]] * len(steps),
        "rewards": [time for _, time in steps],
        "dones": [False] * len(steps),
        "eps_id": [episode for episode, _ in steps],
    } | columns


def read(tmp_path, *batches, **options):
    (tmp_path / "log.json").write_text("\n".join(map(json.dumps, batches)))
    return read_rllib_json(tmp_path / "log.json", *SPACES, **options).episodes


@given(order=st.lists(st.integers(0, 3), min_size=1, max_size=30), size=st.integers(1, 9))
def test_episodes_may_be_interleaved_and_span_lines(tmp_path, order, size):
    steps = [(episode, order[:index].count(episode)) for index, episode in enumerate(order)]
    episodes = read(tmp_path, *(batch(steps[i : i + size]) for i in range(0, len(steps), size)))
    found = {episode.observations[0, 0]: episode.rewards.tolist() for episode in episodes}
    assert len(episodes) == len(set(order))
    assert found == {episode: list(range(order.count(episode))) for episode in order}


def test_a_time_limit_is_not_a_termination(tmp_path):
    ends = {"terminateds": [0, 1, 0, 0], "truncateds": [0, 0, 0, 1]}
    episodes = read(tmp_path, batch([(0, 0), (0, 1), (0, 2), (0, 3)], **ends))
    assert [(len(each), each.terminated) for each in episodes] == [(2, True), (2, False)]


def test_normalised_actions_come_back_in_asymmetric_bounds(tmp_path):
    steps = batch([(0, 0), (0, 1), (0, 2)], actions=[[-1], [0.5], [9000]])
    assert read(tmp_path, steps, actions_normalized=True)[0].actions.tolist() == [[1], [4], [5]]
    assert read(tmp_path, steps)[0].actions.tolist() == [[1], [1], [5]]


def test_actions_whose_scale_is_in_doubt_are_refused(tmp_path):
    def imported(actions, **options):
        steps = batch([(0, 0), (0, 1), (0, 2)], actions=[[each] for each in actions])
        (path := tmp_path / "log.json").write_text(json.dumps(steps))
        context = Context(SPACES[0], Box(-10.0, 10.0, (1,)))
        return read_log(path, context, **options).episodes[0].actions.ravel().tolist()

    assert imported([-1, 0.5, 1]) == [-10, 5, 10] and imported([-7, 0.5, 2]) == [-7, 0.5, 2]
    with pytest.raises(UserError, match="--no-actions-normalized"):
        imported([-1.5, 0.5, 2])
    assert imported([-1.5, 0.5, 2], actions_normalized=True) == [-10, 5, 10]


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_zipped_packed_and_multi_agent_batches(tmp_path, protocol):
    inner = batch([(7, 0), (7, 1)], obs=packed(np.float32([[7, 0], [7, 1]]), protocol))
    line = json.dumps({"type": "MultiAgentBatch", "policy_batches": {"default_policy": inner}})
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("folder/log.json", line)
        archive.writestr("__MACOSX/._log.json", b"\0\5")
    (episode,) = read_rllib_json(tmp_path / "*.zip", *SPACES).episodes
    assert episode.observations.tolist() == [[7, 0], [7, 1], [7, 2]]


def test_a_pickle_that_would_run_code_is_refused_unrun(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(UserError, match=r"line 1: obs .* asks for .*open"):
        read(tmp_path, batch([(0, 0)], obs=packed(Touch())))
    assert not (tmp_path / "touched").exists()
    with pytest.raises(pickle.UnpicklingError, match="array of object"):
        load_arrays(pickle.dumps(np.array([None])))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"obs": [[1, 2, 3]]}, r"line 2: obs has shape \(1, 3\), but .* needs \(1, 2\)"),
        ({"rewards": [float("nan")]}, "line 2: rewards must be a list of finite numbers"),
        ({"actions": "not base64"}, "line 2: actions is not an array"),
    ],
)
def test_a_bad_column_is_located(tmp_path, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, batch([(0, 0)]), batch([(0, 1)], **columns))


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)


@given(column=st.sampled_from(list(batch([]))), value=anything)
def test_any_column_gives_a_whole_episode_or_a_user_error(tmp_path, column, value):
    with contextlib.suppress(UserError):
        (episode,) = read(tmp_path, batch([(0, 0)], **{column: value}))
        assert episode.observations.shape == (2, 2)


@pytest.mark.skipif(not REAL_FILES.is_dir(), reason="Ray's recorded files are not here")
@pytest.mark.parametrize(
    ("file", "episodes", "steps", "mean_return"),
    [
        ("pendulum/pendulum_expert_sac_50eps.zip", 50, 10_000, -174.7),
        ("pendulum/pendulum_medium_sac_50eps.zip", 50, 10_000, -524.3),
        ("pendulum/large.json", 30, 6000, -209.7),
        ("cartpole/large.json", 21, 4137, 197),
        ("cartpole/small.json", 3, 102, 34),
    ],
)
def test_ray_s_own_files(file, episodes, steps, mean_return):
    env = gymnasium.make("Pendulum-v1" if "pendulum" in file else "CartPole-v1")
    data = read_rllib_json(REAL_FILES / file, env.observation_space, env.action_space, True)
    assert (len(data.episodes), data.steps) == (episodes, steps)
    returns = [episode.rewards.sum() for episode in data.episodes]
    assert np.mean(returns) == pytest.approx(mean_return, abs=0.06)
