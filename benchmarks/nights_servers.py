"""The servers of nights.py, all on loopback: Prefect under `rlyard serve`, and MLflow."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

_PATIENCE_SECONDS = 900


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(what: str, find: Callable[[], Any], pause: float = 0.5) -> Any:
    """Return the first true answer of `find`."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(pause)
    return found


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class Server:
    """This runs a Python module in the background, and appends its output to `log`."""

    def __init__(self, arguments: list[str], folder: Path, health: str, log: Path) -> None:
        self._arguments, self._folder, self._health, self.log = arguments, folder, health, log
        self.process: psutil.Popen | None = None

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", *self._arguments],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_for(self._health, self._answers)

    def _answers(self) -> bool:
        if self.process is None or self.process.poll() is not None:
            sys.exit(f"A server did not start. See {self.log}.")
        with contextlib.suppress(OSError), urllib.request.urlopen(self._health, timeout=60):
            return True
        return False

    def family(self) -> list[psutil.Process]:
        if self.process is None or self.process.poll() is not None:
            return []
        return [self.process, *self.process.children(recursive=True)]

    def stop(self) -> None:
        if family := self.family():
            family[0].terminate()
            kill(psutil.wait_procs(family, timeout=20)[1])
        self.process = None

    def cpu_seconds(self) -> float:
        """Return the CPU time of the server and of all that it has started, ended or not."""
        total = 0.0
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total


def mlflow_server(folder: Path) -> Server:
    """Return a tracking server that stores its data in `folder`, and point MLflow at it."""
    folder.mkdir()
    address = os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{(port := free_port())}"
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    arguments = ["mlflow", "server", "--port", str(port), "--workers", "1"]
    arguments += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", "files"]
    return Server(arguments, folder, f"{address}/health", folder.with_suffix(".log"))


class Schedule(Server):
    """This is `rlyard serve`, whose runs start when the benchmark says that a night has come."""

    def __init__(self, root: Path) -> None:
        self._api = f"http://127.0.0.1:{(port := free_port())}/api"
        os.environ["PREFECT_RUNNER_POLL_FREQUENCY"] = "2"
        # No run falls due by itself within the 100 days that Prefect looks ahead.
        month = (time.localtime().tm_mon + 5) % 12 + 1
        arguments = ["rlyard", "serve", "--port", str(port), "--cron", f"0 2 1 {month} *"]
        super().__init__(arguments, root, f"{self._api}/health", root.with_name("serve.log"))

    def connect(self, webhook: str) -> None:
        """Save a notification block that posts to `webhook`, and wait for the deployment."""
        password = (self._folder / ".rlyard/prefect/password").read_text().strip()
        os.environ |= {"PREFECT_API_URL": self._api, "PREFECT_API_AUTH_STRING": password}
        os.environ["PREFECT_HOME"] = str(self._folder.with_name("prefect"))
        from prefect import get_client
        from prefect.blocks.notifications import CustomWebhookNotificationBlock

        fields = {"subject": "{{subject}}", "body": "{{body}}"}
        CustomWebhookNotificationBlock(name="team", url=webhook, json_data=fields).save("team")
        self._client = get_client(sync_client=True)
        self._deployment = wait_for(
            "the deployment",
            lambda: [d.id for d in self._client.read_deployments() if d.name == "scheduled"],
        )[0]

    def run(self, kill_when: Callable[[], bool] | None = None) -> Any:
        """Make one run of the deployment, and return its last state once its processes are gone."""
        idle = set(self.family())

        def of_the_run() -> list[psutil.Process]:
            return [process for process in self.family() if process not in idle]

        def last_state() -> Any:
            state = self._client.read_flow_run(run.id).state
            return state if state and state.is_final() else None

        # With one job, no controller is played outside a stage.
        run = self._client.create_flow_run_from_deployment(self._deployment, parameters={"jobs": 1})
        if kill_when:
            wait_for("the moment of the kill", kill_when, pause=0.02)
            kill(of_the_run())
        state = wait_for("the run's end", last_state, pause=2)
        wait_for("the run's processes to end", lambda: not of_the_run())
        return state
