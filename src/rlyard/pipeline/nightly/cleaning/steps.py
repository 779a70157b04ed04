"""A step of the clean-up, which can be shown before it is carried out."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from rlyard.system.files import folder_bytes


@dataclass(frozen=True)
class Removal:
    noun: str  # One of the things that are removed, such as "old record".
    count: int
    size: int  # In bytes, or 0 if it is not known.
    carry_out: Callable[[], None]
    detail: str = ""

    def __str__(self) -> str:
        size = f"({decimal(self.size)})" if self.size else ""
        return " ".join(filter(None, [counted(self.count, self.noun), self.detail, size]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_of(path: Path) -> int:
    return folder_bytes(path) if _is_folder(path) else path.lstat().st_size


def removal_of_paths(noun: str, paths: Sequence[Path], detail: str = "") -> Removal:
    """Return the step that deletes these files and folders in order. It follows no link."""

    def remove() -> None:
        for path in paths:
            if _is_folder(path):
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    return Removal(noun, len(paths), sum(map(size_of, paths)), remove, detail)


def shrink_database(file: Path) -> None:
    """Give an SQLite file's free pages back to the disk, if they are over a quarter of it."""
    # If the file is busy, or the disk has no room for a copy, later rows fill those pages.
    with closing(sqlite3.connect(file)) as connection, suppress(sqlite3.OperationalError):
        query = (
            "SELECT 4 * freelist_count > page_count FROM pragma_freelist_count, pragma_page_count"
        )
        if connection.execute(query).fetchall() == [(1,)]:
            connection.execute("VACUUM")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
