"""Where `train` sends what it logs. An output is called with a list of (step, name, array)."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.files import read_versioned, write_json
from rlyard.system.privacy import turn_off_analytics
from rlyard.system.videos import encode_gif
from rlyard.tracking import outputs

Summaries = Sequence[tuple[int, str, np.ndarray]]
Folder = str | os.PathLike[str]


def _split(summaries: Summaries) -> tuple[int, dict[str, float], dict[str, np.ndarray]]:
    """Return the latest step, the scalars by name, and the videos by name."""
    numbers = {name: float(value) for _, name, value in summaries if np.ndim(value) == 0}
    videos = {name: value for _, name, value in summaries if np.ndim(value) == 4}
    return max(step for step, _, _ in summaries), numbers, videos


class TerminalOutput:
    def __init__(self, seconds: float = 0.0) -> None:
        """Print each kind of line at most once in `seconds`."""
        self._output = outputs.TerminalOutput(seconds)

    def __call__(self, summaries: Summaries) -> None:
        self._output(*_split(summaries)[:2])


class JSONLOutput:
    def __init__(self, logdir: Folder) -> None:
        self._path = Path(logdir).expanduser() / "metrics.jsonl"

    def __call__(self, summaries: Summaries) -> None:
        outputs.JSONLOutput(self._path)(*_split(summaries)[:2])


class TensorBoardOutput:
    def __init__(self, logdir: Folder, fps: int = 20) -> None:
        self._folder, self._fps = Path(logdir).expanduser(), fps
        self._output: outputs.TensorBoardOutput | None = None

    def __call__(self, summaries: Summaries) -> None:
        self._output = self._output or outputs.TensorBoardOutput(self._folder)
        step, numbers, videos = _split(summaries)
        self._output(step, {f"scalars/{name}": value for name, value in numbers.items()})
        for name, frames in videos.items():
            self._output.add_video(step, name, frames, self._fps)

    def close(self) -> None:
        if self._output:
            self._output.close()
            self._output = None


class MLflowOutput:
    """This logs one MLflow run for each `logdir`, to MLFLOW_TRACKING_URI or `logdir/mlflow.db`."""

    def __init__(self, logdir: Folder, experiment: str = "dreamerv2", fps: int = 20) -> None:
        self._folder, self._experiment = Path(logdir).expanduser().resolve(), experiment
        self._fps, self._run = fps, ""
        self._client: Any = None

    def open(self, params: Mapping[str, Any] | None = None) -> None:
        turn_off_analytics()
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._folder.mkdir(parents=True, exist_ok=True)
        shared = os.environ.get("MLFLOW_TRACKING_URI")
        client = self._client = MlflowClient(shared or f"sqlite:///{self._folder / 'mlflow.db'}")
        found = client.get_experiment_by_name(self._experiment)
        artifacts = None if shared else str(self._folder / "artifacts")
        experiment = (
            found.experiment_id if found else client.create_experiment(self._experiment, artifacts)
        )
        note = self._folder / "mlflow_run.json"
        earlier = read_versioned(note, 1)["run_id"] if note.exists() else None
        if earlier and client.search_runs([experiment], f"attributes.run_id = {earlier!r}"):
            self._run = earlier
            client.update_run(earlier, status="RUNNING")
        else:
            self._run = client.create_run(experiment, run_name=self._folder.name).info.run_id
            entries = [Param(key, str(value)) for key, value in (params or {}).items()]
            client.log_batch(self._run, params=entries)
            write_json(note, {"format_version": 1, "run_id": self._run})

    def __call__(self, summaries: Summaries) -> None:
        if self._client is None:
            self.open()
        from mlflow.entities import Metric

        step, numbers, videos = _split(summaries)
        now = time.time_ns() // 1_000_000
        metrics = [Metric(_plain(name), value, now, step) for name, value in numbers.items()]
        self._client.log_batch(self._run, metrics)
        for name, frames in videos.items():
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, f"{_plain(name)}-{step}.gif")
                file.write_bytes(encode_gif(frames, self._fps))
                self._client.log_artifact(self._run, str(file), "videos")

    def close(self, status: str = "FINISHED") -> None:
        if self._client:
            self._client.set_terminated(self._run, status)
            self._client = None


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)
