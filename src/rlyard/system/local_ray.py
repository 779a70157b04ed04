"""The one place where Ray is started: on loopback, and with nothing sent elsewhere."""

from __future__ import annotations

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from rlyard.system.locations import cache_folder

_OBJECT_STORE_BYTES = 256 * 2**20  # By default Ray takes 30% of the machine's memory.
_LONGEST_FOLDER = 30  # Ray's sockets lie deep inside it, and their paths may have 107 bytes.
_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps Ray on 127.0.0.1.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run` it would upload the working folder.
    "RAY_AUTH_MODE": "token",
}
_TOKEN = secrets.token_hex(32)  # One for the process, since Ray reads it only once.


@contextmanager
def local_ray(cpus: int = 1) -> Iterator[None]:
    """A Ray of our own for as long as the block. One that the caller has started is left alone."""
    with ExitStack() as stack:
        short = None if len(tempfile.gettempdir()) < _LONGEST_FOLDER else "/tmp"
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="r", dir=short, ignore_cleanup_errors=True)
        )
        with patch.dict(os.environ, _VARIABLES):
            import ray
        if not ray.is_initialized():
            stack.enter_context(patch.dict(os.environ, _VARIABLES, RAY_AUTH_TOKEN=_TOKEN))
            # Ray read that variable at its first import, which may have been the caller's.
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            stack.callback(ray.shutdown, wait_for_processes=True)
            with patch.dict(os.environ, _private_home(Path(folder))):
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _node_ip_address="127.0.0.1",
                    _temp_dir=folder,
                )
        yield


def _private_home(folder: Path) -> dict[str, str]:
    """Without this file in its home, Ray asks cloud metadata addresses where it is running."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    real = {"RLYARD_CACHE": str(cache_folder()), "PYTHONUSERBASE": site.getuserbase()}
    return real | {"HOME": str(folder)}
