"""The layouts in which other tools save steps."""

import collections
import contextlib
import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from walks import assert_gives, columns, joined, read, walks

from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context

EPISODES = walks()
STEPS = joined(EPISODES)
ALL = columns(STEPS)
RAGGED = walks((4, 9, 1, 6))


def objects(items):
    array = np.empty(len(items), object)
    for number, item in enumerate(items):
        array[number] = item
    return array


def test_d3rlpy_1_marks_time_limits_apart_from_terminations(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.update(observations=ALL["obs"], actions=ALL["action"], rewards=ALL["reward"])
        file.update(terminals=ALL["terminated"] * 1.0, discrete_action=False, version="1.0")
        file.update(episode_terminals=(ALL["terminated"] | ALL["truncated"]) * 1.0)
    assert_gives(read(tmp_path / "log.h5"), EPISODES, has_last=False)


@pytest.mark.parametrize("is_tuple", [False, True])
def test_d3rlpy_2_has_arrays_for_each_episode(tmp_path, is_tuple):
    episodes = walks([3] * 11 + [1])
    with h5py.File(path := tmp_path / "log.h5", "w") as file:
        file.update(num_episodes=len(episodes), version="2.1")
        for n, own in enumerate(map(columns, episodes)):
            parts = {"_0": own["obs"][:, :1], "_1": own["obs"][:, 1:]}
            for suffix, values in (parts if is_tuple else {"": own["obs"]}).items():
                file[f"observations_{n}{suffix}"] = values
            file[f"actions_{n}"], file[f"rewards_{n}"] = own["action"], own["reward"][:, None]
            file[f"terminated_{n}"] = own["terminated"][-1]
    assert_gives(read(path), episodes, has_last=False)
    with h5py.File(path, "a") as file:
        for n in range(len(episodes)):
            file[f"actions_{n}"][...] = n % 3
    assert read(path).action_space == Discrete(3)


def as_tuple(step):
    return tuple(step.values())


def as_dict_observations(step):
    return step | {key: {"y": step[key][1], "x": step[key][:1]} for key in ("obs", "next_obs")}


PICKLES = {
    "a dict for each step": joined(RAGGED),
    "a list of steps for each episode": RAGGED,
    "a deque of tuples": collections.deque(map(as_tuple, joined(RAGGED)), maxlen=99),
    "tuples with the reward fourth": [
        (s, a, after, r, *ends) for s, a, r, after, *ends in map(as_tuple, joined(RAGGED))
    ],
    "tuples with the next observation last": [
        (s, a, r, *ends, after) for s, a, r, after, *ends in map(as_tuple, joined(RAGGED))
    ],
    "dicts as observations": list(map(as_dict_observations, joined(RAGGED))),
    "a list of episodes for each key": {k: [columns(e)[k] for e in RAGGED] for k in ALL},
    "an array of objects": objects(list(map(columns, RAGGED))),
}


@pytest.mark.parametrize("layout", PICKLES)
def test_a_pickle_may_hold_steps_or_episodes(tmp_path, layout):
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(PICKLES[layout]))
    assert_gives(read(tmp_path / "log.pkl"), RAGGED)


def test_a_grid_world_s_tuples_tell_the_reward_from_the_next_square(tmp_path):
    for steps in (
        [(0, 1, -1, np.int64(4), False), (np.int64(4), 0, -1, np.int64(8), True)],
        [(0, 1, 4, -1.0, False), (4, 0, 8, -1.0, True)],
    ):
        (tmp_path / "log.pkl").write_bytes(pickle.dumps(steps))
        (episode,) = read(tmp_path / "log.pkl").episodes
        assert episode.observations.ravel().tolist() == [0, 4, 8] and episode.rewards.sum() == -2


def test_json_may_hold_steps_or_episodes(tmp_path):
    def as_json(value, **options):
        return json.dumps(value, default=lambda array: array.tolist(), **options)

    for text in (
        as_json(STEPS),
        as_json(ALL, indent=2),
        *("\n".join(map(as_json, items)) for items in (STEPS, map(columns, EPISODES))),
    ):
        (tmp_path / "log.json").write_text(text)
        assert_gives(read(tmp_path / "log.json"), EPISODES)


def test_none_as_a_next_observation_is_a_missing_one(tmp_path):
    steps = [s | {"next_obs": None} if s["terminated"] or s["truncated"] else s for s in STEPS]
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(steps))
    pd.DataFrame(steps).to_csv(tmp_path / "log.csv")
    pd.DataFrame(steps).to_parquet(tmp_path / "log.parquet")
    for name in ("log.pkl", "log.csv", "log.parquet"):
        assert_gives(read(tmp_path / name), EPISODES, has_last=False)


def by_episode(arrays):
    return {key: values.reshape(5, 20, *values.shape[1:]) for key, values in arrays.items()}


def by_time(arrays):
    return {key: values.swapaxes(0, 1) for key, values in by_episode(arrays).items()}


def with_spare_rows(arrays):
    return {key: np.concatenate([values, 0 * values[:7]]) for key, values in arrays.items()}


