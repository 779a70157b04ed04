"""CSV files and workbooks of numbers, as people and spreadsheets really save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlyard.system.cells import (
    BLANKS,
    decimal_mark,
    number_text,
    plain_numbers,
    readings_of,
    visible_text,
)
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import lines_of, read_text, write_text
from rlyard.system.limits import MAX_TABLE_BYTES, check_size
from rlyard.system.workbooks import read_sheets

WORKBOOKS = (".xlsx", ".xlsm")
HEADER_SEARCH_ROWS = 30
_HEAD = 1 << 22  # The number of leading characters in which those rows are searched.
_DELIMITERS = ";,\t|"  # The semicolon is first so that a lone column keeps its decimal commas.
# Each row is passed as one string, since a string for each cell is slow in a large file.
CELL_BREAK = "\0"  # No text file or workbook holds one.
_Records = Iterator[tuple[int, str]]  # Each row's line, and its cells with CELL_BREAK between them.


def plain_name(header: str) -> str:
    """A header without its case, spacing and punctuation: `Day Type` gives `day_type`."""
    text = unicodedata.normalize("NFKC", visible_text(header))
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


def natural_order(name: str) -> list[str | int]:
    """A key that sorts `home 2` before `home 10`."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


class BaseTable(ABC):
    """Reading a table's columns, however its cells are kept in memory."""

    path: Path
    header: list[str]
    lines: list[int]  # Each row's line in the file, which is its row number in a spreadsheet.
    delimiter: str

    @abstractmethod
    def cells(self, column: int) -> Iterator[str]:
        """One column's texts."""

    def _plain_numbers(self, column: int) -> tuple[np.ndarray, str | None] | None:
        return plain_numbers(list(self.cells(column)))

    def where(self, column: int, row: int) -> str:
        return f"{self.path}, column '{self.header[column]}', row {self.lines[row]}"

    def numbers(self, column: int, allow_blank: bool = False) -> np.ndarray:
        """One column as finite floats; blanks become NaN where they are allowed."""
        if plain := self._plain_numbers(column):
            values, mark = plain
            if mark is None or (mark == "." and self.delimiter == ","):
                return values
            if any(map(decimal_mark, self.cells(column))) or self._mark(column, mark) == mark:
                return values
        # Go cell by cell, to read other spellings or to name the faulty cell.
        known: dict[str, float] = {}
        for row, cell in enumerate(self.cells(column)):
            if cell not in known:
                known[cell] = self._number(cell, column, row, allow_blank)
        return np.array([known[cell] for cell in self.cells(column)])

    @cached_property
    def _marks_by_column(self) -> list[set[str]]:
        return [self._marks_in(column) for column in range(len(self.header))]

    def _marks_in(self, column: int) -> set[str]:
        """The decimal marks that some cell of the column uses unambiguously."""
        if plain := self._plain_numbers(column):  # Such a column has one mark at most.
            _, mark = plain
            return {mark} if mark and any(map(decimal_mark, self.cells(column))) else set()
        return set(filter(None, map(decimal_mark, set(self.cells(column)))))

    @property
    def decimal_marks(self) -> set[str]:
        return set().union(*self._marks_by_column)

    def _mark(self, column: int, text: str) -> str | None:
        """The decimal mark of an ambiguous text such as 1,200, or None if the file can't tell."""
        marks = self._marks_by_column[column] or self.decimal_marks
        if not marks and "." in text and self.delimiter != ";":
            return "."
        return next(iter(marks)) if len(marks) == 1 else None

    def _number(self, cell: str, column: int, row: int, allow_blank: bool) -> float:
        text = number_text(cell)
        if text.casefold() in BLANKS:
            if allow_blank:
                return np.nan
            raise UserError(f"{self.where(column, row)}: no value ({text or 'empty'}). Fill it in.")
        readings = readings_of(text)
        values = set(readings.values())
        if len(values) > 1:
            if not (mark := self._mark(column, text)):
                raise UserError(
                    f"{self.where(column, row)}: '{text}' may be {readings['.']:g} or "
                    f"{readings[',']:g}. Save the file with commas between columns, decimal "
                    "points, and no thousands separators."
                )
            values = {readings[mark]}
        if not values or not np.isfinite(value := values.pop()):
            raise UserError(f"{self.where(column, row)}: '{text[:40]}' is not a finite number.")
        return value


@dataclass(frozen=True)
class Table(BaseTable):
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str

    def cells(self, column: int) -> Iterator[str]:
        return (row[column] for row in self.rows)

    def only(self, rows: Sequence[int]) -> Table:
        return replace(
            self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows]
        )


class OpenTable(NamedTuple):
    """A table whose header has been found, and whose rows are yet to be read."""

    header: list[str]
    rows: _Records  # Each has a cell for each header.
    delimiter: str


def read_table(
    path: Path,
    is_known: Callable[[str], int],
    expected: str,
    delimiters: str = _DELIMITERS,
    sheet: tuple[str | None, str] = (None, ""),
) -> Table:
    """Read a CSV or xlsx file, finding its header among the first rows.

    The header is the row with the most cells that `is_known` accepts. `expected` describes that
    header in error messages. `sheet` is a pair: the sheet to read if several have such a header,
    and the name of the parameter that sets it.
    """
    return _table(path, open_table(path, is_known, expected, delimiters, sheet))


