"""After an edit to anything that the user's code loads, the leaderboard has the new score."""

import json
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from commands import call

from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.tracking.relay import PIPELINE_RUN

pytestmark = pytest.mark.system

ENVIRONMENT = """
import os
import gymnasium
import numpy as np
import helper

class Pay(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        reward = float(action) * helper.GAIN + float(os.environ.get("BONUS", 0))
        return self.np_random.random(1, np.float32), reward, True, False, {}
"""
CONTROLLER = """
from pathlib import Path

class Fixed:
    def reset(self, context):
        self.actions = [int(Path("inputs/action.txt").read_text()) + 0] * context.batch_size

    def act(self, observations):
        return self.actions
"""
LEARNER = """
import os
from rlyard.agents.own import Learner
import lesson

class Resuming(Learner):
    def train(self, job):
        if not (file := job.checkpoints / "action").exists():
            file.write_text(str(lesson.ACTION))
        assert "CRASH" not in os.environ
        return {"action": int(file.read_text())}

    def load(self, weights):
        self.action = weights["action"].item()

    def reset(self, context):
        self.size = context.batch_size

    def act(self, observations, rewards):
        return [self.action] * self.size
"""
SETTINGS = {
    "tasks": ["pay"],
    "gymnasium.environments.pay": "envs:Pay",
    "evaluate.controllers.mine": "models:Fixed",
    "train_dt.enabled": False,
    "train.online": ["learned"],
    "train.learned": {"algorithm": "learner:Resuming", "learns_from": "none"},
}
FILES = {
    "inputs/envs.py": ENVIRONMENT,
    "inputs/action.txt": "1",
    "controllers/models.py": CONTROLLER,
    "controllers/learner.py": LEARNER,
    "helper.py": "GAIN = 1",
    "lesson.py": "ACTION = 2",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    create_workspace(root := tmp_path_factory.mktemp("stale"), "tiny")
    (root / "models").mkdir()  # As after any earlier run. It must not hide controllers/models.py.
    for name, text in FILES.items():
        (root / name).write_text(text)
    ParamsEdit(root, SETTINGS).write()
    call(root, "rlyard", "run")
    assert scores(root) == (1, 2)
    return root


@pytest.fixture
def root(tmp_path, finished, monkeypatch):
    monkeypatch.setenv(PIPELINE_RUN, "test")  # It spares each stage MLflow's import.
    return shutil.copytree(finished, tmp_path / "study", symlinks=True)


def scores(root):
    """Return the scores of the user's rule and of the user's learner."""
    metrics = json.loads((root / "reports/metrics.json").read_text())["pay"]
    return metrics["mine"]["test"], metrics["learned"]["test"]


@pytest.mark.parametrize(
    ("file", "text", "command", "expected"),
    [
        ("controllers/models.py", CONTROLLER.replace("+ 0", "+ 4"), "rlyard run", (5, 2)),
        ("inputs/action.txt", "3", "dvc repro", (3, 2)),
        ("inputs/envs.py", ENVIRONMENT.replace("* helper", "* 2 * helper"), "rlyard run", (2, 4)),
        ("helper.py", "GAIN = 10", "dvc repro", (10, 20)),
    ],
    ids=["controller", "data", "environment", "helper"],
)
def test_an_edit_gives_the_new_score_in_one_run(root, file, text, command, expected):
    (root / file).write_text(text)
    call(root, *command.split())
    assert scores(root) == expected and not stages_to_run(root)


def test_a_file_that_a_controller_opens_counts_on_an_installed_task_too(tmp_path, monkeypatch):
    monkeypatch.setenv(PIPELINE_RUN, "test")
    create_workspace(tmp_path, "tiny")
    (tmp_path / "controllers/mine.py").write_text(CONTROLLER)
    lake = {"id": "FrozenLake-v1", "kwargs": {"desc": ["HSG"], "is_slippery": False}}
    settings = {"tasks": ["lake"], "gymnasium.environments.lake": lake, "train_dt.enabled": False}
    ParamsEdit(tmp_path, settings | {"evaluate.controllers.mine": "mine:Fixed"}).write()
    for action, expected in (("0", 0), ("2", 1)):  # Left into the hole, and right to the goal.
        (tmp_path / "inputs/action.txt").write_text(action)
        call(tmp_path, "dvc", "repro")
        metrics = json.loads((tmp_path / "reports/metrics.json").read_text())
        assert metrics["lake"]["mine"]["test"] == expected


def test_the_run_cache_gives_a_result_only_while_its_record_holds(root):
    stage, policy = "train_online@learned-pay-0", root / "models/pay/learned/seed-0"
    first = (policy / "weights.safetensors").read_bytes()
    ParamsEdit(root, {"compute.threads": 2}).write()
    (root / "lesson.py").write_text("ACTION = 33")
    call(root, "dvc", "repro", stage)
    ParamsEdit(root, {"compute.threads": 1}).write()  # The run cache has these params.
    assert f"Running stage '{stage}'" in call(root, "dvc", "repro", stage)
    assert (policy / "weights.safetensors").read_bytes() != first
    (root / "lesson.py").write_text(FILES["lesson.py"])
    assert f"Stage '{stage}' is cached" in call(root, "dvc", "repro", stage)
    assert (policy / "weights.safetensors").read_bytes() == first


def test_a_checkpoint_is_resumed_only_with_the_code_that_made_it(root):
    (root / "lesson.py").write_text("ACTION = 4 ")
    call(root, "env", "CRASH=1", "dvc", "repro", "train_online", code=255)
    (root / "lesson.py").write_text("ACTION = 5  ")
    assert "Starting afresh" in call(root, "dvc", "repro")
    assert scores(root) == (1, 5)


def test_a_file_that_was_read_just_before_a_kill_counts_for_the_checkpoint(root):
    reading = """import signal, time
            if is_first := not os.path.exists("kil" + "led"):
                os.mkdir("kil" + "led")
                time.sleep(3)
                os.kill(os.getppid(), signal.SIGSTOP)  # The supervisor polls no more.
            file.write_text(open("la" + "te.txt").read())
            if is_first:
                os.kill(os.getppid(), 9), os.kill(os.getpid(), 9)"""
    learner = LEARNER.replace("file.write_text(str(lesson.ACTION))", reading)
    (root / "controllers/learner.py").write_text(learner)
    (root / "late.txt").write_text("4")
    call(root, "dvc", "repro", "train_online", code=255)
    assert [file.read_text() for file in root.glob(".rlyard/resume/**/action")] == ["4"]
    (root / "late.txt").write_text("5")
    assert "Starting afresh" in call(root, "dvc", "repro")
    assert scores(root) == (1, 5)


def test_plain_dvc_s_force_plays_every_controller_again(root):
    call(root, "env", "BONUS=100", "dvc", "repro", "-sf", "evaluate@pay", "report")
    assert scores(root) == (101, 102)


def test_the_report_refuses_a_ranking_of_two_versions(root):
    (root / "helper.py").write_text("GAIN = 10")
    printed = call(root, "dvc", "repro", "-sf", "evaluate@pay", "report", code=255)
    assert "is out of date: helper.py has changed" in printed


def test_a_remote_log_is_checked_by_plain_dvc_and_must_be_reachable(tmp_path):
    def write_log(reward):
        rows = [f"{step // 4},{step % 3},{step % 2},{reward}" for step in range(8)]
        (tmp_path / "log.csv").write_text("\n".join(["episode,obs_0,action,reward", *rows]))

    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    create_workspace(root := tmp_path / "study", "tiny")
    address = f"http://127.0.0.1:{server.server_port}/log.csv"
    ParamsEdit(root, {"tasks": ["plant"], "logs.plant": address}).write()
    for reward in (1, 2):
        write_log(reward)
        assert "Running stage 'prepare@plant'" in call(root, "dvc", "repro", "prepare")
    server.shutdown()
    server.server_close()
    assert "can't be read" in call(root, "rlyard", "run", "prepare", code=2)
    assert "can't be read" in call(root, "dvc", "repro", "prepare", code=255)
