"""A private Prefect server, for the length of one run or of `rlyard serve`.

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
from typing import Any

from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.running import prefect_access
from rlyard.system.empty_databases import from_empty_copy
from rlyard.system.errors import UserError
from rlyard.system.subprocesses import companion, dismissal, quick_imports

_START_SECONDS = 600
_LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"


@contextmanager
def prefect_server(
    root: Path, port: int | None = None, host: str = "127.0.0.1"
) -> Iterator[Callable[[], None]]:
    """Start a server, and yield a function that waits for it.

    Enter this before importing Prefect. Given a `port`, the server also runs schedules and has a
    UI. It asks for a password, which this process and its children get in their environment. If
    `PREFECT_API_URL` is set, that server is used instead.
    """
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")  # The runner reports for itself.
    if os.environ.get("PREFECT_API_URL"):
        yield prefect_access.check_password
        return
    kind = "temporary" if port is None else "full"
    log = root / LOGS / ("prefect.log" if port is None else "prefect-serve.log")
    log.parent.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(prefect_access.make_private_home(root))
    os.environ["NO_PROXY"] = (
        f"127.0.0.1,{os.environ.get('NO_PROXY', os.environ.get('no_proxy', ''))}"
    )
    os.environ["no_proxy"] = os.environ["NO_PROXY"]
    # Bound here and handed over, so that no other process can take the port in between.
    try:
        listener = socket.create_server((host, port or 0))
    except OSError as error:
        raise UserError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None
    port, descriptor = listener.getsockname()[1], listener.fileno()
    address = f"http://127.0.0.1:{port}"
    password = prefect_access.own_password()
    if kind == "full" and password:
        (root / prefect_access.SIGN_IN_FILE).unlink(missing_ok=True)
    elif kind == "full":
        password = prefect_access.stored_password(root)
        prefect_access.write_sign_in_file(root, address, password)
    password = password or prefect_access.new_password()

    def wait() -> None:
        connection = HTTPConnection("127.0.0.1", port, timeout=_START_SECONDS)
        try:
            connection.request("GET", "/api/health")
            connection.getresponse()
        except OSError:
            raise RuntimeError(f"Prefect's server did not start. See {log}.") from None
        finally:
            connection.close()

    variables = os.environ | prefect_access.server_variables(password)
    options = {"pass_fds": [descriptor], "env": variables, "umask": 0o077}
    with (
        log.open("w") as file,
        companion(__name__, str(descriptor), kind, stdout=file, stderr=file, **options),
        _in_environment(
            {"PREFECT_API_URL": f"{address}/api", prefect_access.CLIENT_PASSWORD: password}
        ),
    ):
        listener.close()
        yield wait


@contextmanager
def _in_environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ |= variables
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ |= before


async def _migrate_database() -> None:
    from prefect.server.database import provide_database_interface
    from prefect.settings import get_current_settings

    database = Path(os.environ["PREFECT_HOME"], "prefect.db")
    address: Any = get_current_settings().server.database.connection_url  # It may be the user's.
    with from_empty_copy(database, "prefect") as is_copied:
        if not (is_copied and address.get_secret_value().endswith(str(database))):
            await (interface := provide_database_interface()).create_db()
            await (await interface.engine()).dispose()  # The server has another event loop.


def main(descriptor: int, full: bool = False) -> None:
    import asyncio

    dismissed = dismissal()
    os.environ |= {
        "PREFECT_SERVER_UI_ENABLED": str(full).lower(),
        # With leases in memory, a crash would leave a deployment's only slot taken for ever.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _LEASES_ON_DISK,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": os.environ["PREFECT_HOME"] + "/ui",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(full).lower(),  # For the UI to offer them.
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",  # `_migrate_database` does that.
    }
    if not full:  # Automations act only under `rlyard serve`, and looking for them costs time.
        os.environ["PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED"] = "false"
    with quick_imports():
        import uvicorn
        from prefect.server.api.server import create_app
        from starlette.responses import HTMLResponse
        from starlette.routing import Route

        asyncio.run(_migrate_database())
        app = create_app(ephemeral=not full)
    if full:  # It goes first, since the UI takes every path that is left.
        page = prefect_access.SIGN_IN_PAGE
        app.routes.insert(0, Route(prefect_access.SIGN_IN_PATH, lambda _: HTMLResponse(page)))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def stop() -> None:
        dismissed.wait()
        server.should_exit = True

    threading.Thread(target=stop, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    sys.stdout.flush()
    os._exit(0)  # The server has stopped, and the run waits while Python takes its modules apart.


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "full")
