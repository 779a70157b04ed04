"""Splitting CSV text into cells. Its rows may differ in length, as titles and footers do."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from rlyard.system.errors import UserError

_BLOCK_BYTES = 16 << 20  # No row may be longer.
_MOST_PADDING = 50  # Times the cells of ragged rows, so that one long row can't fill the memory.


def rows_of(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise UserError(f"{path} is not a readable CSV ({error}).") from None


def columns_of(path: Path, rows: Sequence[Sequence[str]], height: int = 0) -> list[pa.Array]:
    """Return the rows as columns, with empty cells after the end of each short row.

    `height` is the number of rows in the whole table, if that has more.
    """
    widest, height = max(map(len, rows), default=0), max(height, len(rows))
    if widest * height > _MOST_PADDING * (height + sum(map(len, rows))) + 1e7:
        raise UserError(f"{path} has a row of {widest:,} cells, far more than the others.")
    return [pa.array(column, pa.string()) for column in zip_longest(*rows, fillvalue="")]


def split_columns(path: Path, text: str, delimiter: str, width: int) -> list[pa.Array]:
    """Split CSV text into columns. This is quickest where most rows have `width` cells."""
    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    try:
        columns = arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            arrow_csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values='"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        raise UserError(f"{path} is not a readable CSV ({str(error)[:200]}).") from None
    if f'{delimiter} "' in text:  # Arrow takes quotes after a space as part of the cell.
        columns = [compute.replace_substring_regex(c, r'^ +"(.*)"$', r"\1") for c in columns]
    if not ragged:
        return list(columns)
    rows = [next(rows_of(path, [line], delimiter)) for line in ragged.values()]
    is_ragged = np.isin(np.arange(len(columns[0]) + len(rows)), list(ragged))
    places = np.argsort(np.argsort(is_ragged, kind="stable"))
    others = columns_of(path, rows, len(is_ragged) if max(map(len, rows)) > width else 0)
    empty = pa.chunked_array([pa.repeat("", len(columns[0]))]), pa.repeat("", len(rows))
    return [
        pa.chunked_array(
            [*(empty[0] if own is None else own).chunks, empty[1] if other is None else other]
        ).take(places)
        for own, other in zip_longest(columns, others)
    ]
