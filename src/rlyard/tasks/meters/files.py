"""Finding the tables that a file's name, a folder or a glob means."""

from __future__ import annotations

import glob
from pathlib import Path

from rlyard.system.workbooks import WORKBOOKS


def tables_at(source: str) -> list[Path]:
    path = Path(source)
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(source))  # noqa: PTH207
    return [path] if path.is_file() else sorted(filter(_is_table, found))


def _is_table(path: Path) -> bool:
    """True for a CSV, TSV, XML or workbook, except the hidden files that macOS and Excel create."""
    is_hidden = path.name.startswith((".", "~$"))
    return path.suffix.lower() in (".csv", ".tsv", ".xml", *WORKBOOKS) and not is_hidden
