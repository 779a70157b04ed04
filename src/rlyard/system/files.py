"""Atomic writes of files and folders, text decoding, and JSON with a format version."""

from __future__ import annotations

import codecs
import errno
import hashlib
import io
import itertools
import json
import math
import os
import re
import shutil
import stat
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.system.errors import UserError

_LINE_END = re.compile(r"\r\n?|\n")
_PIECE = 1 << 20  # Characters.


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: Path, keep_others: bool = False) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds.

    What is replaced keeps its permissions, and a link to a file stays a link. The exception is a
    read-only file, which is how DVC's cache holds the outputs that it links to.
    """
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0
    keeps_mode = bool(mode & stat.S_IWUSR) and (path.is_file() or path.is_dir())
    if keeps_mode and path.is_file():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        _remove(draft)
        yield draft
        if keeps_mode and path.is_dir() == draft.is_dir():
            with suppress(PermissionError):  # Some file systems have no permissions.
                draft.chmod(mode)
        if path.is_dir() and draft.is_dir():
            # A folder can't be replaced in one rename: keep the old one until the new is in place.
            old = path.rename(draft.with_name(f".partial-old-{os.getpid()}-{path.name}"))
            draft.rename(path)
            for entry in list(old.iterdir()) if keep_others else ():
                if not os.path.lexists(path / entry.name):
                    entry.rename(path / entry.name)
            _remove(old)
        else:
            draft.replace(path)
    finally:
        _remove(draft)


class Scratch:
    """This makes a temporary folder that lasts as long as the object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="rlyard-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def check_replaceable(folder: Path, marker: str) -> None:
    foreign = folder.exists() and not (folder / marker).exists()
    if foreign and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} already holds something else. Choose a new or empty folder.")


@contextmanager
def atomic_folder(path: Path, marker: str | None = None) -> Iterator[Path]:
    """Yield an empty scratch folder, which takes the place of `path` if the block succeeds.

    With a `marker`, `path` must be empty or contain that file, and any other files in it are kept.
    A mistyped path therefore can't destroy the user's files.
    """
    if marker:
        check_replaceable(path, marker)
    with atomic_file(path.resolve(), keep_others=marker is not None) as draft:
        draft.mkdir()
        yield draft


def earlier_version(path: Path) -> Path:
    return path.with_name(f".earlier-{path.name}")


def remove_partial_files(folder: Path) -> None:
    """Delete what a killed process was writing. No other process may be using the folder."""
    for path in folder.rglob(".partial-*"):
        if path.is_file():
            path.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_private(path: Path, content: bytes) -> None:
    """Write a file that only its owner can ever read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _private_draft(path) as draft:
        draft.write_bytes(content)
        draft.replace(path)


@contextmanager
def _private_draft(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        _remove(draft)
        draft.touch(0o600, exist_ok=False)
        yield draft
    finally:
        _remove(draft)


def rewrite_text(path: Path, text: str) -> None:
    """Give a user's file new text, in UTF-8. Its links, owner, permissions and line ends stay."""
    text = text.replace("\r\n", "\n")
    has_windows_ends = path.is_file() and b"\r\n" in path.read_bytes()
    rewrite_bytes(path, (text.replace("\n", "\r\n") if has_windows_ends else text).encode())


def rewrite_bytes(path: Path, content: bytes) -> None:
    """Give a user's file new content. Its links, owner and permissions stay."""
    target = path.resolve()
    try:
        if not target.exists():
            with atomic_file(target) as draft:
                draft.write_bytes(content)
        elif not _replace_with_same_access(target, content):
            target.write_bytes(content)
    except OSError as error:
        raise UserError(f"{path} can't be written: {error.strerror}.") from None


