"""Stepping many Gymnasium environments, with slow ones shared out among worker processes.

A worker makes its own environments and replays their episodes so far. It takes them over only if it
then sees the same observations, so a result doesn't depend on whether cores were free.
"""

from __future__ import annotations

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np

from rlyard.system.cores import IdleCores
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.copies import Answer, Copies, Recipe, Reset

log = logging.getLogger(__name__)

SLOW_STEP_SECONDS = 0.001  # With quicker steps, the messages cost as much as a worker saves.
SECONDS_BETWEEN_CHECKS = 1.0  # Only time spent stepping counts.
_LONGEST_REPLAY_SECONDS, _MOST_WORKERS = 5.0, 15


class Streams:
    """This steps `count` environments. With `may_use_workers`, the recipe must be picklable."""

    def __init__(self, recipe: Recipe, count: int, may_use_workers: bool = False) -> None:
        self._recipe, self.copies = recipe, Copies(recipe, range(count))
        self.workers: list[_Worker] = []
        self._is_undecided = may_use_workers and count > 1
        # Each stream's requests since it was last seeded, and its latest answer.
        self._histories: dict[int, list[Any]] = {}
        self._latest: dict[int, Answer] = {}
        self._start_measuring()

    def ask(self, requests: Mapping[int, Reset | Any]) -> dict[int, Answer]:
        """Reset or step each of these streams, and return the answers by stream."""
        if self._is_undecided:
            return self._ask_and_measure(requests)
        if not self.workers:
            return self.copies.ask(requests)
        own = dict(requests)
        for worker in self.workers:
            worker.send({stream: [own.pop(stream)] for stream in worker.streams & own.keys()})
        answers = self.copies.ask(own)
        for worker in self.workers:
            answers |= worker.receive()
        return answers

    def _start_measuring(self) -> None:
        self._seconds, self._calls, self._idle = 0.0, 0, IdleCores()

    def _ask_and_measure(self, requests: Mapping[int, Reset | Any]) -> dict[int, Answer]:
        started = time.perf_counter()
        answers = self.copies.ask(requests)
        self._seconds += time.perf_counter() - started
        self._calls += len(requests)
        self._latest |= answers
        for stream, request in requests.items():
            if isinstance(request, Reset) and request.seed is not None:
                self._histories[stream] = []
            self._histories.setdefault(stream, []).append(request)
        if self._seconds >= SECONDS_BETWEEN_CHECKS:
            self._decide()
            self._start_measuring()
        return answers

    def _decide(self) -> None:
        step_seconds = self._seconds / self._calls
        replay_seconds = step_seconds * sum(map(len, self._histories.values()))
        count = min(self._idle.count(), len(self.copies.envs) - 1, _MOST_WORKERS)
        if step_seconds < SLOW_STEP_SECONDS:
            self._is_undecided = False
        elif count and replay_seconds < _LONGEST_REPLAY_SECONDS * (count + 1):
            self._is_undecided = False
            if not self._hand_over(count):
                log.warning("The environment gives other results in a worker, so none is used.")
                self._close_workers()

    def _hand_over(self, count: int) -> bool:
        try:
            for number in range(1, count + 1):
                streams = range(number, len(self.copies.envs), count + 1)
                self.workers.append(worker := _Worker(self._recipe, streams))
                worker.send(
                    {each: self._histories[each] for each in self._histories.keys() & streams}
                )
            answers = [each for worker in self.workers for each in worker.receive().items()]
        except (UserError, RuntimeError, pickle.PicklingError):
            return False
        return all(all(map(np.array_equal, own, self._latest[stream])) for stream, own in answers)

    def _close_workers(self) -> None:
        while self.workers:
            self.workers.pop().close()

    def close(self) -> None:
        self._close_workers()
        self.copies.close()


class _Worker:
    """A worker is a process that steps some streams. It ends when its connection closes."""

    def __init__(self, recipe: Recipe, streams: Sequence[int]) -> None:
        self.streams, work = set(streams), pickle.dumps((recipe, streams))
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the caller.
            )
        self._connection.send_bytes(work)

    def send(self, requests: Mapping[int, list[Any]]) -> None:
        with contextlib.suppress(OSError):  # `receive` reports it.
            self._connection.send(requests)

    def receive(self) -> dict[int, Answer]:
        """Wait for the worker, and return its answer to each stream's last request."""
        try:
            reply = self._connection.recv()
        except (EOFError, OSError):
            code = self._process.wait()
            raise RuntimeError(f"The environment's worker ended with exit code {code}.") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()


def serve(descriptor: int) -> None:
    """Run a worker process: answer the requests on this connection until it closes."""
    connection, copies = Connection(descriptor), None
    with contextlib.suppress(EOFError, ConnectionError):
        recipe, streams = connection.recv()
        while True:
            requests = connection.recv()
            reply: Any = {}
            try:
                copies = copies or Copies(recipe, streams)
                for stream, own in requests.items():
                    for request in own:
                        reply |= copies.ask({stream: request})
            except UserError as error:
                reply = error
            except Exception as error:
                reply = RuntimeError(f"{error!r}, in a worker:\n{traceback.format_exc()}")
            connection.send(reply)
    if copies:
        copies.close()
