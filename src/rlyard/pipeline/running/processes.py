"""Starting and stopping the processes of a run's jobs, each in a group of its own."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.running.warm_server import ForkedProcess, WarmServer
from rlyard.system.subprocesses import tied_to_input

Process = subprocess.Popen[str] | ForkedProcess
_GRACE_SECONDS = 20
_EVERY_STAGE = "rlyard.pipeline.running.preloaded"


class RunStopped(Exception):
    """The run is ending, so no more processes may start."""


class Processes:
    """This starts processes in the current folder, with `variables` added to their environment."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables, self.stopping = dict(variables), False
        self._changed = threading.Condition()
        self._running: set[Process] = set()
        self._servers: dict[tuple[str, ...], WarmServer] = {}

    @contextlib.contextmanager
    def command(
        self, words: Sequence[str], variables: Mapping[str, str], folder: str | None = None
    ) -> Iterator[Process]:
        """Run any command. Leaving the block kills what is left of its group."""
        process = subprocess.Popen(
            tied_to_input(words),
            cwd=folder,
            env=os.environ | self._variables | dict(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        with self._tracked(process):
            yield process

    def warm_server(self, preloads: tuple[str, ...]) -> WarmServer:
        """Return the server that has these modules, which is started on the first call."""
        with self._changed:
            if self.stopping:
                raise RunStopped
            if preloads not in self._servers:
                modules, log = (*preloads, _EVERY_STAGE), LOGS / "warm-server.log"
                self._servers[preloads] = WarmServer(modules, os.environ | self._variables, log)
            return self._servers[preloads]

    def python(
        self, arguments: Sequence[str], variables: Mapping[str, str], preloads: tuple[str, ...]
    ) -> contextlib.AbstractContextManager[Process]:
        """Run one of our scripts, or with `-m` a module, in a fork that has the `preloads`."""
        if process := self.warm_server(preloads).start(arguments, variables):
            return self._tracked(process)
        safe_path = ["-P"] if arguments[0] == "-m" else []
        return self.command([sys.executable, *safe_path, *arguments], variables)

    @contextlib.contextmanager
    def _tracked(self, process: Process) -> Iterator[Process]:
        try:
            with process:
                with self._changed:
                    self._running.add(process)
                    if self.stopping:
                        raise RunStopped
                yield process
        finally:
            with self._changed:
                self._running.discard(process)
                self._changed.notify_all()

    def stop(self) -> None:
        """Interrupt what still runs, give it a moment to clean up, and then kill it."""
        with self._changed:
            self.stopping = True
            try:
                _signal_groups(self._running, signal.SIGINT)
                self._changed.wait_for(lambda: not self._running, _GRACE_SECONDS)
            finally:
                _signal_groups(self._running, signal.SIGKILL)
        for server in self._servers.values():
            server.close()


@contextlib.contextmanager
def killed_after(process: Process, seconds: float | None) -> Iterator[None]:
    timer = threading.Timer(seconds or 0, _signal_groups, [{process}, signal.SIGKILL])
    if seconds:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def own_python_first() -> dict[str, str]:
    """Return a PATH in which `python`, which dvc.yaml names, is ours, activated or not."""
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def _signal_groups(processes: set[Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
