"""CSV files of numbers, as people and spreadsheets really save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.files import read_text, write_text

HEADER_SEARCH_ROWS = 30
_DELIMITERS = ";,\t|"  # The semicolon is first so that a lone column keeps its decimal commas.
_BLANKS = {"", "nan", "na", "n/a", "null"}
# By decimal mark: a number written with it, and one whose single mark may as well group thousands.
_NUMBER = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}


def plain_name(header: str) -> str:
    """A header without its case, spacing and punctuation: `Day Type` gives `day_type`."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # Each row's line in the file, which is its row number in a spreadsheet.
    delimiter: str

    def where(self, column: int, row: int) -> str:
        return f"{self.path}, column '{self.header[column]}', row {self.lines[row]}"

    def numbers(self, column: int, allow_blank: bool = False) -> np.ndarray:
        """One column as finite floats; blanks become NaN where they are allowed."""
        cells = [row[column] for row in self.rows]
        if self.delimiter == "," and "_" not in "".join(cells):
            try:
                values = np.array(cells, dtype=np.float64)
                if np.isfinite(values).all():
                    return values
            except ValueError:
                pass  # Go cell by cell, to read other spellings or to name the faulty cell.
        return np.array(
            [self._number(cell, column, row, allow_blank) for row, cell in enumerate(cells)]
        )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell uses in a way that can only be decimal."""
        marks = set()
        for cell in set(itertools.chain.from_iterable(self.rows)):
            fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip())]
            if len(fits) == 1:
                marks.add(fits[0])
        return marks

    def _number(self, cell: str, column: int, row: int, allow_blank: bool) -> float:
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        if text.casefold() in _BLANKS:
            if allow_blank:
                return np.nan
            raise UserError(f"{self.where(column, row)}: no value ({text or 'empty'}). Fill it in.")
        readings = {
            mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
            for mark, pattern in _NUMBER.items()
            if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text)
        }
        values = set(readings.values())
        if len(values) > 1:
            marks = self._decimal_marks
            if not marks and "." in text and self.delimiter != ";":
                marks = {"."}
            if len(marks) != 1:
                raise UserError(
                    f"{self.where(column, row)}: '{text}' may be {readings['.']:g} or "
                    f"{readings[',']:g}. Save the file with commas between columns, decimal "
                    "points, and no thousands separators."
                )
            values = {readings[next(iter(marks))]}
        if not values or not np.isfinite(value := values.pop()):
            raise UserError(f"{self.where(column, row)}: '{text[:40]}' is not a finite number.")
        return value


def read_table(
    path: Path, is_known: Callable[[str], bool], expected: str, delimiters: str = _DELIMITERS
) -> Table:
    """Read a CSV whose header is the early row with the most cells that `is_known` accepts.

    `expected` tells the user what that header should hold.
    """
    text = read_text(path)
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as CSV.")
    try:
        best, start, delimiter = (0, 0), 0, ","
        for candidate in delimiters:
            head = itertools.islice(_reader(text, candidate), HEADER_SEARCH_ROWS)
            for index, cells in enumerate(head):
                if (fit := (sum(map(is_known, cells)), len(cells))) > best:
                    best, start, delimiter = fit, index, candidate
        if not best[0]:
            raise UserError(f"{path}: found no header row with {expected}.")
        reader = _reader(text, delimiter)
        header = [cell.strip() for cell in next(itertools.islice(reader, start, None))]
        body = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UserError(f"{path}: not a readable CSV ({error}).") from None
    width = len(header)
    for line, cells in body:
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise UserError(f"{path}, row {line}: {len(cells)} cells under {width} headers.")
            cells[:] = cells[:width] + [""] * (width - len(cells))
    return Table(path, header, [cells for _, cells in body], [line for line, _ in body], delimiter)


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(inert, row) for row in itertools.chain([header], rows))
    write_text(path, buffer.getvalue())