NO_NEXT = columns(STEPS, "next_obs")
PATHS = np.hstack([by_episode(ALL)["obs"], by_episode(ALL)["next_obs"][:, -1:]])
ARCHIVES = {
    "flat": (ALL, True),
    "flat, with no next observations": (NO_NEXT, False),
    "made too large": (with_spare_rows(ALL), True),
    "(episode, time)": (by_episode(NO_NEXT), False),
    "(episode, time + 1)": (by_episode(NO_NEXT) | {"obs": PATHS}, True),
    "(time, environment)": (by_time(ALL), True),
    "(time, environment), made too large": (with_spare_rows(by_time(ALL)), True),
    "a ring buffer that has wrapped": (
        {key: np.roll(values, 7, 0) for key, values in by_time(ALL).items()}
        | {"pos": 7, "full": True},
        True,
    ),
    "objects": ({key: objects([columns(e)[key] for e in EPISODES]) for key in ALL}, True),
    "one dict": ({"arr_0": np.array(ALL)}, True),
}


@pytest.mark.parametrize("layout", ARCHIVES)
def test_npz(tmp_path, layout):
    arrays, has_last = ARCHIVES[layout]
    np.savez_compressed(tmp_path / "log.npz", **arrays)
    assert_gives(read(tmp_path / "log.npz"), EPISODES, has_last)


def test_objects_in_numpy_s_files_pass_the_allow_list(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    np.savez(tmp_path / "log.npz", **ALL, infos=objects([Touch()]))
    assert_gives(read(tmp_path / "log.npz"), EPISODES)
    np.savez(tmp_path / "log.npz", **ALL | {"obs": objects([Touch()])})
    np.save(tmp_path / "log.npy", objects([Touch()]))
    for name in ("log.npz", "log.npy"):
        with pytest.raises(UserError, match=r"nothing in it was run: it asks for .*open"):
            read(tmp_path / name)
    assert not (tmp_path / "touched").exists()


def test_a_real_replay_buffer_of_stable_baselines3(tmp_path):
    from stable_baselines3.common.buffers import ReplayBuffer

    context = Context(Box(-99, 99, (2,)), Box(0, 10, (1,)))
    buffer = ReplayBuffer(150, context.observation_space, Box(-1, 1, (1,)), "cpu", n_envs=5)
    for own in map(columns, zip(*EPISODES, strict=True)):
        infos = [{"TimeLimit.truncated": each} for each in own["truncated"]]
        done = own["terminated"] | own["truncated"]
        buffer.add(own["obs"], own["next_obs"], own["action"], own["reward"], done, infos)
    names = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
    np.savez(path := tmp_path / "log.npz", **{name: getattr(buffer, name) for name in names})
    assert_gives(read(path), EPISODES)
    with pytest.raises(UserError, match="If it is one, give --actions-normalized"):
        read(path, context)
    actions = read(path, context, actions_normalized=True).episodes[0].actions
    np.testing.assert_allclose(actions, 5 + 5 * ALL["action"][:20], atol=1e-5)


PRINTERS = {
    "str": str,
    "repr": repr,
    "list": lambda value: np.asarray(value).tolist(),
    "numpy's scalars": lambda value: repr(tuple(np.ravel(value))),
    "torch": lambda value: repr(torch.tensor(value)),
    "torch, batched on a GPU": lambda value: (
        repr(torch.tensor(value)[None])[:-1] + ",\n  device='cuda:0', grad_fn=<TanhBackward0>)"
    ),
}


@pytest.mark.parametrize("printer", PRINTERS)
def test_cells_may_hold_printed_arrays(tmp_path, printer):
    table = pd.DataFrame([{key: str(PRINTERS[printer](s[key])) for key in s} for s in STEPS])
    table.to_csv(tmp_path / "log.csv")
    assert_gives(read(tmp_path / "log.csv"), EPISODES)
    table.assign(reward=ALL["reward"]).to_parquet(tmp_path / "log.parquet")
    assert_gives(read(tmp_path / "log.parquet"), EPISODES)


def read_cells(tmp_path, *cells):
    pd.DataFrame({"obs": cells, "action": 0.5, "reward": 1}).to_csv(tmp_path / "log.csv")
    return read(tmp_path / "log.csv").episodes[0].observations


@given(shape=st.lists(st.integers(2, 9), min_size=1, max_size=3), seed=st.integers(0, 99))
def test_any_printed_array_keeps_its_shape_and_values(tmp_path, shape, seed):
    rng = np.random.default_rng(seed)
    arrays = (rng.normal(size=(2, *shape)) * 10.0 ** rng.integers(-9, 9)).astype(np.float32)
    found = read_cells(tmp_path, str(arrays[0]), repr(arrays[1]))
    np.testing.assert_allclose(found, arrays, rtol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (str(np.arange(2000)), "was shortened when it was printed"),
        ("[1 2 3]", "has 3 numbers, but most rows have 2"),
        ("[1,5 2,5]", "decimal commas"),
        ("[1 None]", "is not an array of numbers"),
        ("[1 nan]", "is not a finite number"),
        ("", "has no value"),
    ],
    ids=range(6),
)
def test_a_faulty_array_is_located(tmp_path, cell, message):
    with pytest.raises(UserError, match=f"column 'obs', row 3.*{message}"):
        read_cells(tmp_path, "[1 2]", cell, "[3 4]")


KEYS = st.sampled_from([*ALL, "episode", "step", "pos", "full"])
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.text(max_size=1) | st.lists(st.integers(0, 2)).map(np.array),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(changes=st.dictionaries(KEYS, VALUES, max_size=2), is_step=st.booleans())
def test_any_container_gives_episodes_or_a_user_error(tmp_path, changes, is_step):
    stored = [STEPS[0], STEPS[1] | changes] if is_step else columns(STEPS[:2]) | changes
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(stored))
    with contextlib.suppress(UserError):
        for each in read(tmp_path / "log.pkl").episodes:
            assert len(each.observations) - each.has_last_observation == len(each.actions) > 0
