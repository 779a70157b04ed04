"""`rlyard serve`: a Prefect server that schedules runs, and a process that executes them."""

from __future__ import annotations

import contextlib
import os
import signal
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlyard.pipeline.paths import STATE
from rlyard.pipeline.running import prefect_access
from rlyard.pipeline.running.dropped_runs import announcing_bad_runs
from rlyard.pipeline.running.launch import FLOW_FILE, load_flow, ready_params
from rlyard.pipeline.running.prefect_server import prefect_server
from rlyard.pipeline.workspace import exclusive
from rlyard.system.errors import UserError
from rlyard.system.secret_values import hide_in_address

NIGHTLY = "0 2 * * *"


def serve_deployments(
    root: Path, cron: str | None, every: float | None, port: int, host: str = "127.0.0.1"
) -> None:
    """Serve until Ctrl-C. `cron` is in this machine's time zone, and `every` is in seconds."""
    if cron and every:
        raise UserError("Give one of --cron and --every.")
    if host not in ("127.0.0.1", "0.0.0.0"):
        raise UserError(f"--host {host}: give 127.0.0.1, or 0.0.0.0 for all addresses.")
    with contextlib.chdir(root), contextlib.ExitStack() as stack:
        with exclusive(root, wait=True):
            ready_params(root).write()
        try:
            stack.enter_context(FileLock(root / STATE / "serve.lock", blocking=False))
        except Timeout:
            raise UserError(f"Another `rlyard serve` is using {root}.") from None
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")
        has_stored_password = not (
            os.environ.get("PREFECT_API_URL") or prefect_access.own_password()
        )
        wait_for_server = stack.enter_context(prefect_server(root, port, host))
        flow, schedule = load_flow(root), _schedule(cron or NIGHTLY, every)
        wait_for_server()
        import prefect
        from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy

        from rlyard.pipeline.running.abandoned_runs import ending_abandoned_runs

        # A run that is due while the previous one is running is dropped: it would have no work.
        alone = ConcurrencyLimitConfig(
            limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        )
        deployments = [
            flow.to_deployment("scheduled", schedule=schedule, concurrency_limit=alone),
            flow.to_deployment("on-demand"),
        ]
        for deployment in deployments:  # Prefect would name the library's file.
            deployment.entrypoint = f"{FLOW_FILE}:pipeline"
        when = f"every {every:g} s" if every else f"at the cron times {cron or NIGHTLY}"
        address = hide_in_address(os.environ["PREFECT_API_URL"].removesuffix("/api"))
        print(f"Running {when}. Prefect is at {address}, and Ctrl-C stops it.", flush=True)
        if has_stored_password:
            print(
                f"To sign in, open {(root / prefect_access.SIGN_IN_FILE).as_uri()}\n"
                f"or paste the password from {prefect_access.PASSWORD}.",
                flush=True,
            )
        with announcing_bad_runs(root, flow.name, ["scheduled", "on-demand"]):
            stack.enter_context(
                ending_abandoned_runs(root, flow.name, [d.name for d in deployments])
            )
            prefect.serve(*deployments, print_starting_message=False)


def _schedule(cron: str, every: float | None) -> Any:
    from prefect.schedules import Cron, Interval
    from tzlocal import get_localzone_name

    try:
        return Interval(every) if every else Cron(cron, timezone=get_localzone_name())
    except ValueError:
        raise UserError(f"--cron {cron}: write five fields, such as '{NIGHTLY}'.") from None
