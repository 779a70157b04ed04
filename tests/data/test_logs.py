"""Users' logs, in each format."""

import contextlib
import json
import pickle
import subprocess
import zipfile
from dataclasses import replace

import boto3
import gymnasium
import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium.spaces import Box, Discrete, flatten
from hypothesis import given
from hypothesis import strategies as st
from made_up import write_csv
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from moto.server import ThreadedMotoServer
from pyarrow import parquet

from rlyard.agents.rules.simple import RandomActions
from rlyard.compat.rllib_dt import DTConfig
from rlyard.data import remote, rllib_json
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.data.logs import flat_files
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.importing import import_logs
from rlyard.data.logs.pickles import FIELDS, write_pickle
from rlyard.data.safe_pickle import load_arrays
from rlyard.data.storage import save_dataset
from rlyard.system.errors import UserError
from rlyard.system.side_envs import side_python
from rlyard.tasks.gymnasium.env import GymBatch, env_maker

ENV = GymBatch(env_maker("Pendulum-v1"), count=3, time_limit=6)
FIRST, *OTHERS = record(ENV, RandomActions())
EPISODES = [replace(FIRST, terminated=True), *OTHERS]
DATA = Dataset(EPISODES, ENV.context.observation_space, ENV.context.action_space)
COLUMNS = {
    name: np.concatenate([getattr(e, name)[:6] for e in EPISODES])
    for name in (*FIELDS, "truncations")
}
IDS, STEPS = np.repeat([7, 3, 5], 6), np.tile(np.arange(6), 3)
INTERLEAVED = np.argsort(STEPS, kind="stable")


def as_hdf5(path, **columns):
    with h5py.File(path, "w") as file:
        for name, values in (COLUMNS | columns).items():
            file.create_dataset(
                name.replace("truncations", "timeouts"), data=values, compression="gzip"
            )
        file["infos/note"] = "D4RL's files have more"


def flat_columns():
    names = {"obs": "observations", "next_obs": "next_observations", "action": "actions"}
    columns = {f"{k}_{i}": c for k, name in names.items() for i, c in enumerate(COLUMNS[name].T)}
    columns |= {"reward": COLUMNS["rewards"], "done": COLUMNS["terminals"], "episode": IDS}
    return {name: values[INTERLEAVED] for name, values in reversed(columns.items())}


def as_csv(path):
    columns = flat_columns()
    write_csv(path, columns, zip(*columns.values(), strict=True))


def as_european_csv(path):
    as_csv(path)
    text = path.read_text().replace(",", ";").replace(".", ",").upper().replace("\n", "\r\n")
    path.write_text(f"\ufeffMy rollouts\r\n\r\n{text}\r\n", newline="")


def as_parquet_of_lists(path):
    columns = {name: values.tolist() for name, values in COLUMNS.items()}
    table = pa.table(columns | {"episode": [f"run {i}" for i in IDS], "step": STEPS})
    parquet.write_table(table.take(np.argsort(-STEPS, kind="stable")), path, row_group_size=5)


def as_rllib(path):
    names = {"obs": "observations", "new_obs": "next_observations", "dones": "terminals"}
    columns = {k: COLUMNS[name] for k, name in (names | {"rewards": "rewards"}).items()}
    columns |= {"actions": COLUMNS["actions"] / 2, "eps_id": IDS}
    lines = ({k: v[rows].tolist() for k, v in columns.items()} for rows in np.split(INTERLEAVED, 2))
    path.write_text("\n".join(map(json.dumps, lines)))


def as_plain_pickle(path):
    items = [{name: getattr(e, name)[:6].tolist() for name in FIELDS} for e in EPISODES]
    path.write_bytes(pickle.dumps(items, 2))


WRITERS = {
    "minari": lambda path: save_dataset(DATA, path),
    "log.hdf5": as_hdf5,
    "log.csv": as_csv,
    "european.csv": as_european_csv,
    "flat.parquet": lambda path: parquet.write_table(pa.table(flat_columns()), path),
    "lists.parquet": as_parquet_of_lists,
    "log.json": as_rllib,
    "ours.pkl": lambda path: write_pickle(DATA, path),
    "lists.pkl": as_plain_pickle,
    "no-suffix": lambda path: path.write_bytes(pickle.dumps(COLUMNS, 2)),
}


