"""Dates and times in a table, in the spellings that meters and spreadsheets use."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rlyard.readers.cells import distinct, matches, plain_texts
from rlyard.readers.tables import Table
from rlyard.system.durations import DAY, EPOCH, HOUR, as_text
from rlyard.system.errors import UserError

__all__ = ["DAY", "EPOCH", "HOUR", "Stamps", "as_text", "read_stamps"]  # As first released.

_EXCEL_EPOCH_DAYS = 25_569
_FIRST_DAY, _LAST_DAY = 365, 230 * 365  # Since 1970.
_ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
# Dates are reduced to words with spaces between them. These formats leave no doubt of the order.
_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y", "%Y %j", "%G w %V %u")
_FORMATS_BY_ORDER = {
    "ymd": ("%y %m %d", "%y %b %d"),
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%d %b %y"),
}
_DATE_EDITS = {
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bat$": "",
    r"^(\d{4})(\d\d)(\d\d)$": r"\1 \2 \3",
    r"^(\d{4})(\d{3})$": r"\1 \2",
    r"w(\d\d)(\d)": r"w\1 \2",
    r"([a-z]{1,3})[a-z]*": r" \1 ",
    r"\W+": " ",
}
_ZONE = r"(?P<zone> ?\(?[a-z]{0,4}\)? ?(?:[+-][01]?\d(?::?\d\d)?)?)$"
_TIMES = (
    # ISO 8601, whose time may stop at the hour or the minute, and end in a fraction of that.
    r"^(?P<date>\d{4}-?w\d\d-?\d|\d{4}-\d\d-\d\d|\d{8}|\d{4}-?\d{3})[t ]?(?P<hour>\d\d)"
    r"(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d))?)?(?P<fraction>[.,]\d{1,9})?" + _ZONE,
    r"^(?P<date>.*?\w\W+\w+\W+\w+?|\d+[a-z]+\d+)[ t,_-]+(?P<hour>\d\d?)(?::(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?)?)?(?P<half> ?[ap]\.?m\.?)?" + _ZONE,
)
_PARTS = ("date", "hour", "minute", "second", "fraction", "half", "zone")
# Hours ahead of UTC. CST and BST are left out, since each names more than one zone.
_ZONE_NAMES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONE_NAMES |= {"eest": 3, "aest": 10, "aedt": 11, "est": -5, "edt": -4, "pst": -8, "pdt": -7}
Where = Callable[[int], str]  # A row's place in its file, for messages.


class DateOrderError(UserError):
    """A table's dates can be read in more than one order of day, month and year."""


class Times(NamedTuple):
    """Each row's time, as the file's own clock shows it."""

    days: np.ndarray  # Since 1970.
    seconds: np.ndarray  # Since midnight, up to 25 hours.
    offsets: np.ndarray | None  # That clock's seconds ahead of UTC, if the file says.


class Stamps(NamedTuple):
    clock: np.ndarray  # (rows,): seconds since 1970 on the file's own clock, in whole minutes.
    offsets: np.ndarray | None
    has_hour_24: bool = False


def read_stamps(table: Table, columns: Sequence[int], order: str | None, key: str) -> Stamps:
    """Parse timestamps from one column, or from a date column and a time column.

    `key` names the parameter that sets `order`, for error messages.
    """
    return to_stamps(read_times(table, columns, order, key)[0])


def to_stamps(times: Times) -> Stamps:
    # Round to the minute, since data loggers stamp slightly late.
    seconds = (np.round(times.seconds / 60) * 60).astype(np.int64)
    # Some files end a day with 00:00 under that day's own date.
    seconds[1:][(seconds[1:] == 0) & (seconds[:-1] >= 23 * HOUR) & (np.diff(times.days) == 0)] = DAY
    has_hour_24 = (seconds == DAY).sum() * 2 > len(np.unique(times.days))
    return Stamps(times.days * DAY + seconds, times.offsets, bool(has_hour_24))


