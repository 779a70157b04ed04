"""What is stored of imperfect logs, and what each learner then trains on."""

import json
from dataclasses import replace

import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from made_up import edit_json, write_csv
from toy_sizes import TOYS
from toys import Drift
from typer.testing import CliRunner
from walks import assert_gives, columns, joined, read, walks, write_table

from rlyard.agents.dt.windows import WindowSampler
from rlyard.agents.loading import make_policy
from rlyard.agents.registry import find_algorithm
from rlyard.cli import app
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.data.logs.pickles import write_pickle
from rlyard.data.storage import MARKER, load_dataset, save_dataset
from rlyard.learning.job import TrainingJob
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.interface import Context
from rlyard.tasks.logs.steps import steps_of

EPISODES = walks((5, 4, 1, 3))


@pytest.fixture
def data(tmp_path):
    return read(write_table(tmp_path / "log.csv", joined(EPISODES), "next_obs"))


def test_a_missing_last_observation_stays_missing_on_disk(tmp_path, data):
    save_dataset(data, tmp_path / "stored")
    write_pickle(data, tmp_path / "log.pkl")
    for again in (load_dataset(tmp_path / "stored"), *map(read, tmp_path.glob("[sl]*[dl]"))):
        assert_gives(again, EPISODES, has_last=False)
    theirs = minari.MinariDataset(tmp_path / "stored/data")
    assert [(len(e.observations), len(e.actions)) for e in theirs] == [
        (5, 4),
        (4, 3),
        (1, 0),
        (3, 2),
    ]


def test_version_1_s_copies_of_the_last_observation_are_removed(tmp_path, data):
    padded = [
        replace(e, observations=e.observations[[*range(len(e)), -1]], has_last_observation=True)
        for e in data.episodes
    ]
    recorded = replace(padded[0], source="random")  # An environment may truly stand still.
    save_dataset(replace(data, episodes=[recorded, *padded]), tmp_path / "stored")
    edit_json(tmp_path / "stored" / MARKER, lambda m: m["rlyard"].update(format_version=1))
    first, *others = load_dataset(tmp_path / "stored").episodes
    assert_gives(replace(data, episodes=others), EPISODES, has_last=False)
    assert first.observations.tolist() == recorded.observations.tolist()


class Toy:
    lower_is_better = False

    def make_training_env(self):
        return GymBatch(Drift)

    make_env = make_preview_env = make_training_env


def trainer_of(name, data, folder):
    algorithm = find_algorithm(name)
    config = algorithm.Config.parse(TOYS[name].full, "sizes")
    return algorithm.trainer(config, TrainingJob(0, "cpu", Toy(), lambda: data, folder, folder))


@pytest.mark.parametrize("name", ["bc", "iql"])
def test_bc_gets_every_step_and_iql_those_whose_value_can_be_known(tmp_path, data, name):
    trainer, batches = trainer_of(name, data, tmp_path), []
    trainer.update = batches.append
    for _ in range(30):
        trainer.step()
    steps = [s for s in joined(EPISODES) if name == "bc" or not s["truncated"]]
    inputs, following = (
        trainer.actor.inputs(trainer._inputs.new_tensor(columns(steps)[key]))
        for key in ("obs", "next_obs")
    )
    drawn = set()
    for batch in batches:
        distances, rows = (batch.inputs[:, None] - inputs).abs().sum(-1).min(1)
        drawn |= set(rows.tolist())
        assert distances.max() < 1e-5
        assert batch.terminals.tolist() == columns(steps)["terminated"][rows].tolist()
        if name == "iql":
            goes_on = batch.terminals == 0
            np.testing.assert_allclose(batch.next_inputs[goes_on], following[rows][goes_on], 1e-5)
    assert len(drawn) == len(steps)


def test_the_decision_transformer_gets_whole_returns(data):
    windows = WindowSampler(data.episodes, context=2, horizon=5)
    assert windows.episode_returns.tolist() == [15, 10, 1, 6]
    assert windows.observations.tolist() == columns(joined(EPISODES))["obs"].tolist()


def test_the_model_of_the_logs_is_told_of_each_missing_observation(tmp_path, data):
    whole = read(write_table(tmp_path / "whole.csv", joined(EPISODES))).episodes
    steps = steps_of([*data.episodes, *whole], data.action_space, np.random.default_rng(0))
    assert np.flatnonzero(~steps.has_next).tolist() == [4, 8, 9, 12]


