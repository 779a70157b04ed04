"""Finding the tables that a file's name, a folder or a glob means."""

from __future__ import annotations

import glob
from pathlib import Path

from rlyard.readers.workbooks import WORKBOOKS

_DEEPEST = 3  # Levels of subfolders, as in flat/2024/01.


def tables_at(source: str) -> list[Path]:
    path = Path(source)
    if path.is_file():
        return [path]
    if path.is_dir():
        return _tables_in(path, _DEEPEST)
    return sorted(filter(_is_table, map(Path, glob.glob(source, recursive=True))))  # noqa: PTH207


def _tables_in(folder: Path, depth: int) -> list[Path]:
    """Return a folder's own tables or, if it has none, those of its subfolders."""
    entries = sorted(folder.iterdir())
    if (own := list(filter(_is_table, entries))) or not depth:
        return own
    subfolders = (
        each
        for each in entries
        if each.is_dir()
        and not each.name.startswith((".", "__MACOSX"))
        and not (each / "schema.json").exists()  # A CityLearn data set's tables are no meters.
    )
    return [table for each in subfolders for table in _tables_in(each, depth - 1)]


def _is_table(path: Path) -> bool:
    """Return whether a file is a CSV, TSV, XML or workbook, and no hidden one of macOS or Excel."""
    is_hidden = path.name.startswith((".", "~$"))
    return path.suffix.lower() in (".csv", ".tsv", ".xml", *WORKBOOKS) and not is_hidden
