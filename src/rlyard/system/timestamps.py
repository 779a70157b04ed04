"""Dates and times in a table, in the spellings that meters and spreadsheets use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np

from rlyard.system.cells import visible_text
from rlyard.system.errors import UserError
from rlyard.system.tables import Table

HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1)
_EXCEL_EPOCH_DAYS = 25_569
_YEARS = range(1971, 2200)
_ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
_ZONE = r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>\d\d))?)?$"
_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d{1,9})?))?"
    r"|(?= ?[ap]\.?m)) ?(?:(?P<half>[ap])\.?m\.?)?" + _ZONE
)
# In ISO 8601 a time may stop at the hour or the minute, and its last part may have a fraction.
# A fraction of an hour needs the T, since "2024-03-01 00.15" is how some countries write 00:15.
_ISO = re.compile(
    r"(?P<date>\d{4}-?w\d\d-?\d|\d{4}-\d\d-\d\d|\d{8}|\d{4}-\d{3}|\d{7}(?=t))"
    r"(?:(?:t| (?!\d\d[.,])|(?<=^\d{8}))"
    r"(?P<hour>\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d))?)?(?:[.,](?P<fraction>\d{1,9}))?"
    rf"{_ZONE})?"
)
_BARE_HOUR = re.compile(r"(\d{1,4}[./-]\w+[./-]\d{1,4}[t ]\d\d?)( ?(?:z|utc|gmt|[+-][\d:]+))?")
_WEEKDAY = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bat$|(?<=\d)t$"
)


class Stamps(NamedTuple):
    clock: np.ndarray  # (rows,): seconds since 1970, as the file's own clock shows them
    offsets: np.ndarray | None  # That clock's seconds ahead of UTC, if the file says.
    has_hour_24: bool = False


def read_stamps(table: Table, columns: Sequence[int], order: str | None, key: str) -> Stamps:
    """Parse timestamps from one column, or from a date column and a time column.

    `key` names the parameter that sets `order`, for error messages.
    """
    cells = [list(map(_tidy, table.cells(column))) for column in columns]
    if len(cells) == 2:
        # A spreadsheet's date has 00:00:00 attached. A time may be a bare hour or a range.
        cells[0] = [cell.removesuffix(" 00:00:00") for cell in cells[0]]
        if len({cell.partition("-")[2] for cell in cells[1]}) > 3:  # Too many for offsets.
            cells[1] = [cell.partition("-")[0].strip() for cell in cells[1]]
        cells[1] = [f"{cell}:00" if cell.isdigit() and len(cell) < 3 else cell for cell in cells[1]]
    texts = [" ".join(parts) for parts in zip(*cells, strict=True)]
    if re.fullmatch(r"\d{5}([.,]\d+)?|\d\.\d+e\+\d+|1\d{9}(\d{3})?(\.0)?", texts[0]):
        return _from_numbers(table, columns[0])
    dates, seconds, offsets = zip(*map(_split, texts), strict=True)
    for row, text in enumerate(texts):
        if seconds[row] is None or (offsets[row] is None) != (offsets[0] is None):
            raise UserError(
                f"{table.where(columns[-1], row)}: '{text[:40]}' is not a date and time like "
                "2024-03-31 14:00, with or without an offset such as +02:00 in every row."
            )
    days = _days(table, columns[0], dates, order, key)
    times = np.array(seconds)
    # Some files end a day with 00:00 under that day's own date.
    times[1:][(times[1:] == 0) & (times[:-1] >= 23 * HOUR) & (np.diff(days) == 0)] = DAY
    given = None if offsets[0] is None else np.array(offsets)
    return Stamps(days * DAY + times, given, bool((times == DAY).sum() * 2 > len(set(dates))))


def iso_time(cell: str) -> datetime | None:
    """An ISO 8601 date and time, to the microsecond. None if the cell is anything else."""
    found = _ISO.fullmatch(_tidy(cell))
    if not found or not (day := _iso_day(found["date"])) or (seconds := _iso_clock(found)) is None:
        return None
    offset = _offset(found)
    zone = None if offset is None else timezone(timedelta(seconds=offset))
    return datetime(day.year, day.month, day.day, tzinfo=zone) + timedelta(seconds=seconds)


def _iso_clock(found: re.Match[str]) -> float | None:
    """The seconds since midnight in a match of _ISO, or None if there is no such time."""
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    unit = 1 if found["second"] else 60 if found["minute"] else HOUR
    seconds = hour * HOUR + minute * 60 + second + float(f"0.{found['fraction'] or 0}") * unit
    return seconds if minute < 60 and second < 60 and seconds <= DAY else None


def _iso_day(text: str) -> date | None:
    """A calendar date, a week date such as 2024-W09-5, or a day of the year such as 2024-061."""
    digits = text.replace("-", "")
    year = int(digits[:4])
    if year not in range(1, 9999):
        return None
    with suppress(ValueError):
        if len(digits) != 7:
            return date.fromisoformat(digits.upper())
        day = date.fromordinal(date(year, 1, 1).toordinal() + int(digits[4:]) - 1)
        return day if day.year == year else None
    return None


def _tidy(cell: str) -> str:
    return visible_text(cell).casefold().replace("\N{MINUS SIGN}", "-")


def _offset(clock: re.Match[str]) -> int | None:
    """The seconds ahead of UTC, if a match of _CLOCK or _ISO gives them."""
    if not clock["sign"]:
        return 0 if clock["utc"] else None
    offset = int(clock["hours"]) * HOUR + int(clock["minutes"] or 0) * 60
    return -offset if clock["sign"] == "-" else offset


def _from_numbers(table: Table, column: int) -> Stamps:
    """A spreadsheet's count of days, or Unix time in seconds or milliseconds."""
    values = table.numbers(column)
    in_days = values[0] < 1e5
    if in_days:
        seconds = (values - _EXCEL_EPOCH_DAYS) * DAY
    else:
        seconds = values / 1000 if values[0] > 1e11 else values
    out_of_range = (seconds < 365 * DAY) | (seconds > 230 * 365 * DAY)
    if out_of_range.any():
        row = int(out_of_range.argmax())
        raise UserError(f"{table.where(column, row)}: {values[row]:g} is not a date and time.")
    clock = (np.round(seconds / 60) * 60).astype(np.int64)
    return Stamps(clock, None if in_days else np.zeros_like(clock))


