"""A stage's record on its way to MLflow.

A stage never talks to MLflow. It appends events to a journal, and the relay delivers them. So a
stage doesn't pay for MLflow's import, a server that is down loses nothing, and a stage that was
killed outright is recognised by a journal that has no end and no writer.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from rlyard.tracking.links import PrefectTask

FORMAT_VERSION = 2
EVENTS, WRITER_LOCK, ARTIFACTS = "events.jsonl", "writer.lock", "artifacts"
OUTPUT, PREFECT_TASK = "output.txt", "prefect.json"  # The runner adds these.
HELD_FOLDER = "RLYARD_JOURNAL"  # The runner names the folder that it holds for a stage in this.


def journals_folder(root: Path) -> Path:
    return root / "mlruns" / "journals"


def _new_folder(root: Path, stage: str) -> Path:
    name = stage.partition("@")[0].rpartition("/")[2]  # A subfolder's stage is sub/dvc.yaml:name.
    folder = journals_folder(root) / f"{time.time_ns()}-{name}"
    folder.mkdir(parents=True)
    return folder


@contextlib.contextmanager
def held_folder(
    root: Path, stage: str, task: PrefectTask | None
) -> Iterator[tuple[Path, Callable[[str], None]]]:
    """Yield a folder for a stage's journal, and a function that adds a line to its output.

    The caller is the journal's writer during the block. So the journal is complete only with the
    stage's last words, which come after its end, or after it was killed.
    """
    folder = _new_folder(root, stage)
    with FileLock(folder / WRITER_LOCK), (folder / OUTPUT).open("ab", 0) as output:

        def add_line(line: str) -> None:
            with contextlib.suppress(OSError):  # On a full disk, let the stage say so.
                output.write(f"{line}\n".encode())

        try:
            if task:
                task.write(folder / PREFECT_TASK)
            yield folder, add_line
        finally:
            if not (folder / EVENTS).exists():  # The command keeps no journal, and so has no run.
                shutil.rmtree(folder, ignore_errors=True)


class Journal:
    def __init__(
        self,
        root: Path,
        stage: str,
        pipeline_run: str,
        params: Mapping[str, Any],
        tags: Mapping[str, str],
    ) -> None:
        held = os.environ.pop(HELD_FOLDER, "")  # Whatever the stage starts must not write there.
        self._folder = Path(held) if held else _new_folder(root, stage)
        self._alive = FileLock(self._folder / WRITER_LOCK)
        if not held:
            self._alive.acquire()
        self._writing = threading.Lock()  # Telemetry writes from its own thread.
        if (self._folder / EVENTS).exists():  # The stage has restarted, and goes on in its run.
            self._append("end", status="KILLED")  # Unless it lives to say otherwise.
            return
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