def read_times(
    table: Table, columns: Sequence[int], order: str | None, key: str
) -> tuple[Times, np.ndarray | None]:
    """Return each row's time, and None.

    Where the cells are ranges, return their starts, and the second of the day of each end.
    """
    texts, ends = _split_ranges(plain_texts(table.columns[columns[-1]]))
    if len(columns) == 2:  # A spreadsheet's date has 00:00:00 attached.
        dates = plain_texts(table.columns[columns[0]])
        dates = compute.replace_substring_regex(dates, r" 0?0:00(:00)?$", "")
        texts = compute.binary_join_element_wise(dates, texts, " ")
    elif re.fullmatch(r"\d{5}([.,]\d+)?|\d\.\d+e\+\d+|1\d{9}(\d{3})?(\.\d+)?", texts[0].as_py()):
        return _from_numbers(table, columns[0]), None
    dates, seconds, offsets = split_times(texts)
    if (is_faulty := np.isnan(seconds) | (np.isnan(offsets) != np.isnan(offsets[0]))).any():
        row = int(is_faulty.argmax())
        raise UserError(
            f"{table.where(columns[-1], row)}: '{texts[row].as_py()[:40]}' is not a date and time "
            "like 2024-03-31 14:00, with or without an offset such as +02:00 in every row."
        )
    days = _days(dates, order, key, lambda row: table.where(columns[0], row))
    times = Times(days, seconds, None if np.isnan(offsets[0]) else offsets.astype(np.int64))
    return times, None if ends is None else seconds_of_day(ends)


def seconds_of_day(texts: pa.Array) -> np.ndarray:
    """Return the seconds since midnight of times with or without a date, and NaN for other text."""
    texts, index = distinct(texts)
    dated = compute.replace_substring_regex(plain_texts(texts), r"^\d\d?(:|$| ?[ap]m)", r"1/1/1 \0")
    return np.where(matches(dated, r"\d"), split_times(dated)[1], np.nan)[index]


