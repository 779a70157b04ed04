"""Everything that the second release stored opens whole, and behaves as it did then."""

import json
import shutil
import sys
from contextlib import closing
from unittest.mock import MagicMock

import mlflow
import numpy as np
import pytest
from commands import call, mlflow_runs
from released_2 import STORED, TASKS, read, unpack_workspace
from safetensors.numpy import load_file

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.agents.marl.cross_play_agents import line_ups
from rlyard.agents.training import LearnerRun, train_learner
from rlyard.data.storage import load_dataset
from rlyard.evaluation.scoring import validation_score
from rlyard.learning.fit import Loop
from rlyard.migrations.params import read_any_params
from rlyard.pipeline import kept_scores
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.system.errors import UserError
from rlyard.system.files import read_versioned
from rlyard.tasks.gymnasium.task import prepare
from rlyard.tasks.loading import load_task
from rlyard.tasks.rollout import mean_score, play
from rlyard.tasks.site.control.controller import Controller
from rlyard.tasks.site.control.journal import open_journal
from rlyard.tasks.site.description import Site
from rlyard.tracking.registry import Registry

WORKSPACE = STORED / "workspace"
LEADERBOARD = read(WORKSPACE / "reports/leaderboard.json")


@pytest.fixture(autouse=True)
def users_code(monkeypatch):
    """The stored environments and learner are found in the current folder."""
    monkeypatch.chdir(STORED / "code")
    yield
    for module in ("plants", "cross_entropy"):
        sys.modules.pop(module, None)


def each_folder(kind):
    for folder in sorted(TASKS.glob(f"*/{kind}/*/")):
        marks = [pytest.mark.system] if (kind, folder.name) == ("checkpoints", "mappo") else []
        yield pytest.param(folder, id=f"{folder.parents[1].name}-{folder.name}", marks=marks)


def stored_score(task, agent, split):
    (row,) = (r for r in LEADERBOARD if (r["task"], r["agent"], r["split"]) == (task, agent, split))
    return row["score"]


@pytest.mark.parametrize("folder", list(each_folder("policies")))
def test_a_policy_takes_the_actions_that_it_took(folder):
    task = folder.parents[1]
    policy = rlyard.load_policy(folder)
    with closing(load_task(task / "prepared").make_env("test")) as env:
        if task.name == "normalised":  # Its normaliser is now switched off, so replay its output.
            policy.reset(env.context)
            seen = np.float32(read(task / "observations.json")[folder.name])
            actions = np.array([policy.act(each, np.zeros(len(each))) for each in seen])
        else:
            actions = play(env, policy).actions[:24]
    expected = read(task / "actions.json")[folder.name]
    assert actions.ravel().tolist() == pytest.approx(expected, abs=1e-3)


def test_a_policy_that_saw_normalised_observations_is_not_scored_on_raw_ones(tmp_path):
    stored = load_task(TASKS / "normalised/prepared")
    prepare("normalised", stored.config, tmp_path)
    policy, task = rlyard.load_policy(TASKS / "normalised/policies/ppo"), load_task(tmp_path)
    with pytest.raises(UserError, match=r"trained under NormalizeObservation.*train it again"):
        validation_score(task, policy)
    policy.conditions = task.conditions
    assert np.isfinite(validation_score(task, policy))


def test_a_team_s_policy_earns_the_returns_that_it_earned():
    matches = line_ups("plants:Pair", [(0, str(STORED / "teams/pair/policy"))], 4)
    found, expected = (
        [match["returns"] for match in each if match["learned"] == "all"]
        for each in (matches, read(STORED / "teams/pair/matches.json"))
    )
    assert len(expected) == 6
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("task", ["continuous", "discrete"])
def test_a_data_set_opens_whole(task):
    episodes = load_dataset(TASKS / task / "offline").episodes
    for field, expected in read(TASKS / task / "episodes.json").items():
        found = [getattr(episode, field).ravel() for episode in episodes]
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("folder", list(each_folder("checkpoints")))
def test_training_resumes_with_all_that_its_checkpoint_holds(folder, tmp_path, monkeypatch):
    task, restore, resumed = folder.parents[1], Loop.restore, {}

    def restore_and_note(loop, path):
        restore(loop, path)
        loop.save(tmp_path / "saved again")
        resumed["position"], resumed["trainer"] = loop.trainer.position, loop.trainer

    monkeypatch.setattr(Loop, "restore", restore_and_note)
    run = LearnerRun(
        **read(folder.parent / "runs.json")[folder.name],
        seed=0,
        device="cpu",
        prepared=task / "prepared",
        offline=task / "offline",
        checkpoints=shutil.copytree(folder, tmp_path / "checkpoints"),
        policy=tmp_path / "policy",
        results=tmp_path / "results",
    )
    run.results.mkdir()
    train_learner(run, MagicMock())

    stored, again = map(load_file, (folder / "checkpoint.safetensors", tmp_path / "saved again"))
    for name in stored.keys() - {"random/cpu"}:
        np.testing.assert_array_equal(again[name], stored[name], err_msg=name)
    assert 0 < resumed["position"] < resumed["trainer"].position
    with closing(load_task(run.prepared).make_env("test")) as env:
        assert np.isfinite(mean_score(env, rlyard.load_policy(run.policy)))


