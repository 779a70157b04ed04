"""A private Prefect server on loopback, for the length of one run or of `rlyard serve`.

Prefect can start a temporary server itself, but only after importing the whole server in the
client too, and it gives up after 20 seconds. This one starts while the client is still importing.
"""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

from rlyard.pipeline.paths import LOGS, STATE
from rlyard.system.errors import UserError
from rlyard.system.subprocesses import companion, dismissal, quick_imports

_START_SECONDS = 600
_LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"


@contextmanager
def prefect_server(root: Path, port: int | None = None) -> Iterator[Callable[[], None]]:
    """Enter before importing Prefect. Yields a function that waits until the server answers.

    Given a `port`, it also runs schedules and has a UI. With `PREFECT_API_URL` set, that server
    is used instead.
    """
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")  # The runner reports for itself.
    if os.environ.get("PREFECT_API_URL"):
        yield lambda: None
        return
    kind = "temporary" if port is None else "full"
    log = root / LOGS / ("prefect.log" if port is None else "prefect-serve.log")
    log.parent.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(root / STATE / "prefect")
    os.environ["NO_PROXY"] = (
        f"127.0.0.1,{os.environ.get('NO_PROXY', os.environ.get('no_proxy', ''))}"
    )
    os.environ["no_proxy"] = os.environ["NO_PROXY"]
    # Bound here and handed over, so that no other process can take the port in between.
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise UserError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None
    port, descriptor = listener.getsockname()[1], listener.fileno()

    def wait() -> None:
        connection = HTTPConnection("127.0.0.1", port, timeout=_START_SECONDS)
        try:
            connection.request("GET", "/api/health")
            connection.getresponse()
        except OSError:
            raise RuntimeError(f"Prefect's server did not start. See {log}.") from None
        finally:
            connection.close()

    with (
        log.open("w") as file,
        companion(__name__, str(descriptor), kind, pass_fds=[descriptor], stdout=file, stderr=file),
    ):
        listener.close()
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
        try:
            yield wait
        finally:
            del os.environ["PREFECT_API_URL"]


def main(descriptor: int, full: bool = False) -> None:
    dismissed = dismissal()
    os.environ |= {
        "PREFECT_SERVER_UI_ENABLED": str(full).lower(),
        # With leases in memory, a crash would leave a deployment's only slot taken for ever.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _LEASES_ON_DISK,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": os.environ["PREFECT_HOME"] + "/ui",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    with quick_imports():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not full)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def stop() -> None:
        dismissed.wait()
        server.should_exit = True

    threading.Thread(target=stop, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "full")
