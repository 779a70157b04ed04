"""Tables with a row for each day, and a column for each interval."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from rlyard.readers.cells import matches, parse_numbers, visible_text
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import DATE_LIKE, column_named, is_time, unit_of, words
from rlyard.readers.meters.time_columns import RowTimes, offset_in
from rlyard.readers.meters.vocabulary import role_of_register
from rlyard.readers.tables import Rows, Table
from rlyard.readers.timestamps import Times, read_times, seconds_of_day
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError

_CLOCK = re.compile(r"\d\d?[:.]\d\d(:\d\d)?( ?[ap]m)?|\d\d? ?[ap]m|^\d\d?(?= ?- ?\d\d?$)", re.I)
_OFFSET = re.compile(r"(utc|gmt) ?[-+][\d:]+", re.I)  # As in `Date (UTC+01:00)`.
_NUMBERED = re.compile(r"[^\W\d]{0,10}[ _]?(\d{1,4})")
_FEWEST_COLUMNS = 23


def by_interval(table: Table, config: ReadingConfig) -> tuple[Table, RowTimes] | None:
    """Return the table with a row for each interval, and its times, or None for another layout."""
    found = _by_clock(table.header, config) or _by_number(table.header)
    if not found or not table.rows:
        return None
    columns, starts, step = found
    others = [c for c, header in enumerate(table.header) if header and c not in columns]
    named = [column_named(table, name) for name in config.time_column]
    dated = [c for c in range(len(table.header)) if c not in columns and _is_date(table, c)]
    dated.sort(key=lambda c: (c not in named, not is_time(table.header[c]), _is_id(table, c)))
    if not dated:
        return None
    times, _ = read_times(table, dated[:1], config.date_order, f"{config.key}.date_order")
    if np.ptp(times.seconds):  # The rows have times, so these are numbered buildings.
        return None
    # On the day that the clocks go back, a row may run on for an hour after the last header.
    for extra in range(columns[-1] + 1, len(table.header)):
        if not table.header[extra] and matches(table.columns[extra], r"\d").any():
            columns, starts = [*columns, extra], np.append(starts, starts[-1] + step)
    if starts[-1] >= DAY + HOUR:
        raise UserError(f"{table.path}: a row has more readings than a day has intervals.")
    day, interval = np.divmod(np.arange(len(table.rows) * len(columns)), len(columns))
    cells = pa.chunked_array([_whole(table.columns[c]) for c in columns])
    cells = cells.take(interval * len(table.rows) + day)
    kept = np.flatnonzero((starts[interval] < DAY) | ~parse_numbers(cells).is_blank)
    day, interval = day[kept], interval[kept]
    labels = [c for c in others if c != dated[0] and _is_label(table, c)]
    units = {unit_of(table.header[c]) for c in columns} - {None}
    header = [*(table.header[c] for c in labels), " ".join(["value", *map(str, units)])]
    rows = Rows([*(table.columns[c].take(day) for c in labels), cells.take(kept)])
    melted = Table(
        table.path, header, rows, table.lines[day], table.delimiter, _above(table, header)
    )
    offset = offset_in(date_header := table.header[dated[0]])
    offsets = None if offset is None else np.full(len(day), offset)
    own = Times(times.days[day], starts[interval], offsets)
    return melted, RowTimes(date_header, own, "start", config.zone, np.full(len(day), step))


def _whole(column: pa.Array) -> pa.Array:
    return pa.chunked_array([column] if isinstance(column, pa.Array) else column).combine_chunks()


def _above(table: Table, header: list[str]) -> list[list[str]]:
    return [*table.head[:-1], header]


def _is_date(table: Table, column: int) -> bool:
    return bool(DATE_LIKE.search(table.columns[column][0].as_py()))


def _is_id(table: Table, column: int) -> bool:
    return table.columns[column][0].as_py().strip().isdigit()


def _is_label(table: Table, column: int) -> bool:
    """Return whether a column describes its rows, and holds no amounts such as a day's total."""
    has_fractions = matches(table.columns[column], r"^\W*\d*[.,]\d+(e[+-]\d+)?\s*$").any()
    is_amount = {"total", "sum", "capacity", "postcode"} & set(words(table.header[column]))
    is_number = matches(table.columns[column], r"^[\d\s]*$").all()
    header = table.header[column]
    is_energy = unit_of(header) or role_of_register(header)
    return not (has_fractions or is_amount or (is_number and is_energy))


def _by_clock(header: list[str], config: ReadingConfig) -> tuple[list[int], np.ndarray, int] | None:
    """Return the columns, their starts and the step, from headers like `00:00-00:15` or `0:30`."""
    texts = enumerate(_OFFSET.sub("", visible_text(text)) for text in header)
    found = {c: m[0] for c, text in texts if (m := _CLOCK.search(text))}
    if len(found) < _FEWEST_COLUMNS:
        return None
    seconds = seconds_of_day(pa.array([text.replace(".", ":") for text in found.values()]))
    step = seconds[1] - seconds[0]
    if np.isnan(seconds).any() or step < 60 or HOUR % step:
        return None
    seconds[-1] = seconds[-1] or DAY
    is_range = len(_CLOCK.findall(header[next(iter(found))])) > 1
    are_ends = seconds[0] == step and not is_range and config.stamps != "start"
    return list(found), (seconds - step * are_ends).astype(int), int(step)


def _by_number(header: list[str]) -> tuple[list[int], np.ndarray, int] | None:
    """Return the columns, their starts and the step, from headers like `1` to `48`, or `H1`."""
    texts = enumerate(map(visible_text, header))
    found = {c: int(m[1]) for c, text in texts if (m := _NUMBERED.fullmatch(text))}
    numbers = np.array(list(found.values()))
    if len(found) < _FEWEST_COLUMNS or numbers[0] > 1 or (np.diff(numbers) != 1).any():
        return None
    for hours in (24, 25):
        if len(found) % hours == 0 and 60 % (len(found) // hours) == 0:
            step = HOUR * hours // len(found)
            return list(found), (numbers - numbers[0]) * step, step
    return None
