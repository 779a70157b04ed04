"""The columns of a CSV or xlsx of transitions: ids, flags, times and numbers."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial

import numpy as np

from rlyard.data.logs.array_cells import bare_word, holds_arrays, read_arrays
from rlyard.readers.cells import plain_texts, visible_text
from rlyard.readers.tables import Table, plain_name
from rlyard.readers.timestamps import parse_dates, split_times
from rlyard.readers.totals import MOST_FOOT_ROWS, names_a_total, numeric_columns, sum_checks
from rlyard.system.durations import DAY
from rlyard.system.errors import UserError

log = logging.getLogger(__name__)
TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0, "1": 1, "0": 0}


def truth_of(word: str) -> float:
    """Return 1 for a word that means true, 0 for one that means false, and NaN for any other."""
    word = visible_text(word)
    word = bare_word(word) if re.search(r"[(\[]|^np\.", word) else word.casefold()
    return TRUTH.get(re.sub(r"[.,]0*(e\+00)?$", "", word), np.nan)


def _first_cell(table: Table, column: int) -> str:
    return visible_text(table.columns[column][0].as_py())


def read_ids(table: Table, column: int) -> np.ndarray:
    """Return an integer code for each row's id. Case matters, but white space is normalised."""
    cells = list(table.cells(column))
    names = {cell: visible_text(cell) for cell in dict.fromkeys(cells)}
    empty = [cell for cell, name in names.items() if not name]
    if empty:
        raise UserError(f"{table.where(column, cells.index(empty[0]))}: no value. Fill it in.")
    codes = {name: code for code, name in enumerate(names.values())}
    _warn_of_lookalikes(table, column, codes)
    return np.array([codes[names[cell]] for cell in cells])


def _warn_of_lookalikes(table: Table, column: int, names: Iterable[str]) -> None:
    """Warn about ids such as `north` and `North.`, which differ but may be a typing mistake."""
    seen: dict[str, str] = {}
    for name in names:
        earlier = seen.setdefault(plain_name(name), name)
        if earlier != name and any(map(str.isalpha, name)):
            message = "%s, column '%s': '%s' and '%s' are taken to be different ids."
            log.warning(message, table.path, table.header[column], earlier[:40], name[:40])
            return


def read_flags(table: Table, column: int) -> np.ndarray:
    cells = list(table.cells(column))
    truths = {cell: truth_of(cell) for cell in set(cells)}
    values = np.array([truths[cell] for cell in cells])
    if np.isnan(values).any():
        row = int(np.isnan(values).argmax())
        shown = visible_text(cells[row])[:40]
        raise UserError(f"{table.where(column, row)}: '{shown}' is not true or false.")
    return values


def read_values(table: Table, column: int, allow_blank: bool = False) -> np.ndarray:
    """Return numbers, printed arrays, or 1 and 0 where the first cell is a word like `true`."""
    if holds_arrays(table.columns[column]):
        return read_arrays(table.columns[column], partial(table.where, column), allow_blank)
    first = _first_cell(table, column)
    if first.isalpha() and first.casefold() in TRUTH:
        return read_flags(table, column)
    return table.numbers(column, allow_blank)


def read_steps(table: Table, column: int) -> np.ndarray:
    """Return a column of step numbers. ISO 8601 times become seconds since the first row."""
    first = _first_cell(table, column)
    if not re.match(r"\d{4}(-|W|\d{3,4}T)", first, re.IGNORECASE):
        return table.numbers(column)
    dates, seconds, offsets = split_times(plain_texts(table.columns[column]))
    days = parse_dates(dates)
    if (is_faulty := np.isnan(days + seconds) | (np.isnan(offsets) != np.isnan(offsets[0]))).any():
        row = int(is_faulty.argmax())
        raise UserError(
            f"{table.where(column, row)}: '{table.rows[row][column][:40]}' is not a time like "
            f"{f'{first}, above it' if row else '2024-03-31 14:00'}."
        )
    seconds = (days - days[0]) * DAY + seconds - np.nan_to_num(offsets)
    return np.round(seconds - seconds[0], 6)


def refuse_totals(table: Table, measured: Sequence[int], read: Collection[int]) -> None:
    """Raise if one of the last rows is a row of totals.

    `measured` are the columns that every step fills. Columns outside `read` may hold any text.
    """
    count = len(table.lines)
    foot = range(max(count - MOST_FOOT_ROWS, 1), count)
    # A column is read only when a row needs it, and then only once.
    copies = itertools.tee(numeric_columns(table, measured), len(foot))
    for row, columns in zip(foot, copies, strict=True):
        cells = table.rows[row]
        column = next(index for index, cell in enumerate(cells) if visible_text(cell))
        label = cells[column]
        among_words = column not in read and _first_cell(table, column)[:1].isalpha()
        # An episode may be called "total", but then that name appears in several rows.
        if names_a_total(label, among_words) and list(table.cells(column)).count(label) == 1:
            sign = f"it starts with '{visible_text(label)[:40]}' (if it is a step, change that)"
        elif _adds_up(columns, row):
            sign = "its numbers are the sums of those above it"
        else:
            continue
        raise UserError(
            f"{table.path}, row {table.lines[row]} looks like a row of totals, not a step: {sign}. "
            "Delete it, and any others like it."
        )


def _adds_up(columns: Iterable[np.ndarray], row: int) -> bool:
    """Return whether this row holds the sums of at least two columns, and no mismatch."""
    checks = sum_checks(columns, row)
    return list(itertools.islice(checks, 2)) == [True, True] and all(checks)
