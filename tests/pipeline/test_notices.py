"""What a run tells: in Prefect, in MLflow, and through real blocks to a webhook on loopback."""

import json
import re
import signal
import socket
import time
from pathlib import Path
from unittest import mock

import httpx
import psutil
import pytest
from commands import call, mlflow_runs, started, wait_until
from toy_pipeline import hooks, toy_workspace
from webhook import saving_blocks, webhook

from rlyard.pipeline.nightly import notices
from rlyard.pipeline.nightly.notices import named_blocks, read_settings
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

PASSWORD = "the-meters-password"
FAILS = """
from rlyard.system.errors import UserError
print("half way")
raise UserError(f"The meter refused {os.environ['METER_PASSWORD']}.")
"""
ON_A_SERVER = """
import json, pathlib
from rlyard.pipeline.running.prefect_server import prefect_server

with prefect_server(pathlib.Path.cwd()) as wait:
    wait()
    exec(pathlib.Path("../script.py").read_text())
    from prefect.events.worker import EventsWorker
    EventsWorker.drain_all()
"""
RUN_THE_FLOW = """
from prefect import get_client
from prefect.logging.handlers import APILogWorker
from rlyard.pipeline.nightly import notices
from rlyard.pipeline.running.flow import pipeline

notices.PATIENCE_SECONDS = 8
state = pipeline(return_state=True)
APILogWorker.drain_all()
with get_client(sync_client=True) as client:
    logs = [(str(each.task_run_id), each.message) for each in client.read_logs()]
    links = [(str(each.task_run_id), each.data) for each in client.read_artifacts()]
found = {"state": state.name, "message": state.message, "logs": logs, "links": links}
pathlib.Path("../found.json").write_text(json.dumps(found))
"""


def on_a_server(root, script):
    (root.parent / "script.py").write_text(script)
    return call(root, "python", "-c", ON_A_SERVER)


def notify(root, *names):
    ParamsEdit(root, {"nightly.notify": [f"custom-webhook/{name}" for name in names]}).write()


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("METER_PASSWORD", PASSWORD)
    return toy_workspace(tmp_path / "study")


def test_the_blocks_are_found_in_broken_params_and_forgotten_only_on_purpose(root):
    file, team = root / "params.yaml", ["custom-webhook/team"]
    notify(root, "team")
    text = file.read_text()
    file.write_text(f"seeds: [0, 1\n{text}")
    assert named_blocks(root) == team
    for broken in (text.replace("notify:", "notfy:"), text.replace("notify:", "notify: ["), ""):
        file.write_text(broken or "\0")
        assert named_blocks(root) == team
    file.write_text(text.replace("name: null", "name: north"))
    assert read_settings(root).name == "north"
    file.write_text("seeds: [0, 1\n")
    assert (read_settings(root).name, named_blocks(root)) == ("north", team)
    file.write_text(re.sub(r"^nightly:.*?\n\n", "", text, flags=re.M | re.S))
    assert named_blocks(root) == []


def test_a_notice_that_is_not_taken_goes_out_later_and_only_once(root, monkeypatch):
    blocks = {name: mock.MagicMock() for name in ("up", "down", "removed")}
    monkeypatch.setattr(notices, "_load_block", lambda name: blocks[name.partition("/")[2]])
    for name in ("down", "removed"):
        blocks[name].notify.side_effect = ConnectionError

    def tries_after(seconds):
        with mock.patch.object(time, "time", return_value=time.time() + seconds):
            notices.send_waiting(root)
        return [each.notify.call_count for each in blocks.values()]

    notify(root, *blocks)
    for text in ("First.", "Second."):
        assert len(notices.send(root, notices.Notice("a run failed", text))) == 2
    notify(root, "up", "down")
    assert tries_after(0) == [2, 2, 2] and tries_after(600) == tries_after(700) == [2, 3, 2]
    blocks["down"].notify.side_effect = None
    assert tries_after(2000) == tries_after(9000) == [2, 5, 2]
    late = [each.kwargs["body"] for each in blocks["down"].notify.call_args_list[3:]]
    assert [each.split()[0] for each in late] == ["First.", "Second."]
    assert late[0].count("This notice is late.") == 1

    blocks["down"].notify.side_effect = ConnectionError
    notices.send(root, notices.Notice("a run failed", "Third."))
    assert tries_after(8 * 86400) == [3, 6, 2] and not any(root.glob(".rlyard/notices/waiting/*"))


