"""Running the jobs of a run, with their output and progress on screen and in their logs."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rlyard.pipeline.dvc.definitions import STAGE_BLOCK, StageDefinition, StageGraph
from rlyard.pipeline.dvc.lineage import USED_INPUTS, Lineage
from rlyard.pipeline.dvc.reproducing import Reproducer
from rlyard.pipeline.kept_scores import KeptScores
from rlyard.pipeline.nightly.notices import secret_filter
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.progress import split_progress
from rlyard.pipeline.resources import is_training, processes_of, time_limit
from rlyard.pipeline.resuming import forget
from rlyard.pipeline.running.gpu_pool import GpuPool
from rlyard.pipeline.running.job_order import TORCH, PlannedJob, Scoring
from rlyard.pipeline.running.processes import (
    Process,
    Processes,
    RunStopped,
    killed_after,
    own_python_first,
)
from rlyard.pipeline.running.screen import Screen
from rlyard.system.cores import thread_limits
from rlyard.system.errors import USER_ERROR_EXIT, UserError, describe_signal
from rlyard.system.files import read_json
from rlyard.system.local_ray import CLUSTER
from rlyard.system.locations import template_folder
from rlyard.tracking.journal import HELD_FOLDER, held_folder
from rlyard.tracking.links import PrefectTask
from rlyard.tracking.stage_output import LINE_LENGTH, Excerpt, one_line

_LONGEST_PIECE = 2**16  # Output with no line break is read in pieces of so many characters.


@dataclass
class StageFailed(Exception):
    stage: str
    cause: str
    log: Path
    by_user: bool  # True for a mistake in the input, which another try won't cure.
    page: str = ""  # Its task's page in Prefect.

    def __str__(self) -> str:
        return f"{self.stage} failed: {self.cause} (log: {self.log})"


@dataclass(frozen=True)
class TaskLog:
    """This is the Prefect task that runs a job, if one does. `write` adds a line to its log."""

    task: PrefectTask | None = None
    write: Callable[[str], None] = lambda _: None


class Runner:
    """This runs a run's jobs. Leaving its block stops whatever still runs.

    `run` may be called from many threads. Within the block, `root` is the current folder.
    """

    def __init__(
        self,
        root: Path,
        jobs: Mapping[str, PlannedJob] | None = None,
        graph: StageGraph | None = None,
    ) -> None:
        self._root, self._jobs = root.absolute(), jobs or {}
        self._reproducer, self._gpus = Reproducer(root, graph), GpuPool()
        shown = [job for job in self._jobs.values() if job.place != "skipped" and not job.scoring]
        self._screen, self._stack = Screen(total=len(shown)), contextlib.ExitStack()
        variables = thread_limits(1) | self._gpus.all_usable | own_python_first()
        self._hide = secret_filter(root)
        self._processes = Processes(variables | self._screen.variables())

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._reproducer)
            LOGS.mkdir(parents=True, exist_ok=True)
            stack.enter_context(self._screen)
            stack.callback(self._processes.stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, name: str, log: TaskLog | None = None) -> None:
        """Run a stage, or a planned early play of controllers."""
        log = log or TaskLog()
        if (job := self._jobs.get(name)) and job.scoring:
            self._play(name, job.scoring, log)
            return
        with self._gpu_for(name) as variables, self._screen.bar(name), self._blaming(name):
            started = time.monotonic()
            execute = functools.partial(self._execute, variables, log)
            if not (ran := self._reproducer.reproduce(name, execute)):
                log.write("The stage did not run, since its result is unchanged or cached.")
            forget(self._root, name)
        outcome = f"{time.monotonic() - started:.0f} s" if ran else "unchanged or cached"
        self._screen.show_end(name, outcome, is_counted=True)

    def record_skipped(self, stages: Sequence[str]) -> None:
        """Bring stages that have nothing to do up to date, silently and without a process."""
        with self._blaming(stages[0]):
            self._reproducer.record_skipped(stages)

    @contextlib.contextmanager
    def _blaming(self, stage: str) -> Iterator[None]:
        """Turn any error into the stage's failure, and add it to the stage's log."""
        log = LOGS / f"{stage}.log"
        try:
            (self._root / log).parent.mkdir(parents=True, exist_ok=True)  # A name may hold a path.
            yield
        except StageFailed:
            raise
        except RunStopped:
            raise StageFailed(stage, "the run was stopped", log, by_user=True) from None
        except Exception as error:  # DVC has many kinds of its own, for a full disk too.
            cause = self._hide(str(error) or repr(error))
            with contextlib.suppress(OSError), (self._root / log).open("a") as file:
                print(f"error: {cause}", file=file)
            by_user = isinstance(error, UserError) or self._processes.stopping
            raise StageFailed(stage, cause, log, by_user) from error

    def _gpu_for(self, stage: str) -> contextlib.AbstractContextManager[dict[str, str]]:
        """Lend a training stage one GPU. A stage with several learners gets all of them."""
        if len(self._gpus) and is_training(stage) and CLUSTER not in os.environ:
            params = read_params(self._root)
            if params.compute.device != "cpu":
                takes_one = processes_of(params, stage).learners < 2
                lend = self._gpus.lend if takes_one else self._gpus.lend_all
                return lend(lambda: self._processes.stopping)
        return contextlib.nullcontext({})

    def warm_up(self) -> None:
        """Start the imports that the planned jobs need, while the first stages leave cores idle."""
        for name, job in self._jobs.items():
            if job.preloads:
                self._processes.warm_server(self._preloads_of(name))

    def _preloads_of(self, name: str) -> tuple[str, ...]:
        preloads = self._jobs[name].preloads if name in self._jobs else ()
        # Where there is a GPU, importing torch's compiler may start CUDA, which no fork survives.
        return tuple(each for each in preloads if not (len(self._gpus) and each in TORCH))

    def _python(
        self, name: str, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> contextlib.AbstractContextManager[Process]:
        return self._processes.python(arguments, variables, self._preloads_of(name))

    def _play(self, name: str, scoring: Scoring, log: TaskLog) -> None:
        """Play controllers early. If that fails, `evaluate` plays them and reports the fault."""
        with contextlib.suppress(UserError, OSError, RunStopped), self._screen.bar(name):
            kept, started = KeptScores(scoring.task, self._root), time.monotonic()
            if not kept.unplayed(kept.entrants(scoring.names)):
                return
            arguments = ["-m", "rlyard.pipeline.kept_scores", scoring.task, *scoring.names]
            limit = time_limit(read_params(self._root).compute)
            (LOGS / f"{name}.log").write_bytes(b"")
            with self._python(name, arguments, {}) as process, killed_after(process, limit):
                for _ in self._lines(name, process, log.write):
                    pass
                if not process.wait():
                    self._screen.show_end(name, f"{time.monotonic() - started:.0f} s")

    def _execute(
        self, gpu: dict[str, str], log: TaskLog, stage: StageDefinition, built: Any
    ) -> Lineage | None:
        """Run a stage's commands as DVC would, and return the inputs that it says it used."""
        from dvc.stage.run import _enforce_cmd_list, _make_cmd, get_executable

        self._screen.show_line(stage.name)
        (LOGS / f"{stage.name}.log").write_bytes(b"")
        with tempfile.TemporaryDirectory() as folder:
            used = Path(folder, "inputs.json")
            variables = gpu | {"DVC_STAGE": stage.name, USED_INPUTS: str(used)}
            variables["DVC_ROOT"] = os.environ.get("DVC_ROOT", str(self._root))
            if stage.is_plain:
                variables[STAGE_BLOCK] = json.dumps({stage.name: stage.block}, default=str)
            if _runs_our_own_script(stage):
                start = functools.partial(self._python, stage.name, stage.script_arguments)
                self._follow(stage.name, start, variables, log)
            else:
                for command in _enforce_cmd_list(built.cmd):
                    words = _make_cmd(get_executable(), command)
                    shell = functools.partial(self._processes.command, words, folder=built.wdir)
                    self._follow(stage.name, shell, variables, log)
            return Lineage(**read_json(used)) if used.exists() else None

    def _follow(
        self,
        stage: str,
        start: Callable[[dict[str, str]], contextlib.AbstractContextManager[Process]],
        variables: dict[str, str],
        log: TaskLog,
    ) -> None:
        """Start a stage's process with these variables, show its output, and raise if it fails."""
        cause = ""
        with (
            held_folder(Path(variables["DVC_ROOT"]), stage, log.task) as (folder, add_to_journal),
            start(variables | {HELD_FOLDER: str(folder.absolute())}) as process,
        ):
            for line in filter(str.strip, self._lines(stage, process, log.write, add_to_journal)):
                # A user's error may go on for a second line. Otherwise the last line tells.
                goes_on = cause.startswith("error: ") and len(cause) < LINE_LENGTH
                cause = f"{cause} {line.strip()}" if goes_on else line.strip()
                self._screen.show_line(stage, line.rstrip())
            code = process.wait()
        if code:
            if not 0 < code < 128:
                cause = f"it {describe_signal(abs(code) % 128)}"
            cause = cause.removeprefix("error: ") or f"its command exited with code {code}"
            cause = one_line(cause, self._hide)
            by_user = code == USER_ERROR_EXIT or self._processes.stopping
            raise StageFailed(stage, cause, LOGS / f"{stage}.log", by_user)

    def _lines(self, name: str, process: Process, *copies: Callable[[str], None]) -> Iterator[str]:
        """Yield what a process prints. That also goes to its log, and moves its progress bar.

        Each of `copies` gets the lines of an excerpt.
        """
        assert process.stdout
        log = LOGS / f"{name}.log"
        with (
            (self._root / log).open("ab", 0) as file,
            contextlib.closing(Excerpt(copies, self._hide, str(log))) as excerpt,
        ):
            for printed in iter(functools.partial(process.stdout.readline, _LONGEST_PIECE), ""):
                line, share = split_progress(printed)
                if share is not None:
                    self._screen.show_progress(name, share)
                with contextlib.suppress(OSError):  # On a full disk, let the stage say so.
                    file.write(line.encode())
                excerpt.add(line if share is None else f"{line}\n")
                yield line


def _runs_our_own_script(stage: StageDefinition) -> bool:
    """Return whether a stage runs one of our scripts unedited, and so can run in a warm fork.

    An edited script may set things up before its imports.
    """
    if not stage.script_arguments:
        return False
    script = Path(stage.script_arguments[0])
    ours = template_folder() / script
    return script.is_file() and ours.is_file() and script.read_bytes() == ours.read_bytes()