def read(*files, context=ENV.context, **settings):
    return import_logs(LogsConfig(files=list(map(str, files)), **settings), context)


def assert_same(episodes):
    assert [each.terminated for each in episodes] == [True, False, False]
    for own, expected in zip(episodes, EPISODES, strict=True):
        for name in ("observations", "actions", "rewards"):
            np.testing.assert_allclose(
                getattr(own, name), getattr(expected, name), rtol=1e-6, strict=True
            )


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_episodes(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_same(read(tmp_path / name).episodes)
    alone = read(tmp_path / name, context=None)
    assert alone.observation_space.shape == (3,) and isinstance(alone.action_space, Box)
    assert all(alone.action_space.contains(a) for each in alone.episodes for a in each.actions)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_rllib_s_json_is_read_in_any_encoding_or_refused(tmp_path, encoding):
    as_rllib(file := tmp_path / "log.json")
    text = file.read_text().replace("{", '{"note": "été", ')
    file.write_text(text, encoding, newline="\r\n")
    assert_same(read(file).episodes)
    file.write_text(text.replace("été", "消費電力"), "shift_jis")
    with pytest.raises(UserError, match=r"log.json is not a text file in .* Save it as UTF-8"):
        read(file)


def test_without_next_observations_every_step_is_kept(tmp_path):
    as_hdf5(file := tmp_path / "log.hdf5")
    with h5py.File(file, "a") as opened:
        del opened["next_observations"]
    for own, expected in zip(read(file).episodes, EPISODES, strict=True):
        assert own.observations.tolist() == expected.observations[:-1].tolist()
        assert own.rewards.tolist() == expected.rewards.tolist() and not own.has_last_observation


def test_images_are_stored_without_loss(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(7, 64, 64, 3), dtype=np.uint8)
    space = Box(0, 255, (64, 64, 3), np.uint8)
    save_dataset(Dataset([replace(FIRST, observations=frames)], space, DATA.action_space), tmp_path)
    np.testing.assert_array_equal(
        read(tmp_path, context=None).episodes[0].observations, frames, strict=True
    )


def test_one_s_own_headers_and_discrete_actions(tmp_path):
    rows = [[20 + i, i % 3, 50, -i] for i in range(5)]
    write_csv(file := tmp_path / "plant.csv", ["Temp (C)", "Valve", "Humidity", "Gain"], rows)
    settings = {"observations": ["humidity", "temp (c)"], "actions": "valve", "reward": "gain"}
    data = read(file, context=None, **settings)
    assert data.action_space == Discrete(3) and data.observation_names == ("humidity", "temp_c")
    assert data.episodes[0].observations[1].tolist() == [50, 21]
    context = replace(
        ENV.context, observation_space=Box(0, 99, (2,)), observation_names=("temp_c", "humidity")
    )
    assert read(file, context=context, **settings).episodes[0].observations[1].tolist() == [21, 50]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("episode,T,obs,action,reward 0,21,1,0,0 0,19,2,0,0 0,20,3,1,0", [[1, 2, 3]]),
        ("step,agent,obs,action,reward 0,a,1,0,0 0,b,2,0,0 1,a,3,1,0 1,b,4,1,0", [[1, 3], [2, 4]]),
        ("step,obs,action,reward 51,4,0,0 50,3,0,0 2,2,1,0 1,1,1,0 0,0,1,0", [[0, 1, 2], [3, 4]]),
        ("obs,action,action_prob,reward,done 1,0,0.5,0,yes 2,1,0.5,0,no", [[1], [2]]),
        ("step,obs,action,reward 0,1,0,0 0,2,0,0 1,3,1,0 1,4,1,0", "row 3 doesn't follow"),
        ("obs_0,obs_hour,action,reward 1,2,0,0", "unclear which of obs_0, obs_hour"),
        ("obs_0,state_0,action,reward 1,2,0,0", "unclear which of obs_0, state_0"),
    ],
)
def test_rows_become_the_right_episodes_or_are_refused(tmp_path, text, expected):
    (file := tmp_path / "log.csv").write_text(text.replace(" ", "\n"))
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read(file, context=None)
    else:
        episodes = read(file, context=None).episodes
        assert [each.observations[: len(each), 0].tolist() for each in episodes] == expected


