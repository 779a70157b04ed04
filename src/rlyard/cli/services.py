"""The commands that are left running: serve, worker and node."""

from __future__ import annotations

import signal
from typing import Annotated

import typer
from typer import Argument, Option

from rlyard.cli.running import Ray, current_workspace, use_cluster
from rlyard.system.errors import exit_on_user_error


def serve(
    cron: Annotated[
        str | None, Option(help="The schedule, in local time. By default '0 2 * * *'.")
    ] = None,
    every: Annotated[
        float | None,
        Option(min=1, metavar="SECONDS", help="Run at this interval, in place of --cron."),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port of Prefect's UI.")] = 4200,
    host: Annotated[
        str,
        Option(
            envvar="RLYARD_SERVE_HOST",
            help="Listen on 127.0.0.1, or on 0.0.0.0 for all addresses, as the image does.",
        ),
    ] = "127.0.0.1",
) -> None:
    """Run the pipeline on a schedule, until Ctrl-C."""
    from rlyard.pipeline.running.serve import serve_deployments

    with exit_on_user_error():
        serve_deployments(current_workspace(), cron, every, port, host)


def worker(
    ray: Ray = None,
    health_check: Annotated[
        bool, Option("--health-check", help="Answer at /health on port 8080 while all is well.")
    ] = False,
) -> None:
    """Run the deployments of prefect.yaml for the server in PREFECT_API_URL, until Ctrl-C.

    A restart leaves their schedules as they are on the server.
    """
    from rlyard.pipeline.running.worker import work

    root = current_workspace()
    use_cluster(ray)
    raise typer.Exit(work(root, health_check))


def node(
    address: Annotated[str, Argument(metavar="HOST:PORT", help="The address of the head.")],
    head: Annotated[bool, Option("--head", help="Be the head, which trains nothing.")] = False,
    cpus: Annotated[
        int | None, Option(min=0, help="The cores to offer. By default, all that it may use.")
    ] = None,
) -> None:
    """Be a node of a Ray cluster, until Ctrl-C. Every node needs the same RAY_AUTH_TOKEN."""
    from rlyard.system.cores import usable_cores
    from rlyard.system.local_ray import ray_node

    if cpus is None:
        cpus = 0 if head else usable_cores()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ray_node(address, cpus, head) as process:
            process.wait()
    except KeyboardInterrupt:
        return
    raise typer.Exit(1)
