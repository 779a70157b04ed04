"""The `tiny` preset on the real DVC, Prefect, MLflow and CityLearn."""

import json
import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from importlib import metadata
from unittest.mock import patch
from urllib.request import urlopen

import psutil
import pytest
from commands import call, mlflow_runs
from in_process import run_command
from ruamel.yaml import YAML
from without_servers import run_without_servers

from rlyard.pipeline.dvc.graph import plan_run, stages_to_run
from rlyard.pipeline.kept_scores import KeptScores, name_of
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.running.prefect_server import prefect_server
from rlyard.pipeline.trained_policies import best_policy
from rlyard.system.locations import PACKAGE, template_folder
from rlyard.system.privacy import OPT_OUTS

pytestmark = pytest.mark.xdist_group("pipeline")

STAGES = ["prepare", "tune_rules", "solve_oracle", "collect", "train_dt", "evaluate", "report"]
WITH_WORK = [f"{name}@district" for name in ("prepare", "tune_rules", "solve_oracle", "collect")]
WITH_WORK += ["configure", "train_dt@district-0", "train_dt@district-1", "evaluate@district"]
WITH_WORK += ["report"]
CONTROLLER = """
class Trickle:
    def reset(self, context):
        self.actions = [0.1 / building.battery_capacity for building in context.buildings]

    def act(self, observations):
        return self.actions
"""
SETTINGS = {
    "seeds": [0, 1],
    "compute.device": "cpu",
    "collect.mix.mine": {"policy": "mine:Trickle", "weight": 3},
    "evaluate.controllers.trickle": "mine:Trickle",
}


def new_workspace(parent):
    run_command(parent, "init", "my study", "--preset", "tiny")
    root = parent / "my study"
    (root / "controllers/mine.py").write_text(CONTROLLER)
    ParamsEdit(root, SETTINGS).write()
    return root


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = new_workspace(tmp_path_factory.mktemp("finished"))
    return root, call(root, "rlyard", "run", "--jobs", "2")


@pytest.fixture
def copy(tmp_path, finished):
    return shutil.copytree(finished[0], tmp_path / "copy", symlinks=True)


def leaderboard(root):
    return json.loads((root / "reports/leaderboard.json").read_text())


def stale(root):
    return {name.partition("@")[0] for name in stages_to_run(root)} - {"configure"}


def test_every_controller_is_ranked_on_every_split(finished):
    root, printed = finished
    rows = {(row["agent"], row["split"]): row for row in leaderboard(root)}
    agents = {"no_control", "greedy_rule", "hourly_rule", "oracle", "dt", "trickle"}
    assert set(rows) == {(a, split) for a in agents for split in ("train", "validation", "test")}
    assert all(agent in printed for agent in agents) and "[9/9]" in printed
    assert rows["no_control", "test"]["score"] == 1
    assert {agent for (agent, _), row in rows.items() if not row["legal"]} == {"oracle"}
    dt = rows["dt", "test"]
    assert dt["seeds"] == [0, 1] and len(set(dt["scores"])) == 2
    assert dt["citylearn_score"] == pytest.approx(dt["score"], abs=1e-9)
    assert dt["env_steps"] == 8 * 5 * 71 and dt["train_seconds"] > 0
    metrics = json.loads(call(root, "dvc", "metrics", "show", "--json"))[""]["data"]
    assert metrics["reports/metrics.json"]["data"]["district"]["dt"]["test"] == dt["score"]
    assert list(metrics) == ["reports/metrics.json"]  # Timings are no metrics.
    collected = json.loads((root / "results/district/collect.json").read_text())
    assert collected["policies"]["mine"]["episodes"] == 3
    assert subprocess.check_output(["git", "status", "-s", "--", "data", "mlruns"], cwd=root) == b""


def test_the_report_has_an_interval_and_export_takes_the_seed_that_validation_prefers(finished):
    root, _ = finished
    rows = {row["split"]: row for row in leaderboard(root) if row["agent"] == "dt"}
    low, high = (rows["test"]["interval"][end] for end in ("low", "high"))
    assert low < min(rows["test"]["scores"]) < max(rows["test"]["scores"]) < high
    interval = f"{low:.3f} to {high:.3f}"
    assert interval in (page := (root / "reports/report.html").read_text())
    assert f">numpy</th><td>{metadata.version('numpy')}<" in page
    scores = rows["validation"]["scores"]
    assert best_policy(root, "dt").name == f"seed-{scores.index(min(scores))}"


