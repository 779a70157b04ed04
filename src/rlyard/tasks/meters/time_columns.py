"""Which of a table's columns give the time, and what their headers say of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rlyard.system.errors import UserError
from rlyard.system.tables import Table
from rlyard.tasks.meters.headers import DATE_LIKE, END, START, column_named, is_time, words

_OFFSET = re.compile(r"(?:utc|gmt)(?:\s*([+-])(\d\d?)(?::?(\d\d))?)?(?![a-z])")
_STAMP = re.compile(r"\d.*\d[ T]\d\d?:\d\d|^\d{4}-?\d\d-?\d\d[ T]\d\d")


@dataclass(frozen=True)
class TimeColumns:
    columns: tuple[int, ...]  # A timestamp, or a date and a time.
    stamps: str | None  # Whether a timestamp marks the "start" or the "end" of its interval.
    offset: int | None  # Seconds ahead of UTC.


def time_columns(table: Table, chosen: Sequence[str], key: str = "meters") -> TimeColumns:
    cells = [[row[i].strip() for row in table.rows[:100]] for i in range(len(table.header))]
    named = [column for name in chosen if (column := column_named(table, name)) is not None]
    own = named if named and len(named) == len(chosen) else _by_header(table, cells)
    dated = [i for i in own if DATE_LIKE.search(cells[i][0].split(":")[0])]
    whole = [i for i in dated if len(set(cells[i][:8])) > 2]
    clocks = [i for i in own if i not in dated and any(":" in cell for cell in cells[i])]
    hours = [i for i in own if "hour" in words(table.header[i]) and cells[i][0].isdigit()]
    # With one column that looks like none of these, reading it will say what is wrong.
    columns = whole or (dated + (clocks or hours) if dated else own[:1])
    if len(whole) > 1 or not 0 < len(columns) <= 2:
        names = [table.header[i] for i in columns]
        problem = f"{' and '.join(names)} may each give" if names else "found no column with"
        raise UserError(f"{table.path}: {problem} the time. Set {key}.time_column.")
    header = " ".join(table.header[i] for i in columns)
    said, offset = set(words(header)), None
    if found := _OFFSET.search(header.lower()):
        sign, hour, minute = found.groups("0")
        offset = (int(hour) * 3600 + int(minute) * 60) * (-1 if sign == "-" else 1)
    stamps = "start" if said & START else "end" if said & END else None
    return TimeColumns(tuple(columns), stamps, offset)


def _by_header(table: Table, cells: list[list[str]]) -> list[int]:
    own = {i: set(words(header)) for i, header in enumerate(table.header) if is_time(header)}
    if any(each & START for each in own.values()):
        own = {i: each for i, each in own.items() if not each & END}
    # pandas leaves its index without a header.
    stamped = (i for i, own in enumerate(cells) if any(map(_STAMP.search, own[:2])))
    return list(own or stamped)
