"""A teacher and its pupil on a real task, and the pupil on logs alone, from params to the table."""

import csv
import json
import shutil
import socket
import urllib.request
from contextlib import suppress

import pytest
import toys
from browser import opened
from commands import call, mlflow_runs, started, wait_until
from in_process import run_stages

from rlyard.data.storage import load_dataset, save_dataset
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.tasks.reference_scores import ReferenceScore
from rlyard.tasks.reporting import TaskReport

pytestmark = pytest.mark.xdist_group("study")

PPO = {"steps": 2048, "environments": 4, "rollout_steps": 32, "batch_size": 64, "width": 16}
SETTINGS = {
    "tasks": ["match", "logged"],
    "compute.device": "cpu",
    "gymnasium.environments.match": "toys:Match",
    "gymnasium.episodes": {"train": 2, "validation": 10, "test": 10},
    "logs.logged": {
        "files": "inputs/logged",
        "model": {"updates": 300, "width": 16, "episodes": 10},
    },
    "collect.episodes": 20,
    "collect.mix.expert": {"policy": "ppo"},
    "collect.mix.medium": {"policy": "ppo", "level": "medium"},
    "train_dt.enabled": False,
    "train.learners": ["ppo", "bc"],
    "train.ppo": PPO | {"learning_rate": 0.003, "discount": 0.5, "validations": 16},
    "train.bc": {"updates": 100, "width": 16, "learning_rate": 0.02},
    "per_task.match.train.bc.learns_from": "medium",
    "per_task.logged.train.ppo.enabled": False,
}


def new_study(root):
    create_workspace(root, "tiny")
    save_dataset(toys.match_data(episodes=60, skill=0.9), root / "inputs/logged")
    ParamsEdit(root, SETTINGS).write()
    return root


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The workspace, and what each stage logged."""
    root = new_study(tmp_path_factory.mktemp("study"))
    return root, run_stages(root)


@pytest.fixture
def root(finished):
    return finished[0]


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """The same study after `rlyard run`, and so with its runs in MLflow."""
    root = new_study(tmp_path_factory.mktemp("tracked"))
    shutil.copy(toys.__file__, root / "inputs")
    call(root, "rlyard", "run")
    return root


def on_test(root, task):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row for row in rows if (row["task"], row["split"]) == (task, "test")}


def test_the_pupil_learns_from_its_part_alone_and_the_teacher_s_steps_stand_apart(root):
    rows, data = on_test(root, "match"), load_dataset(root / "data/match/offline")
    taught = json.loads((root / "results/match/collect.json").read_text())["teachers"]
    assert rows["random"]["score"] < rows["bc"]["score"] < rows["ppo"]["score"] - 0.3
    assert rows["bc"]["learned_from"] == ["medium"] and not rows["ppo"]["learned_from"]
    assert rows["bc"]["env_steps"] == data.steps / 2 == 60
    assert rows["bc"]["teacher_steps"] == taught["medium"]["env_steps"]
    assert taught["medium"]["env_steps"] < taught["expert"]["env_steps"] <= rows["ppo"]["env_steps"]


def test_scores_from_logs_alone_are_marked_as_estimates_in_every_file(root):
    bc = on_test(root, "logged")["bc"]
    assert bc["estimated"] and 4.5 < bc["estimate_low"] <= bc["score"] <= bc["estimate_high"] < 6.1
    assert (
        "estimated_test" in json.loads((root / "reports/metrics.json").read_text())["logged"]["bc"]
    )
    assert "logged: bc (estimated)" in (root / "reports/validation.csv").read_text()
    assert f"≈ {bc['score']:.3f}" in (root / "reports/table.md").read_text()
    with opened(root / "reports/report.html") as page:
        # The observations are random, so the model predicts them badly.
        headline = "Behaviour cloning leads for logged, by estimate, but the test can't confirm it"
        assert page.inner_text("#task-logged h2") == headline
        assert "estimate" not in page.inner_text("#task-match")


def test_the_curves_have_each_validation_and_the_kept_score_is_their_best(root):
    with (root / "reports/curves.csv").open() as file:
        points = [row for row in csv.DictReader(file) if row["agent"] == "ppo"]
    assert [int(each["env_steps"]) for each in points] == list(range(128, 2049, 128))
    seconds = [float(each["cpu_seconds"]) for each in points]
    assert seconds == sorted(seconds) and seconds[0] < seconds[-1]
    kept = json.loads((root / "reports/metrics.json").read_text())["match"]["ppo"]["validation"]
    assert max(float(each["score"]) for each in points) == pytest.approx(kept)


def test_a_learner_s_stage_names_the_data_set_that_it_learned_from(finished):
    assert finished[1]["train@bc-match-0"].facts["data_set"] == "medium"


@pytest.mark.system
def test_a_learner_s_run_has_what_mlflow_groups_by_and_its_final_scores(tracked):
    (run,) = (r for r in mlflow_runs(tracked)[1] if r.info.run_name == "train@bc-match-0")
    wanted = {"task": "match", "algorithm": "bc", "seed": "0", "data_set": "medium"}
    assert wanted.items() <= run.data.params.items()
    assert run.data.metrics["final/test"] == on_test(tracked, "match")["bc"]["score"]


@pytest.mark.system
def test_the_address_that_ui_prints_opens_a_table_of_scores(tracked):
    from playwright.sync_api import sync_playwright

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    command = "rlyard", "ui", "--port", str(port)
    with started(tracked, *command) as server, sync_playwright() as driver:
        wait_until(is_up, server)
        (address,) = (word for word in server.printed().split() if "#/experiments" in word)
        local = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=local)
        page = browser.new_page(viewport={"width": 1800, "height": 900})
        page.goto(address)
        page.get_by_text("train@bc-match-0").wait_for(timeout=120_000)
        page.get_by_text("final/test").first.wait_for()
        assert not page.get_by_text("evaluate@match").count()


def test_the_episodes_make_up_each_score(root):
    with (root / "reports/episodes.csv").open() as file:
        lines = [line for line in csv.DictReader(file) if line["split"] == "test"]
    for task, count in (("match", 10), ("logged", 4 * 10)):  # The logs have four test models.
        for agent, row in on_test(root, task).items():
            own = [float(e["score"]) for e in lines if (e["task"], e["agent"]) == (task, agent)]
            assert len(own) == count and sum(own) / count == pytest.approx(row["score"])
    assert on_test(root, "match")["bc"]["interval"]["covers"] == ["episodes"]


def test_reference_scores_change_only_the_report(root, tmp_path, monkeypatch, capsys):
    def settings():
        files = (root / "data/_settings").rglob("*.yaml")
        return {file: file.read_text() for file in files}

    root = shutil.copytree(root, tmp_path / "study")
    run_stages(root, "configure")
    before, of_kind = settings(), {"record": ReferenceScore(score=5.0)}
    monkeypatch.setattr(TaskReport, "reference_scores", lambda self, config: of_kind)
    ParamsEdit(root, {"reference_scores.match.optimal": 6, "reference_scores.mach.best": 1}).write()
    run_stages(root, "report", upstream=False)
    assert [f.name for f, text in settings().items() if text != before[f]] == ["report.yaml"]
    ppo, zero = on_test(root, "match")["ppo"], on_test(root, "match")["random"]["score"]
    assert ppo["reference_scores"] == {"optimal": 6, "record": 5}
    assert ppo["normalised_score"] == pytest.approx((ppo["score"] - zero) / (6 - zero))
    assert "reference_scores.mach is not used" in capsys.readouterr().out
