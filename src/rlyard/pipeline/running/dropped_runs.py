"""Printing a notice when a run of `rlyard serve` is dropped or fails. Prefect only records it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

_POLL_SECONDS = 3
_NEWEST = 100  # Runs to ask for in each poll.


@contextlib.contextmanager
def announcing_bad_runs(flow: str, deployments: Sequence[str]) -> Iterator[None]:
    """During the block, print a line for each run of these deployments that ends badly."""
    stop, since = threading.Event(), datetime.now(UTC)

    def announce() -> None:
        import httpx

        seen = set()
        while not stop.wait(_POLL_SECONDS):
            with contextlib.suppress(httpx.HTTPError):  # Prefect itself reports a server's absence.
                for run in reversed(_bad_runs(flow, deployments)):
                    if run.id not in seen and run.state.timestamp >= since:
                        seen.add(run.id)
                        print(_describe(run), flush=True)

    threading.Thread(target=announce, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _bad_runs(flow: str, deployments: Sequence[str]) -> list[Any]:
    from prefect import get_client
    from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
    from prefect.client.schemas.sorting import FlowRunSort

    bad = {"state": {"type": {"any_": ["CANCELLED", "FAILED", "CRASHED"]}}}
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": [flow]}}),
            deployment_filter=DeploymentFilter.model_validate({"name": {"any_": deployments}}),
            flow_run_filter=FlowRunFilter.model_validate(bad),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            limit=_NEWEST,
        )


def _describe(run: Any) -> str:
    subject = f"The run due at {run.expected_start_time.astimezone():%Y-%m-%d %H:%M:%S}"
    message = run.state.message or "Prefect gives no reason."
    if not run.state.is_cancelled():
        return f"{subject} failed. {message}"
    if "concurrency limit" in message:
        return f"{subject} was dropped, because the last one is still running."
    return f"{subject} was cancelled."
