"""Which of a table's columns give the time, and what their headers say of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np

from rlyard.readers.cells import visible_text
from rlyard.readers.meters.clocks import offsets_at
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.headers import (
    DATE_LIKE,
    END,
    START,
    column_named,
    is_time,
    spaced,
    words,
)
from rlyard.readers.tables import Table
from rlyard.readers.timestamps import Times, read_times, seconds_of_day
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError

_OFFSET = re.compile(r"(?:utc|gmt)(?:\s*([+-])(\d\d?)(?::?(\d\d))?)?(?![a-z])")
_STAMP = re.compile(r".{0,20}\d.{0,20}\d[ T]\d\d?:\d\d|^\d{4}-?\d\d-?\d\d[ T]\d\d")
_DATE = re.compile(r"\d{1,4}([-/.])\w{1,9}\1\d{2,4}$")
_CLOCK = re.compile(r"\d\d?:\d\d")
_HOURS = {"hour", "hora", "heure", "ora", "stunde", "uur"}
_EDITED = {"revision", "revised", "modified", "created", "published"}
_ZONES = {"cet": "Europe/Brussels", "eet": "Europe/Athens", "wet": "Europe/Lisbon"}
_SAMPLE_ROWS = 400


@dataclass(frozen=True)
class TimeColumns:
    columns: tuple[int, ...]  # A timestamp, or a date and a time.
    stamps: str | None  # Whether a timestamp marks the "start" or the "end" of its interval.
    offset: int | None  # Seconds ahead of UTC.
    ends: int | None = None  # A column with each interval's end.


@dataclass(frozen=True)
class RowTimes:
    """The times of a table's rows, with their zone and the end of the interval that they mark."""

    header: str
    times: Times
    stamps: str | None = None
    zone: ZoneInfo | None = None  # The zone of the file's clock, for rows with no offsets.
    lengths: np.ndarray | None = None  # The intervals' lengths in seconds, if the file says.

    def only(self, rows: np.ndarray) -> RowTimes:
        days, seconds, offsets = self.times
        times = Times(days[rows], seconds[rows], None if offsets is None else offsets[rows])
        lengths = None if self.lengths is None else self.lengths[rows]
        return replace(self, times=times, lengths=lengths)

    @property
    def clock(self) -> np.ndarray:
        return self.times.days * DAY + self.times.seconds

    @property
    def is_log_of_changes(self) -> bool:
        """Return whether each row holds until the next, as under a header like `last_changed`."""
        return "changed" in words(self.header)


def row_times(table: Table, found: TimeColumns, config: ReadingConfig) -> RowTimes:
    times, ends = read_times(table, found.columns, config.date_order, f"{config.key}.date_order")
    stamps = found.stamps if ends is None else "start"
    if ends is None and found.ends is not None:
        ends = seconds_of_day(table.columns[found.ends])
    if found.offset is not None and times.offsets is None:
        times = times._replace(offsets=np.full_like(times.days, found.offset))
    header = table.header[found.columns[-1]]
    zone = _zone_in(header, times, config.zone) or config.zone
    return RowTimes(header, times, stamps, zone, None if ends is None else ends - times.seconds)


def _zone_in(header: str, times: Times, local: ZoneInfo | None) -> ZoneInfo | None:
    """Return the zone that a header such as `MTU (CET/CEST)` names, if that makes a difference."""
    if not (found := re.search(r"\b([cew]et)\b( ?/ ?[cew]est)?", header.lower())):
        return None
    zone, days = ZoneInfo(_ZONES[found[1]]), np.unique(times.days) * DAY + 12 * HOUR
    if local is None:
        return zone if found[2] and np.ptp(offsets_at(days, zone)) else None
    january = np.array([days[0].astype("datetime64[s]").astype("datetime64[Y]")], "M8[s]")
    winter = {int(offsets_at(january.astype(int), each)[0]) for each in (zone, local)}
    return zone if found[2] or len(winter) > 1 else None


def time_columns(table: Table, chosen: Sequence[str], key: str = "meters") -> TimeColumns:
    cells = [list(map(visible_text, each[:_SAMPLE_ROWS].to_pylist())) for each in table.columns]
    said = [set(words(spaced(header))) for header in table.header]
    named = [column for name in chosen if (column := column_named(table, name)) is not None]
    own = named if named and len(named) == len(chosen) else _by_header(table, cells)
    own = [i for i in own if not said[i] & _EDITED] or own
    ends = [i for i in own if said[i] & END and not said[i] & START and ":" in cells[i][0]]
    if any(said[i] & START for i in own) or any(_has_hours(cells[i]) for i in {*own} - {*ends}):
        own = [i for i in own if said[i] & START or not said[i] & END]
    dated = [i for i in own if DATE_LIKE.search(cells[i][0].split(":")[0])]
    whole = [i for i in dated if _has_hours(cells[i])]
    whole = [i for i in whole if "utc" in said[i]] or whole
    clocks = [i for i in own if i not in dated and any(":" in cell for cell in cells[i])]
    hours = [i for i in own if said[i] & _HOURS and cells[i][0].isdigit() and i not in dated]
    # With one column that looks like none of these, reading it will say what is wrong.
    columns = whole or (dated + (clocks or hours) if dated else own[:1])
    if len(whole) > 1 or not 0 < len(columns) <= 2:
        names = [table.header[i] for i in columns]
        problem = f"{' and '.join(names)} may each give" if names else "found no column with"
        raise UserError(
            f"{table.path}: {problem} the time. Set {key}.time_column to its header, or to a "
            "list of a date's and a time's."
        )
    header = " ".join(table.header[i] for i in columns)
    marks = set(words(spaced(header)))
    stamps = "start" if marks & START else "end" if marks & END else None
    end = next((i for i in reversed(ends) if i not in columns and stamps != "end"), None)
    return TimeColumns(tuple(columns), stamps, offset_in(header), end)


def offset_in(header: str) -> int | None:
    if not (found := _OFFSET.search(header.lower())):
        return None
    sign, hour, minute = found.groups("0")
    return (int(hour) * HOUR + int(minute) * 60) * (-1 if sign == "-" else 1)


def _has_hours(cells: list[str]) -> bool:
    """Return whether the cells are dates with times, which differ within a day."""
    if not DATE_LIKE.search(cells[0].split(":")[0]):
        return False
    dates = {re.sub(r"[ T]\d\d?([:.+Z -].*)?$", "", cell) for cell in cells}
    # Unix time, a date and time without separators, or a spreadsheet's days with fractions.
    is_number = any(re.fullmatch(r"\d{10,}(\.\d+)?|\d+[.,]\d+(e\+\d+)?", cell) for cell in cells)
    return len(set(cells)) > (2 if is_number else max(len(dates), 2))


def _by_header(table: Table, cells: list[list[str]]) -> list[int]:
    """Return the columns that may give the time. Their cells decide where their headers don't."""
    timely = [i for i, header in enumerate(table.header) if is_time(header)]
    if any(_has_hours(cells[i]) or _CLOCK.match(cells[i][0]) for i in timely):
        more = [_DATE] if not any(DATE_LIKE.search(cells[i][0]) for i in timely) else []
    elif any(cells[i][0].isdigit() and len(cells[i][0]) < 3 for i in timely):  # Hours.
        more = [_DATE] if len(timely) == 1 else []
    else:  # pandas leaves its index without a header.
        more = [_STAMP, _DATE, _CLOCK]
    found = (
        i
        for i, own in enumerate(cells)
        if any(each.match(cell) for each in more for cell in own[:2])
    )
    return sorted({*timely, *found})
