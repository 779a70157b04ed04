"""Schedules on a real Prefect server, and the model registry on a real MLflow."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
from commands import assert_all_ended, call, mlflow_runs, started, wait_until

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

pytestmark = pytest.mark.system

LOGIN = ("me", "my-own-password")

STALLS = """
import pathlib, time

class Stalls:
    def reset(self, context):
        pathlib.Path("stalled").touch()
        time.sleep(600)

    act = reset
"""
PLAY_THE_CHAMPION = """
import mlflow, numpy
from rlyard.tasks.loading import load_task
from pathlib import Path

model = mlflow.pyfunc.load_model("models:/rlyard-district@champion")
env = load_task(Path("data/district/prepared")).make_env("validation")
for _ in range(2):
    given = {"observations": env.reset(), "reset": True}
    for _ in range(env.steps):
        step = env.step(model.predict(given))
        given = {"observations": step.observations, "rewards": step.rewards}
    print("score", env.results()[0]["score"])
"""


@pytest.fixture
def root(tmp_path):
    create_workspace(tmp_path / "study", "tiny")
    ParamsEdit(tmp_path / "study", {"evaluate.referee": False}).write()
    return tmp_path / "study"


@pytest.fixture(autouse=True)
def own_password(monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", ":".join(LOGIN))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ask(port, path, **body):
    """None while the server is not up."""
    try:
        address = f"http://127.0.0.1:{port}/api/{path}"
        answer = httpx.post(address, json=body, auth=LOGIN, trust_env=False)
        return answer.raise_for_status().json()
    except httpx.TransportError:
        return None


def flow_runs(port, state):
    return ask(port, "flow_runs/filter", flow_runs={"state": {"type": {"any_": [state]}}}) or []


def validation_score(root):
    return json.loads((root / "reports/metrics.json").read_text())["district"]["dt"]["validation"]


def baseline_score(root):
    scores = json.loads((root / "reports/metrics.json").read_text())["district"]
    return min(scores[rule]["validation"] for rule in ("no_control", "greedy_rule", "hourly_rule"))


def champion_s_scores(root, uri):
    printed = call(root, "env", f"MLFLOW_TRACKING_URI={uri}", "python", "-c", PLAY_THE_CHAMPION)
    return [float(score) for score in re.findall(r"^score (.*)", printed, re.MULTILINE)]


def test_serve_fires_retrains_only_what_changed_and_keeps_a_rollback(root):
    port = free_port()
    with started(root, "rlyard", "serve", "--every", "20", "--port", str(port)) as serve:
        wait_until(lambda: len(flow_runs(port, "COMPLETED")) >= 2, serve)
        assert "Another `rlyard serve`" in call(root, "rlyard", "serve", code=2)
        assert (
            "Prefect"
            in httpx.get(f"http://127.0.0.1:{port}", trust_env=False, follow_redirects=True).text
        )
        runs = sorted(flow_runs(port, "COMPLETED"), key=lambda run: run["start_time"])
        assert runs[0]["end_time"] < runs[1]["start_time"]
        found = ask(port, "artifacts/filter", artifacts={"type": {"any_": ["table"]}})
        tables = {each["flow_run_id"]: each["data"] for each in found}
        assert all(repr(validation_score(root)) in tables[run["id"]] for run in runs[:2])
        assert {task["flow_run_id"] for task in ask(port, "task_runs/filter")} == {runs[0]["id"]}
        family = psutil.Process(serve.pid).children(recursive=True)
        serve.send_signal(signal.SIGTERM)
        serve.wait(120)
    assert_all_ended(family)
    files = (file for file in root.rglob("*") if file.is_file())
    assert not [file for file in files if LOGIN[1].encode() in file.read_bytes()]

    first, root = validation_score(root), root.rename(root.with_name("moved"))
    longer = ["-S", "train_dt.updates=200", "-S", "train_dt.evaluate_every=200"]
    printed = call(root, "rlyard", "run", "--register", *longer)
    # Three days can't show that any policy beats the baseline, which was the first champion.
    assert "is still the champion" in printed and "version 3 (dt" in printed
    assert (best := validation_score(root)) < first
    uri = f"sqlite:///{root}/mlruns/mlflow.db"
    assert champion_s_scores(root, uri) == [pytest.approx(baseline_score(root))] * 2
    call(root, "rlyard", "champion", "rollback", "3")
    assert "champion release" in call(root, "rlyard", "run", "--register")
    assert champion_s_scores(root, uri) == [best, best]


@contextmanager
def mlflow_on_postgresql(root):
    """Yields the server's address."""
    programs = next(Path("/usr/lib/postgresql").glob("*/bin"), None) or pytest.skip("no PostgreSQL")
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        make = [programs / "initdb", "--no-sync", "--auth=trust", "--username=rlyard", folder]
        subprocess.run(make, check=True, capture_output=True, cwd=folder, **user)
        port, store = free_port(), f"postgresql+psycopg://rlyard@/postgres?host={folder}"
        database = [programs / "postgres", "-D", folder, "-k", folder, "-h", ""]
        server = ["env", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false", "mlflow", "server"]
        server += ["--backend-store-uri", store, "--port", str(port), "--workers", "1"]
        with started(folder, *database, **user), started(root.parent, *server) as mlflow:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, mlflow)
            yield f"http://127.0.0.1:{port}"


def test_a_worker_runs_prefect_yaml_s_deployment_and_a_cancel_leaves_nothing(root, monkeypatch):
    port = free_port()
    monkeypatch.setenv("PREFECT_HOME", str(root.parent / "prefect"))
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{port}/api")
    monkeypatch.setenv("PREFECT_WORKER_ENABLE_CANCELLATION", "true")
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", ":".join(LOGIN))
    monkeypatch.setenv("PWD", str(root))
    ParamsEdit(root, {"nightly.name": "rlyard"}).write()  # On a server, it names the model.
    server = ["prefect", "server", "start", "--no-ui", "--port", str(port)]
    with mlflow_on_postgresql(root) as uri, started(root, *server) as process:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        wait_until(lambda: ask(port, "work_pools/filter") is not None, process)
        make_pool = ["--pool", "rlyard-process", "--type", "process", "--run-once"]
        call(root, "prefect", "worker", "start", *make_pool)
        call(root, "prefect", "--no-prompt", "deploy", "--all")
        found = {each["name"]: each for each in ask(port, "deployments/filter")}
        assert sorted(found) == ["nightly", "on-demand"]
        assert found["nightly"]["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
        assert found["nightly"]["global_concurrency_limit"]["limit"] == 1

        def trigger():
            return ask(port, f"deployments/{found['on-demand']['id']}/create_flow_run")["id"]

        with started(
            root.parent, "prefect", "worker", "start", "--pool", "rlyard-process"
        ) as worker:
            trigger()
            wait_until(lambda: flow_runs(port, "COMPLETED") + flow_runs(port, "FAILED"), worker)
            assert champion_s_scores(root, uri) == [pytest.approx(baseline_score(root))] * 2

            (root / "controllers/mine.py").write_text(STALLS)
            ParamsEdit(root, {"collect.mix": {"mine": {"policy": "mine:Stalls"}}}).write()
            run = trigger()
            wait_until((root / "stalled").exists, worker)
            family = psutil.Process(worker.pid).children(recursive=True)
            ask(port, f"flow_runs/{run}/set_state", state={"type": "CANCELLING"})
            wait_until(lambda: flow_runs(port, "CANCELLED"), worker)
            assert_all_ended(family)
        statuses = [each.info.status for each in mlflow_runs(root)[1]]
        assert "RUNNING" not in statuses and statuses[-1] == "KILLED"