def test_simulate_repeats_the_leaderboard_s_score(finished):
    root, _ = finished
    (row,) = (r for r in leaderboard(root) if (r["agent"], r["split"]) == ("dt", "validation"))
    split = "data/district/prepared/validation"
    result = json.loads(run_command(root, "simulate", split, "--policy", "dt", "--json"))
    assert result["score"] == row["scores"][0]


def test_mlflow_holds_each_stage_with_its_lineage_and_telemetry(finished):
    root, _ = finished
    client, runs = mlflow_runs(root)
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = {run.info.run_name: run for run in runs if run is not parent}
    lock = YAML().load(root / "dvc.lock")["stages"]
    commit = call(root, "git", "rev-parse", "HEAD").strip()
    assert set(children) == set(WITH_WORK)
    for name, run in children.items():
        assert run.info.status == parent.info.status == "FINISHED"
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.tags["mlflow.source.git.commit"] == commit
        assert run.data.metrics["system/stage_peak_memory_megabytes"] > 50
        assert all(run.data.tags[f"dvc.hash.{d['path']}"] == d["md5"] for d in lock[name]["deps"])
    run = children["train_dt@district-1"]
    assert run.data.params["train_dt.updates"] == "20"
    assert {"task": "district", "algorithm": "dt", "seed": "1"}.items() <= run.data.params.items()
    (row,) = (r for r in leaderboard(root) if (r["agent"], r["split"]) == ("dt", "test"))
    assert run.data.metrics["final/test"] == row["scores"][1]
    assert [m.step for m in client.get_metric_history(run.info.run_id, "loss")] == [10, 20]
    assert run.data.params["version.torch"] == metadata.version("torch")
    files = {each.path for each in client.list_artifacts(run.info.run_id, "policy")}
    assert files == {"policy/config.json", "policy/weights.safetensors"}
    logs = root / ".rlyard/logs/train_dt@district-1"
    assert "loss" in (logs / "metrics.jsonl").read_text() and list(logs.glob("events.out.*"))


@pytest.mark.system
def test_each_tool_finds_its_analytics_off(tmp_path):
    check = """
import os
for name in [name for name in os.environ if name in NAMES]:
    del os.environ[name]
from rlyard.system.privacy import turn_off_analytics
turn_off_analytics()
import dvc.analytics, mlflow.telemetry.utils as mlflow, prefect.settings as prefect
print(dvc.analytics.is_enabled(), not mlflow.is_telemetry_disabled())
print(prefect.get_current_settings().server.analytics_enabled)
""".replace("NAMES", repr([*OPT_OUTS, "PYTEST_CURRENT_TEST", "CI"]))
    assert call(tmp_path, "python", "-c", check).split() == ["False"] * 3


@pytest.mark.system
def test_a_prefect_server_that_takes_half_a_minute_to_start_is_waited_for(tmp_path):
    with patch.dict(os.environ), prefect_server(tmp_path) as wait:
        (server,) = (p for p in psutil.Process().children() if "temporary" in p.cmdline())
        server.suspend()
        threading.Timer(30, server.resume).start()
        wait()
        assert urlopen(os.environ["PREFECT_API_URL"] + "/health").read() == b"true"


def test_prefect_ran_one_task_a_stage(finished):
    with closing(sqlite3.connect(finished[0] / ".rlyard/prefect/prefect.db")) as database:
        assert database.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)]
        tasks = database.execute("SELECT name, state_type FROM task_run").fetchall()
    plays = ["play_rules@district", "play@dt-district-0", "play@dt-district-1"]
    assert sorted(tasks) == sorted((name, "COMPLETED") for name in [*WITH_WORK, *plays])


def test_each_controller_is_played_once_and_a_new_one_costs_only_its_own_play(finished, copy):
    assert "✓ play@dt-district-1" in finished[1] and "  Playing trickle\n" in finished[1]
    (copy / "controllers/other.py").write_text(CONTROLLER.replace("0.1", "-0.1"))
    values = {"evaluate.controllers.drain": "other:Trickle"}
    printed = run_without_servers(copy, values, scores_early=True)
    ran = {line[2:] for line in printed.splitlines() if line.startswith("• ")}
    assert ran == {"configure", "evaluate@district", "report"}
    assert "  Playing drain\n" in printed and "✓ play" not in printed
    assert [row for row in leaderboard(copy) if row["agent"] != "drain"] == leaderboard(finished[0])


