"""What a stage's body is given: its settings and paths, and where to send what it reports."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlyard.pipeline.params.compute import Compute
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.paths import TaskPaths
from rlyard.pipeline.progress import ProgressLines
from rlyard.system.files import folder_hash, write_json
from rlyard.system.side_envs import Log
from rlyard.system.videos import encode_gif
from rlyard.tracking.journal import Journal
from rlyard.tracking.outputs import JSONLOutput, Output, TensorBoardOutput, TerminalOutput
from rlyard.tracking.usage import learning_curves, metric_history

if TYPE_CHECKING:
    from rlyard.pipeline.params.schema import Params


@dataclass(frozen=True)
class Stage:
    # params.yaml as it is now. A result may depend only on `settings`, or on params that dvc.yaml
    # lists for the stage.
    params: Params
    paths: TaskPaths
    seed: int
    # For checkpoints. It outlives a failure, but not success or a change of params, data or code.
    resume_folder: Path
    _journal: Journal
    _outputs: list[Output]
    side: str = ""  # For a stage that is about one of a task's `sides`.
    learner: str = ""
    _cpu_seconds: Callable[[], float] = time.process_time
    settings: StageSettings = field(default_factory=StageSettings)
    progress: Callable[[float, float], None] = field(default_factory=ProgressLines)  # done, total

    @property
    def device(self) -> str:
        return self.settings.block("compute", Compute).device

    @property
    def deterministic(self) -> bool:
        """Return whether training on a GPU must use only kernels that repeat."""
        return self.settings.block("compute", Compute).deterministic

    def log(self, step: int, metrics: Mapping[str, float | None], quiet: bool = False) -> None:
        """Send metrics to MLflow, JSONL, TensorBoard and, unless `quiet`, the terminal."""
        numbers = {name: float(value) for name, value in metrics.items() if value is not None}
        for output in self._outputs:
            if not (quiet and isinstance(output, TerminalOutput)):
                output(int(step), numbers)

    def logger(self, headlines: tuple[str, ...], every: int = 1, calls_in_all: int = 0) -> Log:
        """Return a `log` that shows only names that end in `headlines`, once in `every` calls.

        It takes videos too. With `calls_in_all`, each call also moves the stage's progress on.
        """
        calls = itertools.count(1)

        def log(step: int, metrics: dict[str, Any]) -> None:
            self.progress(number := next(calls), calls_in_all)
            due, shown, others = number % every == 0, {}, {}
            for name, value in metrics.items():
                if np.ndim(value) == 4:
                    self.video(step, name, value)
                elif due and name.endswith(headlines):
                    shown[name] = value
                else:
                    others[name] = value
            if shown:
                self.log(step, shown)
            if others:
                self.log(step, others, quiet=True)

        return log

    def artifact(self, path: Path, name: str | None = None) -> None:
        """Keep a copy of a file or folder with this stage's MLflow run."""
        self._journal.add_artifact(path, name or path.name)

    def describe_run(self, **facts: Any) -> None:
        """Add to this stage's MLflow run what is known only once it has started."""
        self._journal.add_facts(facts)

    def log_for_policy(self, folder: Path, metrics: Mapping[str, float]) -> None:
        """Send metrics to the MLflow run that made the policy in this folder."""
        self._journal.add_for_policy(folder_hash(folder), metrics)

    def video(self, step: int, name: str, frames: np.ndarray) -> None:
        """Send (time, height, width, 3) bytes to MLflow and TensorBoard."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{name}-{step}.gif")
            file.write_bytes(encode_gif(frames))
            self.artifact(file)
        for output in self._outputs:
            if isinstance(output, TensorBoardOutput):
                output.add_video(step, name, frames)

    def skip(self, reason: str, *folders: Path) -> None:
        """Leave these outputs empty, in a stage that finds only as it runs that it has no work."""
        print(f"Skipped: {reason}.")
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)

    def record_cost(self, path: Path, env_steps: int, seconds: float, **more: Any) -> None:
        """Write what making a controller cost, and how it learned, for the report."""
        cost = {"env_steps": env_steps, "train_seconds": round(seconds, 1)}
        cost["cpu_seconds"] = round(self._cpu_seconds(), 1)
        files = [each.path for each in self._outputs if isinstance(each, JSONLOutput)]
        more["curves"] = learning_curves(files[0]) if files else {}
        more["history"] = metric_history(files[0]) if files else {}
        write_json(path, cost | more)
        self.log(0, cost, quiet=True)
