"""NEM12, the file of interval readings that the Australian Energy Market Operator specifies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rlyard.readers.meters.channels import Channel
from rlyard.readers.meters.headers import ENERGY_UNITS
from rlyard.readers.meters.non_local import NonLocalTimes
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.meters.vocabulary import OTHER, role_of_register
from rlyard.readers.tables import HeaderFit, Rows, Table
from rlyard.readers.timestamps import Times, parse_dates
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError

_MARKET_TIME = 10 * HOUR  # Ahead of UTC, all year and in every state.
_MINUTES = ("1", "5", "10", "15", "30", "60")  # Some files write 05 or 030.


class Stream(NamedTuple):
    nmi: str  # The connection's number.
    suffix: str  # E1 is an import, and B1 an export.
    unit: str


@dataclass
class Day:
    line: int
    date: str
    values: list[str]


def is_first_record(cells: list[str]) -> bool:
    """Return whether a row starts a NEM12 file.

    That is a record 100, or a record 200, since some distributors leave the 100 out.
    """
    texts = [cell.strip().upper() for cell in cells[:9]]
    is_header = texts[:1] == ["100"] and texts[1:2] in (["NEM12"], ["NEM13"])
    return is_header or (len(texts) == 9 and texts[0] == "200" and texts[8].lstrip("0") in _MINUTES)


def first_record(rows: list[list[str]]) -> HeaderFit | None:
    found = (row for row, cells in enumerate(rows[:30]) if is_first_record(cells))
    return None if (row := next(found, None)) is None else HeaderFit(1000, 0, row)


def on_market_time(table: Table, times: RowTimes) -> RowTimes:
    """Return the times of the operator's own price files in UTC+10, and any others unchanged."""
    if times.header != "SETTLEMENTDATE" or "RRP" not in table.header:
        return times
    offsets = np.full_like(times.times.days, _MARKET_TIME)
    return replace(times, times=times.times._replace(offsets=offsets), stamps="end")


def read(table: Table) -> list[Channel]:
    streams = defaultdict(list)
    for stream, day in _days(table):
        streams[stream].append(day)
    if not streams:
        raise UserError(f"{table.path} has no interval readings (NEM12's records 300).")
    is_one = len({stream.nmi for stream in streams}) == 1
    return [_channel(table, stream, days, is_one) for stream, days in streams.items()]


def _days(table: Table) -> Iterator[tuple[Stream, Day]]:
    stream, count, day = None, 0, None
    records = zip([len(table.head), *table.lines], [table.header, *table.rows], strict=True)
    for line, row in records:
        cells = [cell.strip() for cell in row] + [""] * 9
        where = f"{table.path}, row {line}"
        if cells[0] == "200":
            if cells[8].lstrip("0") not in _MINUTES:
                raise UserError(f"{where}: '{cells[8][:40]}' is not an interval's length.")
            stream = Stream(cells[1], cells[4].upper(), cells[7].lower())
            count, day = DAY // (60 * int(cells[8].lstrip("0"))), None
        elif cells[0] == "300":
            quality = cells[2 + count] if len(cells) > 2 + count else ""
            if not stream or not quality[:1].isalpha():
                raise UserError(
                    f"{where}: a record 300 needs a record 200 above it, and then one value for "
                    "each interval and a letter for their quality."
                )
            day = Day(line, cells[1], [""] * count if quality == "N" else cells[2 : 2 + count])
            yield stream, day
        elif cells[0] == "400" and cells[3] == "N":  # These intervals have no data.
            first, last = (int(c) if c.isdecimal() and len(c) < 5 else 0 for c in cells[1:3])
            if not day or not 1 <= first <= last <= count:
                raise UserError(f"{where}: this record 400 names no intervals of a day above it.")
            day.values[first - 1 : last] = [""] * (last - first + 1)
        elif cells[0] not in ("100", "250", "400", "500", "550", "900"):
            raise UserError(f"{where}: '{cells[0][:40]}' is not a type of NEM12 record.")


def _channel(table: Table, stream: Stream, days: list[Day], is_one: bool) -> Channel:
    dates = parse_dates(pa.array([day.date for day in days]))
    if (is_faulty := ~((dates > 365) & (dates < 230 * 365))).any():
        day = days[int(is_faulty.argmax())]
        raise UserError(
            f"{table.path}, row {day.line}: '{day.date[:40]}' is not a date like 20240331."
        )
    counts = np.array([len(day.values) for day in days])
    lengths = np.repeat(DAY // counts, counts)
    seconds = np.concatenate([np.arange(count) for count in counts]) * lengths
    times = Times(
        np.repeat(dates.astype(int), counts), seconds, np.full_like(seconds, _MARKET_TIME)
    )
    cells = Rows([pa.array([value for day in days for value in day.values], pa.string())])
    lines = np.repeat([day.line for day in days], counts)
    is_energy = stream.unit in ENERGY_UNITS
    return Channel(
        *(stream.suffix, stream.suffix, Table(table.path, [stream.suffix], cells, lines, ","), 0),
        times=NonLocalTimes("IntervalDate", times, "start", None, lengths),
        role=role_of_register(stream.suffix) if is_energy else OTHER,
        unit=stream.unit if is_energy else None,
        owner="" if is_one else stream.nmi,
        is_register=True,
    )
