"""Resolving users' paths, globs and remote addresses to local files."""

from __future__ import annotations

import glob
import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rlyard.data.servers import Server, connected
from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_LOG_BYTES, check_size

PathLike = str | os.PathLike[str]
# For these object stores, a listing has a field that changes whenever the content does. A web
# server's ETag can't be trusted so: nginx makes it from the size and the time in whole seconds.
_TRUSTED_MARKS = {"s3": ("ETag",), "gs": ("md5Hash", "etag"), "abfs": ("etag",)}


def is_remote(path: PathLike) -> bool:
    return "://" in str(path)


def local_matches(given: PathLike) -> list[Path]:
    path = os.path.expanduser(given)  # noqa: PTH111 - os.path raises on no name, however odd
    matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)  # noqa: PTH110, PTH207
    found = sorted(map(Path, matches))
    if not found:
        raise UserError(f"{given}: found no file there.")
    return found


@contextmanager
def fetched(paths: PathLike | Sequence[PathLike]) -> Iterator[list[Path]]:
    """Yield the files and folders that `paths` match. Remote ones are temporary local copies.

    A copy's name holds no secret, since it becomes the source of the file's episodes.
    """
    found, addresses = [], {}
    with ExitStack() as stack:
        for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
            if not is_remote(given):
                found += local_matches(given)
                continue
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rlyard-")))
            with connected(str(given)) as server:
                for number, (match, files) in enumerate(server.matches().items()):
                    copy = folder / f"{number:06}" / server.file_name(match)
                    for file, details in files.items():
                        inside = Path(file).relative_to(match)
                        if ".." not in inside.parts:
                            (copy / inside).parent.mkdir(parents=True, exist_ok=True)
                            with (copy / inside).open("wb") as local:
                                local.writelines(_content(server, file, details))
                    found.append(copy)
                    addresses[str(copy)] = server.shown(match)
        try:
            yield found
        except UserError as error:
            message = str(error)
            for local_name, address in addresses.items():
                message = message.replace(local_name, address)
            raise UserError(message) from None


def versions(address: str) -> dict[str, str]:
    """Return, for each file at a remote address, a string that changes whenever its content does.

    That is an object store's own mark, or else a hash of the downloaded content. Neither keys nor
    values hold a secret. Raises `UserError` if the address can't be reached.
    """
    with connected(address) as server:
        return {
            server.shown(file): _version(server, file, details)
            for files in server.matches().values()
            for file, details in sorted(files.items())
        }


def _version(server: Server, file: str, details: dict[str, Any]) -> str:
    for mark in (each for name in server.protocols for each in _TRUSTED_MARKS.get(name, ())):
        if details.get(mark):
            return f"{mark} {details[mark]}"
    digest = hashlib.sha256()
    for block in _content(server, file, details):
        digest.update(block)
    return f"sha256 {digest.hexdigest()}"


def _content(server: Server, file: str, details: dict[str, Any]) -> Iterator[bytes]:
    """Yield a file's bytes, up to the limit for logs. A server need not announce the size."""
    name, size = server.shown(file), 0
    check_size(details.get("size") or 0, MAX_LOG_BYTES, name)
    for block in server.blocks(file):
        size += len(block)
        check_size(size, MAX_LOG_BYTES, name)
        yield block
