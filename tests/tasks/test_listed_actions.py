"""A thermostat's log has three set points, and no policy takes any other."""

from unittest.mock import MagicMock

import numpy as np
import onnxruntime
import pytest
from made_up import write_csv
from toy_sizes import TOYS

import rlyard
from rlyard.agents.own import Job
from rlyard.agents.training import LearnerRun, train_learner
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.task_logs import import_for_task
from rlyard.data.storage import load_dataset, save_dataset
from rlyard.export.onnx_graph import export_policy
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import load_task
from rlyard.tasks.logs import KIND
from rlyard.tasks.rollout import play


def prepared(folder, **model):
    """A cold room is set to 18 or 22, so a learner of means would answer 20."""
    rng = np.random.default_rng(0)
    cold = rng.random(300) < 0.5
    points = np.where(cold, rng.choice([18, 22], 300, p=[0.35, 0.65]), 20)
    rows = zip(np.arange(300) // 10, np.where(cold, 15, 25), points, -0.1 * points, strict=True)
    write_csv(folder / "log.csv", ["episode", "obs_room", "action_setpoint", "reward"], rows)
    config = LogsConfig(files=str(folder / "log.csv"), model={"updates": 5, "width": 8} | model)
    KIND.prepare("plant", None, folder / "prepared")
    save_dataset(
        logs := import_for_task("plant", KIND, folder / "prepared", config), folder / "set"
    )
    KIND.fit_to_logs(logs, config, folder / "prepared")
    return folder


def trained(folder, name, settings):
    (results := folder / f"{name}-results").mkdir()
    paths = {"prepared": folder / "prepared", "offline": folder / "set", "results": results}
    paths |= {"checkpoints": folder / f"{name}-checkpoints", "policy": folder / name}
    train_learner(LearnerRun(name, settings, seed=0, device="cpu", **paths), MagicMock())
    return rlyard.load_policy(folder / name)


def test_a_policy_and_its_export_give_the_set_point_itself(tmp_path):
    data = load_dataset(prepared(tmp_path, enabled=False) / "set")
    policy = trained(tmp_path, "bc", {"updates": 150, "width": 16, "learning_rate": 0.01})
    policy.reset(Context(data.observation_space, data.action_space, 2))
    rooms = np.float32([[15], [25]])
    assert policy.act(rooms, np.zeros(2)).tolist() == [[22], [20]]
    export_policy(tmp_path / "bc", tmp_path / "bc.onnx")
    (actions,) = onnxruntime.InferenceSession(tmp_path / "bc.onnx").run(
        None, {"observations": rooms}
    )
    assert actions.tolist() == [[22], [20]]


@pytest.mark.parametrize(
    "name",
    [
        "iql",
        *(pytest.param(n, marks=pytest.mark.system) for n in ("dt", "dreamer", "mbmpo", "ppo")),
    ],
)
def test_learners_in_the_model_keep_to_the_set_points(tmp_path, name):
    policy = trained(prepared(tmp_path), name, {**TOYS[name].full, **TOYS[name].short})
    actions = play(load_task(tmp_path / "prepared").make_scoring_env("test"), policy).actions
    assert set(actions.ravel()) <= {18, 20, 22}


def test_one_s_own_learner_gets_an_observation_after_every_step(tmp_path):
    data = load_dataset(prepared(tmp_path, enabled=False) / "set")
    episodes = Job(0, "cpu", False, print, tmp_path, lambda: data, None).data.episodes
    assert {(len(each.observations), len(each.actions)) for each in episodes} == {(10, 9)}