def parse_table(
    path: Path,
    text: str,
    is_known: Callable[[str], int],
    expected: str,
    delimiters: str = _DELIMITERS,
) -> Table:
    return _table(path, _from_text(path, text, is_known, expected, delimiters))


def open_table(
    path: Path,
    is_known: Callable[[str], int],
    expected: str,
    delimiters: str = _DELIMITERS,
    sheet: tuple[str | None, str] = (None, ""),
    limit: int = MAX_TABLE_BYTES,
) -> OpenTable:
    """Find the header as `read_table` does, in a file of up to `limit` bytes."""
    if not path.is_file():
        read_text(path)  # Raises an error that says what is wrong with the path.
    if path.suffix.lower() in WORKBOOKS:
        return _from_workbook(path, is_known, expected, *sheet)
    check_size(path.stat().st_size, limit, path)
    return _from_text(path, read_text(path), is_known, expected, delimiters)


def _from_text(
    path: Path, text: str, is_known: Callable[[str], int], expected: str, delimiters: str
) -> OpenTable:
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    fits = {}
    for each in delimiters:
        early = (row.split(CELL_BREAK) for _, row in _records(path, text[:_HEAD], each))
        fits[each] = _find_header(early, is_known)
    delimiter = max(fits, key=lambda each: fits[each][0])
    (known, _), start = fits[delimiter]
    if known <= 0:
        raise UserError(f"{path}: found no header row with {expected}.")
    records = _records(path, text, delimiter)
    _, header = next(itertools.islice(records, start, None))
    return _opened(path, header.split(CELL_BREAK), records, delimiter)


def _from_workbook(
    path: Path, is_known: Callable[[str], int], expected: str, chosen: str | None, key: str
) -> OpenTable:
    sheets = read_sheets(path)
    fits = {name: _find_header(rows, is_known) for name, rows in sheets.items()}
    most = max((known for (known, _), _ in fits.values()), default=0)
    if most <= 0:
        raise UserError(f"{path}: found no header row with {expected}.")
    names = [name for name, ((known, _), _) in fits.items() if known >= min(most, 2)]
    if len(names) > 1 and chosen not in names:
        cure = f"Set {key}. {suggestion(chosen or '', names)}" if key else "Keep only one."
        raise UserError(f"{path}: {len(names)} sheets have such a table. {cure}")
    name = chosen if chosen in names else names[0]
    rows, start = sheets[name], fits[name][1]
    records = enumerate(map(CELL_BREAK.join, rows[start + 1 :]), start + 2)
    return _opened(path, rows[start], records, ",")


def _find_header(
    rows: Iterable[list[str]], is_known: Callable[[str], int]
) -> tuple[tuple[int, int], int]:
    """Find the best header among the first rows. Returns ((known cells, cells), row index).

    The row with the most known cells wins. Ties go to the row with more cells, then the earlier.
    """
    head = itertools.islice(rows, HEADER_SEARCH_ROWS)
    fits = [(sum(map(is_known, cells)), len(cells)) for cells in head] or [(0, 0)]
    return max(fits), fits.index(max(fits))


def _table(path: Path, opened: OpenTable) -> Table:
    body = list(opened.rows)
    rows, lines = [row.split(CELL_BREAK) for _, row in body], [line for line, _ in body]
    return Table(path, opened.header, rows, lines, opened.delimiter)


def _opened(path: Path, header: list[str], records: _Records, delimiter: str) -> OpenTable:
    return OpenTable(
        [cell.strip() for cell in header], _rows(path, records, len(header)), delimiter
    )


def _rows(path: Path, records: _Records, width: int) -> _Records:
    """The rows that are not empty, each as wide as the header."""
    for line, row in records:
        if row.count(CELL_BREAK) == width - 1 and row[:1].isalnum():
            yield line, row
            continue
        cells = row.split(CELL_BREAK)
        if any(map(visible_text, cells[width:])):
            raise UserError(f"{path}, row {line}: {len(cells)} cells under {width} headers.")
        if any(map(visible_text, cells)):
            yield line, CELL_BREAK.join(cells[:width] + [""] * (width - len(cells)))


def _records(path: Path, text: str, delimiter: str) -> _Records:
    lines, number, longest_cell = lines_of(text), 0, csv.field_size_limit()
    for line in lines:
        is_padded = " " in line and f"{delimiter} " in delimiter + line
        if '"' not in line and not is_padded and len(line) <= longest_cell:
            number += 1  # With no quotes and no spaces to skip, every delimiter ends a cell.
            yield number, line.removesuffix("\n").replace(delimiter, CELL_BREAK)
            continue
        reader = csv.reader(
            itertools.chain([line], lines), delimiter=delimiter, skipinitialspace=True
        )
        try:
            cells = next(reader)
        except csv.Error as error:
            raise UserError(f"{path}, row {number + 1}: not a readable CSV ({error}).") from None
        number += reader.line_num
        yield number, CELL_BREAK.join(cells)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(inert, row) for row in itertools.chain([header], rows))
    write_text(path, buffer.getvalue())
