"""Asking Prefect's server for the runs of a workspace's deployments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def runs_in_states(
    flow: str, deployments: Sequence[str], states: Sequence[str], most: int | None = None
) -> list[Any]:
    """Return the deployments' runs that are in one of these states, the latest due first."""
    from prefect import get_client
    from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
    from prefect.client.schemas.sorting import FlowRunSort

    with get_client(sync_client=True) as client:
        return client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": [flow]}}),
            deployment_filter=DeploymentFilter.model_validate({"name": {"any_": deployments}}),
            flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": states}}}),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            limit=most,
        )
