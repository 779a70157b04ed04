"""A stage's record on its way to MLflow.

A stage never talks to MLflow. It appends events to a journal, and the relay delivers them. So a
stage doesn't pay for MLflow's import, a server that is down loses nothing, and a stage that was
killed outright is recognised by a journal that has no end and no writer.
"""

from __future__ import annotations

import json
import shutil
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

FORMAT_VERSION = 2
EVENTS, WRITER_LOCK, ARTIFACTS = "events.jsonl", "writer.lock", "artifacts"


def journals_folder(root: Path) -> Path:
    return root / "mlruns" / "journals"


class Journal:
    def __init__(
        self,
        root: Path,
        stage: str,
        pipeline_run: str,
        params: Mapping[str, Any],
        tags: Mapping[str, str],
    ) -> None:
        self._folder = journals_folder(root) / f"{time.time_ns()}-{stage.partition('@')[0]}"
        self._folder.mkdir(parents=True)
        self._alive = FileLock(self._folder / WRITER_LOCK)
        self._alive.acquire()
        self._writing = threading.Lock()  # Telemetry writes from its own thread.
        self._append(
            "start",
            format_version=FORMAT_VERSION,
            stage=stage,
            pipeline_run=pipeline_run,
            params=params,
            tags=tags,
        )

    def _append(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, "time": time.time_ns() // 1_000_000} | fields)
        with self._writing, (self._folder / EVENTS).open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def __call__(self, step: int, metrics: Mapping[str, float]) -> None:
        self._append("metrics", step=step, metrics=metrics)

    def add_facts(self, facts: Mapping[str, Any]) -> None:
        """Add params to the run. One named `data_set` also becomes the run's data set."""
        self._append("metrics", params=facts)

    def add_for_policy(self, policy_hash: str, metrics: Mapping[str, float]) -> None:
        """Add metrics to the runs whose param `policy_hash` has this value."""
        self._append("policy", name=policy_hash, metrics=metrics)

    def add_artifact(self, path: Path, name: str) -> None:
        """Add a copy of the file or folder, since it may change before it is delivered."""
        copy = self._folder / ARTIFACTS / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, copy, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, copy)
        self._append("artifact", name=name)

    def end(self, status: str) -> None:
        self._append("end", status=status)
        self._alive.release()
