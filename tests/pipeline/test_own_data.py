"""A user's meter export, logs and algorithm in the real pipeline, as their docs pages give them."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from browser import opened
from commands import call
from made_up import in_parts, write_csv, write_district
from metered import export, readings
from ruamel.yaml import YAML
from without_servers import run_without_servers

import rlyard
from rlyard.agents.rules.simple import GreedyRule, NoControl
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.pickles import write_pickle
from rlyard.data.logs.task_logs import import_for_task
from rlyard.data.storage import load_dataset
from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.paths import TaskPaths
from rlyard.pipeline.running.launch import ready_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.gymnasium.env import GymBatch, env_maker
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import load_task, task_kinds

pytestmark = pytest.mark.xdist_group("own data")

NAME = "<img src=x onerror=alert(1)> {{ 7*7 }} & $x$"
ROWS = readings(21, 15, "2024-10-14", "Europe/Berlin")
METERS = {"timezone": "Europe/Berlin", "battery": {"capacity": 6, "power": 3}}
SETTINGS = {
    "compute.device": "cpu",
    "district.days": None,
    "district.data": "../home.csv",
    "district.meters": METERS | {"tariff": {7: 0.3, 17: 0.5, 22: 0.1}},
    "district.currency": "€",
    "train.learners": ["cem"],
    "train.cem": {"algorithm": "cross_entropy:CrossEntropy", "generations": 12},
}


def write_meter(file, rows):
    export(file, [(time, NAME, *values) for time, *values in rows], "Time,Home,Load kWh,PV kWh")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    create_workspace(root := tmp_path_factory.mktemp("own data") / "study", "tiny")
    write_meter(root.with_name("home.csv"), ROWS)
    shutil.copy(Path(__file__).parents[2] / "examples/cross_entropy.py", root / "controllers")
    ParamsEdit(root, SETTINGS).write()
    assert "The score leaves out emission" in run_without_servers(root)
    return root


@pytest.fixture
def copy(tmp_path, root):
    return shutil.copytree(root.parent, tmp_path / "copy", symlinks=True) / "study"


def rows_of(root, split):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row for row in rows if row["split"] == split}


def test_the_example_s_algorithm_learns_and_is_ranked_with_its_cost(root):
    row = rows_of(root, "test")["cem"]
    assert row["score"] < 0.95 and row["citylearn_score"] == pytest.approx(row["score"])
    assert row["env_steps"] == (12 * 32 + 8) * (13 * 24 - 1) and row["cpu_seconds"] > 0


def test_the_page_shows_a_name_as_text_and_what_has_no_data(root):
    with opened(root / "reports/report.html") as page:
        assert page.locator("#buildings tbody th").inner_text() == NAME
        assert "The score leaves out its emission term" in page.inner_text("#carbon")
        assert page.inner_text("#money b >> nth=0").startswith("€")
        text = page.inner_text("main")
        assert "scaled up from those days" in text and "trained with one seed" in text
        assert "from DVC's cache" not in text


def test_a_file_outside_the_workspace_is_a_dependency(copy):
    ready_params(copy)
    assert not stages_to_run(copy)
    write_meter(copy.with_name("home.csv"), ROWS[:-4])
    assert "prepare@district" in stages_to_run(copy)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"train.cem.generation": 3}, "train.cem: .*Did you mean generations"),
        ({"train.cem.algorithm": "os:system"}, "whose module is in controllers/"),
        ({"train.learners": ["dt"], "train.dt.algorithm": "a:B"}, "dt is a built-in name"),
        ({"district.meters.tariff": "0,3"}, "tariff is '0,3', but should be a number"),
        ({"district.meters.timezone": "Berlin"}, "Did you mean Europe/Berlin"),
        ({"district.train": "../home.csv"}, "data takes the place of train"),
        ({"logs.district": "nothing.pkl"}, "logs.district: nothing.pkl: found no file"),
        ({"logs.district": "data/district/offline/data"}, "the pipeline rewrites"),
        ({"collect.episodes": 0}, "logs has nothing for district"),
    ],
)
def test_a_mistake_is_named_before_any_work(root, setting, message):
    with pytest.raises(UserError, match=message):
        ready_params(root, setting)


def test_the_district_s_logs_must_have_its_reward_or_get_it(copy, monkeypatch):
    monkeypatch.chdir(copy)
    paths = TaskPaths("district")
    logs_for = partial(import_for_task, "district", task_kinds()["district"], paths.prepared)
    with DistrictEnv(paths.prepared / "train", reward="citylearn") as env:
        spaces = env.context.observation_space, env.context.action_space
        write_pickle(Dataset(record(env, GreedyRule()), *spaces), Path("inputs/log.pkl"))
    with pytest.raises(UserError, match=r"Set logs\.district\.rewards to recomputed"):
        logs_for(LogsConfig(files="inputs/log.pkl"))
    (logged,) = logs_for(LogsConfig(files="inputs/log.pkl", rewards="recomputed")).episodes
    with load_task(paths.prepared).make_training_env() as env:
        (ours,) = record(env, GreedyRule())
    np.testing.assert_allclose(logged.rewards, ours.rewards, atol=1e-4)


@pytest.mark.system
def test_a_schema_of_half_hours_runs_without_mpc_and_apg(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    schema = in_parts(write_district(tmp_path / "schema"), 2)
    ParamsEdit(root, {"district.data": str(schema), "district.split.by": "building"}).write()
    call(root, "rlyard", "run")
    assert set(rows_of(root, "test")) == {
        "no_control",
        "greedy_rule",
        "hourly_rule",
        "oracle",
        "dt",
    }
    with (schema.parent / "weather.csv").open("a") as file:
        file.write("\n")
    assert "prepare@district" in stages_to_run(root)


@pytest.mark.system
def test_logs_alone_train_dt_and_other_logs_join_what_is_collected(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], 600)
    actions = rng.integers(2, size=600)
    rows = zip(np.arange(600) // 3, signs, actions, actions == (signs > 0), strict=True)
    write_csv(root / "inputs/plant.csv", ["episode", "obs_0", "action", "reward"], rows)
    env = GymBatch(env_maker("CartPole-v1"), 2)
    spaces = env.context.observation_space, env.context.action_space
    write_pickle(Dataset(record(env, NoControl()), *spaces), root / "pole.pkl")
    settings = {
        "tasks": ["plant", "CartPole-v1"],
        "train_dt.horizon": None,
        "train_dt.updates": 400,
    }
    settings |= {"logs": {"plant": "inputs/plant.csv", "CartPole-v1": "pole.pkl"}}
    settings |= {"collect.mix.random.weight": 1, "train_mbmpo.enabled": True}
    ParamsEdit(root, settings).write()
    assert "mbmpo/test, seed 0: " in call(root, "rlyard", "run")

    policy, data = (
        rlyard.load_policy(root / "models/plant/dt/seed-0"),
        load_dataset(root / "data/plant/offline"),
    )
    policy.reset(Context(data.observation_space, data.action_space, 2))
    assert policy.act(np.float32([[-1], [1]]), np.zeros(2)).tolist() == [0, 1]
    sources = [each.source for each in load_dataset(root / "data/CartPole-v1/offline").episodes]
    assert sources == ["random"] * 8 + ["pole.pkl"] * 2
    scores = YAML().load(root / "reports/metrics.json")["plant"]
    assert scores["dt"]["estimated_test"] > 2.5 > scores["random"]["estimated_test"]
    with opened(root / "reports/report.html") as page:
        assert "for plant, by estimate" in page.inner_text("#task-plant h2")
