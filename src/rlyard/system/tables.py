"""CSV files and workbooks of numbers, as people and spreadsheets really save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_text, write_text
from rlyard.system.limits import MAX_TABLE_BYTES, check_size
from rlyard.system.workbooks import read_sheets

WORKBOOKS = (".xlsx", ".xlsm")
HEADER_SEARCH_ROWS = 30
_HEAD = 1 << 22  # Characters that hold those rows.
_DELIMITERS = ";,\t|"  # The semicolon is first so that a lone column keeps its decimal commas.
_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
# By decimal mark: a number written with it, and one whose single mark may as well group thousands.
_NUMBER = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?")  # Thousands, as in 1 200,5.


def plain_name(header: str) -> str:
    """A header without its case, spacing and punctuation: `Day Type` gives `day_type`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")


def natural_order(name: str) -> list[str | int]:
    """A key that sorts `home 2` before `home 10`."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # Each row's line in the file, which is its row number in a spreadsheet.
    delimiter: str

    def where(self, column: int, row: int) -> str:
        return f"{self.path}, column '{self.header[column]}', row {self.lines[row]}"

    def only(self, rows: Sequence[int]) -> Table:
        return replace(
            self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows]
        )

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
    def _marks_by_column(self) -> list[set[str]]:
        """The marks that some cell uses in a way that can only be decimal."""
        return [
            {mark for cell in set(cells) if (mark := _decimal_mark(cell.strip()))}
            for cells in zip(*self.rows, strict=True)
        ]

    @property
    def decimal_marks(self) -> set[str]:
        return set().union(*self._marks_by_column)

    def _number(self, cell: str, column: int, row: int, allow_blank: bool) -> float:
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        if _SPACED.fullmatch(text):
            text = re.sub(r"[\s']", "", text)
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
            marks = self._marks_by_column[column] or self.decimal_marks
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


def _decimal_mark(cell: str) -> str | None:
    fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
    is_workbook_s = re.search(r"\d{17}e", cell)  # Its numbers say nothing of its texts.
    return fits[0] if len(fits) == 1 and not is_workbook_s else None


def read_table(
    path: Path,
    is_known: Callable[[str], int],
    expected: str,
    delimiters: str = _DELIMITERS,
    sheet: tuple[str | None, str] = (None, ""),
) -> Table:
    """Read a CSV or xlsx whose header is the early row with the most cells that `is_known` accepts.

    `expected` tells the user what that header should hold. `sheet` is the name of the sheet to
    read where several have such a header, and the parameter that gives it.
    """
    if not path.is_file():
        read_text(path)  # Which says what is wrong.
    if path.suffix.lower() in WORKBOOKS:
        return _from_workbook(path, is_known, expected, *sheet)
    check_size(path.stat().st_size, MAX_TABLE_BYTES, path)
    return parse_table(path, read_text(path), is_known, expected, delimiters)


def parse_table(
    path: Path,
    text: str,
    is_known: Callable[[str], int],
    expected: str,
    delimiters: str = _DELIMITERS,
) -> Table:
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as CSV.")
    try:
        fits = {each: _find_header(_reader(text[:_HEAD], each), is_known) for each in delimiters}
        delimiter = max(fits, key=lambda each: fits[each][0])
        (known, _), start = fits[delimiter]
        if known <= 0:
            raise UserError(f"{path}: found no header row with {expected}.")
        reader = _reader(text, delimiter)
        header = next(itertools.islice(reader, start, None))
        return _table(path, header, ((reader.line_num, cells) for cells in reader), delimiter)
    except csv.Error as error:
        raise UserError(f"{path}: not a readable CSV ({error}).") from None


def _from_workbook(
    path: Path, is_known: Callable[[str], int], expected: str, chosen: str | None, key: str
) -> Table:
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
    return _table(path, rows[start], enumerate(rows[start + 1 :], start + 2), ",")


def _find_header(
    rows: Iterable[list[str]], is_known: Callable[[str], int]
) -> tuple[tuple[int, int], int]:
    """The most known cells and then the most cells, with the first early row that has them."""
    head = itertools.islice(rows, HEADER_SEARCH_ROWS)
    fits = [(sum(map(is_known, cells)), len(cells)) for cells in head] or [(0, 0)]
    return max(fits), fits.index(max(fits))


def _table(
    path: Path, header: list[str], lines: Iterable[tuple[int, list[str]]], delimiter: str
) -> Table:
    body, width = [(line, cells) for line, cells in lines if "".join(cells).strip()], len(header)
    for line, cells in body:
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise UserError(f"{path}, row {line}: {len(cells)} cells under {width} headers.")
            cells[:] = cells[:width] + [""] * (width - len(cells))
    header = [cell.strip() for cell in header]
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
