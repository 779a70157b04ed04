"""A stage's lifecycle: reading its inputs, tracking it, its place to resume from, and its end."""

from __future__ import annotations

import argparse
import gc
import hashlib
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil

from rlyard.pipeline import paths, resuming
from rlyard.pipeline.dvc.definitions import StageDefinition, read_definition
from rlyard.pipeline.dvc.forcing import forget_earlier_work
from rlyard.pipeline.dvc.lineage import Lineage, note_used_inputs, pipeline_run
from rlyard.pipeline.dvc.placeholders import write_placeholders
from rlyard.pipeline.dvc.repository import import_dvc, modules_besides_dvc, open_repo
from rlyard.pipeline.dvc_options import dvc_was_given
from rlyard.pipeline.loaded.revisions import record_path
from rlyard.pipeline.params.compute import Compute
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.schema import PARAMS, Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.resources import time_limit
from rlyard.pipeline.stage.cluster import run_on_cluster
from rlyard.pipeline.stage.context import Stage as Stage
from rlyard.pipeline.stage.input_watch import InputWatch
from rlyard.pipeline.stage.load_watch import LoadWatch, refuse_outdated_results
from rlyard.pipeline.stage.on_node import ON_NODE
from rlyard.pipeline.stage.supervisor import Supervisor, restart
from rlyard.system.cores import limit_threads
from rlyard.system.errors import DamagedFileError, UserError, exit_on_user_error
from rlyard.system.files import file_state
from rlyard.system.local_ray import CLUSTER
from rlyard.system.memory import keep_freed_memory, make_full_collections_rarer
from rlyard.system.printing import replace_unprintable_characters
from rlyard.system.seeding import seed_stage
from rlyard.tracking.journal import Journal
from rlyard.tracking.outputs import JSONLOutput, Output, TensorBoardOutput, TerminalOutput
from rlyard.tracking.telemetry import Telemetry
from rlyard.tracking.usage import Usage

_CODE_BEFORE_RESTARTS = "RLYARD_CODE_BEFORE_RESTARTS"
_MOST_RESTARTS = 3


@contextmanager
def run_stage(trains: bool = False) -> Iterator[Stage]:
    """Surround the body of a stage. One that `trains` may use `compute.threads`.

    If the stage has nothing to do, the process exits before the body.
    """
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
    make_full_collections_rarer()
    replace_unprintable_characters()

    with exit_on_user_error(), ExitStack() as stack:
        key = os.environ.get(ON_NODE)
        if not key:
            import_dvc()
        imported = modules_besides_dvc()
        params, params_file, watch = _read_inputs(name, on_node=bool(key))
        lineage = watch.lineage if watch else Lineage({}, {})
        if watch:
            note_used_inputs(lineage)
        script = Path(sys.argv[0]).stem
        settings = watch.settings if watch else _settings_on_node(script, arguments)
        compute = settings.block("compute", Compute) if settings else params.compute
        if settings and "compute" not in settings.params:  # It only fits a rule.
            trains = False
        if watch and dvc_was_given("force"):
            forget_earlier_work(Path(), name)
        resume_folder, run = resuming.resume_folder(name, key or lineage.key), pipeline_run()
        loads = LoadWatch(name, settings, lineage, resume_folder, bool(key)) if settings else None
        supervisor = Supervisor(name, home, watch, loads, time_limit(params.compute))
        started, start_up_cpu = psutil.Process().create_time(), time.process_time()
        supervisor.fork_worker()

        if loads:
            loads.start_noting(imported)
        seed_stage(script, arguments.seed)
        limit_threads(compute.threads if trains else 1)
        if trains:
            keep_freed_memory()
        logs = paths.LOGS / name
        if not resume_folder.exists():
            shutil.rmtree(logs, ignore_errors=True)
        jsonl = JSONLOutput(logs / "metrics.jsonl")
        tensorboard = stack.enter_context(closing(TensorBoardOutput(logs)))
        logged_params, tags = lineage.params, lineage.tags()
        if settings:
            logged_params = logged_params | settings.by_dotted_key()
            tags |= _learner_tags(settings)
            logged_params |= _learner_params(settings, arguments)
        journal = Journal(home, name, run, logged_params, tags)
        status, usage = "FAILED", Usage(logs, lineage.fingerprint, started)

        def record_telemetry(step: int, readings: Mapping[str, float]) -> None:
            journal(step, readings)
            usage(step, readings)

        def cpu_seconds() -> float:
            usage(1, telemetry.sample())
            return float(usage.totals["cpu_seconds"])

        def finish() -> str:
            _complete_skipped_outputs(lineage.outputs)
            if versions := loads.versions() if loads else {}:
                journal.add_facts({f"version.{name}": each for name, each in versions.items()})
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
                    paths.TaskPaths(arguments.task or params.all_tasks[0]),
                    arguments.seed or 0,
                    resume_folder,
                    journal,
                    [journal, jsonl, tensorboard, TerminalOutput()],
                    arguments.side,
                    arguments.learner,
                    cpu_seconds,
                    settings or StageSettings(),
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


def _end_if_skipped(stage: StageDefinition) -> None:
    """Under plain `dvc repro`, end a stage that has nothing to do. `rlyard run` starts none."""
    is_ours = stage.settings_file and record_path(map(Path, stage.outs))
    if is_ours and (reason := StageSettings.read(Path(str(stage.settings_file))).skip):
        write_placeholders(stage)
        print(f"Skipped: {reason}.")
        raise SystemExit(0)


def _settings_on_node(script: str, arguments: argparse.Namespace) -> StageSettings | None:
    file = settings_path(script, arguments.task, arguments.learner)
    return StageSettings.read(file) if file.exists() else None


def _learner_tags(settings: StageSettings) -> dict[str, str]:
    if not settings.algorithm:
        return {}
    return {"rlyard.learner": settings.learner, "rlyard.algorithm": settings.algorithm}


def _learner_params(settings: StageSettings, arguments: argparse.Namespace) -> dict[str, object]:
    """Return what MLflow's table of runs can group by."""
    if not settings.algorithm:
        return {}
    own = {"learner": settings.learner, "algorithm": settings.algorithm}
    return own | {"task": arguments.task, "seed": arguments.seed}


def _complete_skipped_outputs(outputs: Sequence[Path]) -> None:
    """Add empty output files, which DVC wants, if the body found no work and left empty folders."""
    written = [path for path in outputs if path.exists()]
    if written and all(map(paths.was_skipped, written)):
        for path in outputs:
            if not path.exists() and path.parent.is_dir() and path.suffix:
                path.touch()


def _read_inputs(stage: str, on_node: bool) -> tuple[Params, bytes, InputWatch | None]:
    """Return the params, their file, and a watch on all inputs. A node has no DVC and no watch.

    If an input was written between its reading and its hashing, the script starts again.
    """
    root = Path.cwd()
    params_state = file_state(PARAMS)
    params, params_file = read_params(root), (root / PARAMS).read_bytes()
    if on_node:
        return params, params_file, None
    with open_repo(root, locked=stage == "report") as repo:  # Only that one reads dvc.lock.
        _end_if_skipped(definition := read_definition(repo, stage))
        watch = InputWatch(repo, definition.build(repo))
        if stage == "report" and watch.settings:
            refuse_outdated_results(repo)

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
