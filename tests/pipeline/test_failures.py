"""A run that is stopped, or that meets a user's mistake half-way."""

import signal
import subprocess
import time

import psutil
import pytest
from commands import call, environment, mlflow_runs

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

CONTROLLERS = """
import pathlib, time

class Stalls:
    def reset(self, context):
        self.size, self.steps = context.batch_size, 0

    def act(self, observations):
        self.steps += 1
        if self.steps == 30 and not pathlib.Path("stalled").exists():
            pathlib.Path("stalled").touch()
            time.sleep(600)
        return [0.1] * self.size

class Confused(Stalls):
    def act(self, observations):
        return [float("nan")] * self.size
"""


@pytest.mark.system
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_nothing_running_and_the_next_goes_on(tmp_path, number):
    root = tmp_path / "workspace"
    create_workspace(root, "tiny")
    (root / "controllers/mine.py").write_text(CONTROLLERS)
    settings = {"collect.mix": {"mine": {"policy": "mine:Stalls"}}, "collect.sequence_length": 12}
    ParamsEdit(root, settings | {"evaluate.controllers.bad": "mine:Confused"}).write()

    with subprocess.Popen(
        ["rlyard", "run", "collect"],
        cwd=root,
        env=environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not (root / "stalled").exists():
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.2)
        children = psutil.Process(run.pid).children(recursive=True)
        assert "Another run is using" in call(root, "rlyard", "run", code=2)
        run.send_signal(number)
        assert (run.stderr.read(), run.wait()) == ("Interrupted.\n", 130)
    alive = psutil.wait_procs(children, timeout=10)[1]
    assert not [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
    assert mlflow_runs(root)[1][-1].info.status == "KILLED"

    printed = call(root, "rlyard", "run", code=2)
    assert "Going on from 10 sequences." in printed and "• tune_rules" not in printed
    assert "error: evaluate@district failed: mine:Confused: The action for Building_11" in printed
    assert "Traceback" not in printed
    tries = [run.info for run in mlflow_runs(root)[1] if run.info.run_name == "evaluate@district"]
    assert [each.status for each in tries] == ["FAILED"]  # A user's mistake gets no second try.
