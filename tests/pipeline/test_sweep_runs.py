"""A sweep under the real commands: `rlyard run`, `status`, `tune`, promotion and plain DVC."""

import json
import re
import shutil

import pytest
import toys
from commands import call

from rlyard.pipeline.params.document import parse_yaml
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.trained_policies import best_policy
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError

pytestmark = pytest.mark.system

LEARNER = """
import numpy as np
from rlyard.agents.own import Learner

class Follower(Learner):
    def __init__(self, rule, middle=3.0):
        self.gain, self.middle = rule["gain"], middle
    def train(self, job):
        return {"gain": np.array([self.gain])}
    def load(self, weights):
        self.gain = weights["gain"][0]
    def reset(self, context): ...
    def act(self, observations, rewards):
        return self.middle + self.gain * observations
"""
SETTINGS = {
    "tasks": ["match"],
    "gymnasium.environments.match": "toys:Match",
    "gymnasium.episodes": {"train": 2, "validation": 10, "test": 10},
    "train_dt.enabled": False,
    "train.learners": ["own"],
    "train.own": {"algorithm": "follower:Follower", "learns_from": "none"},
    "train.own.sweep": parse_yaml("{rule.gain: [0.5, -1]}", "the test"),
}


def trained_in(printed):
    return set(re.findall(r"train_online@(own-\S+)-match-0", printed))


def scores_in(root):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    tests = (row for row in rows if row["split"] == "test" and row["agent"] != "random")
    return {row["agent"]: row["score"] / toys.STEPS for row in tests}


def test_a_sweep_is_trained_extended_tuned_and_promoted(tmp_path):
    create_workspace(root := tmp_path, "tiny")
    shutil.copy(toys.__file__, root / "inputs")
    (root / "controllers/follower.py").write_text(LEARNER)
    ParamsEdit(root, SETTINGS).write()

    def edit(old, new):
        text = (root / "params.yaml").read_text()
        assert old in text
        (root / "params.yaml").write_text(text.replace(old, new))

    call(root, "dvc", "repro")
    assert scores_in(root) == {"own-rule.gain-0.5": 0.625, "own-rule.gain--1": 0.25}

    edit("[0.5, -1]", "[-1, 2, 0.5]")
    assert "lack own-rule.gain-2. Type `rlyard run`" in call(root, "dvc", "repro", code=255)
    assert trained_in(call(root, "rlyard", "status")) == {"own-rule.gain-2"}
    printed = call(root, "rlyard", "run", "--register")
    assert trained_in(printed) == {"own-rule.gain-2"}
    assert re.search("own-rule.gain-2.*champion|champion.*own-rule.gain-2", printed)
    assert scores_in(root)["own-rule.gain-2"] == 1
    assert "Validation chose rule.gain=2." in (root / "reports/report.html").read_text()
    assert (root / "reports/plots/match-sweep-own.svg").exists()

    assert best_policy(root, "own-rule.gain-2") == root / "models/match/own-rule.gain-2/seed-0"
    with pytest.raises(UserError, match="one of that sweep's rows"):
        best_policy(root, "own")

    edit("[-1, 2, 0.5]", "[2, -1]")
    assert not trained_in(call(root, "rlyard", "status"))
    call(root, "rlyard", "tune", "own-rule.gain-2", "-s", "middle=2.5", "--trials=1", "--apply")
    assert read_params(root).written("train", "own")["middle"] == 2.5