def _replace_with_same_access(path: Path, content: bytes) -> bool:
    """Replace a file in one step. Return False if it can only be written in place.

    That is so for a file that has a hard link, is mounted into a container, belongs to another
    user or lies in a read-only folder.
    """
    status = path.stat()
    if status.st_nlink > 1:
        return False
    try:
        with _private_draft(path) as draft:
            draft.write_bytes(content)
            os.chown(draft, status.st_uid, status.st_gid)
            shutil.copystat(path, draft)  # It copies any access control list too.
            os.utime(draft)
            draft.replace(path)
    except OSError as error:
        if error.errno in (errno.EPERM, errno.EACCES, errno.EBUSY, errno.EROFS):
            return False
        raise
    return True


def decode_text(raw: bytes, source: object) -> str:
    """Decode a user's file from UTF-8, UTF-16 or Windows-1252. `source` names it in errors."""
    from charset_normalizer import from_bytes  # Here, since a side environment may lack it.

    # The library checks that every byte fits the encoding, and also rates how much samples look
    # like prose. Tables do not: rated so, UTF-8's "£,1" is read as "Â£,1", and Windows-1252's
    # "€,b" is refused. The last four arguments turn off that rating, and hints in comments.
    match = from_bytes(
        raw,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise UserError(
            f"{source} is not a text file in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )
    if raw.startswith(codecs.BOM_UTF8) and match.encoding != "utf_8":
        raise UserError(
            f"{source} is marked as UTF-8, but some of its text is in another encoding. "
            "Save all of it as UTF-8."
        )
    return str(match)


def lines_of(text: str) -> Iterator[str]:
    """Yield each line, with CR LF and CR turned into LF, without copying the whole text."""
    start = 0
    while start < len(text):
        line_end = _LINE_END.search(text, start + _PIECE)
        stop = line_end.end() if line_end else len(text)
        yield from io.StringIO(text[start:stop], newline=None)
        start = stop


def read_whole_lines(path: Path, offset: int = 0) -> list[bytes]:
    """Return a growing file's lines from byte `offset` on, without one that is being written.

    Each line keeps its end, so their lengths add up to the distance to the next offset.
    """
    with path.open("rb") as file:
        file.seek(offset)
        # Stop at a line with no end: its rest may arrive meanwhile, and would read as another.
        return list(itertools.takewhile(lambda line: line.endswith(b"\n"), file))


def read_text(path: Path) -> str:
    """Read a text file in any of the encodings that editors and spreadsheets save."""
    try:
        raw = path.read_bytes()
    except FileNotFoundError:
        raise UserError(f"{path}: no such file.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    return decode_text(raw, path)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None


def check_version(stored: Any, newest: int, source: Path) -> None:
    """Refuse a stored format that this release doesn't know."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{source} has no format_version, so rlyard did not write it.")
    if version > newest:
        raise UserError(
            f"{source} has format version {version}, and this release reads up to {newest}. "
            "Upgrade rlyard."
        )


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    stored: dict[str, Any] = read_json(path)
    check_version(stored, newest, path)
    return stored


class FileState(NamedTuple):
    """This holds a file's metadata, which every write changes, even if it restores the mtime."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def file_state(path: str | Path) -> FileState | None:
    """Return a file's state, or None if the file is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116 - it is quicker, and stages poll with this
    except OSError:
        return None
    return FileState(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def folder_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def files_in(path: Path) -> list[Path]:
    """Return the file itself or the folder's files, leaving out compiled and unfinished ones."""
    found = [path] if path.is_file() else sorted(path.rglob("*"))
    skipped = ("__pycache__", ".partial-")
    return [
        file
        for file in found
        if file.is_file() and not any(p.startswith(skipped) for p in file.relative_to(path).parts)
    ]


def is_behind_link(path: Path, top: Path) -> bool:
    """Return whether a link to a folder lies between a folder and a path in it."""
    return any(each.is_symlink() for each in path.parents if top in each.parents)


def file_md5(path: Path) -> str:
    """Return the hash that DVC gives a file, without holding all of it in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in files_in(folder):
        digest.update(bytes(file.relative_to(folder)) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
