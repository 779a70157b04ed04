"""Telling of a deployment's runs that are dropped or crash, which Prefect only records.

Such a run can't speak for itself, so a thread beside it asks the server.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from rlyard.pipeline.nightly import notices
from rlyard.pipeline.running.deployed_runs import runs_in_states
from rlyard.pipeline.running.telling import FAILED

_POLL_SECONDS = 3
_NEWEST = 100  # Runs of each kind to ask for in each poll.
# A run that ended while nobody watched is still told, if it ended this recently.
_LOOK_BACK, _FIRST_LOOK_BACK = timedelta(days=7), timedelta(minutes=10)


@contextlib.contextmanager
def announcing_bad_runs(root: Path, flow: str, deployments: Sequence[str]) -> Iterator[None]:
    """During the block, print a line for each run of these deployments that ends badly.

    Each also gets its notice, unless a person cancelled it or the notice has already been sent.
    """
    for error in notices.wrong_blocks(root):  # The user may need this server to make the block.
        print(f"error: {error}", file=sys.stderr, flush=True)
    with _watching(_Watcher(root, flow, deployments, prints=True)):
        yield


def sending_notices(
    root: Path, flow: str, deployments: Sequence[str]
) -> contextlib.AbstractContextManager[None]:
    """Send the notices of `announcing_bad_runs`, and print no line on the runs."""
    if not notices.named_blocks(root):
        return contextlib.nullcontext()
    return _watching(_Watcher(root, flow, deployments, prints=False))


@contextlib.contextmanager
def _watching(watcher: _Watcher) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        is_last = False
        while not is_last:
            is_last = stop.wait(_POLL_SECONDS)
            with contextlib.suppress(Exception):  # Prefect itself reports a server's absence.
                watcher.look()

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join(notices.PATIENCE_SECONDS)  # Let a notice that is on its way arrive.


class _Watcher:
    def __init__(self, root: Path, flow: str, deployments: Sequence[str], prints: bool) -> None:
        self._root, self._flow, self._deployments = root, flow, list(deployments)
        self._prints, self._started = prints, datetime.now(UTC)
        self._first_watched = _first_watched(root)
        self._seen: set[object] = set()

    def look(self) -> None:
        since = max(self._first_watched - _FIRST_LOOK_BACK, datetime.now(UTC) - _LOOK_BACK)
        runs = _bad_runs(self._flow, self._deployments)
        for run in reversed(runs):
            if run.id not in self._seen and run.state.timestamp >= since:
                self._seen.add(run.id)
                if self._prints and run.state.timestamp >= self._started:
                    print(_describe(run), flush=True)
                tell_of_bad_run(self._root, run)
        self._seen &= {run.id for run in runs}
        notices.send_waiting(self._root)


def _first_watched(root: Path) -> datetime:
    """Return when this workspace's runs were first watched. Earlier ones are not news."""
    mark = root / notices.NOTICES / "first-watched"
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        if not mark.exists():
            mark.touch()
        return datetime.fromtimestamp(mark.stat().st_mtime, UTC)
    except OSError:
        return datetime.now(UTC) + _FIRST_LOOK_BACK


def tell_of_bad_run(root: Path, run: Any) -> None:
    """Send the notice of a run that was dropped, failed or crashed, unless another has done so."""
    from rlyard.pipeline.running.prefect_logs import flow_run_page, prefect_ui

    if run.state.is_cancelled() and not _was_dropped(run):
        return
    is_first = notices.claim(root, run.id)
    if is_first is None:  # The workspace can't be written to. A run that failed has told.
        is_first = not run.state.is_failed()
    if is_first:
        notices.forget_claims(root, 2 * _LOOK_BACK.total_seconds())
        event = "a run was dropped" if run.state.is_cancelled() else FAILED
        notice = notices.Notice(event, _describe(run), [flow_run_page(prefect_ui(), run.id)])
        for problem in notices.send(root, notice):
            print(f"warning: {problem}", file=sys.stderr, flush=True)


def _bad_runs(flow: str, deployments: Sequence[str]) -> list[Any]:
    """Return the newest. Each kind is asked for apart, so that many drops can't hide a crash."""
    failed = runs_in_states(flow, deployments, ["FAILED", "CRASHED"], _NEWEST)
    return failed + runs_in_states(flow, deployments, ["CANCELLED"], _NEWEST)


def _was_dropped(run: Any) -> bool:
    return "concurrency limit" in (run.state.message or "")


def _describe(run: Any) -> str:
    subject = f"The run due at {run.expected_start_time.astimezone():%Y-%m-%d %H:%M:%S}"
    if not run.state.is_cancelled():
        return f"{subject} failed. {run.state.message or 'Prefect gives no reason.'}"
    if _was_dropped(run):
        return f"{subject} was dropped, because the last one is still running."
    return f"{subject} was cancelled."