def test_a_folder_s_files_are_read_once_and_joined_by_their_headers(tmp_path):
    (tmp_path / "later").mkdir()
    (tmp_path / "a.csv").write_text("obs,action_heat,action_fan,reward\n0,20,0.5,0")
    (tmp_path / "later/b.csv").write_text("obs,action_fan,action_heat,reward\n0,0.7,22,0")
    for source in (tmp_path, tmp_path / "**"):
        actions = [each.actions[0] for each in read(source, context=None).episodes]
        np.testing.assert_allclose(actions, [[20, 0.5], [22, 0.7]])


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_s_tuples_are_flattened_as_the_pipeline_flattens(tmp_path, data_format):
    env = gymnasium.make("Blackjack-v1")
    spaces = env.observation_space, env.action_space
    storage = MinariStorage.new(tmp_path / "data", *spaces, data_format=data_format)
    hands = tuple(np.array([[14, 10, 0], [19, 10, 0]]).T)
    steps = {"actions": [1], "rewards": [1.0], "terminations": [True], "truncations": [False]}
    storage.update_episodes([EpisodeBuffer(observations=hands, **steps)])
    (episode,) = read(tmp_path, context=None).episodes
    assert episode.observations[1].tolist() == flatten(spaces[0], (19, 10, 0)).tolist()


def test_minari_s_text_is_left_out_and_its_compound_actions_are_joined(tmp_path, caplog):
    kinds = gymnasium.spaces
    seen = kinds.Dict(mission=kinds.Text(9), image=kinds.Box(0, 255, (2, 2, 3), np.uint8))
    storage = MinariStorage.new(tmp_path / "data", seen, kinds.MultiDiscrete([3, 2]))
    observations = {"mission": ["go", "stop"], "image": np.full((2, 2, 2, 3), 7, np.uint8)}
    steps = {"rewards": [1.0], "terminations": [True], "truncations": [False]}
    storage.update_episodes(
        [EpisodeBuffer(observations=observations, actions=np.array([[2, 1]]), **steps)]
    )
    (episode,) = (data := read(tmp_path, context=None)).episodes
    assert episode.observations.tolist() == [[7] * 12] * 2 and "text is left out" in caplog.text
    assert (data.action_space, episode.actions.tolist()) == (kinds.Discrete(6), [5])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"rewards": np.where(STEPS == 4, np.nan, 0)}, "rewards, row 4 is not a finite number"),
        ({"actions": np.zeros((5, 1))}, "actions has 5 rows, but rewards has 18"),
        ({"actions": np.zeros((18, 2))}, r"actions have shape \(2,\), but should have \(1,\)"),
        ({"terminals": STEPS}, "terminals, row 2 is not true or false"),
        ({"next_observations": COLUMNS["next_observations"] + 1}, "is not the next row's"),
    ],
)
def test_a_fault_is_located(tmp_path, columns, message):
    as_hdf5(tmp_path / "log.h5", **columns)
    with pytest.raises(UserError, match=f"log.h5.*{message}"):
        read(tmp_path / "log.h5")


def test_citylearn_s_own_numpy_opens_the_exported_pickle(tmp_path):
    write_pickle(DATA, file := tmp_path / "log.pkl")
    assert b"_core" not in file.read_bytes()
    code = "import pickle, sys; d = pickle.load(open(sys.argv[1], 'rb'))\n"
    code += "print(*d[0], d[2]['rewards'][5])"
    *keys, reward = subprocess.check_output(
        [side_python("citylearn"), "-c", code, file], text=True
    ).split()
    assert tuple(keys) == FIELDS and float(reward) == pytest.approx(EPISODES[2].rewards[5])


def doubling(kind):
    value = kind([0.5])
    for _ in range(30):
        value = kind([value, value])
    return pickle.dumps(value)


LOOP = []
LOOP.append(LOOP)
FLAGGED = pickle.dumps(np.zeros(2), 2).replace(b"K\x00t", b"K\x3ft")


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (doubling(list), "unfolds to over"),
        (doubling(tuple), "unfolds to over"),
        (b"\x80\x02})" + b"\x85" * 10**6 + b"Ns.", "nested over 32"),
        (pickle.dumps(LOOP), "holds itself"),
        (FLAGGED, "sets the state"),
        (pickle.dumps([{"observations": range(3)}]), "asks for builtins.range"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"), "damaged"),
    ],
    ids=["lists", "tuples", "deep", "loop", "pointers", "class", "length"],
)
def test_a_pickle_of_anything_else_is_refused(tmp_path, payload, message):
    (tmp_path / "log.pkl").write_bytes(payload)
    with pytest.raises(UserError, match=f"nothing in it was run: .*{message}"):
        read(tmp_path / "log.pkl")


