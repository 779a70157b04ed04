"""`rlyard worker`: a Prefect worker that runs a workspace's deployments, and can be restarted."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from rlyard.pipeline.paths import STATE
from rlyard.pipeline.running.abandoned_runs import ending_abandoned_runs
from rlyard.pipeline.running.deployments import FILE, Deployments
from rlyard.pipeline.running.dropped_runs import announcing_bad_runs
from rlyard.pipeline.running.prefect_access import check_password
from rlyard.pipeline.work_pools import make_pool
from rlyard.system.errors import UserError, check_writable
from rlyard.system.local_ray import CLUSTER, ray_node
from rlyard.system.subprocesses import tied_to_input

_FLOW = "rlyard"
_GRACE_SECONDS = 45  # compose.yaml gives a container a minute to stop.


def work(root: Path, health_check: bool = False) -> int:
    """Run the workspace's deployments until Ctrl-C or SIGTERM, and return an exit code.

    The code is 1 if Prefect's worker, or this machine's Ray node, has ended by itself.
    """
    if not os.environ.get("PREFECT_API_URL"):
        raise UserError(
            "A worker needs a server in PREFECT_API_URL. `rlyard serve` starts its own."
        )
    deployments = Deployments.read(root)
    if deployments.in_docker and CLUSTER in os.environ:
        raise UserError(f"A run in a Docker pool can't join a cluster. Choose *process in {FILE}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(root))
        stack.enter_context(_only_worker(root))
        check_password()
        make_pool(deployments.pool, deployments.in_docker)
        for name in deployments.deploy_missing(_FLOW):
            print(f"Deployed {name} in the pool {deployments.pool}.", flush=True)
        stack.enter_context(announcing_bad_runs(root, _FLOW, deployments.names))
        stack.enter_context(ending_abandoned_runs(root, _FLOW, deployments.names))
        processes = []
        # A run can use a cluster only from one of its nodes.
        if address := os.environ.get(CLUSTER):
            processes.append(stack.enter_context(ray_node(address, cpus=0)))
        options = ["--pool", deployments.pool, *(["--with-healthcheck"] if health_check else [])]
        processes.append(stack.enter_context(_prefect_worker(options)))
        watched = [psutil.Process(each.pid) for each in processes]
        while not psutil.wait_procs(watched, timeout=1)[0]:
            pass
        return 1
    return 0


@contextlib.contextmanager
def _only_worker(root: Path) -> Iterator[None]:
    check_writable(root, root / STATE)
    try:
        lock = FileLock(root / STATE / "worker.lock", blocking=False).acquire()
    except Timeout:
        raise UserError(f"Another `rlyard worker` is using {root}. Stop that one first.") from None
    with lock:
        yield


@contextlib.contextmanager
def _prefect_worker(options: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run Prefect's worker. Leaving the block stops it, and the run that it has started."""
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "worker", "start", *options]
    variables = {"PREFECT_WORKER_ENABLE_CANCELLATION": "true"} | os.environ
    command = tied_to_input([*command, "--install-policy", "never"])
    process = subprocess.Popen(
        command, env=variables, stdin=subprocess.PIPE, start_new_session=True
    )
    try:
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [own := psutil.Process(process.pid), *own.children(recursive=True)]
            os.killpg(process.pid, signal.SIGTERM)
            for each in psutil.wait_procs(family, timeout=_GRACE_SECONDS)[1]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
