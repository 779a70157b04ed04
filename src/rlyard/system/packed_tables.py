"""A table whose cells are kept in Arrow arrays, since it may have millions of rows.

The file is split into cells, and the cells are interpreted, by the rules of `tables`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rlyard.system.tables import CELL_BREAK, BaseTable, OpenTable

_BLOCK_CELLS = 100_000


@dataclass(frozen=True)
class PackedTable(BaseTable):
    path: Path
    header: list[str]
    columns: list[pa.ChunkedArray]
    lines: list[int]
    delimiter: str

    def cells(self, column: int) -> Iterator[str]:
        for chunk in self.columns[column].chunks:
            yield from chunk.to_pylist()

    def row(self, row: int) -> list[str]:
        return [column[row].as_py() for column in self.columns]

    def _plain_numbers(self, column: int) -> tuple[np.ndarray, str | None] | None:
        cells = self.columns[column]
        if (values := _finite_floats(cells)) is not None:
            # The mark matters only where commas don't separate the columns.
            if self.delimiter == "," or compute.any(compute.match_substring(cells, ".")).as_py():
                return values, "."
            return values, None
        if not compute.any(compute.match_substring(cells, ".")).as_py():
            values = _finite_floats(compute.replace_substring(cells, ",", "."))
        return super()._plain_numbers(column) if values is None else (values, ",")


def _finite_floats(cells: pa.ChunkedArray) -> np.ndarray | None:
    try:
        values: np.ndarray = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).all() else None


def pack(path: Path, opened: OpenTable) -> PackedTable:
    """Read the rows in blocks, so that only one block at a time is held as Python strings."""
    width = len(opened.header)
    lines: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while block := list(itertools.islice(opened.rows, _BLOCK_CELLS // width + 100)):
        lines += [line for line, _ in block]
        by_row = compute.split_pattern(pa.array([row for _, row in block]), CELL_BREAK).flatten()
        by_column = by_row.take(np.arange(len(by_row)).reshape(len(block), width).T.ravel())
        for column, own in enumerate(chunks):
            own.append(by_column.slice(column * len(block), len(block)))
    columns = [pa.chunked_array(own, pa.string()) for own in chunks]
    return PackedTable(path, opened.header, columns, lines, opened.delimiter)