def test_small_files_that_unpack_past_the_limit_are_refused_unread(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.create_dataset("observations", (2**32, 28), "f4", chunks=True)
    with pytest.raises(UserError, match="unpacked, comes to over 8 GiB"):
        read(tmp_path / "log.h5")
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.create_dataset("observations", (4,), "u1", external=[(tmp_path / "other", 0, 4)])
    with pytest.raises(UserError, match="kept in another file"):
        read(tmp_path / "log.h5")
    for module in (rllib_json, flat_files):
        monkeypatch.setattr(module, "MAX_LOG_BYTES", 10**5)
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.json", " " * 10**6)
    parquet.write_table(pa.table({"reward": np.zeros(10**6)}), tmp_path / "log.parquet")
    for name in ("log.zip", "log.parquet"):
        with pytest.raises(UserError, match="which is the limit"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["log.csv", "log.json", "ours.pkl", "lists.pkl"])
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 5), st.binary(max_size=3)), min_size=1, max_size=3
    )
)
def test_any_damage_gives_finite_episodes_or_a_user_error(tmp_path, name, edits):
    WRITERS[name](file := tmp_path / name)
    content = file.read_bytes()
    for share, length, new in edits:
        place = int(share * len(content))
        content = content[:place] + new + content[place + length :]
    file.write_bytes(content)
    with contextlib.suppress(UserError):
        for each in read(file, context=None).episodes:
            assert len(each.observations) - each.has_last_observation == len(each.actions) > 0
            assert np.isfinite(each.observations).all()


@given(
    value=st.recursive(
        st.floats(allow_nan=False) | st.text(max_size=3) | st.binary(max_size=3).filter(bool),
        lambda inner: (
            st.lists(inner, max_size=4)
            | st.tuples(inner, inner)
            | st.dictionaries(st.text(max_size=2), inner)
        ),
    ),
    protocol=st.integers(0, 5),
)
def test_plain_containers_come_through_under_every_protocol(value, protocol):
    assert load_arrays(pickle.dumps([value, value], protocol)) == [value, value]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A public bucket on a local S3 server. Nothing but the anonymous address can read it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    client = boto3.client("s3", "us-east-1", aws_access_key_id="a", aws_secret_access_key="b")
    client.create_bucket(Bucket="logs", ACL="public-read")

    def put(key, content):
        client.put_object(Bucket="logs", Key=key, Body=content, ACL="public-read")

    yield put, endpoint
    server.stop()


def test_remote_files_folders_and_globs(tmp_path, bucket):
    put, endpoint = bucket
    as_rllib(tmp_path / "log.json")
    for number, line in enumerate((tmp_path / "log.json").read_text().splitlines()):
        put(f"run/part-{number}.json", line)
    save_dataset(DATA, tmp_path / "minari")
    for file in (tmp_path / "minari/data").iterdir():
        put(f"minari/data/{file.name}", file.read_bytes())
    for address in ("run/*.json", "run/", "minari", f"run?endpoint_override={endpoint}"):
        assert_same(read(f"s3://anonymous@logs/{address}").episodes)

    paths = {"format": "json", "paths": ["s3://anonymous@logs/run/*.json"]}
    config = (
        DTConfig().environment("Pendulum-v1").offline_data(input_="dataset", input_config=paths)
    )
    assert config.training(train_batch_size=2).build().train()["timesteps_total"] > 0

    before = remote.versions("s3://anonymous@logs/run")
    put("run/part-1.json", "{}")
    assert remote.versions("s3://anonymous@logs/run") != before
    for address, message in [
        ("anonymous@logs/run", r"s3://logs/run/part-1.json, line 1: the column rewards is missing"),
        ("anonymous@logs/nothing.json", "found no file there"),
        ("logs/run", "For a public bucket, write s3://anonymous@"),
    ]:
        with pytest.raises(UserError, match=message):
            read(f"s3://{address}")
