"""Dreamer and MB-MPO in the real pipeline: on the district, and on a user's own environment."""

import csv
import json
import shutil

import pytest
from commands import call, mlflow_runs
from PIL import Image

from rlyard.pipeline.graph import stages_to_run
from rlyard.pipeline.params_file import ParamsEdit

pytestmark = pytest.mark.xdist_group("world_model")

OWN = """
import gymnasium

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = min(self.place + action, 3)
        return self.place, float(self.place == 3), False, False, {}
"""
SETTINGS = {
    "tasks": ["district", "corridor"],
    "compute.device": "cpu",
    "gymnasium.environments.corridor": "own:Corridor",
    "gymnasium.episodes": {"train": 2, "validation": 2, "test": 3},
    "gymnasium.time_limit": 12,
    "collect.episodes": 4,
    "collect.mix.random.weight": 1,
    "train_world_model.enabled": True,
    "train_world_model.observations": None,
    "train_mbmpo.enabled": True,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    parent = tmp_path_factory.mktemp("world_model")
    call(parent, "rlyard", "init", "study", "--preset", "tiny")
    (parent / "study/inputs/own.py").write_text(OWN)
    ParamsEdit(parent / "study", SETTINGS).write()
    call(parent / "study", "rlyard", "run")
    return parent / "study"


def test_each_task_is_ranked_its_own_way_and_steps_include_the_offline_ones(root):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    for task, offline in [("district", 4 * 5 * 71), ("corridor", 4 * 12)]:
        own = {r["agent"]: r for r in rows if (r["task"], r["split"]) == (task, "validation")}
        scores = [row["score"] for row in own.values()]
        assert scores == sorted(scores, reverse=task != "district")
        assert own["dreamer"]["env_steps"] == offline + 200 == own["dt"]["env_steps"] + 200
        assert own["mbmpo"]["env_steps"] == offline + 200
        assert ("random" in own, "oracle" in own) == (task != "district", task == "district")
    for agent in ("dreamer", "mbmpo"):
        (refereed,) = (r for r in rows if r["agent"] == agent and r["citylearn_score"])
        assert refereed["citylearn_score"] == pytest.approx(refereed["score"], abs=1e-9)


def test_mlflow_gets_mbmpo_s_curves_against_real_steps(root):
    client, runs = mlflow_runs(root)
    (run,) = (run.info.run_id for run in runs if run.info.run_name == "train_mbmpo@district-0")
    names = ["real/reward", "model/error_4", "model/disagreement", "imagined/return_before"]
    for name in [*names, "imagined/return_after", "validation/score"]:
        history = client.get_metric_history(run, name)
        assert sorted(each.step for each in history) == [4 * 5 * 71 + 100, 4 * 5 * 71 + 200]
    metrics = json.loads((root / "reports/metrics.json").read_text())
    assert min(each.value for each in history) == metrics["district"]["mbmpo"]["validation"]


def test_mlflow_gets_the_predictions_and_the_score_that_evaluate_finds(root):
    client, runs = mlflow_runs(root)
    (run,) = (run for run in runs if run.info.run_name == "train_world_model@district-0")
    metrics = json.loads((root / "reports/metrics.json").read_text())
    assert run.data.metrics["validation/score"] == metrics["district"]["dreamer"]["validation"]
    with (root / "results/district/dreamer/seed-0/open_loop.csv").open() as file:
        table = [(int(row["horizon"]), float(row["model"])) for row in csv.DictReader(file)]
    history = client.get_metric_history(run.info.run_id, "open_loop/model")
    assert sorted((each.step, each.value) for each in history) == table and len(table) == 24
    with Image.open(client.download_artifacts(run.info.run_id, "trajectories.png")) as picture:
        assert picture.width > 500


@pytest.fixture
def copy(tmp_path, root):
    return shutil.copytree(root, tmp_path / "copy", symlinks=True)


@pytest.mark.parametrize("key", ["train_world_model.actor_ent", "train_mbmpo.clip"])
def test_a_change_to_a_learner_s_params_reruns_no_other_learner(copy, key):
    ParamsEdit(copy, {key: 0.1}).write()
    stale = {name.partition("@")[0] for name in stages_to_run(copy)}
    assert stale == {key.partition(".")[0], "evaluate", "report"}


def test_a_task_whose_actions_mbmpo_refuses_goes_on_without_it(copy):
    grid = OWN.replace("Discrete(2)", "Box(0, 1, (2, 2))").replace("+ action", "+ 1")
    (copy / "inputs/own.py").write_text(grid)
    ParamsEdit(copy, {"evaluate.learners": ["mbmpo"]}).write()
    call(copy, "dvc", "repro", "train_mbmpo@corridor-0")
    call(copy, "dvc", "repro", "--single-item", "evaluate@corridor")
    records = json.loads((copy / "results/corridor/evaluation.json").read_text())
    assert {record["agent"] for record in records} == {"random"}


def test_a_change_to_one_s_own_environment_reruns_that_task_alone(copy):
    (copy / "inputs/own.py").write_text(OWN.replace("== 3", "== 2"))
    call(copy, "dvc", "repro", "prepare")  # Every task watches inputs/, but one's output changes.
    stale = stages_to_run(copy)
    assert "collect@corridor" in stale and "collect@district" not in stale
