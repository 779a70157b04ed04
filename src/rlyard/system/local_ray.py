"""The only module that starts or joins Ray. Ray contacts no address that the user didn't give."""

from __future__ import annotations

import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.system.locations import cache_folder
from rlyard.system.subprocesses import tied_to_input

CLUSTER = "RLYARD_RAY"  # The cluster's address, set for the stages of a run on a cluster.
_OBJECT_STORE_BYTES = 256 * 2**20  # By default Ray takes 30% of the machine's memory.
_NODE_STORE_BYTES = 2**30  # A stage's inputs and outputs pass through it, or else through the disk.
_STOP_SECONDS = 5
_LONGEST_FOLDER = 30  # Ray's sockets lie deep inside it, and their paths may have 107 bytes.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Otherwise `ray start` reports that statistics are off.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run` it would upload the working folder.
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # On Linux too, it keeps Ray on 127.0.0.1.
# torch.distributed would listen on the machine's own address, and ask DNS for loopback's name.
_TORCH_ON_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RES_OPTIONS": "attempts:0",
}
_FOR_RLLIB: dict[str, Any] = {
    "runtime_env": {"worker_process_setup_hook": "rlyard.system.triton_first.load_triton_first"}
}
_TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}  # Ray reads it once.


@contextmanager
def local_ray(cpus: int = 1, torch_group: bool = False, gpus: int | None = None) -> Iterator[None]:
    """Start a local Ray for the block, unless a cluster is set or Ray is already running.

    Ray may use the machine's first `gpus` GPUs. The default is all of them.
    """
    if address := os.environ.get(CLUSTER):
        with joined_ray(address, **_FOR_RLLIB):
            yield
        return
    short = None if len(tempfile.gettempdir()) < _LONGEST_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="r", dir=short, ignore_cleanup_errors=True) as folder,
        _connected(
            _QUIET | _LOOPBACK | _TOKEN,
            node_variables(Path(folder)) | (_TORCH_ON_LOOPBACK if torch_group else {}),
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
            **_FOR_RLLIB,
        ),
    ):
        yield


@contextmanager
def joined_ray(address: str, **options: Any) -> Iterator[None]:
    """Connect to the user's cluster for the block. This machine must be one of its nodes."""
    on_loopback = address.startswith(("127.", "localhost:"))
    with _connected(_QUIET | (_LOOPBACK if on_loopback else {}), {}, address=address, **options):
        import ray

        if on_loopback and not all(n["NodeManagerAddress"].startswith("127.") for n in ray.nodes()):
            raise UserError(f"--ray {address}: give the address by which the nodes know the head.")
        yield


@contextmanager
def ray_node(address: str, cpus: int, is_head: bool = False) -> Iterator[subprocess.Popen[bytes]]:
    """Be a node of the cluster whose head is at `address`, for the block. Yield Ray's process.

    A node that offers no CPUs offers no GPUs either. The process ends if it loses the head.
    """
    if not os.environ.get("RAY_AUTH_TOKEN"):
        raise UserError(
            "Anyone who reaches a Ray node can run code on it. "
            "Set RAY_AUTH_TOKEN to one long random text on every machine of the cluster."
        )
    os.environ["RAY_AUTH_MODE"] = "token"  # For the runs that this process starts, too.
    if is_head:
        host, port = _split_address(address)
        own_address = _own_address_named(host)
        options = ["--head", f"--port={port}", "--include-dashboard=false"]
    else:
        own_address, options = check_address(address), [f"--address={address}"]
    options += [f"--node-ip-address={own_address}", f"--num-cpus={cpus}"]
    options += [] if cpus else ["--num-gpus=0"]
    options += [f"--object-store-memory={_NODE_STORE_BYTES}", "--disable-usage-stats", "--block"]
    with tempfile.TemporaryDirectory(prefix="r") as home:
        variables = os.environ | node_variables(Path(home))
        for name in _LOOPBACK:
            del variables[name]
        command = tied_to_input(
            [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", *options]
        )
        with subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, start_new_session=True
        ) as process:
            try:
                yield process
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)


def _split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdigit() and int(port) < 2**16) or "/" in host:
        raise UserError(f"{address}: give the HOST:PORT of the Ray cluster's head.")
    return host.strip("[]"), int(port)


def _own_address_named(host: str) -> str:
    try:
        with socket.create_server((host, 0)) as listener:
            return str(listener.getsockname()[0])
    except OSError:
        raise UserError(f"{host} is not this machine, so this can't be the head.") from None


def check_address(address: str) -> str:
    """Return this machine's address as the head sees it.

    Fail fast if the head's is malformed or unreachable. Ray itself would retry for minutes.
    """
    try:
        with socket.create_connection(_split_address(address), timeout=10) as connection:
            return str(connection.getsockname()[0])
    except OSError as error:
        raise UserError(f"{address}: no cluster answers ({error.strerror or error}).") from None


def node_variables(home: Path) -> dict[str, str]:
    """Return the variables that keep Ray's processes on loopback, with `home` as their HOME.

    This also writes an empty bootstrap config there. Without it, Ray queries cloud metadata
    addresses to find out where it is running.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    real = {"RLYARD_CACHE": str(cache_folder()), "PYTHONUSERBASE": site.getuserbase()}
    return _QUIET | _LOOPBACK | real | {"HOME": str(home)}


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Keep Ray on loopback even though the caller has already imported it.

    Ray reads `_LOOPBACK` only at its first import, and has no public switch after that. This sets a
    private constant, which is why pyproject.toml bounds Ray's version.
    """
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _connected(
    variables: dict[str, str], at_start: dict[str, str], **options: Any
) -> Iterator[None]:
    was_imported = "ray" in sys.modules
    with _environment(variables):
        import ray
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_environment(variables))
            if was_imported and _LOOPBACK.keys() <= variables.keys():
                stack.enter_context(_on_loopback())
            stack.callback(ray.shutdown, wait_for_processes=True)
            on_sigterm = signal.getsignal(signal.SIGTERM)
            with _environment(at_start):
                ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
            # Restore the stage's SIGTERM handler, which records the stop. Ray's just exits.
            if callable(on_sigterm) and signal.getsignal(signal.SIGTERM) is not on_sigterm:
                signal.signal(signal.SIGTERM, on_sigterm)
        yield
