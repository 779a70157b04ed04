"""CSV files and workbooks of numbers, as people and spreadsheets really save them."""

from __future__ import annotations

import io
import itertools
import re
import statistics
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rlyard.readers.cells import matches, parse_numbers, visible_text
from rlyard.readers.csv_rows import columns_of, rows_of, split_columns
from rlyard.readers.workbooks import WORKBOOKS, read_sheets
from rlyard.system.csv_writing import write_table as write_table
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_text
from rlyard.system.limits import MAX_TABLE_BYTES, check_size

HEADER_SEARCH_ROWS = 30
DELIMITERS = ";,\t|"  # The semicolon is first so that a lone column keeps its decimal commas.
_HEAD_ROWS, _HEAD_CHARACTERS = 200, 1 << 22  # What is looked at to find the header.
_FILLED = r"[^\s\p{Z}\p{Cf}]"


def plain_name(header: str) -> str:
    """Return a header without its case, spacing and punctuation: `Day Type` gives `day_type`."""
    text = unicodedata.normalize("NFKC", visible_text(header))
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


def natural_order(name: str) -> list[str | int]:
    """Return a key that sorts `home 2` before `home 10`."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


@dataclass(frozen=True)
class Rows(Sequence[list[str]]):
    """Rows of text that are kept as Arrow columns, since there may be millions."""

    columns: list[pa.Array]

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(Rows([column[row] for column in self.columns]))
        return [column[row].as_py() for column in self.columns]

    def __iter__(self) -> Iterator[list[str]]:
        return map(list, zip(*(column.to_pylist() for column in self.columns), strict=True))


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: Sequence[list[str]]
    lines: Any  # Each row's number in a spreadsheet.
    delimiter: str
    head: Sequence[list[str]] = ()  # The file's rows down to the header, as they are written.
    whole: Table | None = field(default=None, repr=False)  # The table that this is a part of.

    @cached_property
    def columns(self) -> list[pa.Array]:
        if isinstance(self.rows, Rows):
            return self.rows.columns
        return columns_of(self.path, self.rows) or [pa.repeat("", 0)] * len(self.header)

    def cells(self, column: int) -> Iterator[str]:
        return iter(self.columns[column].to_pylist())

    def where(self, column: int, row: int) -> str:
        return f"{self.path}, column '{self.header[column]}', row {self.lines[row]}"

    def only(self, rows: Sequence[int] | np.ndarray) -> Table:
        rows = np.asarray(rows, dtype=np.int64)
        taken = Rows([column.take(rows) for column in self.columns])
        lines = np.asarray(self.lines)[rows]
        return replace(self, rows=taken, lines=lines, whole=self.whole or self)

    @cached_property
    def decimal_marks(self) -> set[str]:
        return set().union(*(parse_numbers(column).marks for column in self.columns))

    def numbers(self, column: int, allow_blank: bool = False, mark: str = "") -> np.ndarray:
        """Return one column as finite floats. Blanks become NaN where they are allowed.

        `mark` is the decimal mark to assume if no cell of the column shows which it is.
        """
        if self.delimiter == "," and mark != ",":
            with suppress(pa.ArrowInvalid):
                if np.isfinite(values := np.array(self.columns[column].cast("double"))).all():
                    return values
        by_mark, is_blank, marks = parse_numbers(self.columns[column])
        point, comma = by_mark["."], by_mark[","]
        values = np.where(np.isnan(point), comma, point)
        is_ambiguous = (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
        if is_ambiguous.any():  # Such as 1,200. The file's other numbers may settle it.
            marks = marks or set(mark) or (self.whole or self).decimal_marks
            if len(marks) == 1:
                values = np.where(is_ambiguous, by_mark[next(iter(marks))], values)
            elif marks or self.delimiter == ";":
                values[is_ambiguous] = np.nan
            else:
                values[is_ambiguous & matches(self.columns[column], ",")] = np.nan
        if not (is_faulty := ~np.isfinite(values) & ~(is_blank & allow_blank)).any():
            return values
        row = int(is_faulty.argmax())
        text = visible_text(self.rows[row][column])[:40]
        if is_blank[row]:
            problem = f"no value ({text or 'empty'}). Fill it in"
        elif is_ambiguous[row]:
            problem = (
                f"'{text}' may be {point[row]:g} or {comma[row]:g}. Save the file with commas "
                "between columns, decimal points, and no thousands separators"
            )
        else:
            problem = f"'{text}' is not a finite number"
        raise UserError(f"{self.where(column, row)}: {problem}.")

    def within_header(self) -> Table:
        """Return the table without the columns beyond its header, and refuse any cell in those."""
        width = len(self.head[-1] if self.head else self.header)
        for column in reversed(range(width, len(self.header))):
            if (is_filled := matches(self.columns[column], _FILLED)).any():
                line = self.lines[is_filled.argmax()]
                raise UserError(
                    f"{self.path}, row {line}: {column + 1} cells under {width} headers."
                )
        return replace(self, header=self.header[:width], rows=Rows(self.columns[:width]))


class HeaderFit(NamedTuple):
    known: int  # The number of cells that speak for this row as the header.
    tie_break: int
    row: int


def read_table(
    path: Path,
    is_known: Callable[[str], int],
    expected: str,
    delimiters: str = DELIMITERS,
    sheet: tuple[str | None, str] = (None, ""),
    limit: int = MAX_TABLE_BYTES,
) -> Table:
    """Read a CSV or xlsx file of up to `limit` bytes, finding its header among the first rows.

    The header is the row with the most cells that `is_known` accepts. `expected` describes that
    header in error messages. `sheet` is a pair: the sheet to read if several have such a header,
    and the name of the parameter that sets it.
    """
    found = find_table(
        path, lambda rows: most_known(rows, is_known), expected, delimiters, sheet, limit
    )
    return found.within_header()


def most_known(rows: list[list[str]], is_known: Callable[[str], int]) -> HeaderFit:
    """Find the row with the most known cells. Ties go to the longer row, and then the earlier."""
    head = enumerate(rows[:HEADER_SEARCH_ROWS])
    fits = (HeaderFit(sum(map(is_known, cells)), len(cells), row) for row, cells in head)
    return max(fits, key=lambda fit: fit[:2], default=HeaderFit(0, 0, 0))


FindHeader = Callable[[list[list[str]]], HeaderFit]


def find_table(
    path: Path,
    find_header: FindHeader,
    expected: str,
    delimiters: str = DELIMITERS,
    sheet: tuple[str | None, str] = (None, ""),
    limit: int = MAX_TABLE_BYTES,
) -> Table:
    """Read a table whose header `find_header` finds. The other arguments are `read_table`'s.

    Cells that lie beyond the last header are kept.
    """
    if path.suffix.lower() not in WORKBOOKS or not path.is_file():
        check_size(path.stat().st_size if path.is_file() else 0, limit, path)
        return _from_text(path, read_text(path), find_header, expected, delimiters)
    sheets, (chosen, key) = read_sheets(path), sheet
    fits = {name: find_header(rows[:_HEAD_ROWS]) for name, rows in sheets.items()}
    most = max((fit.known for fit in fits.values()), default=0)
    if most <= 0:
        raise UserError(f"{path}: found no header row with {expected}.")
    names = [name for name, fit in fits.items() if fit.known >= min(most, 2)]
    if len(names) > 1 and chosen not in names:
        cure = f"Set {key}. {suggestion(chosen or '', names)}" if key else "Keep only one."
        raise UserError(f"{path}: {len(names)} sheets have such a table. {cure}")
    name = chosen if chosen in names else names[0]
    return _below(path, sheets[name][: fits[name].row + 1], columns_of(path, sheets[name]), ",")


def _from_text(
    path: Path, text: str, find_header: FindHeader, expected: str, delimiters: str
) -> Table:
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    lines = list(itertools.islice(io.StringIO(text[:_HEAD_CHARACTERS], newline=""), _HEAD_ROWS))
    heads = {each: list(rows_of(path, lines, each)) for each in delimiters}
    fits = {each: find_header(head) for each, head in heads.items()}
    delimiter = max(fits, key=lambda each: fits[each][:2])
    head, (known, _, row) = heads[delimiter], fits[delimiter]
    if known <= 0:
        raise UserError(f"{path}: found no header row with {expected}.")
    width = statistics.mode(len(cells) for cells in head[row:] if cells)
    return _below(path, head[: row + 1], split_columns(path, text, delimiter, width), delimiter)


def _below(path: Path, head: list[list[str]], columns: list[pa.Array], delimiter: str) -> Table:
    """Return a table of the filled rows below `head`, whose last row is the header."""
    columns = [column[len(head) :] for column in columns]
    empty = np.arange(len(columns[0]))
    for column in columns:
        empty = empty[~matches(column.take(empty), _FILLED)] if len(empty) else empty
    header = [cell.strip() for cell in head[-1]] + [""] * (len(columns) - len(head[-1]))
    columns += [pa.repeat("", len(columns[0]))] * (len(header) - len(columns))
    rows = np.arange(len(columns[0]))
    table = Table(path, header, Rows(columns), rows + len(head) + 1, delimiter, head)
    return replace(table.only(np.delete(rows, empty)), whole=None) if len(empty) else table