def _split(text: str) -> tuple[str, int | None, int | None]:
    """The date's text, the seconds since midnight (None if they are wrong), and the offset."""
    if (iso := _ISO.fullmatch(text)) and (day := _iso_day(iso["date"])):
        exact = _iso_clock(iso)
        return day.isoformat(), None if exact is None else round(exact / 60) * 60, _offset(iso)
    if bare := _BARE_HOUR.fullmatch(text):
        text = "{}:00{}".format(*bare.groups(""))
    found = _CLOCK.search(text[-40:])
    if not found:  # Spreadsheets leave midnight out.
        return text, None if ":" in text else 0, None
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    second = float((found["second"] or "0").replace(",", "."))
    legal = minute < 60 and second < 60 and hour <= (12 if found["half"] else 24)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p")
    # Round to the minute, since data loggers stamp slightly late.
    seconds = round((hour * HOUR + minute * 60 + second) / 60) * 60
    offset = _offset(found)
    return text[: -len(found[0])].strip(), seconds if legal and seconds <= DAY else None, offset


def _day(text: str, order: str) -> int | None:
    """Days since 1970. A month's name, or a year of four digits in front, fixes the order."""
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    words = re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", text))
    if len(words) != 3:
        return None
    if len(words[0]) == 4 and words[0].isdigit():
        order = "ymd"
    elif words[0].isalpha():
        order = "mdy"
    elif words[1].isalpha() and order == "mdy":
        order = "dmy"
    parts = dict(zip(order, words, strict=True))
    form = f"%d %{'b' if parts['m'].isalpha() else 'm'} %{'Y' if len(parts['y']) == 4 else 'y'}"
    with suppress(ValueError):
        day = datetime.strptime(f"{parts['d']} {parts['m'][:3]} {parts['y']}", form)
        return (day - EPOCH).days if day.year in _YEARS else None
    return None


def _days(
    table: Table, column: int, dates: Sequence[str], order: str | None, key: str
) -> np.ndarray:
    """Days since 1970 for each date. Without `order`, the order of day, month and year is inferred.

    The inferred order must parse every row. One that gives no jumps of months is preferred.
    """
    readings, faults = {}, []
    for each in [order] if order else _ORDERS:
        known = {text: _day(text, each) for text in set(dates)}
        found = [known[text] for text in dates]
        if None in found:
            faults.append(found.index(None))
        else:
            readings[each] = np.array(found)
    if not readings:
        row = max(faults)
        rule = f"with the {_ORDERS[order]}, as {key} says" if order else "like those above it"
        raise UserError(
            f"{table.where(column, row)}: '{dates[row][:40]}' is not a date "
            f"{rule if row or order else 'like 2024-03-31'}."
        )
    # Read in the wrong order, days that follow each other lie a month or a year apart.
    steady = {
        each: days for each, days in readings.items() if np.ptp(days) < 2 * len(np.unique(days))
    }
    (first, days), *others = (steady or readings).items()
    for other, differing in others:
        if (days != differing).any():
            row = int((days != differing).argmax())
            raise UserError(
                f"{table.where(column, row)}: '{dates[row]}' may have the {_ORDERS[first]} or "
                f"the {_ORDERS[other]}. Set {key} to {first} or {other}."
            )
    return days


def as_text(clock: int) -> str:
    return str(np.datetime64(int(clock), "s"))[:16].replace("T", " ")
