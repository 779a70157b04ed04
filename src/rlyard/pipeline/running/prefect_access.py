"""Keeping other users and web pages out of the Prefect servers that rlyard starts.

A deployment can run shell commands, so a server that answered everyone on loopback would hand them
its owner's account. Prefect's defaults are no password, and every web origin.
"""

from __future__ import annotations

import os
import secrets
import stat
from pathlib import Path

from rlyard.pipeline.paths import STATE
from rlyard.system.errors import UserError
from rlyard.system.files import write_private

HOME = STATE / "prefect"
PASSWORD, SIGN_IN_FILE = HOME / "password", HOME / "sign-in.html"
CLIENT_PASSWORD, _SERVER_PASSWORD = "PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING"
_ORIGINS = ("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", "PREFECT_SERVER_CORS_ALLOWED_ORIGINS")

# The server gives this page to anyone. The password reaches it after the # of its address, which a
# browser never sends, and goes where Prefect's own form would put it.
SIGN_IN_PATH = "/rlyard-sign-in"
SIGN_IN_PAGE = """<!doctype html><title>Prefect</title><script>
if (location.hash) localStorage.setItem("prefect-password", btoa(location.hash.slice(1)));
location.replace("/");
</script>"""


def make_private_home(root: Path) -> Path:
    """Make the folder of Prefect's database, which only its owner may enter, and return it."""
    (home := root / HOME).mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    for file in home.glob("prefect.db*"):  # A copy or a restored backup may be readable.
        file.chmod(0o600)
    if not (home / ".gitignore").exists():  # It holds even if the workspace's own is edited.
        write_private(home / ".gitignore", b"*\n")
    return home


def own_password() -> str | None:
    """Return the password that the user has chosen through Prefect's variables, if any."""
    return os.environ.get(_SERVER_PASSWORD) or os.environ.get(CLIENT_PASSWORD) or None


def new_password() -> str:
    return f"rlyard:{secrets.token_hex(24)}"


def stored_password(root: Path) -> str:
    """Return the password of `rlyard serve`. A new one replaces any that others could read."""
    file = root / PASSWORD
    is_private = file.is_file() and not stat.S_IMODE(file.stat().st_mode) & 0o077
    password = file.read_text(encoding="utf-8").strip() if is_private else ""
    if not password:
        write_private(file, f"{(password := new_password())}\n".encode())
    return password


def write_sign_in_file(root: Path, address: str, password: str) -> None:
    """Write a page that opens the UI signed in, so that the password need never be printed."""
    from html import escape

    target = escape(f"{address}{SIGN_IN_PATH}#{password}")
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={target}">\n'
    write_private(root / SIGN_IN_FILE, page.encode())


def server_variables(password: str) -> dict[str, str]:
    """Return the variables that protect a server. Any origins that the user has set are kept."""
    variables = {_SERVER_PASSWORD: password, CLIENT_PASSWORD: password}
    origins = next(filter(None, map(os.environ.get, _ORIGINS)), "")
    return variables | dict.fromkeys(_ORIGINS, origins)


def close_fallback_server() -> None:
    """Protect the server that Prefect starts itself when Python code calls the flow directly."""
    from prefect.context import refresh_global_settings_context
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if not settings.api.url:
        chosen = settings.server.api.auth_string or settings.api.auth_string
        os.environ |= server_variables((chosen and chosen.get_secret_value()) or new_password())
        refresh_global_settings_context()


def check_password() -> None:
    """Stop with a message if the server that PREFECT_API_URL names refuses the user's password."""
    import httpx
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPStatusError as error:
        if error.response.status_code == httpx.codes.UNAUTHORIZED:
            raise UserError(
                f"The server in PREFECT_API_URL needs its password in {CLIENT_PASSWORD}, or its "
                f"key in PREFECT_API_KEY. That of `rlyard serve` is in its workspace's {PASSWORD}."
            ) from None
    except httpx.TransportError:
        raise UserError(
            "The server in PREFECT_API_URL does not answer. Start it, or unset that variable."
        ) from None