@pytest.mark.system
def test_a_failure_while_prefect_s_server_is_down_is_told_by_the_next_run(root):
    notify(root, "team")
    fails = """
import pathlib
from rlyard.pipeline.nightly import notices
from rlyard.pipeline.running.telling import Teller

notices.RETRY_SECONDS, notices.PATIENCE_SECONDS = 0, 8
Teller(pathlib.Path.cwd()).failed(OSError("The disk is full."))
"""
    begins = """
from rlyard.pipeline.running.telling import Teller

Teller(pathlib.Path.cwd()).begin()
"""
    with webhook() as (address, received), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        api = f"PREFECT_API_URL=http://127.0.0.1:{closed.getsockname()[1]}/api"
        assert "It will be sent again." in call(root, "env", api, "python", "-c", fails)
        on_a_server(root, saving_blocks(address, "team") + begins)
    (notice,) = received
    assert "The disk is full." in notice["body"] and "is late" in notice["body"]


@pytest.mark.system
def test_a_failed_stage_is_seen_in_prefect_in_mlflow_and_in_one_notice(root, monkeypatch):
    monkeypatch.setenv("PREFECT_LOGGING_LEVEL", "CRITICAL")
    monkeypatch.setenv("PREFECT_UI_URL", "http://127.0.0.1:4321")
    monkeypatch.setenv("RLYARD_MLFLOW_UI", "http://127.0.0.1:5432")
    hooks(root, during=FAILS)
    notify(root, "silent", "broken", "absent", "team")
    with webhook() as (address, received):
        blocks = saving_blocks(address, "silent", "broken", "team")
        printed = on_a_server(root, blocks + RUN_THE_FLOW)
    found = json.loads((root.parent / "found.json").read_text())
    cause = "toy failed: The meter refused ***. (log: .rlyard/logs/toy.log)"
    assert (found["state"], found["message"]) == ("Failed", cause)

    client, runs = mlflow_runs(root)
    (run,) = [run for run in runs if run.info.run_name == "toy"]
    lines = ["afresh", "half way", "error: The meter refused ***."]
    output = Path(client.download_artifacts(run.info.run_id, "output.txt"))
    assert output.read_text().splitlines() == lines
    task, tags = run.data.tags["prefect.task_run"], run.data.tags
    assert f"(http://127.0.0.1:4321/runs/task-run/{task})" in tags["mlflow.note.content"]
    page = f"http://127.0.0.1:5432/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    page += "?workflowType=machine_learning"
    logged = [text for owner, text in found["logs"] if owner == task]
    logged.remove(f"This stage in MLflow: {page}")
    assert logged == lines and found["links"] == [[task, f"[{page}]({page})"]]

    (notice,) = received
    assert re.fullmatch(r"rlyard, study\S*: a run failed", notice["subject"])
    flow_page = f"http://127.0.0.1:4321/runs/flow-run/{tags['prefect.flow_run']}"
    assert notice["body"].splitlines() == [cause, f"Workspace: {root}", flow_page]
    assert printed.count("half way") == 1
    assert printed.index("no block custom-webhook/absent") < printed.index("half way")
    assert "silent: it gave no answer" in printed and "HTTP status 500" in printed
    assert "path-that-is-secret" not in printed and PASSWORD not in json.dumps(found)


