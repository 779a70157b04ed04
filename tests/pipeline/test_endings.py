"""Stages that hang, exit early or are killed, and workspaces that can't be written."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import psutil
import pytest
from commands import assert_all_ended, call, mlflow_runs, started, wait_until
from toy_pipeline import hooks, recorded, toy_workspace

from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.running.runner import Runner, StageFailed
from rlyard.tracking.relay import PIPELINE_RUN

system = pytest.mark.system
STORED = Path(__file__).parents[1] / "released/1"
# PyDLL keeps the interpreter's lock, and locking a mutex twice ignores signals.
HANG_IN_C = """
    import ctypes
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path("pids").write_text(f"{os.getpid()} {child.pid}")
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)
"""


@pytest.fixture
def root(tmp_path):
    return toy_workspace(tmp_path / "study", params=["train_dt", "compute"])


@pytest.fixture
def failure(root, monkeypatch):
    """Runs the stage with this code in its body, and gives how it failed."""
    monkeypatch.setenv(PIPELINE_RUN, "test")

    def run(code):
        hooks(root, during=code)
        with Runner(root) as runner, pytest.raises(StageFailed) as failed:
            runner.run("toy")
        assert not recorded(root)
        return failed.value

    return run


@system
def test_a_stage_that_hangs_in_c_is_ended_with_its_children_and_can_be_resumed(root, failure):
    ParamsEdit(root, {"compute.stage_timeout": 8}).write()
    failed = failure(HANG_IN_C)
    assert "toy was ended after 8 s, the limit of compute.stage_timeout" in failed.cause
    assert failed.by_user  # So the flow doesn't try again.
    pids = [int(pid) for pid in (root / "pids").read_text().split()]
    assert_all_ended([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)])
    ParamsEdit(root, {"compute.stage_timeout": None}).write()
    hooks(root)
    assert "resumed" in call(root, "dvc", "repro", "toy")


@pytest.mark.parametrize(
    ("code", "message", "by_user"),
    [
        ("os._exit(0)", "toy exited before its work was done", True),
        ("sys.exit(3)", "called sys.exit(3) before toy was done", True),
        pytest.param("sys.exit(0)", "called sys.exit(0) before toy was done", True, marks=system),
        pytest.param("os.kill(os.getpid(), 9)", "memory ran out", False, marks=system),
    ],
)
def test_a_stage_that_ends_early_is_no_success(failure, code, message, by_user):
    failed = failure(code)
    assert message in failed.cause and failed.by_user == by_user


@system
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_a_signal_to_a_stage_or_to_its_group_interrupts_its_body_once(root, send, number):
    cleans_up = """
        try:
            Path("waiting").touch()
            time.sleep(600)
        finally:
            time.sleep(2)
            print("cleaned up")
    """
    hooks(root, during=cleans_up)
    command = ["env", "--default-signal=INT", "python", "stages/toy.py"]
    with started(root, *command) as stage:
        wait_until((root / "waiting").exists, stage)
        send(stage.pid, number)
        assert stage.wait(300) == 130 and "cleaned up" in stage.printed()
    assert mlflow_runs(root)[1][-1].info.status == "KILLED"


def test_the_timeout_is_not_in_a_stage_s_lineage():
    whole_block = {"params": {"params.yaml": {"compute": {"threads": 2, "stage_timeout": 9}}}}
    assert Lineage.of_record(whole_block).params == {"compute.threads": 2}


@system
def test_serve_limits_stages_and_says_when_a_run_is_dropped_or_fails(root):
    wait_then_fail = """
        from rlyard.pipeline.resources import time_limit
        from rlyard.system.errors import UserError
        print("Its limit is", time_limit(stage.params.compute), flush=True)
        while not Path("go").exists():
            time.sleep(0.2)
        raise UserError("a made-up fault")
    """
    hooks(root, during=wait_then_fail)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with started(root, "rlyard", "serve", "--every", "15", "--port", str(port)) as serve:
        wait_until(lambda: "dropped, because the last one is still" in serve.printed(), serve)
        (root / "go").touch()
        wait_until(lambda: " failed. " in serve.printed(), serve)
        notice = next(line for line in serve.printed().splitlines() if " failed. " in line)
        assert notice.startswith("The run due at") and "toy failed: a made-up fault" in notice
        assert "Its limit is 86400" in serve.printed()


@system
@pytest.mark.skipif(os.geteuid(), reason="a read-only mount needs root")
@pytest.mark.parametrize(
    ("folder", "command"),
    [
        (".", "run"),
        (".", "run -S seeds=[1]"),
        (".rlyard/logs", "run"),
        (".", "tune dt"),
        (".", "serve"),
        (".", "ui"),
        (".", "init new"),
        (".", f"export {STORED}/dt"),
        (".", f"data import {STORED}/offline --to new"),
        (".", f"data export {STORED}/offline --to new.pkl"),
    ],
)
def test_a_read_only_workspace_gets_a_message(root, folder, command):
    for name in ("mlruns/mlflow.db", ".rlyard/logs/old.log"):
        (root / name).parent.mkdir(parents=True)
        (root / name).touch()
    script = f"mount --bind -o ro {root / folder} {root / folder} && cd {root} && rlyard {command}"
    (line,) = call(root, "unshare", "--mount", "sh", "-c", script, code=2).splitlines()
    assert line.startswith(f"error: {root}") and "read-only" in line.lower()


def test_a_stage_counts_its_start_up_and_seeds_the_global_generators(root, monkeypatch):
    monkeypatch.setenv(PIPELINE_RUN, "test")
    before = "Path('start-up').write_text(str(time.process_time()))"
    during = "import random, numpy; print('drew', random.random(), numpy.random.rand())"
    hooks(root, before="while time.process_time() < 1.5: pass\n" + before, during=during)
    draws = [
        re.search("drew .*", call(root, "dvc", "repro", "--force", "toy"))[0] for _ in range(2)
    ]
    assert draws[0] == draws[1]
    usage = json.loads((root / ".rlyard/logs/toy/usage.json").read_text())
    assert usage["cpu_seconds"] > float((root / "start-up").read_text())


@pytest.mark.parametrize("command", [("rlyard", "run"), ("dvc", "repro", "toy")])
def test_a_locale_that_lacks_a_printed_character_stops_nothing(root, monkeypatch, command):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    hooks(root, during="print('tick', chr(0x2713))")
    assert "tick ?" in call(root, *command)
