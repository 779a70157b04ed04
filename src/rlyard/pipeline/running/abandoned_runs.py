"""Ending the runs that Prefect shows as going on, though their process has died.

Prefect learns of a run's end only from the run or its worker. If both were killed, or the server
was down, the run stays Running for ever, and may take the nightly run's only slot.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import (
    FlowRunFilter,
    TaskRunFilter,
)
from prefect.states import Crashed

from rlyard.pipeline.running.deployed_runs import runs_in_states
from rlyard.pipeline.workspace import WorkspaceInUse, exclusive

_POLL_SECONDS = 30
_CAUSE = "Its process is gone. The next run goes on from its checkpoints."


@contextlib.contextmanager
def ending_abandoned_runs(root: Path, flow: str, deployments: Sequence[str]) -> Iterator[None]:
    """End the runs that an earlier worker left, and during the block any that are abandoned.

    A run that is going on holds the workspace's lock, but for a moment at its start and end.
    """
    stop = threading.Event()

    def without_process(*states: str) -> set[Any]:
        runs = runs_in_states(flow, deployments, states)
        return {run.id for run in runs} if runs and _is_idle(root) else set()

    def watch() -> None:
        suspects: set[Any] = set()
        while not stop.wait(_POLL_SECONDS):
            with contextlib.suppress(Exception):  # Prefect itself reports a server's absence.
                earlier, suspects = suspects, without_process("RUNNING", "CANCELLING")
                _mark_crashed(earlier & suspects)

    _mark_crashed(without_process("PENDING", "RUNNING", "CANCELLING"))
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _is_idle(root: Path) -> bool:
    with contextlib.suppress(WorkspaceInUse), exclusive(root):
        return True
    return False


def _mark_crashed(runs: set[Any]) -> None:
    going = TaskRunFilter.model_validate({"state": {"type": {"any_": ["PENDING", "RUNNING"]}}})
    for run in runs:
        own = FlowRunFilter.model_validate({"id": {"any_": [run]}})
        with get_client(sync_client=True) as client:
            for task in client.read_task_runs(flow_run_filter=own, task_run_filter=going):
                client.set_task_run_state(task.id, Crashed(message=_CAUSE), force=True)
            client.set_flow_run_state(run, Crashed(message=_CAUSE), force=True)
