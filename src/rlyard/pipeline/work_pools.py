"""Prefect's work pools. A workspace's prefect.yaml names `pass_variables` as a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.exceptions import ObjectNotFound

from rlyard.system.errors import UserError

_UNUSED = "Leave this empty. The worker takes the value from its own environment."


def make_pool(name: str, in_docker: bool) -> None:
    """Make a work pool, unless it exists. Prefect's own command would ask GitHub for its types."""
    worker = _worker_class(in_docker)
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(name)
        except ObjectNotFound:
            template = worker.get_default_base_job_template()
            client.create_work_pool(
                WorkPoolCreate(name=name, type=worker.type, base_job_template=template)
            )


def _worker_class(in_docker: bool) -> Any:
    if not in_docker:
        from prefect.workers.process import ProcessWorker

        return ProcessWorker
    try:
        from prefect_docker.worker import DockerWorker
    except ImportError:
        raise UserError("A Docker pool needs `pip install prefect-docker`.") from None
    return DockerWorker


def pass_variables(pool: str, names: Sequence[str]) -> dict[str, Any]:
    """Make the pool's workers hand these environment variables to each job that they start.

    The pool holds placeholders, which a worker fills in from its own environment. In a
    deployment's `env` they would be filled in at once, and the server would keep the passwords.
    """
    with get_client(sync_client=True) as client:
        template = client.read_work_pool(pool).base_job_template
        job = template["job_configuration"]
        present = job["env"] if isinstance(job.get("env"), dict) else {}
        fixed = {name: value for name, value in present.items() if value != _placeholder(name)}
        job["env"] = {name: _placeholder(name) for name in names} | fixed
        declared = template["variables"]["properties"]  # The server refuses any other placeholder.
        declared |= {f"${name}": {"type": "string", "description": _UNUSED} for name in names}
        client.update_work_pool(pool, WorkPoolUpdate(base_job_template=template))
    return {}


def _placeholder(name: str) -> str:
    return "{{ $" + name + " }}"
