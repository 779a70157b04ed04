"""A stage that has nothing to do starts no process, and is shown nowhere."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from commands import call, mlflow_runs
from dvc.utils.serialize import load_yaml

from rlyard.pipeline.dvc.graph import Planned, plan_run, stages_to_run
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.running.status import describe_plan, describe_status
from rlyard.pipeline.workspace import create_workspace

pytestmark = pytest.mark.xdist_group("skipped")
WORKING = {"configure", "prepare@CartPole-v1", "evaluate@CartPole-v1", "report"}


def make_study(root):
    create_workspace(root, "tiny")
    ParamsEdit(root, {"tasks": ["CartPole-v1"], "train_dt.enabled": False}).write()
    return root


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = make_study(tmp_path_factory.mktemp("skipped"))
    return root, call(root, "rlyard", "run", "--jobs", "1")


def test_status_names_only_the_stages_with_work(tmp_path):
    lines = list(describe_status(make_study(tmp_path)))[1:]
    assert {line.split()[0] for line in lines} == WORKING


def test_status_takes_a_teacher_that_was_listed_again_by_hand(tmp_path):
    ParamsEdit(root := make_study(tmp_path), {"train.learners": ["ppo"]}).write()
    text = (root / "params.yaml").read_text()
    assert "online: [ppo]" in text and "learners: []" in text
    (root / "params.yaml").write_text(text.replace("learners: []", "learners: [ppo]"))
    stages = {line.split()[0] for line in list(describe_status(root))[1:]}
    assert stages == WORKING | {"train_online@ppo-CartPole-v1-0"}


def test_the_status_of_a_large_study_fits_on_a_screen():
    plan = {
        f"train@dt-{n}": Planned([], ["it has not run yet" if n else "x.py has changed"])
        for n in range(200)
    }
    plan |= {f"evaluate@{n}": Planned([f"train@dt-{n}"], []) for n in range(20)}
    assert describe_plan(plan)[:5] == [
        "Would run:",
        "  train (200 stages)    it has not run yet (199 of them)",
        "                        x.py has changed (1 of them)",
        "Would run if the stages before them give other outputs:",
        "  evaluate (20 stages)  after train",
    ]


@pytest.mark.system
def test_a_run_shows_them_in_no_terminal_log_tracker_or_report(finished):
    root, printed = finished
    skipped = load_yaml(root / "dvc.lock")["stages"].keys() - WORKING
    assert {"train_dt@CartPole-v1-0", "collect@CartPole-v1"} < skipped and "[4/4]" in printed
    page = (root / "reports/report.html").read_text()
    assert not [name for name in skipped if name in printed + page]
    assert {log.stem for log in root.glob(".rlyard/logs/*@*.log")} < WORKING
    children = [run for run in mlflow_runs(root)[1] if "mlflow.parentRunId" in run.data.tags]
    assert {run.info.run_name for run in children} == WORKING
    with closing(sqlite3.connect(root / ".rlyard/prefect/prefect.db")) as database:
        tasks = database.execute("SELECT name, state_name FROM task_run").fetchall()
    assert set(tasks) == {(name, "Completed") for name in WORKING}


@pytest.mark.system
def test_plain_dvc_finds_them_up_to_date_and_would_record_the_same(finished, tmp_path):
    root = shutil.copytree(finished[0], tmp_path / "study")
    before = load_yaml(root / "dvc.lock")
    printed = call(root, "dvc", "repro")
    assert [
        line for line in printed.splitlines() if "Running stage" in line or "cached" in line
    ] == ["Running stage 'configure':"]
    printed = call(root, "dvc", "repro", "-sf", "train_dt", "collect")
    assert "Skipped: enabled is false" in printed and load_yaml(root / "dvc.lock") == before
    assert "failed" not in call(root, "dvc", "metrics", "show")


@pytest.mark.system
def test_a_stale_entry_of_one_is_renewed_without_a_flow(finished, tmp_path):
    root = shutil.copytree(finished[0], tmp_path / "study")
    lock = (root / "dvc.lock").read_text()
    (root / "dvc.lock").write_text(lock.replace("--learner dt", "--learner other"))
    assert plan_run(root).skipped == {"train_dt@CartPole-v1-0"} and not stages_to_run(root)
    assert "Everything is up to date." in call(root, "rlyard", "run")
    assert (root / "dvc.lock").read_text() == lock
