"""A stage's life: its params, its record, its place to resume from, and how it ends."""

from __future__ import annotations

import argparse
import gc
import hashlib
import itertools
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from rlyard.pipeline import paths, resuming
from rlyard.pipeline.cluster import run_on_cluster
from rlyard.pipeline.dvc_records import note_used_inputs
from rlyard.pipeline.graph import open_repo
from rlyard.pipeline.input_watch import InputWatch, file_state
from rlyard.pipeline.inputs import warn_of_unwatched
from rlyard.pipeline.lineage import Lineage, pipeline_run
from rlyard.pipeline.on_node import ON_NODE
from rlyard.pipeline.params import Params
from rlyard.pipeline.params_file import PARAMS, read_params
from rlyard.pipeline.supervisor import Supervisor, restart, time_limit
from rlyard.pipeline.workspace import check_library
from rlyard.system.companions import quick_imports
from rlyard.system.cores import limit_threads
from rlyard.system.errors import DamagedFileError, UserError, exit_on_user_error
from rlyard.system.files import write_json
from rlyard.system.local_ray import CLUSTER
from rlyard.system.memory import keep_freed_memory
from rlyard.system.seeding import seed_global_generators
from rlyard.system.side_envs import Log
from rlyard.system.videos import encode_gif
from rlyard.tracking.journal import Journal
from rlyard.tracking.outputs import JSONLOutput, Output, TensorBoardOutput, TerminalOutput
from rlyard.tracking.telemetry import Telemetry
from rlyard.tracking.usage import Usage, learning_curves

_CODE_BEFORE_RESTARTS = "RLYARD_CODE_BEFORE_RESTARTS"
_MOST_RESTARTS = 3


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

    with exit_on_user_error(), ExitStack() as stack:
        key = os.environ.get(ON_NODE)
        params, params_file, watch = _read_inputs(name, on_node=bool(key))
        lineage = watch.lineage if watch else Lineage({}, {})
        if watch:
            warn_of_unwatched(params, name, list(map(Path, lineage.hashes)))
            note_used_inputs(lineage)
        resume_folder, run = resuming.resume_folder(name, key or lineage.key), pipeline_run()
        supervisor = Supervisor(name, home, watch, time_limit(params.compute))
        started, start_up_cpu = psutil.Process().create_time(), time.process_time()
        supervisor.fork_worker()

        # By the script, so that `evaluate` doesn't repeat the luck of `collect`.
        seed_global_generators(arguments.seed or 0, Path(sys.argv[0]).stem)
        limit_threads(params.compute.threads if trains else 1)
        if trains:
            keep_freed_memory()
        logs = paths.LOGS / name
        if not resume_folder.exists():
            shutil.rmtree(logs, ignore_errors=True)
        jsonl = JSONLOutput(logs / "metrics.jsonl")
        tensorboard = stack.enter_context(closing(TensorBoardOutput(logs)))
        journal = Journal(home, name, run, lineage.params, lineage.tags())
        status, usage = "FAILED", Usage(logs, lineage.fingerprint, started)

        def record_telemetry(step: int, readings: Mapping[str, float]) -> None:
            journal(step, readings)
            usage(step, readings)

        def cpu_seconds() -> float:
            usage(1, telemetry.sample())
            return float(usage.totals["cpu_seconds"])

        def finish() -> str:
            supervisor.mark_finished()
            return "FAILED" if supervisor.changes() else "FINISHED"  # The supervisor says why.

        try:
            if trains and not key and (address := os.environ.get(CLUSTER)):
                outputs: list[Output] = [jsonl, tensorboard]
                job = (address, name, params, lineage, resume_folder)
                run_on_cluster(*job, journal, outputs, usage, params_file)
                status = finish()
                raise SystemExit(0)  # The script's body has run there.
            telemetry = Telemetry(record_telemetry, cpu_before_fork=start_up_cpu)
            with telemetry, _refusing_early_exit(name):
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
            status = finish()
        except DamagedFileError as error:
            if not error.path.is_relative_to(resume_folder):
                raise
            print(error, resuming.step_back(resume_folder, error.path), flush=True)
            supervisor.ask_for_restart()
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            journal.end(status)


def _read_inputs(stage: str, on_node: bool) -> tuple[Params, bytes, InputWatch | None]:
    """The params, their file, and a watch on all inputs. A node has no DVC, and so no watch.

    If an input was written between its reading and its hashing, the script starts again.
    """
    root = Path.cwd()
    params_state = file_state(PARAMS)
    params, params_file = read_params(root), (root / PARAMS).read_bytes()
    if on_node:
        return params, params_file, None
    check_library(root)
    with quick_imports(), open_repo(root) as repo:
        watch = InputWatch(repo, repo.stage.get_target(stage))

    # A restart keeps the process's start time, so it passes on the code's state to compare with.
    code, started = watch.imported_files(), psutil.Process().create_time()
    mark = hashlib.sha256(repr(sorted(code.items())).encode()).hexdigest()
    if earlier_marks := os.environ.pop(_CODE_BEFORE_RESTARTS, "").split():
        code_is_new = mark != earlier_marks[-1]
    else:
        code_is_new = any(state and state.changed_ns / 1e9 >= started for state in code.values())
    if code_is_new or file_state(PARAMS) != params_state or not watch.is_untouched():
        if len(earlier_marks) == _MOST_RESTARTS:
            raise UserError(
                f"The params, data or code of {stage} are written each time it starts. "
                "Stop what writes them, and run it again."
            )
        os.environ[_CODE_BEFORE_RESTARTS] = " ".join([*earlier_marks, mark])
        restart()
    return params, params_file, watch


@contextmanager
def _refusing_early_exit(stage: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as end:
        frames = traceback.extract_tb(end.__traceback__)
        caller = next(frame for frame in reversed(frames) if not frame.filename.startswith("<"))
        raise UserError(
            f"{os.path.relpath(caller.filename)}, line {caller.lineno}, called "
            f"sys.exit({end.code!r}) before {stage} was done. "
            "Remove that call, or raise an exception in its place."
        ) from None