def test_control_goes_on_from_its_state(tmp_path):
    folder, policy = STORED / "control", make_policy(str(TASKS / "site/policies/mpc"))
    site = Site.of_conditions(policy.conditions)
    state = tmp_path / "state.jsonl"
    shutil.copy(folder / "control-state.jsonl", state)
    with open_journal(state, site.homes[0].name, site.steps_a_day) as journal:
        controller = Controller(site, policy, journal)
        readings = (folder / "next-readings.jsonl").read_bytes().splitlines()
        answers = [controller.answer(line) for line in readings]
    expected = (folder / "next-answers.jsonl").read_text().splitlines()
    assert answers == [pytest.approx(json.loads(line), abs=1e-4) for line in expected]


def test_kept_scores_hold_the_leaderboard_s_scores():
    files = sorted(WORKSPACE.glob(".rlyard/scores/*/*.json"))
    assert len(files) == 9
    for file in files:
        for record in read_versioned(file, kept_scores.FORMAT_VERSION)["records"]:
            expected = stored_score(file.parent.name, record["agent"], record["split"])
            assert record["score"] == pytest.approx(expected)


def test_the_workspace_s_params_and_settings_open(tmp_path):
    root = unpack_workspace(tmp_path / "study")
    assert list(read_any_params(root).tasks) == ["district", "continuous"]
    settings = {file: StageSettings.read(file) for file in root.glob("data/_settings/**/*.yaml")}
    transformer = settings[root / "data/_settings/district/learners/dt.yaml"]
    assert transformer.params["train_dt"]["width"] == 4


@pytest.mark.filterwarnings("ignore:.*type hint")
def test_the_tracking_store_opens_and_its_champion_gets_its_score(tmp_path):
    root = unpack_workspace(tmp_path / "study")
    champion = Registry(root, "district").champion()
    expected = stored_score("district", "dt", "validation")
    assert float(champion.tags["validation_score"]) == pytest.approx(expected)
    client, runs = mlflow_runs(root)
    scores = [run.data.metrics.get("final/validation") for run in runs]
    assert len(runs) == 27 and pytest.approx(expected) in scores

    model = mlflow.pyfunc.load_model(client.download_artifacts(champion.run_id, "model", tmp_path))
    env = load_task(root / "data/district/prepared").make_env("validation")
    given = {"observations": env.reset(), "reset": True}
    for _ in range(env.steps):
        step = env.step(model.predict(given))
        given = {"observations": step.observations, "rewards": step.rewards}
    assert env.results()[0]["score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.system
def test_the_workspace_upgrades_and_its_untrained_controllers_keep_their_scores(tmp_path):
    root = unpack_workspace(tmp_path / "study")
    call(root, "git", "init")
    call(root, "rlyard", "upgrade")
    shutil.copytree(TASKS / "continuous/policies/ppo", root / "controllers/earlier")
    earlier = "per_task.continuous.evaluate.controllers.earlier=controllers/earlier"
    call(root, "rlyard", "run", "--jobs", "1", "-S", earlier)
    rows = [row for row in read(root / "reports/leaderboard.json") if row["agent"] != "earlier"]
    assert len(rows) == len(LEADERBOARD)
    for row in rows:
        expected = stored_score(row["task"], row["agent"], row["split"])
        if row["agent"] in ("idle", "no_control", "greedy_rule"):
            assert row["score"] == pytest.approx(expected, abs=1e-4)
    records = read(root / "results/continuous/evaluation.json")
    assert {record["agent"] for record in records if record["trained"]} == {"dt", "earlier"}
