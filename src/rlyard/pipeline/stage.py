"""A stage's life: its params, its record, its place to resume from, and how it ends."""

from __future__ import annotations

import argparse
import gc
import itertools
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlyard.pipeline import paths, resuming
from rlyard.pipeline.cluster import run_on_cluster
from rlyard.pipeline.inputs import warn_of_unwatched
from rlyard.pipeline.lineage import Lineage, pipeline_run
from rlyard.pipeline.on_node import ON_NODE
from rlyard.pipeline.params import Params
from rlyard.pipeline.params_file import read_params
from rlyard.pipeline.workspace import check_library
from rlyard.system.companions import quick_imports
from rlyard.system.cores import limit_threads
from rlyard.system.errors import DamagedFileError, exit_on_user_error
from rlyard.system.files import write_json
from rlyard.system.local_ray import CLUSTER
from rlyard.system.memory import keep_freed_memory
from rlyard.system.side_envs import Log
from rlyard.system.videos import encode_gif
from rlyard.tracking.journal import Journal
from rlyard.tracking.outputs import JSONLOutput, Output, TensorBoardOutput, TerminalOutput
from rlyard.tracking.relay import PIPELINE_RUN, relay
from rlyard.tracking.telemetry import Telemetry
from rlyard.tracking.usage import Usage, learning_curves


@dataclass(frozen=True)
class Stage:
    params: Params
    paths: paths.TaskPaths
    seed: int
    # For checkpoints. It outlives a failure, but not success or a change of params, data or code.
    resume_folder: Path
    _journal: Journal
    _outputs: list[Output]
    side: str = ""  # Of the game, for a stage that is about one.
    learner: str = ""  # The user's own, for a stage that trains one.
    _cpu_seconds: Callable[[], float] = time.process_time

    def log(self, step: int, metrics: Mapping[str, float | None], quiet: bool = False) -> None:
        """Send metrics to MLflow, JSONL, TensorBoard and, unless `quiet`, the terminal."""
        numbers = {name: float(value) for name, value in metrics.items() if value is not None}
        for output in self._outputs:
            if not (quiet and isinstance(output, TerminalOutput)):
                output(int(step), numbers)

    def logger(self, headlines: tuple[str, ...], every: int) -> Log:
        """A `log` that shows only names that end in `headlines`, once in `every` calls."""
        calls = itertools.count(1)

        def log(step: int, metrics: dict[str, float]) -> None:
            due = next(calls) % every == 0
            shown = {name: v for name, v in metrics.items() if due and name.endswith(headlines)}
            if shown:
                self.log(step, shown)
            self.log(step, {n: v for n, v in metrics.items() if n not in shown}, quiet=True)

        return log

    def artifact(self, path: Path, name: str | None = None) -> None:
        """Keep a copy of a file or folder with this stage's MLflow run."""
        self._journal.add_artifact(path, name or path.name)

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
        """Do nothing. dvc.yaml can't leave a stage out, so its outputs are empty folders."""
        print(f"Skipped: {reason}.")
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)

    def record_cost(self, path: Path, env_steps: int, seconds: float) -> None:
        """Write what making a controller cost, and how it learned, for the report."""
        cost = {"env_steps": env_steps, "train_seconds": round(seconds, 1)}
        cost["cpu_seconds"] = round(self._cpu_seconds(), 1)
        files = [each.path for each in self._outputs if isinstance(each, JSONLOutput)]
        write_json(path, cost | {"curves": learning_curves(files[0]) if files else {}})
        self.log(0, cost, quiet=True)


@contextmanager
def run_stage(trains: bool = False) -> Iterator[Stage]:
    """Surround the body of a script in stages/. One that `trains` may use `compute.threads`."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--task")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--side", default="")
    parser.add_argument("--learner", default="")
    arguments = parser.parse_args()
    suffix = "-".join(str(part) for part in (arguments.task, arguments.seed) if part is not None)
    name = os.environ.get("DVC_STAGE") or f"{Path(sys.argv[0]).stem}@{suffix}".rstrip("@")
    # `dvc exp run --temp` works in a folder that it then deletes, and names the real one here.
    home = Path(os.environ.get("DVC_ROOT") or Path.cwd())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.freeze()  # What the imports built stays until the end: spare every collection the walk.

    again = False
    with exit_on_user_error(), ExitStack() as stack:
        params = read_params(Path.cwd())
        if not (key := os.environ.get(ON_NODE)):
            check_library(Path.cwd())
        limit_threads(params.compute.threads if trains else 1)
        if trains:
            keep_freed_memory()
        helpers = stack.enter_context(relay(home))
        with quick_imports():
            lineage = Lineage({}, {}) if key else Lineage.of(name)  # A node has no DVC.
        if not key:
            warn_of_unwatched(params, name, list(map(Path, lineage.hashes)))
        resume_folder = resuming.resume_folder(name, key or lineage.key)
        logs = paths.LOGS / name
        if not resume_folder.exists():
            shutil.rmtree(logs, ignore_errors=True)
        jsonl = JSONLOutput(logs / "metrics.jsonl")
        tensorboard = stack.enter_context(closing(TensorBoardOutput(logs)))
        journal = Journal(home, name, pipeline_run(), lineage.params, lineage.tags())
        status, usage = "FAILED", Usage(logs, lineage.fingerprint)

        def record_telemetry(step: int, readings: Mapping[str, float]) -> None:
            journal(step, readings)
            usage(step, readings)

        def cpu_seconds() -> float:
            usage(1, telemetry.sample())
            return float(usage.totals["cpu_seconds"])

        try:
            if trains and not key and (address := os.environ.get(CLUSTER)):
                outputs: list[Output] = [jsonl, tensorboard]
                run_on_cluster(
                    address, name, params, lineage, resume_folder, journal, outputs, usage
                )
                status = "FINISHED"
                raise SystemExit(0)  # The script's body has run there.
            with Telemetry(record_telemetry, ignore=helpers) as telemetry:
                yield Stage(
                    params,
                    paths.TaskPaths(arguments.task or (*params.tasks, *params.games)[0]),
                    arguments.seed or 0,
                    resume_folder,
                    journal,
                    [journal, jsonl, tensorboard, TerminalOutput()],
                    arguments.side,
                    arguments.learner,
                    cpu_seconds,
                )
            status = "FINISHED"
            if PIPELINE_RUN not in os.environ:  # The runner waits until DVC has the outputs.
                resuming.forget(Path.cwd(), name)
        except DamagedFileError as error:
            if not error.path.is_relative_to(resume_folder):
                raise
            print(error, resuming.step_back(resume_folder, error.path), flush=True)
            again = True
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            journal.end(status)
    if again:
        os.execv(sys.executable, sys.orig_argv)