def test_kept_scores_go_with_any_change_to_what_they_came_from(copy):
    def unplayed():
        kept = KeptScores("district", copy)
        return {name_of(e.agent, e.seed) for e in kept.unplayed(kept.entrants())}

    assert not unplayed()
    (copy / "controllers/mine.py").write_text(CONTROLLER.replace("0.1", "0.2"))
    assert unplayed() == {"trickle"}
    (copy / "controllers/mine.py").write_text(CONTROLLER)
    (copy / "models/district/dt/seed-1/note.txt").write_text("Changed.")
    assert unplayed() == {"dt-1", "trickle"}  # The user's controller may load any policy.
    plan_run(copy, forced=["evaluate"])
    assert len(unplayed()) == 7


def test_a_second_run_does_nothing_and_never_imports_prefect(copy):
    printed = call(copy, "python", "-X", "importtime", "-m", "rlyard", "run")
    assert "Everything is up to date." in printed
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert "dvc" in imported and not {"prefect", "torch", "mlflow"} & imported


@pytest.mark.parametrize(
    ("setting", "first"),
    [
        ({"train_dt.updates": 21}, "train_dt"),
        ({"collect.seed": 1}, "collect"),
        ({"evaluate.referee": False}, "evaluate"),
    ],
)
def test_a_changed_param_reruns_its_stage_and_what_follows(copy, setting, first):
    ParamsEdit(copy, setting).write()
    assert stale(copy) == set(STAGES[STAGES.index(first) :])


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("agents/dt/model.py", ["train_dt", "evaluate", "report"]),
        ("agents/dreamer/rssm.py", ["report"]),  # Dreamer is switched off.
        ("pipeline/running/doctor.py", []),
        ("evaluation/report/charts.py", ["report"]),
        ("tasks/district/physics.py", STAGES),
        ("tasks/district/__pycache__/physics.nbi", []),
    ],
)
def test_a_change_to_the_installed_library_is_seen(copy, file, expected, monkeypatch):
    installed = shutil.copytree(PACKAGE, copy.parent / "site-packages/rlyard")
    (installed / "_template").symlink_to(template_folder())
    monkeypatch.setattr("rlyard.system.locations.PACKAGE", installed)
    (installed / file).parent.mkdir(exist_ok=True)
    with (installed / file).open("a") as source:
        source.write("# Changed.\n")
    assert stale(copy) == set(expected)


def test_status_says_what_would_run_and_why_and_changes_nothing(copy):
    ParamsEdit(copy, {"train_dt.updates": 21}).write()
    lock = (copy / "dvc.lock").read_text()
    lines = [" ".join(line.split()) for line in run_command(copy, "status").splitlines()]
    assert "train_dt@district-1 train_dt.updates changed from 20 to 21" in lines
    assert "evaluate@district after train_dt" in lines
    assert not any("collect" in line for line in lines)
    assert (copy / "dvc.lock").read_text() == lock


@pytest.mark.system
def test_plain_dvc_repro_gives_the_same_outputs(finished, tmp_path):
    root = new_workspace(tmp_path)
    call(root, "dvc", "repro")

    def outputs(workspace):
        stages = YAML().load(workspace / "dvc.lock")["stages"].values()
        hashes = {out["path"]: out["md5"] for stage in stages for out in stage["outs"]}
        timed = ("training.json", "collect.json", "leaderboard.json", "report.html")
        timed += ("curves.csv", "reports/plots")
        hashes = {path: md5 for path, md5 in hashes.items() if "/_loaded/" not in path}
        timed += ("results/district/oracle", "results/district/hourly_rule")
        rows = [
            row | {"train_seconds": None, "cpu_seconds": None} for row in leaderboard(workspace)
        ]
        return {path: md5 for path, md5 in hashes.items() if not path.endswith(timed)}, rows

    assert outputs(root) == outputs(finished[0])
    assert "models/district/dt/seed-1" in outputs(root)[0]
    # A fork of the warm server may have a few more of our modules and of small packages.
    for file in (file for file in root.glob("results/_loaded/**/*.json") if file.stat().st_size):
        plain, ours = (
            json.loads((r / file.relative_to(root)).read_text()) for r in (root, finished[0])
        )
        assert (
            plain["files"].items() <= ours["files"].items() and plain["modules"] == ours["modules"]
        )
        for name in ("numpy", "numba", "torch"):
            assert plain["packages"].get(name) == ours["packages"].get(name)
    parents = [run.data.tags.get("mlflow.parentRunId") for run in mlflow_runs(root)[1]]
    assert len(parents) == 10 and len(set(parents) - {None}) == 1