@pytest.mark.system
def test_register_tells_of_a_champion_and_of_bad_params(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    with webhook() as (address, received):
        on_a_server(root, saving_blocks(address, "team"))
        settings = ["-S", "nightly.notify=[custom-webhook/team]", "-S", "evaluate.referee=false"]
        call(root, "rlyard", "run", "--register", *settings)
        (notice,) = received
        assert notice["subject"].endswith("there is a new champion")
        assert re.search(r"http://127.0.0.1:5000/#/models/\S+/versions/\d", notice["body"])
        notify(root, "team", "absent")
        assert "no block custom-webhook/absent" in call(root, "rlyard", "run", "--register", code=2)
        (root / "params.yaml").write_text("seeds: [0, 1\n")
        call(root, "rlyard", "run", code=2)
        call(root, "rlyard", "run", "--register", code=2)
    assert [each["subject"].endswith("failed") for each in received] == [False, True, True]
    assert "absent" in received[1]["body"] and "params.yaml, line" in received[2]["body"]


@pytest.mark.system
def test_serve_tells_once_of_each_drop_crash_and_failure_and_not_of_a_cancel(root, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "me:my-own-password")
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "2")
    api, login = f"http://127.0.0.1:{port}/api", ("me", "my-own-password")
    hooks(root, during="print('waiting'); Path('stalled').touch(); time.sleep(600)")
    notify(root, "team")

    def ask(path, **body):
        answer = httpx.post(f"{api}/{path}", json=body, auth=login, trust_env=False, timeout=60)
        return answer.raise_for_status().json()

    def start():
        (root / "stalled").unlink(missing_ok=True)
        (deployment,) = ask("deployments/filter", deployments={"name": {"any_": ["scheduled"]}})
        return ask(f"deployments/{deployment['id']}/create_flow_run")["id"]

    def told(run):
        return [each for each in received if f":{port}/runs/flow-run/{run}" in each["body"]]

    def state_of(run):
        return ask("flow_runs/filter", flow_runs={"id": {"any_": [run]}})[0]["state_type"]

    def process_of(run):
        children = psutil.Process(serve.pid).children(recursive=True)
        return next(each for each in children if each.environ().get("PREFECT__FLOW_RUN_ID") == run)

    command = ["rlyard", "serve", "--cron", "0 0 29 2 *", "--port", str(port)]
    with webhook() as (address, received), started(root, *command) as serve:
        wait_until(lambda: "no block custom-webhook/team" in serve.printed(), serve)
        assert "slack-webhook" in {each["slug"] for each in ask("block_types/filter")}
        call(root, "env", f"PREFECT_API_URL={api}", "python", "-c", saving_blocks(address, "team"))
        wait_until(lambda: len(ask("deployments/filter")) == 2, serve)

        cancelled = start()
        wait_until((root / "stalled").exists, serve)
        dropped = start()
        wait_until(lambda: told(dropped), serve)
        ask(f"flow_runs/{cancelled}/set_state", state={"type": "CANCELLING"})
        wait_until(lambda: state_of(cancelled) == "CANCELLED", serve)
        crashed = []
        for number in (signal.SIGKILL, signal.SIGTERM):
            crashed.append(start())
            wait_until((root / "stalled").exists, serve)
            process_of(crashed[-1]).send_signal(number)
            wait_until(lambda: told(crashed[-1]) and state_of(crashed[-1]) == "CRASHED", serve)
        (root / "params.yaml").write_text("seeds: [0, 1\n")
        failed = start()
        wait_until(lambda: "failed. params.yaml, line" in serve.printed(), serve)
        assert "waiting" in [each["message"] for each in ask("logs/filter")]
    assert [len(told(run)) for run in (dropped, *crashed, failed)] == [1, 1, 1, 1]
    assert len(received) == 4 and told(dropped)[0]["subject"].endswith("a run was dropped")
    client, runs = mlflow_runs(root)
    stages = [run.info for run in runs if run.info.run_name == "toy"]
    assert [each.status for each in stages] == ["KILLED"] * 3
    for each in stages:
        assert "waiting" in Path(client.download_artifacts(each.run_id, "output.txt")).read_text()
