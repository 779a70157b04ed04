"""Listing and reading the files at a remote address, without ever showing its secrets."""

from __future__ import annotations

import base64
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from rlyard.system.errors import UserError
from rlyard.system.secret_values import (
    HIDDEN,
    Login,
    fill_in,
    hide_in_address,
    hide_secrets,
    variables_in,
)

_NO_METADATA = "AWS_EC2_METADATA_DISABLED"
_BLOCK_BYTES = 32 << 20
_SILENT_SECONDS = 60  # A web server that sends nothing for this long counts as unreachable.
_SHORTEST_HIDDEN = 4  # A shorter value would be found inside ordinary words.


class Server:
    """A server wraps an fsspec file system, and the path that one address names in it."""

    def __init__(self, address: str) -> None:
        import fsspec

        self._address, login = address, fill_in(address)
        self._is_web = login.address.lower().startswith(("http://", "https://"))
        if self._is_web:
            url, options = _web_options(login)
        elif login.address.startswith("s3://"):
            url, options = _s3_options(login)
        else:
            url, options = login.address, {}
            if login.password is not None:
                options = {"username": login.user, "password": login.password}
        self._system, self._path = fsspec.url_to_fs(url, skip_instance_cache=True, **options)

    @property
    def protocols(self) -> tuple[str, ...]:
        names = self._system.protocol
        return (names,) if isinstance(names, str) else tuple(names)

    def matches(self) -> dict[str, dict[str, dict[str, Any]]]:
        """Return each file or folder that the address matches, with the details of its files."""
        system, path = self._system, self._path
        if self._is_web:
            return {path: {path: system.info(path)}}
        found = {
            match: system.find(match, detail=True)
            if system.isdir(match)
            else {match: system.info(match)}
            for match in (sorted(system.glob(path)) if glob.has_magic(path) else [path.rstrip("/")])
        }
        if not any(found.values()):
            raise FileNotFoundError
        # S3 consoles make a folder as an empty object whose name ends in a slash.
        return {
            match: {file: details for file, details in files.items() if not file.endswith("/")}
            for match, files in found.items()
        }

    def blocks(self, file: str) -> Iterator[bytes]:
        """Yield a file's content. On the web that is one request, since ranges may be refused."""
        with self._system.open(file, "rb", **{"block_size": 0} if self._is_web else {}) as remote:
            while block := remote.read(_BLOCK_BYTES):
                yield block

    def shown(self, file: str) -> str:
        """Return a file's address as it may be printed and stored."""
        if self._is_web:
            return hide_in_address(self._address)
        return _without_secrets(self._system.unstrip_protocol(file), self._address)

    def file_name(self, match: str) -> str:
        """Return the last part of a match's path, without any query."""
        path = unquote(urlsplit(match).path) if self._is_web else match
        return _without_secrets(PurePosixPath(path).name, self._address).strip(".") or "log"


@contextmanager
def connected(address: str) -> Iterator[Server]:
    """Yield the address's server. Any failure in the block becomes a `UserError` with no secret."""
    variables_in(address)
    # Without credentials, botocore would ask the cloud's metadata address for some.
    was_set = _NO_METADATA in os.environ
    os.environ.setdefault(_NO_METADATA, "true")
    try:
        yield Server(address)
    except UserError as error:
        raise UserError(_without_secrets(str(error), address)) from None
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        raise UserError(hide_in_address(address) + _explain(error, address)) from None
    finally:
        if not was_set:
            del os.environ[_NO_METADATA]


def _explain(error: BaseException, address: str) -> str:
    """Return the end of a sentence that starts with the address."""
    if isinstance(error, FileNotFoundError) and address.lower().startswith("http"):
        error = error.__cause__ or error  # fsspec calls every failure on the web a missing file.
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return ": found no file there."
    if status in (401, 403):
        return (
            f" can't be read: the server answers {status}, so the password or token is missing, "
            "wrong or expired. Give one as in https://USER:$LOG_PASSWORD@HOST/FILE."
        )
    if isinstance(status, int):
        return f" can't be read: the server answers {status}."
    reason = _without_secrets(str(error) or type(error).__name__, address).rstrip(".")
    hint = " For a public bucket, write s3://anonymous@BUCKET." if "credential" in reason else ""
    return f" can't be read: {reason}.{hint}"


def _without_secrets(text: str, address: str) -> str:
    """Hide the address's secrets in a library's text, which may quote them in any place."""
    marks = {value: f"${name}" for name, value in variables_in(address).items()}
    marks.setdefault(fill_in(address).password or "", HIDDEN)
    for value in sorted(marks, key=len, reverse=True):
        if len(value) >= _SHORTEST_HIDDEN:
            text = text.replace(value, marks[value]).replace(quote(value, safe=""), marks[value])
    return hide_secrets(text)


def _web_options(login: Login) -> tuple[str, dict[str, Any]]:
    import aiohttp

    # aiohttp's own limit is five minutes for the whole download, which a large log may exceed.
    timeout = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
    # A signature covers the query as it is written, so escapes in it must stay as they are.
    options: dict[str, Any] = {"encoded": True, "client_kwargs": {"timeout": timeout}}
    if login.user or login.password:
        pair = f"{login.user}:{login.password or ''}"
        if login.password is None and ":" in login.user:  # One variable holds both.
            pair = login.user
        options["headers"] = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    return quote(login.address.partition("#")[0], safe="%/:?&=@+,;$!*'()[]~"), options


def _s3_options(login: Login) -> tuple[str, dict[str, Any]]:
    """Split an S3 address in Ray's syntax into a plain URL and fsspec's options.

    The syntax is `anonymous@` or `KEY:SECRET@`, and
    `?endpoint_override=HOST:PORT&scheme=http&region=NAME`.
    """
    url, _, query = login.address.partition("?")
    if "=" not in query:  # The question mark is part of a glob.
        url, query = login.address, ""
    given = dict(parse_qsl(query))
    options: dict[str, Any] = {"anon": url.startswith("s3://anonymous@")}
    if login.password:
        options |= {"key": login.user, "secret": login.password}
    scheme = given.pop("scheme", "https")
    if endpoint := given.pop("endpoint_override", None):
        options["endpoint_url"] = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
    if region := given.pop("region", None):
        options["client_kwargs"] = {"region_name": region}
    if given:
        raise UserError(f"{url}: {min(given)} is not endpoint_override, scheme or region.")
    return url.replace("s3://anonymous@", "s3://", 1), options
