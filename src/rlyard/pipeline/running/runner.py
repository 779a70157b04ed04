"""Running single stages through DVC, a limited number at a time, with their progress on screen."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from rlyard.pipeline.dvc.changes import list_changes
from rlyard.pipeline.dvc.records import USED_INPUTS, drop_if_forced, drop_if_misrecorded
from rlyard.pipeline.dvc.staleness import CONFIGURE
from rlyard.pipeline.kept_scores import KeptScores
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.progress import PROGRESS, split_progress
from rlyard.pipeline.resources import is_training, processes_of, time_limit
from rlyard.pipeline.resuming import forget
from rlyard.pipeline.running.gpu_pool import GpuPool
from rlyard.pipeline.running.job_order import PlannedJob, Scoring, Slots
from rlyard.system.cores import thread_limits
from rlyard.system.errors import USER_ERROR_EXIT, UserError, describe_signal
from rlyard.system.local_ray import CLUSTER
from rlyard.system.subprocesses import tied_to_input

_GRACE_SECONDS = 20
_ON_CLUSTER = 12  # Stages at a time. Each has a process here too, which waits.
# DVC's own messages, which go to the log but not to the screen.
_DVC_MESSAGE = re.compile(
    r"\s*$|Running stage |> |(Updating|Generating) lock file|To track the|To enable auto|\tgit add"
    r"|\tdvc config|Use `dvc push`|Stage '.*' (didn't change|is cached)|Data and pipelines are"
    r"|Failed to acquire lock|Waiting for lock|WARNING: '.*' is empty\.$"
)


@dataclass
class StageFailed(Exception):
    stage: str
    cause: str
    log: Path
    by_user: bool  # A mistake in the input, which another try won't cure.

    def __str__(self) -> str:
        return f"{self.stage} failed: {self.cause} (log: {self.log})"


class Runner:
    """`run` may be called from many threads. Leaving the block stops whatever still runs."""

    def __init__(
        self, root: Path, jobs: int, total: int, planned: Mapping[str, PlannedJob] | None = None
    ) -> None:
        self._root, self._total, self._finished = root, total, 0
        self._planned = planned or {}
        self._slots, self._lock = Slots(jobs, self._planned), threading.Lock()
        self._remote_slots, self._gpus = threading.Semaphore(_ON_CLUSTER), GpuPool()
        self._spreading_slot = threading.Semaphore()
        self._processes: set[subprocess.Popen[str]] = set()
        self.stopping = False
        self._speaker = ""
        self._bars: dict[str, TaskID] = {}
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[left]}"),
            speed_estimate_period=120,
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )

    def run(self, stage: str) -> None:
        """Run a stage, or a planned job of early scoring."""
        with self._slot_for(stage):
            if stage in self._planned and (scoring := self._planned[stage].scoring):
                self._score(stage, scoring)
            else:
                self._run_stage(stage)
            self._slots.mark_done(stage)

    def _run_stage(self, stage: str) -> None:
        with self._gpu_for(stage) as variables, self._bar(stage):
            started = time.monotonic()
            ran = self._reproduce_and_verify(stage, variables)
        outcome = f"{time.monotonic() - started:.0f} s" if ran else "unchanged or cached"
        with self._lock:
            self._finished += 1
            self._speaker = ""
            line = f"✓ {stage} ({outcome}) [{self._finished}/{self._total}]"
            self._console.print(line, style="green")

    def _score(self, name: str, scoring: Scoring) -> None:
        """A failure is left for `evaluate` to meet and report, when it plays these itself."""
        with contextlib.suppress(UserError, OSError), self._bar(name):
            kept, started = KeptScores(scoring.task, self._root), time.monotonic()
            if not kept.unplayed(kept.entrants(scoring.names)):
                return
            command = ["rlyard.pipeline.kept_scores", scoring.task, *scoring.names]
            limit = time_limit(read_params(self._root).compute)
            with self._start(name, command, {}) as process, _killed_after(process, limit):
                for _ in self._lines(name, process):
                    pass
            if not process.returncode:
                with self._lock:
                    self._speaker = ""
                    self._console.print(
                        f"✓ {name} ({time.monotonic() - started:.0f} s)", style="green"
                    )

    def _slot_for(self, stage: str) -> contextlib.AbstractContextManager[Any]:
        if CLUSTER not in os.environ or not is_training(stage):
            return self._slots.take(stage)
        # Two that each held some of the CPUs that they need would wait for each other.
        spreads = any(processes_of(read_params(self._root), stage))
        return self._spreading_slot if spreads else self._remote_slots

    def _gpu_for(self, stage: str) -> contextlib.AbstractContextManager[dict[str, str]]:
        """A stage with several learners gets all GPUs."""
        if len(self._gpus) and is_training(stage) and CLUSTER not in os.environ:
            params = read_params(self._root)
            if params.compute.device != "cpu" and processes_of(params, stage).learners < 2:
                return self._gpus.lend(lambda: self.stopping)
        return contextlib.nullcontext({})

    @contextlib.contextmanager
    def _bar(self, name: str) -> Iterator[None]:
        self._bars[name] = self._progress.add_task(name, total=None, left="")
        try:
            yield
        finally:
            self._progress.remove_task(self._bars.pop(name))

    def _say(self, stage: str, line: str | None = None) -> None:
        with self._lock:
            if self._speaker != stage:
                self._speaker = stage
                self._console.print(f"• {stage}", style="bold")
            if line:
                self._console.print(f"  {line}")

    def _start(
        self, stage: str, command: list[str], variables: dict[str, str]
    ) -> subprocess.Popen[str]:
        """`command` is a module and its arguments."""
        environment = os.environ | thread_limits(1) | self._gpus.all_usable | variables
        # dvc.yaml says `python`, which must be ours even if no environment was activated.
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment |= {"PYTHONUNBUFFERED": "1", "COLUMNS": str(max(self._console.width - 2, 78))}
        if self._console.is_terminal:
            environment[PROGRESS] = "1"
        with self._lock:
            if self.stopping:
                raise StageFailed(stage, "the run was stopped", self._root / LOGS, by_user=True)
            process = subprocess.Popen(
                tied_to_input([sys.executable, "-P", "-m", *command]),
                cwd=self._root,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,  # DVC ignores SIGINT, so we signal its whole group.
            )
            self._processes.add(process)
        return process

    def _reproduce_and_verify(self, stage: str, variables: dict[str, str]) -> bool:
        """Returns whether the stage really ran."""
        log, changes = LOGS / f"{stage}.log", []
        try:
            drop_if_forced(self._root, stage)
            with tempfile.TemporaryDirectory() as folder:
                used = Path(folder, "inputs.json")
                ran = self._reproduce(stage, variables | {USED_INPUTS: str(used)}, log)
                # DVC may have waited long for its lock, between the stage's end and its hashing.
                if used.exists():
                    changes = drop_if_misrecorded(self._root, stage, used)
        except UserError as error:
            raise StageFailed(stage, str(error), log, by_user=True) from None
        if changes:
            cause = f"{list_changes(changes)} as it ended, so its result is not kept. Run it again."
            raise StageFailed(stage, cause, log, by_user=True)
        forget(self._root, stage)
        return ran

    def _lines(self, name: str, process: subprocess.Popen[str]) -> Iterator[str]:
        """What it prints until it ends. That also goes to its log, and moves its progress bar."""
        (self._root / LOGS).mkdir(parents=True, exist_ok=True)
        with (self._root / LOGS / f"{name}.log").open("wb", 0) as file:
            for printed in process.stdout or ():
                line, share = split_progress(printed)
                if share is not None:
                    self._progress.update(self._bars[name], total=1, completed=share, left="left")
                with contextlib.suppress(OSError):  # On a full disk, let the stage say so.
                    file.write(line.encode())
                yield line
        process.wait()  # Before its input is closed.
        with self._lock:
            self._processes.discard(process)

    def _reproduce(self, stage: str, variables: dict[str, str], log: Path) -> bool:
        ran, cause, exit_code = False, "", None
        command = ["dvc", "--wait-for-lock", "repro", "--single-item", stage]
        if stage == CONFIGURE:  # It is planned only if it has work, which DVC may not see.
            command.append("--force")
        with self._start(stage, command, variables) as process:
            for line in self._lines(stage, process):
                if line.startswith("Running stage"):
                    ran = True
                    self._say(stage)
                elif ended := re.match(r"ERROR: failed to reproduce .* exited with (-?\d+)", line):
                    exit_code = int(ended[1])
                elif not _DVC_MESSAGE.match(line):
                    # A user's error may go on for a second line; otherwise the last line tells.
                    joins = cause.startswith("error: ")
                    cause = f"{cause} {line.strip()}" if joins else line.strip()
                    self._say(stage, line.rstrip())
        if process.returncode:
            if process.returncode < 0:
                cause = f"DVC {describe_signal(-process.returncode)}"
            elif exit_code is not None and not 0 < exit_code < 128:
                cause = f"it {describe_signal(abs(exit_code) % 128)}"
            by_user = exit_code == USER_ERROR_EXIT or self.stopping
            raise StageFailed(stage, cause.removeprefix("error: "), log, by_user)
        return ran

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.stopping, running = True, list(self._processes)
        deadline = time.monotonic() + _GRACE_SECONDS
        try:
            _signal_groups(running, signal.SIGINT)
            for process in running:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(max(deadline - time.monotonic(), 0))
        finally:
            _signal_groups(running, signal.SIGKILL)
            self._progress.stop()


@contextlib.contextmanager
def _killed_after(process: subprocess.Popen[str], seconds: float | None) -> Iterator[None]:
    timer = threading.Timer(seconds or 0, _signal_groups, [[process], signal.SIGKILL])
    if seconds:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _signal_groups(processes: list[subprocess.Popen[str]], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
