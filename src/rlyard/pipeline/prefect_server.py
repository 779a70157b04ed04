"""A private Prefect server on loopback, for the length of one run.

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
from rlyard.system.companions import companion, dismissal, quick_imports

_START_SECONDS = 600


@contextmanager
def prefect_server(root: Path) -> Iterator[Callable[[], None]]:
    """Enter before importing Prefect. Yields a function that waits until the server answers.

    With `PREFECT_API_URL` set, that server is used instead.
    """
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")  # The runner reports for itself.
    if os.environ.get("PREFECT_API_URL"):
        yield lambda: None
        return
    log = root / LOGS / "prefect.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(root / STATE / "prefect")
    os.environ["NO_PROXY"] = (
        f"127.0.0.1,{os.environ.get('NO_PROXY', os.environ.get('no_proxy', ''))}"
    )
    os.environ["no_proxy"] = os.environ["NO_PROXY"]
    # Bound here and handed over, so that no other process can take the port in between.
    listener = socket.create_server(("127.0.0.1", 0))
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
        companion(__name__, str(descriptor), pass_fds=[descriptor], stdout=file, stderr=file),
    ):
        listener.close()
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
        try:
            yield wait
        finally:
            del os.environ["PREFECT_API_URL"]


def main(descriptor: int) -> None:
    dismissed = dismissal()
    os.environ |= {
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    with quick_imports():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def stop() -> None:
        dismissed.wait()
        server.should_exit = True

    threading.Thread(target=stop, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