def _split_ranges(texts: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """Return the starts and ends of ranges such as `14:00 - 14:15`, or else the texts and None."""
    start = r"(?:^|[ t])\d\d?(?::\d\d){0,2}(?: ?[ap]m|z| ?\([a-z]+\)|[+-]\d\d:\d\d)?"
    for between in (r" (?:-|to|bis) | ?\N{EN DASH} ?", r"/(?=\d{4}-)", r"-(?=[\d:]+$)"):
        found = re.search(rf"{start}({between})", texts[0].as_py()[:200])
        if found and matches(texts, re.escape(found[1])).all():
            parts = compute.split_pattern(texts, found[1], max_splits=1, reverse=True)
            starts, ends = (compute.list_element(parts, index) for index in (0, 1))
            if len(compute.unique(ends)) > 3:  # Fewer are offsets, as in 14:00-05:00.
                return starts, ends
    return texts, None


def split_times(texts: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Split plain texts into their dates, seconds of the day, and offsets from UTC.

    The seconds are NaN where the time is not valid, and the offset is NaN where none is given.
    """
    texts = compute.replace_substring_regex(texts, r" (\d\d?)\.(\d\d)$", r" \1:\2")
    # Spreadsheets leave midnight out, so a text that fits no pattern may be a date.
    parts = dict.fromkeys(_PARTS, pa.repeat("", len(texts))) | {"date": texts}
    is_left = np.ones(len(texts), dtype=bool)
    for pattern in _TIMES:
        if (fits := matches(texts, pattern) & is_left).any():
            found, is_left = compute.extract_regex(texts, pattern), is_left & ~fits
            for name in (each.name for each in found.type):
                parts[name] = compute.if_else(fits, compute.struct_field(found, name), parts[name])
    hour, minute, second, fraction = (_as_numbers(parts[name]) for name in _PARTS[1:5])
    has_half, is_afternoon = (matches(parts["half"], each) for each in (".", "p"))
    is_legal = (minute < 60) & (second < 60) & ~(has_half & (hour > 12))
    hour = np.where(has_half, hour % 12 + 12 * is_afternoon, hour)
    unit = np.select([matches(parts[name], ".") for name in ("second", "minute")], [1, 60], HOUR)
    seconds = hour * HOUR + minute * 60 + second + fraction * unit
    is_legal &= (seconds <= DAY + HOUR) & ~(is_left & matches(texts, ":"))
    return parts["date"], np.where(is_legal, seconds, np.nan), _offsets(parts["zone"])


def _as_numbers(digits: pa.Array) -> np.ndarray:
    texts, index = distinct(digits)
    return np.array([float("0" + text.replace(",", ".")) for text in texts.to_pylist()])[index]


def _offsets(zones: pa.Array) -> np.ndarray:
    texts, index = distinct(zones)
    given, named = np.full((2, len(texts)), np.nan)
    for place, text in enumerate(texts.to_pylist()):
        if found := re.search(r"([+-])(\d\d??)(?::?(\d\d))?$", text):
            sign, hours, minutes = found.groups("0")
            given[place] = (int(hours) * HOUR + int(minutes) * 60) * (-1 if sign == "-" else 1)
        else:
            named[place] = _ZONE_NAMES.get(text.strip(" ()"), np.nan) * HOUR
            given[place] = 0 if text.strip(" ()") in ("z", "utc", "gmt") else np.nan
    # Some files name the zone only around a change of the clocks. Such names are left out.
    either = np.where(np.isnan(given), named, given)
    return (given if np.isnan(either).any() else either)[index]


def _from_numbers(table: Table, column: int) -> Times:
    """Read times from a spreadsheet's count of days, or Unix time in seconds or milliseconds."""
    values = table.numbers(column)
    in_days = values[0] < 1e5
    if in_days:
        clock = np.round((np.clip(values, 0, 1e6) - _EXCEL_EPOCH_DAYS) * DAY)
    else:
        clock = values / 1000 if values[0] > 1e11 else values
    if (out_of_range := (clock < _FIRST_DAY * DAY) | (clock > _LAST_DAY * DAY)).any():
        row = int(out_of_range.argmax())
        raise UserError(f"{table.where(column, row)}: {values[row]:g} is not a date and time.")
    offsets = None if in_days else np.zeros(len(clock), dtype=np.int64)
    return Times((clock // DAY).astype(np.int64), clock % DAY, offsets)


def parse_dates(dates: pa.Array) -> np.ndarray:
    """Return each date as days since 1970.

    The result is NaN for text that is no date, or whose day and month may be either way round.
    """
    texts, index = distinct(dates)
    return _in_formats(_date_words(texts), _FORMATS, np.full(len(texts), np.nan))[index]


def _date_words(dates: pa.Array) -> np.ndarray:
    texts = [text[:60] if re.search(r"\d\d", text) else "" for text in dates.to_pylist()]
    for pattern, replacement in _DATE_EDITS.items():
        texts = [re.sub(pattern, replacement, text) for text in texts]
    return np.array([text.strip() for text in texts], dtype=object)


def _in_formats(words: np.ndarray, formats: Sequence[str], days: np.ndarray) -> np.ndarray:
    """Return `days`, with each NaN replaced by the day that the first fitting format gives."""
    import pandas as pd  # Here, since it is slow to import.

    days = days.copy()
    for form in formats:
        if (is_left := np.isnan(days)).any():
            found = pd.to_datetime(words[is_left], format=form, errors="coerce").to_numpy("M8[s]")
            days[is_left] = (found - np.datetime64(0, "s")) / np.timedelta64(DAY, "s")
    return days


def _days(dates: pa.Array, order: str | None, key: str, where: Where) -> np.ndarray:
    """Return each date as days since 1970.

    If no `order` is given, the orders that fit every row must agree on the dates.
    """
    texts, index = distinct(dates)
    words, plain, readings, faults = _date_words(texts), parse_dates(texts), {}, []
    for each in [order] if order else _ORDERS:
        days = _in_formats(words, _FORMATS_BY_ORDER[each], plain)
        if (is_date := (days >= _FIRST_DAY) & (days < _LAST_DAY)).all():
            readings[each] = days.astype(np.int64)
        else:
            faults.append(int(is_date[index].argmin()))
    if not readings:
        row = max(faults)
        rule = f"with the {_ORDERS[order]}, as {key} says" if order else "like those above it"
        raise UserError(
            f"{where(row)}: '{dates[row].as_py()[:40]}' is not a date "
            f"{rule if row or order else 'like 2024-03-31'}."
        )
    # Read in the wrong order, days that follow each other lie a month or a year apart.
    steady = {
        each: days for each, days in readings.items() if np.ptp(days) < 2 * len(np.unique(days))
    }
    readings = steady or readings
    days = np.stack(list(readings.values()))
    if (is_in_doubt := np.ptp(days, axis=0) > 0).any():
        row = int(is_in_doubt[index].argmax())
        orders = " or the ".join(_ORDERS[each] for each in readings)
        raise DateOrderError(
            f"{where(row)}: '{dates[row].as_py()}' may have the {orders}. "
            f"Set {key} to {' or '.join(readings)}."
        )
    return days[0][index]
