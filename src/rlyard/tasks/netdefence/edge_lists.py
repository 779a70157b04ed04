"""Reading a user's network from a file with one link a line."""

from __future__ import annotations

import csv
import re
from pathlib import Path

from rlyard.readers.cells import visible_text
from rlyard.readers.tables import HEADER_SEARCH_ROWS, plain_name, read_table
from rlyard.system.errors import UserError
from rlyard.system.files import read_text

_ENDS = (("source", "from", "src"), ("target", "to", "dst", "destination"))
_ADVICE = "Give two hosts a line, or a header with the columns source and target."


def read_edges(path: Path) -> list[tuple[str, str]]:
    """Read a CSV with the columns source and target, or bare pairs such as NetworkX writes."""
    lines = read_text(path).splitlines()
    header = next(filter(_names_both_ends, lines[:HEADER_SEARCH_ROWS]), None)
    for number, line in enumerate(lines[: lines.index(header)] if header else (), start=1):
        cells = [cell for cell in line.split(_delimiter(header or "")) if cell.strip()]
        if len(cells) == 2 and not line.lstrip().startswith("#"):
            raise UserError(
                f"{path}, line {number}: this may be a link, or a title above the header "
                f"'{header:.60}'. Start the file with a header."
            )
    edges = _under_a_header(path, header) if header else _bare_pairs(path, lines)
    if not edges:
        raise UserError(f"{path} has no links. {_ADVICE}")
    return edges


def _names_both_ends(line: str) -> bool:
    cells = set(map(plain_name, line.split(_delimiter(line))))
    return all(cells & set(names) for names in _ENDS) and not line.lstrip().startswith("#")


def _delimiter(line: str) -> str:
    return next((mark for mark in ";,\t|" if mark in line), " ")


def _under_a_header(path: Path, line: str) -> list[tuple[str, str]]:
    known = {name for names in _ENDS for name in names}
    table = read_table(
        path,
        lambda cell: plain_name(cell) in known,
        "columns source and target",
        _delimiter(line),
    )
    header, columns = list(map(plain_name, table.header)), []
    for names in _ENDS:
        found = [index for index, name in enumerate(header) if name in names]
        if len(found) != 1:
            raise UserError(f"{path} should have one column {names[0]}, but has {len(found)}.")
        columns += found
    for row, cells in enumerate(table.rows):
        for column in columns:
            if not visible_text(cells[column]):
                raise UserError(f"{table.where(column, row)}: no host. Fill it in.")
    sources, targets = (map(visible_text, table.cells(column)) for column in columns)
    return list(zip(sources, targets, strict=True))


def _bare_pairs(path: Path, lines: list[str]) -> list[tuple[str, str]]:
    if any("\0" in line for line in lines):
        raise UserError(f"{path} is not a text file. Save it as CSV.")
    edges = []
    for number, line in enumerate(lines, start=1):
        line = re.sub(r"(^|\s)#.*|\{.*", "", line).strip()  # A comment, or NetworkX's attributes.
        try:
            cells = next(csv.reader([line], delimiter=_delimiter(line), skipinitialspace=True))
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: not readable ({error}).") from None
        hosts = list(filter(None, map(visible_text, cells)))
        if len(hosts) == 3 and re.fullmatch(r"\d+\.\d+", hosts[2]):
            del hosts[2]  # A weight. A whole number might be a third host.
        if len(hosts) not in (0, 2):
            raise UserError(f"{path}, line {number}: '{line[:60]}' is not a link. {_ADVICE}")
        edges += [(hosts[0], hosts[1])] if hosts else []
    return edges
