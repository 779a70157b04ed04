"""Empty SQLite databases in the user's cache, which spare each new workspace their migrations."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from rlyard.system.files import atomic_file
from rlyard.system.locations import cache_folder


@contextlib.contextmanager
def from_empty_copy(database: Path, package: str) -> Iterator[bool]:
    """Surround the code with which `package` creates or migrates a database, and nothing else.

    A missing database is first copied from the cache, and the block is told whether that happened.
    If the cache has none for this version of the package, it gets the one that the block creates.
    """
    empty = cache_folder() / "databases" / f"{package}-{version(package)}.db"
    is_new = not database.exists()
    is_copied = is_new and _copy(empty, database)
    yield is_copied
    if is_new and not is_copied:
        _copy(database, empty)


def _copy(source: Path, target: Path) -> bool:
    """Return False if the source is missing or damaged, or if the target can't be written."""
    with contextlib.suppress(OSError, sqlite3.Error):
        if not source.stat().st_size:
            return False
        with (
            atomic_file(target) as draft,
            contextlib.closing(sqlite3.connect(source)) as original,
            contextlib.closing(sqlite3.connect(draft)) as copy,
        ):
            original.backup(copy)
        return True
    return False
