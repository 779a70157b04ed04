"""A study with a task that no learner can solve and one that it can, from params to the page."""

import contextlib
import io
import json
import shlex
import shutil
from pathlib import Path

import faulty_tasks
import pytest
from commands import call
from in_process import run_stages

from rlyard.cli.running import _print_leaderboard
from rlyard.pipeline.params.file import ParamsEdit, parse_settings
from rlyard.pipeline.params.library_code import LibraryCode
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.pipeline.workspace import create_workspace
from rlyard.stages.declarations.scoring import Report

PPO = {"environments": 4, "rollout_steps": 32, "batch_size": 128, "width": 16, "epochs": 2}
PPO |= {"steps": 1024, "validations": 4, "log_every": 128, "discount": 0.5, "learning_rate": 0.03}
SETTINGS = {
    "tasks": ["needle", "follow"],
    "seeds": [0, 1],
    "compute.device": "cpu",
    "gymnasium.environments": {"needle": "faulty_tasks:Needle", "follow": "faulty_tasks:Follow"},
    "gymnasium.episodes": {"train": 2, "validation": 10, "test": 2},
    "train_dt.enabled": False,
    "train.online": ["ppo"],
    "train.ppo": PPO,
    "per_task.needle.train.ppo.steps": 128,
}


def new_study(root, **changes):
    create_workspace(root, "tiny")
    ParamsEdit(root, SETTINGS | changes).write()
    return root


def findings_in(root):
    stored = json.loads((root / "reports/diagnosis.json").read_text())
    assert stored["format_version"] == 1
    return stored["findings"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The workspace, and what its stages printed."""
    root = new_study(tmp_path_factory.mktemp("findings"))
    with contextlib.redirect_stdout(printed := io.StringIO()):
        run_stages(root)
    return root, " ".join(printed.getvalue().split())


def test_the_file_the_page_and_the_terminal_have_one_finding_for_both_seeds(finished, capsys):
    root, printed = finished
    (finding,) = findings_in(root)
    assert (finding["task"], finding["learner"], finding["seeds"]) == ("needle", "ppo", [0, 1])
    assert finding["settings"] == {"per_task.needle.train.ppo.steps": 256}
    _print_leaderboard(root)  # As `rlyard run` does when everything is up to date.
    page, again = (root / "reports/report.html").read_text(), capsys.readouterr().out
    for text in (page, printed, " ".join(again.split())):
        assert text.count("No reward was ever found: all 128 steps of training paid 0.") == 1
        assert "-S per_task.needle.train.ppo.steps=256" in text and "both seeds" in text
    assert page.count("What went wrong in training") == 1


def test_the_advised_option_changes_that_learner_on_that_task_alone(finished):
    (finding,) = findings_in(root := finished[0])
    _, option = shlex.split(finding["to_type"][0])
    params = ParamsEdit(root, parse_settings([option])).params
    steps = [learner_named(params, task, "ppo").config.steps for task in params.tasks]
    assert steps == [256, 1024]


@pytest.mark.parametrize(
    ("changes", "learner", "block", "budget"),
    [
        ({}, "dt", "train_dt", None),
        ({}, "mappo", "train_marl.district", None),
        ({"train.learners": ["wide"], "train.wide.algorithm": "dt"}, "wide", "train.wide", None),
        ({"per_task.district.train_dt.width": 32}, "dt", "per_task.district.train_dt", None),
        ({"budget.steps": 9000}, "mbmpo", "train_mbmpo", ("budget.steps", 9000)),
        ({"budget.steps": 9000, "train_mbmpo.steps": 50}, "mbmpo", "train_mbmpo", None),
        ({"budget.steps": 9000}, "dt", "train_dt", None),
    ],
)
def test_advice_goes_to_the_block_in_which_it_takes_effect(
    tmp_path, monkeypatch, changes, learner, block, budget
):
    create_workspace(tmp_path)
    monkeypatch.chdir(tmp_path)
    ((_, settings),) = Report().settings_files(ParamsEdit(Path(), changes).params, LibraryCode())
    own = settings.tasks["district"].learners[learner]
    assert (own.block, own.budget) == (block, budget)


CRASHING = """
import os

from faulty_tasks import Needle


class Crashing(Needle):
    steps = 0

    def pay(self, action):
        Crashing.steps += 1
        if Crashing.steps == int(os.environ.get("CRASH_AT", 0)):
            raise RuntimeError("The power went off.")
        return 0
"""


@pytest.mark.system
def test_a_finding_covers_the_steps_before_a_crash_too(tmp_path, monkeypatch):
    changes = {"tasks": ["needle"], "seeds": [0], "per_task.needle.train.ppo.steps": 4096}
    changes["gymnasium.environments"] = {"needle": "crashing:Crashing"}
    root = new_study(tmp_path, **changes)
    shutil.copy(faulty_tasks.__file__, root / "inputs")
    (root / "inputs/crashing.py").write_text(CRASHING)
    monkeypatch.setenv("CRASH_AT", "3000")
    printed = call(root, "rlyard", "run")  # It tries the stage again, which then has fewer steps.
    assert "The power went off" in printed and "Going on from step 2048" in printed
    (finding,) = findings_in(root)
    assert "all 4,096 steps of training paid 0" in finding["problem"]
    stored = json.loads((root / "results/needle/ppo/seed-0/training.json").read_text())
    assert stored["history"]["episode_return"]["steps"] == list(range(128, 4097, 128))
