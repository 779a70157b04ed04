"""Finding an export's tables among its titles, rows of units, repeated headers and totals."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from rlyard.readers.cells import BLANKS, matches, visible_text
from rlyard.readers.meters import headers
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.layouts import nem12
from rlyard.readers.tables import HeaderFit, Table, find_table, most_known, plain_name
from rlyard.readers.totals import MOST_FOOT_ROWS, names_a_total, numeric_columns, sum_checks

_TIME = re.compile(r"\d:\d|\d[-/]\w+[-/]\d|\d\.\d\d?\.\d|\dT\d")
_WRITTEN_DATE = re.compile(
    r"\W?([a-z]+,? )?(\d{1,4}[-/. ]+\w+[-/., ]+\d\d|[a-z]+\.? \d\d?\w*,? \d\d|\d{4}-?\w+-?\d+t)"
)
_COUNTED_DATE = re.compile(r"\d{5}([.,]\d+)?$|\d{8,14}(\.\d+)?$|\d\.\d+e\+(04|09|12)$")
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,' ]*\d(e[+-]?\d+)?")
_MOST_HEADER_ROWS = 3


def open_tables(path: Path, config: ReadingConfig) -> list[Table]:
    """Return the file's table, or one for each series if its blocks have their own headers."""
    entries = (config, *config.buildings.values())
    named = [name for entry in entries for own in entry.named().values() for name in own]
    plain = set(map(plain_name, (*named, *config.time_column)))

    def find_header(rows: list[list[str]]) -> HeaderFit:
        return (
            nem12.first_record(rows)
            or _above_readings(rows)
            or most_known(rows, lambda cell: plain_name(cell) in plain or headers.likeness(cell))
        )

    table = find_table(
        path,
        find_header,
        f"a time, such as 'timestamp', and a quantity, such as 'load (kWh)' "
        f"({config.key}.time_column names another)",
        sheet=(config.sheet, f"{config.key}.sheet"),
    )
    if nem12.is_first_record(table.header):
        return [table]
    return [_without_foot(block) for block in _blocks(_with_units(table))]


def _date_column(cells: list[str]) -> int | None:
    texts = [visible_text(cell[:80]).lower() for cell in cells[:100]]
    dates = (
        column
        for pattern in (_WRITTEN_DATE, _COUNTED_DATE)
        for column, text in enumerate(texts)
        if pattern.match(text)
    )
    return next(dates, None)


def _is_reading(cells: list[str]) -> bool:
    """Return whether a row has a date, and a number or a word such as `unavailable`."""
    column = _date_column(cells)
    others = (visible_text(cell[:80]).lower() for i, cell in enumerate(cells) if i != column)
    return column is not None and any(_NUMBER.fullmatch(t) or (t and t in BLANKS) for t in others)


def _above_readings(rows: list[list[str]]) -> HeaderFit | None:
    """Find the header just above the first three consecutive readings, whatever precedes it."""
    filled = [row for row, cells in enumerate(rows) if any(map(visible_text, cells))]
    runs = (
        i for i in range(len(filled) - 2) if all(_is_reading(rows[r]) for r in filled[i : i + 3])
    )
    if not (place := next(runs, None)):
        return None
    reading = rows[filled[place]]
    column, fits = _date_column(reading) or 0, list[HeaderFit]()
    for row in reversed(filled[:place]):
        if _date_column(rows[row][column : column + 1]) is not None:
            if fits:
                break
        elif len(fits) < _MOST_HEADER_ROWS:
            texts = [visible_text(cell) for cell in rows[row]]
            pairs = zip(texts, reading, strict=False)
            covered = sum(bool(text and cell.strip()) for text, cell in pairs)
            is_units = all(_is_unit(text) for text in texts if text)
            likeness = sum(map(headers.likeness, texts[:100]))
            fits.append(HeaderFit(0 if is_units else covered, likeness, row))
    best = max(fits, key=lambda fit: fit[:2], default=None)
    return best if best and best.known else None


def _is_unit(text: str) -> bool:
    return text.startswith(("[", "(")) or (len(text) < 9 and bool(headers.unit_of(text)))


def _with_units(table: Table) -> Table:
    """Return the table with any rows of units under its header moved into the header."""
    header, first = table.header, 0
    for cells in table.rows[: _MOST_HEADER_ROWS - 1]:
        if any(re.search(r"^\W*\d|\d:\d", cell) for cell in cells):
            break
        pairs = zip(header, cells, strict=True)
        header = [
            f"{name} {unit}".strip() if headers.unit_of(unit) else name for name, unit in pairs
        ]
        first += 1
    return replace(table, header=header).only(range(first, len(table.rows))) if first else table


def _blocks(table: Table) -> list[Table]:
    """Split a table at its later headers.

    Blocks with the same header are joined again, unless their times repeat.
    """
    column = _date_column(table.rows[0]) if table.rows else None
    if column is None:
        return [table]
    starts_with_digit = not re.match(r"\W*[^\W\d]", table.rows[0][column])
    is_dated = matches(table.columns[column], r"^\W*\d" if starts_with_digit else r"\d")
    own_words = set(headers.words(" ".join(table.header)))
    starts = [(0, 0, table.header)]  # Each block's first row, first reading and header.
    edges = np.flatnonzero(np.diff(is_dated, prepend=True)).tolist()
    for titles, readings in zip(edges[::2], edges[1::2], strict=False):
        cells = [cell.strip() for cell in table.rows[readings - 1]]
        if len(own_words & set(headers.words(" ".join(cells)))) * 2 >= len(own_words):
            starts.append((titles, readings, cells))
    if len(starts) == 1:
        return [table]
    seen, series = Counter[tuple[str, ...]](), defaultdict(list)
    for (_, first, header), (end, *_) in pairwise([*starts, (len(is_dated), 0, [])]):
        texts = (cell for cell in table.rows[first] if not _NUMBER.fullmatch(cell.strip()))
        seen[key := (*header, table.rows[first][column], *texts)] += 1
        series[tuple(header), seen[key]].append(np.arange(first, end))
    return [
        replace(table, header=list(header)).only(np.concatenate(rows))
        for (header, _), rows in series.items()
    ]


def _without_foot(table: Table) -> Table:
    count = remarks = len(table.rows)
    while count and remarks - count < MOST_FOOT_ROWS:
        filled = list(filter(None, map(visible_text, table.rows[count - 1])))
        if len(filled) <= 1 and not any(cell[0].isdigit() for cell in filled):
            remarks -= 1
        elif not _is_total(table, count, filled):
            break
        count -= 1
    return table if count == len(table.rows) else table.only(range(count))


def _is_total(table: Table, count: int, filled: list[str]) -> bool:
    """Return whether row `count`, counted from 1, is a total. `filled` are its filled cells."""
    if names_a_total(filled[0]) and not re.search(r"\d:\d", " ".join(filled)):
        # A building may be called "Max", but then it has more rows than a footer can.
        cells = list(map(visible_text, table.rows[count - 1]))
        same = (visible_text(cell) == filled[0] for cell in table.cells(cells.index(filled[0])))
        return sum(same) <= MOST_FOOT_ROWS
    # Under any other label, or none, a total has no time and holds the sum of a column.
    only_numbers = len(filled) == len(table.header) and all(cell[0].isdigit() for cell in filled)
    if only_numbers or any(map(_TIME.search, filled)):  # Unix time is a number.
        return False
    columns = numeric_columns(table.only(range(count)), range(len(table.header)))
    return any(sum_checks(columns, count - 1))
