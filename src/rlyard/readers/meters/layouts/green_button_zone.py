"""The time zone that Green Button's LocalTimeParameters describe."""

from __future__ import annotations

import calendar
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from rlyard.readers.meters.clocks import CHANGING_ZONES, fixed_zone
from rlyard.readers.meters.non_local import NonLocalTimes
from rlyard.readers.meters.time_columns import RowTimes
from rlyard.readers.timestamps import Times
from rlyard.system.durations import DAY, HOUR

ZONE_FIELDS = ("tzOffset", "dstOffset", "dstStartRule", "dstEndRule")
_NO_RULE = "FFFFFFFF"
_LAST = 7  # The operator for the last such weekday of a month.


def local_times(instants: np.ndarray, lengths: np.ndarray, fields: Mapping[str, str]) -> RowTimes:
    """Return the readings' times in the file's zone, or on its standard time if no zone fits."""
    standard, saving = (_seconds(fields.get(name, "")) for name in ZONE_FIELDS[:2])
    start, end = (fields.get(name, "").upper() for name in ZONE_FIELDS[2:])
    zone = None
    if standard is not None:
        first, last = (datetime.fromtimestamp(t, UTC).year for t in np.sort(instants)[[0, -1]])
        if saving == 0 or start == end == _NO_RULE:
            # Some suppliers write zeros for a zone that they don't know.
            zone = fixed_zone(standard) or _matching_zone(standard, 0, "", "", first, last)
            zone = zone if standard else None
        elif saving:
            zone = _matching_zone(standard, saving, start, end, first, last)
    offset = 0 if zone else standard or 0
    days, seconds = np.divmod(instants + offset, DAY)
    times = Times(days.astype(int), seconds, np.full(len(instants), offset))
    return (RowTimes if zone else NonLocalTimes)("start", times, "start", zone, lengths)


def _seconds(text: str) -> int | None:
    """Return an offset in seconds, or None if no clock has such an offset."""
    if not re.fullmatch(r"[-+]?[0-9]{1,5}", text):
        return None
    return int(text) if int(text) % (HOUR // 4) == 0 and abs(int(text)) <= 14 * HOUR else None


@lru_cache
def _matching_zone(
    standard: int, saving: int, start: str, end: str, first_year: int, last_year: int
) -> ZoneInfo | None:
    """Return a zone whose offset at noon is the rules' own on every day of these years."""
    offsets = {}
    for year in range(first_year, last_year + 1):
        new_year = date(year, 1, 1)
        begins, ends = (_day_of(rule, year) if saving else new_year for rule in (start, end))
        if not begins or not ends:
            return None
        for day in (new_year + timedelta(n) for n in range(365)):
            # South of the equator, summer spans the new year.
            is_summer = begins <= day < ends if begins <= ends else not ends <= day < begins
            offsets[datetime(year, day.month, day.day, 12)] = standard + saving * is_summer
    for zone in map(ZoneInfo, (*CHANGING_ZONES, *sorted(available_timezones()))):
        if all(zone.utcoffset(noon) == timedelta(seconds=own) for noon, own in offsets.items()):
            return zone
    return None


def _day_of(rule: str, year: int) -> date | None:
    """Return the day on which a rule changes the clocks, or None if the rule names no day.

    From its highest bit, a rule has 4 bits for the month, 3 for an operator, 5 for a day of the
    month, and 3 for a weekday, with Monday as 1. The other 17 give the time of day.
    """
    if not re.fullmatch("[0-9A-F]{8}", rule):
        return None
    bits = int(rule, 16)
    month, operator, day, weekday = bits >> 28, bits >> 25 & 7, bits >> 20 & 31, bits >> 17 & 7
    try:
        if operator == 0:
            return date(year, month, day)
        if operator == _LAST:
            day = calendar.monthrange(year, month)[1] - 6
        elif operator > 1:  # 2 is the first such weekday, and 3 the second. 1 looks from `day` on.
            day = 1 + 7 * (operator - 2)
        earliest = date(year, month, day)
    except ValueError:
        return None
    return earliest + timedelta((weekday - earliest.isoweekday()) % 7)
