"""The process that DVC waits for. It forks a worker to run the stage, and checks how that ends.

Only a separate process can stop a worker that hangs in C code, notice that it exited through
`os._exit(0)`, and check the stage's inputs after all of the user's code has run.

CUDA doesn't survive a fork, so an entry point must not start it before its call of `main`.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import psutil

from rlyard.pipeline import resuming
from rlyard.pipeline.dvc.changes import list_changes
from rlyard.pipeline.stage.input_watch import InputWatch
from rlyard.pipeline.stage.load_watch import LoadWatch
from rlyard.system.errors import USER_ERROR_EXIT, describe_signal
from rlyard.tracking.relay import PIPELINE_RUN, relay

_POLL_SECONDS, _GRACE_SECONDS = 0.5, 5
_RUNNING, _FINISHED, _WANTS_RESTART = range(3)


def restart() -> NoReturn:
    """Run the stage's script again from its first line."""
    _flush()
    os.execv(sys.executable, sys.orig_argv)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):  # The reader of the pipe may have exited.
            stream.flush()


class Supervisor:
    """This supervises one stage's worker.

    `watch` is None on a cluster node, whose inputs are a copy that nobody edits. `loads` is None
    for a stage that has no settings file.
    """

    def __init__(
        self,
        stage: str,
        home: Path,
        watch: InputWatch | None,
        loads: LoadWatch | None,
        limit: float | None,
    ) -> None:
        self._stage, self._home, self._watch, self._limit = stage, home, watch, limit
        self._loads = loads
        self._root, self._stopping = Path.cwd(), False
        self._progress = mmap.mmap(-1, 1)  # One byte that both processes see.

    def fork_worker(self) -> None:
        """Fork. Only the worker returns: the parent supervises it, and then exits."""
        _flush()
        lifeline, held_open = os.pipe()
        if pid := os.fork():
            self._supervise(psutil.Process(pid))
        os.close(held_open)
        self._loads = None  # The supervisor alone follows the notes.
        threading.Thread(target=_die_when_closed, args=[lifeline], daemon=True).start()
        _interrupt_once()
        if self._watch:
            self._watch.report_reads(
                partial(resuming.invalidate_checkpoints, self._root, self._stage)
            )

    def mark_finished(self) -> None:
        """In the worker: tell the supervisor that the stage's body has run to its end."""
        self._progress[0] = _FINISHED

    def ask_for_restart(self) -> NoReturn:
        """End the worker, and ask the supervisor to run the script again."""
        self._progress[0] = _WANTS_RESTART
        raise SystemExit(0)

    def changes(self) -> list[str]:
        """Return a description of each input that has changed since the stage started."""
        if not self._watch:
            return self._invalidating_edits()
        return self._invalidating_edits() + self._watch.added_files() + self._watch.edited_params()

    def _invalidating_edits(self) -> list[str]:
        """Return the edits that the worker may have used, which void its checkpoints for good."""
        edits = self._watch.edited_files() if self._watch else []
        edits = list(dict.fromkeys(edits + (self._loads.edits() if self._loads else [])))
        if edits:
            resuming.invalidate_checkpoints(self._root, self._stage, list_changes(edits))
        return edits or resuming.why_invalid(self._root, self._stage)

    def _supervise(self, worker: psutil.Process) -> NoReturn:
        _on_stop_signal(self._note_stop)
        with relay(self._home):
            try:
                code = self._wait_for(worker)
            finally:
                _end_with_children(worker)
        if code == 0 and self._progress[0] == _WANTS_RESTART:
            self._invalidating_edits()  # It brings the checkpoints' record up to date.
            restart()
        code, message = self._outcome(code)
        if code == 0 and self._loads:
            self._loads.store_record()
            self._loads = None  # Its notes are about to be deleted.
        # Under a runner, checkpoints are kept until DVC has stored the result.
        if code == 0 and PIPELINE_RUN not in os.environ:
            resuming.forget(self._root, self._stage)
            code, message = self._outcome(code)  # That took time, and the check must come last.
        if message:
            print(f"error: {message}", file=sys.stderr)
        _flush()
        # Exit at once, so that DVC hashes the inputs soon. The worker has run the exit handlers.
        os._exit(code)

    def _note_stop(self, *_: object) -> None:
        self._stopping = True

    def _wait_for(self, worker: psutil.Process) -> int | None:
        """Return the worker's exit code, or None if it has to be ended."""
        started, pause, warned = time.monotonic(), _POLL_SECONDS, False
        while self._limit is None or time.monotonic() - started < self._limit:
            with contextlib.suppress(psutil.TimeoutExpired):
                return worker.wait(pause)
            if self._stopping:  # At each poll, since one signal may not wake a sleeping thread.
                _send(signal.SIGTERM, [worker])
            before = time.process_time()
            if self._invalidating_edits():
                break
            # The worker read the params once, so an edit that is undone in time does no harm.
            if self._watch and not warned and (edits := self._watch.edited_params()):
                warned = True
                advice = "Undo that before this stage ends, or its result will not be kept."
                print(f"warning: {list_changes(edits)}. {advice}", file=sys.stderr, flush=True)
            # Poll less often if there are many files.
            pause = max(_POLL_SECONDS, 20 * (time.process_time() - before))
        return None

    def _outcome(self, code: int | None) -> tuple[int, str]:
        """Return the stage's exit code, and an error that the worker has not printed itself."""
        if changes := self.changes() if code == 0 else self._invalidating_edits():
            return USER_ERROR_EXIT, (
                f"{list_changes(changes)} while {self._stage} ran, so its result is not kept. "
                "Run it again, and leave its inputs alone until it ends."
            )
        if code is None:
            return USER_ERROR_EXIT, (
                f"{self._stage} was ended after {self._limit:g} s, the limit of "
                "compute.stage_timeout. Look for a controller or environment that hangs, or raise "
                "that key in params.yaml."
            )
        if code < 0:
            return 128 - code, f"{self._stage} {describe_signal(-code)}."
        if code == 0 and self._progress[0] != _FINISHED:
            return USER_ERROR_EXIT, (
                f"{self._stage} exited before its work was done. Look for a call of os._exit or "
                "exit in a controller, an environment or a library that they use."
            )
        return code, ""


def _die_when_closed(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGKILL)


def _interrupt_once() -> None:
    """Raise KeyboardInterrupt on a stop signal, and ignore any SIGTERM after that.

    The supervisor repeats the signal, which must not interrupt the worker's clean-up.
    """

    def interrupt(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    _on_stop_signal(interrupt)


def _on_stop_signal(handler: Callable[..., object]) -> None:
    signal.signal(signal.SIGTERM, handler)
    # A shell's background job ignores SIGINT.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, handler)


def _end_with_children(worker: psutil.Process) -> None:
    """Give a worker that still runs a moment to clean up, and then kill all that is left."""
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [worker, *worker.children(recursive=True)]
        _send(signal.SIGTERM, [worker])
        psutil.wait_procs([worker], timeout=_GRACE_SECONDS)
        with contextlib.suppress(psutil.NoSuchProcess):
            family += worker.children(recursive=True)
        _send(signal.SIGKILL, family)
        psutil.wait_procs([worker], timeout=_GRACE_SECONDS)


def _send(number: int, processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