def drifts(**changes):
    env = GymBatch(Drift, 6)
    episodes = [replace(each, **changes) for each in record(env, make_policy("random"))]
    return Dataset(episodes, env.context.observation_space, env.context.action_space)


def test_world_models_get_only_the_transitions_that_were_logged(tmp_path):
    whole = drifts(has_last_observation=False)
    cut = [replace(each, observations=each.observations[:-1]) for each in whole.episodes]
    data = replace(whole, episodes=cut)
    real = trainer_of("mbmpo", data, tmp_path).data
    assert len(real.rewards) == 6 * 7 and (real.states != real.next_states).all()
    dreamer = trainer_of("dreamer", data, tmp_path)
    dreamer.start()
    rewards = np.concatenate([piece["reward"][1:] for piece in dreamer.replay.episodes])
    assert rewards.tolist() == real.rewards.tolist()


@pytest.mark.parametrize("name", ["dt", "dreamer"])
def test_learners_of_sequences_refuse_fragments(tmp_path, name):
    save_dataset(drifts(is_fragment=True, source="log.csv"), tmp_path / "stored")
    with pytest.raises(UserError, match=r"needs whole episodes, but the rows of log\.csv"):
        trainer_of(name, read(tmp_path / "stored"), tmp_path)


def log_of(tmp_path, actions):
    rows = ([step, action, 1] for step, action in enumerate(actions))
    write_csv(tmp_path / "log.csv", ["obs", "action", "reward"], rows)
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    ("actions", "given", "space", "values"),
    [
        ([18, 22, 20], None, Box(18, 22, (1,)), [18, 20, 22]),
        ([0.1, 0.5] * 5, None, Box(0.1, 0.5, (1,)), [0.1, 0.5]),
        ([3, 1, 2], None, Discrete(3, start=1), []),
        (np.linspace(0, 1, 30), None, Box(0, 1, (1,)), []),
        (np.linspace(-0.98, 0.99, 30), None, Box(-1, 1, (1,)), []),
        ([18, 22], {"low": 16, "high": 24}, Box(16, 24, (1,)), []),
        ([18, 22], "16..24", Box(16, 24, (1,)), []),
        ([18, 22], [22, 18, 19.5], Box(18, 22, (1,)), [18, 19.5, 22]),
        ([0, 2], "0,1,2", Discrete(3), []),
    ],
)
def test_the_action_space_is_the_log_s_own_or_the_user_s(tmp_path, actions, given, space, values):
    save_dataset(read(log_of(tmp_path, actions), action_space=given), tmp_path / "stored")
    data = read(tmp_path / "stored")
    assert data.action_space == space and np.ravel(data.action_values).tolist() == values
    np.testing.assert_allclose(data.episodes[0].actions.ravel(), actions, rtol=1e-6)


def test_set_points_meet_an_environment_s_actions_or_are_refused(tmp_path):
    path, seen = log_of(tmp_path, [18, 22, 20]), Box(0, 9, (1,))
    data = read(path, Context(seen, Discrete(3)), action_space=[22, 20, 18])
    assert data.episodes[0].actions.tolist() == [2, 0, 1]
    for space, given, message in [
        (Discrete(3), None, "the action 18 is not in Discrete.*--action-space"),
        (Box(-1, 1, (1,)), None, "its actions are from 18 to 22, but the environment's"),
        (Box(0, 30, (1,)), [18, 20, 22], "the environment's own is Box"),
        (None, [18, 20], "has the action 22, which action_space doesn't allow"),
        (None, "19..30", "has the action 18, which action_space doesn't allow"),
        (None, {"low": 19}, "either choices, or both low and high"),
    ]:
        with pytest.raises(UserError, match=message):
            read(path, space and Context(seen, space), action_space=given)


def test_a_second_import_replaces_the_first_only_on_request(tmp_path):
    def rlyard(*words):
        return CliRunner().invoke(app, ["data", *map(str, words)], catch_exceptions=False).stdout

    first, second = write_table(tmp_path / "a.csv", EPISODES[0]), tmp_path / "b.csv"
    write_table(second, EPISODES[1])
    rlyard("import", first, "--to", to := tmp_path / "set")
    with pytest.raises(UserError, match=r"already holds a data set.*add --replace"):
        rlyard("import", second, "--to", to)
    assert json.loads(rlyard("info", to, "--json"))["steps"] == 5
    assert "2 episodes, 9 steps" in rlyard("import", to, second, "--to", tmp_path / "both")
    assert "1 episodes, 4 steps" in rlyard("import", second, "--to", to, "--replace")
