"""Turning journals into MLflow runs: one parent a pipeline run, and one child a stage."""

from __future__ import annotations

import json
import re
import shutil
import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run

from rlyard.system.files import check_version, read_json, write_json
from rlyard.tracking import journal, store

PARENT_TAG, PIPELINE_RUN_TAG = "mlflow.parentRunId", "rlyard.pipeline_run"
_MAX_PARAM_LENGTH = 6000


def _legal(name: str) -> str:
    """A user's name for something, in the characters that MLflow takes."""
    parts = (re.sub(r"[^\w\-. :]|^\.+", "_", part) or "_" for part in name.split("/"))
    return "/".join(parts)[:250]


def _event(line: bytes) -> dict[str, Any] | None:
    """A full disk may have cut a line off. The next event then starts within it."""
    try:
        return json.loads(line[line.rfind(b'{"kind": "') :])
    except ValueError:
        return None


def _has_writer(folder: Path) -> bool:
    try:
        with FileLock(folder / journal.WRITER_LOCK, blocking=False):
            return False
    except Timeout:
        return True


class Courier:
    """Delivers a workspace's journals. Any number may run at once: they take turns."""

    def __init__(self, root: Path) -> None:
        self._root, self._journals = root, journal.journals_folder(root)
        self._journals.mkdir(parents=True, exist_ok=True)
        # Also keeps two processes from racing to create a new store's tables.
        self._turn = FileLock(self._journals.with_name("delivery.lock"))
        with self._turn:
            self.client = MlflowClient(store.tracking_uri(root))
            experiment = self.client.get_experiment_by_name(store.EXPERIMENT)
            if experiment is None:
                location = None if store.own_store() else store.artifact_location(root)
                self.experiment = self.client.create_experiment(store.EXPERIMENT, location)
            else:
                self.experiment = experiment.experiment_id
                if experiment.lifecycle_stage == "deleted":
                    self.client.restore_experiment(self.experiment)
            store.follow_workspace(root)

    def deliver(self) -> None:
        with self._turn:
            for events in sorted(self._journals.glob(f"*/{journal.EVENTS}")):
                self._deliver(events.parent)

    def _deliver(self, folder: Path) -> None:
        alive = _has_writer(folder)  # Before reading, or an ending stage would look killed.
        receipt = folder / "delivered.json"
        state: dict[str, Any] = read_json(receipt) if receipt.exists() else {"offset": 0}
        with (folder / journal.EVENTS).open("rb") as file:
            file.seek(state["offset"])
            lines = [line for line in file if line.endswith(b"\n")]
        events = [event for event in map(_event, lines) if event]
        if "run" not in state and events:
            check_version(events[0], journal.FORMAT_VERSION, folder)
            state |= self._start(events[0])
            write_json(receipt, state)
        if events:
            self._send(state["run"], events, folder)
            state |= {"time": events[-1]["time"], "status": events[-1].get("status", "KILLED")}
            write_json(receipt, state | {"offset": state["offset"] + sum(map(len, lines))})
        if not alive:
            if "run" in state:
                self._end(state)
            shutil.rmtree(folder)

    def _runs(self, tag: str, value: str) -> list[Run]:
        return self.client.search_runs(
            [self.experiment], f"tags.`{tag}` = '{value}'", order_by=["start_time ASC"]
        )

    def _start(self, event: dict[str, Any]) -> dict[str, str]:
        client, tags = self.client, event["tags"]
        if parents := self._runs(PIPELINE_RUN_TAG, event["pipeline_run"]):
            parent = parents[0].info.run_id
            client.update_run(parent, status="RUNNING")
        else:
            shared = {name: value for name, value in tags.items() if not name.startswith("dvc.")}
            name = time.strftime("pipeline %Y-%m-%d %H:%M:%S", time.localtime(event["time"] / 1000))
            name = tags.get("rlyard.study", name)
            shared[PIPELINE_RUN_TAG] = event["pipeline_run"]
            parent = client.create_run(self.experiment, event["time"], shared, name).info.run_id
        tags = {_legal(name): value for name, value in tags.items()} | {PARENT_TAG: parent}
        run = client.create_run(self.experiment, event["time"], tags, event["stage"])
        return {"run": run.info.run_id, "parent": parent}

    def _send(self, run: str, events: list[dict[str, Any]], folder: Path) -> None:
        metrics = [
            Metric(_legal(name), value, event["time"], event["step"])
            for event in events
            for name, value in event.get("metrics", {}).items()
        ]
        params = [
            Param(_legal(name), str(value)[:_MAX_PARAM_LENGTH])
            for event in events
            for name, value in event.get("params", {}).items()
        ]
        self.client.log_batch(run, metrics, params)
        for event in events:
            if event["kind"] == "artifact":
                self.client.log_artifact(run, str(folder / journal.ARTIFACTS / event["name"]))

    def _end(self, state: dict[str, Any]) -> None:
        self.client.set_terminated(state["run"], state["status"], state["time"])
        # A stage that was tried again counts by its last try.
        children = {run.info.run_name: run.info for run in self._runs(PARENT_TAG, state["parent"])}
        statuses = {child.status for child in children.values()}
        if "RUNNING" not in statuses:
            worst = next((bad for bad in ("FAILED", "KILLED") if bad in statuses), "FINISHED")
            self.client.set_terminated(state["parent"], worst, state["time"])
